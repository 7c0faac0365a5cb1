//! Recurrent cells over whole sequences: one layer, in one direction.

mod decomposed;
mod lengths;
mod sequence;
mod table;

pub use lengths::Lengths;
pub(crate) use sequence::{Sequence, State};
pub(crate) use table::pack_weights;
use tl_kernels::internal::Cell;
use tl_tensor::{Result, Tensor};

use crate::setters::setters;

/// The activation of an [`Rnn`](crate::Rnn).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Nonlinearity {
    /// The hyperbolic tangent.
    #[default]
    Tanh,
    /// `max(x, 0)`
    Relu,
}

impl Nonlinearity {
    pub(crate) fn cell(self) -> Cell {
        match self {
            Self::Tanh => Cell::Tanh,
            Self::Relu => Cell::Relu,
        }
    }
}

/// The optional arguments of [`rnn`], [`lstm`] and [`gru`].
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct RecurrentOptions<'a> {
    bias_ih: Option<&'a Tensor>,
    bias_hh: Option<&'a Tensor>,
    lengths: Option<&'a Tensor>,
    reverse: bool,
}

impl<'a> RecurrentOptions<'a> {
    /// No biases, no padding, and from the first step to the last.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        /// The bias that goes with `weight_ih`, with one element for each of its rows.
        bias_ih: impl Into<Option<&'a Tensor>> = Into::into;
        /// The bias that goes with `weight_hh`.
        bias_hh: impl Into<Option<&'a Tensor>> = Into::into;
        /// The number of steps in each sequence: integers of shape `[batch]`. See [`Lengths`].
        lengths: impl Into<Option<&'a Tensor>> = Into::into;
        /// Whether each sequence is read from its last step to its first. The output keeps the input's order.
        reverse: bool;
    }

    fn sequence(
        self,
        cell: Cell,
        input: &'a Tensor,
        weights: [&'a Tensor; 2],
        initial: [Option<&'a Tensor>; 2],
    ) -> Sequence<'a> {
        Sequence {
            cell,
            reverse: self.reverse,
            input,
            weights,
            biases: [self.bias_ih, self.bias_hh],
            projection: None,
            initial,
            lengths: self.lengths,
        }
    }
}

/// One layer of an [`Lstm`](crate::Lstm) in one direction, recorded for autograd as one op.
///
/// `input` is `[steps, batch, input_size]`, and the hidden and the cell `state` are each
/// `[batch, hidden_size]`, or zeros if absent. All three may lack the batch dimension. `weight_ih` is
/// `[4 * hidden_size, input_size]` and `weight_hh` is `[4 * hidden_size, hidden_size]`, with the
/// gates in PyTorch's order: input, forget, candidate, output.
///
/// Returns the hidden state after each step, and the final state.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let [input, weight_ih, weight_hh] = [&[7, 2, 3][..], &[20, 3], &[20, 5]].map(|shape| Tensor::ones(shape, DType::F32));
/// let (output, (h, c)) = lstm(&input?, None, &weight_ih?, &weight_hh?, RecurrentOptions::new().reverse(true))?;
/// assert_eq!((output.shape(), h.shape(), c.shape()), (&[7, 2, 5][..], &[2, 5][..], &[2, 5][..]));
/// # Ok::<(), Error>(())
/// ```
pub fn lstm(
    input: &Tensor,
    state: Option<&(Tensor, Tensor)>,
    weight_ih: &Tensor,
    weight_hh: &Tensor,
    options: RecurrentOptions<'_>,
) -> Result<(Tensor, (Tensor, Tensor))> {
    let sequence = options.sequence(
        Cell::Lstm,
        input,
        [weight_ih, weight_hh],
        State::parts_of(state),
    );
    let (output, state) = sequence.run()?;
    Ok((output, state.into_pair()))
}

/// As [`lstm`], for a [`Gru`](crate::Gru). It has one state, and three gates: reset, update, candidate.
pub fn gru(
    input: &Tensor,
    state: Option<&Tensor>,
    weight_ih: &Tensor,
    weight_hh: &Tensor,
    options: RecurrentOptions<'_>,
) -> Result<(Tensor, Tensor)> {
    let sequence = options.sequence(Cell::Gru, input, [weight_ih, weight_hh], [state, None]);
    sequence.run().map(|(output, state)| (output, state.hidden))
}

/// As [`lstm`], for an [`Rnn`](crate::Rnn). It has one state, and its weights have `hidden_size` rows.
pub fn rnn(
    input: &Tensor,
    state: Option<&Tensor>,
    weight_ih: &Tensor,
    weight_hh: &Tensor,
    nonlinearity: Nonlinearity,
    options: RecurrentOptions<'_>,
) -> Result<(Tensor, Tensor)> {
    let sequence = options.sequence(
        nonlinearity.cell(),
        input,
        [weight_ih, weight_hh],
        [state, None],
    );
    sequence.run().map(|(output, state)| (output, state.hidden))
}
