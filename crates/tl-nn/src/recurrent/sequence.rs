//! The arguments that all recurrent functions and layers come down to, and their checks.

use tl_kernels::internal::Cell;
use tl_tensor::internal::{is_half, not_float};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use crate::check;
use crate::precision::widen;

/// What a cell carries from step to step.
pub(crate) struct State {
    pub hidden: Tensor,
    /// Only an LSTM has it.
    pub cell: Option<Tensor>,
}

impl State {
    /// An LSTM's optional state, as [`Sequence::initial`].
    pub fn parts_of(pair: Option<&(Tensor, Tensor)>) -> [Option<&Tensor>; 2] {
        [pair.map(|(hidden, _)| hidden), pair.map(|(_, cell)| cell)]
    }

    /// The optional state of any other cell.
    pub fn hidden_only(hidden: Option<&Tensor>) -> [Option<&Tensor>; 2] {
        [hidden, None]
    }

    pub fn into_hidden(self) -> Tensor {
        self.hidden
    }

    pub fn into_pair(self) -> (Tensor, Tensor) {
        (self.hidden, self.cell.expect("an LSTM has a cell state"))
    }

    pub fn try_map(&self, f: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self {
            hidden: f(&self.hidden)?,
            cell: self.cell.as_ref().map(f).transpose()?,
        })
    }
}

/// A cell, and what to run it on.
#[derive(Clone, Copy)]
pub(crate) struct Sequence<'a> {
    pub cell: Cell,
    pub reverse: bool,
    /// `[steps, batch, features]`, or `[steps, features]`.
    pub input: &'a Tensor,
    /// The input's and the hidden state's.
    pub weights: [&'a Tensor; 2],
    pub biases: [Option<&'a Tensor>; 2],
    /// An LSTM's `weight_hr`, which its hidden state goes through.
    pub projection: Option<&'a Tensor>,
    /// The hidden and the cell state.
    pub initial: [Option<&'a Tensor>; 2],
    pub lengths: Option<&'a Tensor>,
}

impl Sequence<'_> {
    /// The hidden state after each step, and the final state.
    pub fn run(self) -> Result<(Tensor, State)> {
        let [weight_ih, weight_hh] = self.weights.map(Some);
        let ([bias_ih, bias_hh], [hidden, cell]) = (self.biases, self.initial);
        let floats = [
            Some(self.input),
            weight_ih,
            weight_hh,
            bias_ih,
            bias_hh,
            self.projection,
            hidden,
            cell,
        ];
        if !floats
            .iter()
            .flatten()
            .any(|tensor| is_half(tensor.dtype()))
        {
            return self.run_wide();
        }
        let mut wide = [const { None }; 8];
        for (wide, tensor) in wide.iter_mut().zip(floats) {
            *wide = tensor.map(widen).transpose()?;
        }
        let [
            Some(input),
            Some(weight_ih),
            Some(weight_hh),
            bias_ih,
            bias_hh,
            projection,
            hidden,
            cell,
        ] = wide.each_ref().map(Option::as_deref)
        else {
            unreachable!()
        };
        let wide = Sequence {
            input,
            weights: [weight_ih, weight_hh],
            biases: [bias_ih, bias_hh],
            projection,
            initial: [hidden, cell],
            ..self
        };
        let (output, state) = wide.run_wide()?;
        let narrow = |tensor: &Tensor| tensor.to_dtype(self.input.dtype());
        Ok((narrow(&output)?, state.try_map(narrow)?))
    }

    fn run_wide(self) -> Result<(Tensor, State)> {
        self.check()?;
        if self.input.ndim() == 3 {
            return self.run_batch();
        }
        let [hidden, cell] = self
            .initial
            .map(|part| part.map(|part| part.unsqueeze(0)).transpose());
        let (input, hidden, cell) = (&self.input.unsqueeze(1)?, hidden?, cell?);
        let initial = [hidden.as_ref(), cell.as_ref()];
        let (output, state) = Sequence {
            input,
            initial,
            ..self
        }
        .run_batch()?;
        Ok((output.squeeze(1)?, state.try_map(|part| part.squeeze(0))?))
    }

    fn run_batch(self) -> Result<(Tensor, State)> {
        match self.projection {
            None => self.fused(),
            Some(_) => self.decomposed(),
        }
    }

    /// The sizes of the hidden and the cell state.
    pub(super) fn state_sizes(&self) -> [usize; 2] {
        let hidden = self.weights[1].shape()[1];
        [
            hidden,
            self.projection.map_or(hidden, |weight| weight.shape()[1]),
        ]
    }

    fn check(&self) -> Result<()> {
        let (op, gates, shape) = (self.cell.name(), self.cell.gates(), self.input.shape());
        if !self.input.dtype().is_floating_point() {
            return Err(not_float(op, self.input.dtype()));
        }
        let ([weight_ih, weight_hh], dtype) = (self.weights, self.weights[0].dtype());
        let (&[rows @ (1..), features @ (1..)], &[_, _]) = (weight_ih.shape(), weight_hh.shape())
        else {
            let [ih, hh] = self.weights.map(Tensor::shape);
            let message = format_args!(
                "{op}: expected the weights to be matrices that aren't empty, got {ih:?} and {hh:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        };
        let [hidden, units] = self.state_sizes();
        if rows % gates != 0 || rows / gates != units {
            let [ih, hh] = self.weights.map(Tensor::shape);
            let message = format_args!(
                "{op}: expected weights of [{gates} * hidden_size, input_size] and [{gates} * hidden_size, hidden_size], got {ih:?} and {hh:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        if !matches!(*shape, [(1..), _, last] | [(1..), last] if last == features) {
            let message = format_args!(
                "{op}: expected an input of [steps, batch, {features}] or [steps, {features}] with at least one step, got {shape:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        check::real(op, dtype)?;
        check::operand(op, "the input", self.input, shape, dtype)?;
        check::operand(op, "weight_hh", weight_hh, &[rows, hidden], dtype)?;
        // Without a batch dimension in the input, a state has none either.
        let state_shapes = [hidden, units].map(|size| [shape[1], size]);
        let [hidden_shape, cell_shape] = state_shapes
            .each_ref()
            .map(|state| &state[3 - shape.len()..]);
        for (name, tensor, shape) in [
            ("bias_ih", self.biases[0], &[rows][..]),
            ("bias_hh", self.biases[1], &[rows]),
            ("a hidden state", self.initial[0], hidden_shape),
            ("a cell state", self.initial[1], cell_shape),
        ] {
            tensor.map_or(Ok(()), |tensor| {
                check::operand(op, name, tensor, shape, dtype)
            })?;
        }
        Ok(())
    }
}
