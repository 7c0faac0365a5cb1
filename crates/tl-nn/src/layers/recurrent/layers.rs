//! The layers that read whole sequences.

use tl_kernels::internal::Cell;
use tl_tensor::{Result, Rng, Tensor};

use super::stack::Stack;
use super::{RecurrentBuilder, transparent_module};
use crate::recurrent::State;
use crate::{Layer, Lengths, Mode};

/// A long short-term memory: PyTorch's `LSTM`, with its parameters' names.
///
/// | Tensor | Shape |
/// | --- | --- |
/// | The input | `[steps, batch, input_size]` |
/// | The output: the last layer's hidden state after each step | `[steps, batch, directions * hidden_size]` |
/// | The hidden and the cell state | `[num_layers * directions, batch, hidden_size]` |
///
/// All may lack the batch dimension. [`forward`](Layer::forward) starts from zeros and returns the
/// output alone.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let layer = Lstm::builder(3, 8).num_layers(2).batch_first(true).build(&mut Rng::new(0))?;
/// let x = Tensor::ones([4, 10, 3], DType::F32)?;
/// assert_eq!(layer.predict(&x)?.shape(), [4, 10, 8]);
///
/// // A stream that comes in pieces.
/// let mut state = None;
/// for piece in &x.split(5, 1)? {
///     let (_output, (h, c)) = layer.forward_with_state(piece, state.as_ref(), &mut Mode::eval())?;
///     state = Some((h.detach(), c.detach()));
/// }
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "LSTM")]
pub struct Lstm(pub(super) Stack);

/// A gated recurrent unit: PyTorch's `GRU`. It is used as an [`Lstm`] is, but has no cell state.
#[derive(Clone, Debug)]
#[doc(alias = "GRU")]
pub struct Gru(pub(super) Stack);

/// An Elman network: PyTorch's `RNN`. It is used as an [`Lstm`] is, but has no cell state.
#[derive(Clone, Debug)]
#[doc(alias = "RNN")]
pub struct Rnn(pub(super) Stack);

transparent_module!(Lstm, Gru, Rnn);

/// The methods of a layer whose state is a `$state`. `$parts` lends that out, and `$join` makes one.
macro_rules! recurrent_layer {
    ($layer:ident, $cell:expr, $state:ty, $parts:expr, $join:expr) => {
        impl $layer {
            /// One f32 layer with biases, in one direction, initialised as PyTorch's is.
            pub fn new(input_size: usize, hidden_size: usize, rng: &mut Rng) -> Result<Self> {
                Self::builder(input_size, hidden_size).build(rng)
            }

            /// Starts a layer with other settings than the defaults.
            pub fn builder(input_size: usize, hidden_size: usize) -> RecurrentBuilder<Self> {
                RecurrentBuilder::new($cell, input_size, hidden_size)
            }

            /// The size of the input's last dimension.
            pub fn input_size(&self) -> usize {
                self.0.settings.first.input_size
            }

            /// The number of units in each layer and direction.
            pub fn hidden_size(&self) -> usize {
                self.0.settings.first.hidden_size
            }

            /// The number of stacked layers.
            pub fn num_layers(&self) -> usize {
                self.0.settings.num_layers
            }

            /// Starts from `state`, or from zeros, and returns the output and the final state, as
            /// PyTorch's `forward` does. Gradients flow through both states.
            pub fn forward_with_state(
                &self,
                x: &Tensor,
                state: Option<&$state>,
                mode: &mut Mode<'_>,
            ) -> Result<(Tensor, $state)> {
                let (output, state) = self.0.run(x, $parts(state), None, mode)?;
                Ok((output, $join(state)))
            }

            /// As [`forward_with_state`](Self::forward_with_state), for sequences of different
            /// [`Lengths`] that are padded at their ends. Each one's final state is that at its own end.
            #[doc(alias = "pack_padded_sequence")]
            pub fn forward_with_lengths(
                &self,
                x: &Tensor,
                lengths: &(impl Lengths + ?Sized),
                state: Option<&$state>,
                mode: &mut Mode<'_>,
            ) -> Result<(Tensor, $state)> {
                let (output, state) =
                    self.0
                        .run(x, $parts(state), Some(&lengths.to_tensor()?), mode)?;
                Ok((output, $join(state)))
            }
        }

        impl Layer for $layer {
            fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
                Ok(self.0.run(x, [None; 2], None, mode)?.0)
            }
        }
    };
}

recurrent_layer!(
    Lstm,
    Cell::Lstm,
    (Tensor, Tensor),
    State::parts_of,
    State::into_pair
);
recurrent_layer!(
    Gru,
    Cell::Gru,
    Tensor,
    State::hidden_only,
    State::into_hidden
);
recurrent_layer!(
    Rnn,
    Cell::Tanh,
    Tensor,
    State::hidden_only,
    State::into_hidden
);
