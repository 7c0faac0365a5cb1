//! The recurrent cells in ordinary ops, with a graph for each step.

use tl_kernels::internal::Cell;
use tl_mem::internal::PoolVec;
use tl_tensor::{DType, Result, Tensor};

use super::{Sequence, State, lengths};
use crate::linear;

impl Sequence<'_> {
    /// What [`fused`](Self::fused) computes, and also an LSTM with a projection.
    pub(super) fn decomposed(&self) -> Result<(Tensor, State)> {
        let (steps, batch) = (self.input.shape()[0], self.input.shape()[1]);
        let running = self
            .lengths
            .map(|lengths| self.running(lengths))
            .transpose()?;
        let input = match &running {
            Some(running) => &running.where_cond(self.input, 0)?,
            None => self.input,
        };
        let from_inputs = linear(input, self.weights[0], self.biases[0])?.split(1, 0)?;
        let initial = |slot: usize| match self.initial[slot] {
            Some(part) => Ok(part.clone()),
            None => Tensor::zeros([batch, self.state_sizes()[slot]], input.dtype()),
        };
        let mut state = State {
            hidden: initial(0)?,
            cell: (self.cell == Cell::Lstm).then(|| initial(1)).transpose()?,
        };
        let mut outputs = PoolVec::with_capacity(steps)?;
        for i in 0..steps {
            let step = if self.reverse { steps - 1 - i } else { i };
            let mut next = self.step(&from_inputs[step].squeeze(0)?, &state)?;
            let mut output = next.hidden.clone();
            if let Some(running) = &running {
                let running = running.select(0, step)?;
                output = running.where_cond(output, 0)?;
                next.hidden = running.where_cond(next.hidden, state.hidden)?;
                let cells = next.cell.zip(state.cell);
                next.cell = cells
                    .map(|(new, old)| running.where_cond(new, old))
                    .transpose()?;
            }
            outputs.push(output)?;
            state = next;
        }
        if self.reverse {
            outputs.reverse();
        }
        Ok((Tensor::stack(&outputs, 0)?, state))
    }

    /// Whether each step of each sequence is within its length, as `[steps, batch, 1]`.
    fn running(&self, lengths: &Tensor) -> Result<Tensor> {
        let lengths = lengths::checked(self.cell.name(), lengths, self.input)?;
        let steps = Tensor::arange(0, self.input.shape()[0] as i64, 1, DType::I64)?;
        steps.unsqueeze(1)?.lt(lengths)?.unsqueeze(2)
    }

    fn step(&self, from_input: &Tensor, state: &State) -> Result<State> {
        let from_hidden = linear(&state.hidden, self.weights[1], self.biases[1])?;
        let (hidden, cell) = match (self.cell, &state.cell) {
            (Cell::Lstm, Some(old_cell)) => {
                let gates = from_input.try_add(from_hidden)?.chunk(4, 1)?;
                let added = gates[0].sigmoid()?.try_mul(gates[2].tanh()?)?;
                let cell = gates[1].sigmoid()?.mul_add(old_cell, added)?;
                (gates[3].sigmoid()?.try_mul(cell.tanh()?)?, Some(cell))
            }
            (Cell::Gru, _) => {
                let (x, h) = (from_input.chunk(3, 1)?, from_hidden.chunk(3, 1)?);
                let reset = x[0].try_add(&h[0])?.sigmoid()?;
                let update = x[1].try_add(&h[1])?.sigmoid()?;
                let candidate = reset.mul_add(&h[2], &x[2])?.tanh()?;
                (
                    update.mul_add(state.hidden.try_sub(&candidate)?, candidate)?,
                    None,
                )
            }
            (Cell::Relu, _) => (from_input.try_add(from_hidden)?.relu()?, None),
            _ => (from_input.try_add(from_hidden)?.tanh()?, None),
        };
        let hidden = match self.projection {
            Some(weight) => linear(&hidden, weight, None)?,
            None => hidden,
        };
        Ok(State { hidden, cell })
    }
}
