//! The cells, which take one step at a time.

use tl_kernels::internal::Cell;
use tl_tensor::{Error, ErrorKind, Result, Rng, Tensor};

use super::weights::Weights;
use super::{CellBuilder, transparent_module};
use crate::recurrent::State;

/// One step of an [`Lstm`](crate::Lstm): PyTorch's `LSTMCell`, with its parameters' names.
///
/// It is for loops in which an input depends on the step before. Otherwise the layer is quicker.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let cell = LstmCell::new(8, 8, &mut Rng::new(0))?;
/// let mut state = cell.forward(&Tensor::ones([4, 8], DType::F32)?, None)?;
/// for _ in 0..10 {
///     state = cell.forward(&state.0, Some(&state))?;
/// }
/// assert_eq!(state.0.shape(), [4, 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "LSTMCell")]
pub struct LstmCell(pub(super) Weights);

/// One step of a [`Gru`](crate::Gru): PyTorch's `GRUCell`.
#[derive(Clone, Debug)]
#[doc(alias = "GRUCell")]
pub struct GruCell(pub(super) Weights);

/// One step of an [`Rnn`](crate::Rnn): PyTorch's `RNNCell`.
#[derive(Clone, Debug)]
#[doc(alias = "RNNCell")]
pub struct RnnCell(pub(super) Weights);

transparent_module!(LstmCell, GruCell, RnnCell);

/// The methods of a cell whose state is a `$state`. `$parts` lends that out, and `$join` makes one.
macro_rules! recurrent_cell {
    ($type:ident, $cell:expr, $state:ty, $parts:expr, $join:expr) => {
        impl $type {
            /// An f32 cell with biases, initialised as PyTorch's is.
            pub fn new(input_size: usize, hidden_size: usize, rng: &mut Rng) -> Result<Self> {
                Self::builder(input_size, hidden_size).build(rng)
            }

            /// Starts a cell with other settings than the defaults.
            pub fn builder(input_size: usize, hidden_size: usize) -> CellBuilder<Self> {
                CellBuilder::new($cell, input_size, hidden_size)
            }

            /// The size of the input's last dimension.
            pub fn input_size(&self) -> usize {
                self.0.input_size()
            }

            /// The size of a state's last dimension.
            pub fn hidden_size(&self) -> usize {
                self.0.hidden_size()
            }

            /// The state that follows `state`, or zeros, on reading `x`.
            ///
            /// `x` is `[batch, input_size]` and a state is `[batch, hidden_size]`, or neither has a batch.
            pub fn forward(&self, x: &Tensor, state: Option<&$state>) -> Result<$state> {
                step(&self.0, x, $parts(state)).map($join)
            }
        }
    };
}

recurrent_cell!(
    LstmCell,
    Cell::Lstm,
    (Tensor, Tensor),
    State::parts_of,
    State::into_pair
);
recurrent_cell!(
    GruCell,
    Cell::Gru,
    Tensor,
    State::hidden_only,
    State::into_hidden
);
recurrent_cell!(
    RnnCell,
    Cell::Tanh,
    Tensor,
    State::hidden_only,
    State::into_hidden
);

fn step(weights: &Weights, x: &Tensor, state: [Option<&Tensor>; 2]) -> Result<State> {
    let (features, shape) = (weights.input_size(), x.shape());
    if !matches!(*shape, [_, last] | [last] if last == features) {
        let op = weights.cell.name();
        let message = format_args!(
            "{op} cell: expected an input of [batch, {features}] or [{features}], got {shape:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    Ok(weights.on(&x.unsqueeze(0)?, state).run()?.1)
}
