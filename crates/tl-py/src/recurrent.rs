//! All layers and directions of an `LSTM`, `GRU` or `RNN`.

use tl_kernels::internal::Cell;
use tl_nn::prelude::*;
use tl_nn::{Nonlinearity, RecurrentOptions, gru, lstm, rnn};

use crate::value::{Value, real, unsupported};

pub struct Stack {
    pub cell: Cell,
    pub bidirectional: bool,
}

impl Stack {
    /// Takes `[steps, batch, features]`, the hidden and the cell state, and two weights and two biases
    /// for each layer and direction. Gives the output and the final states.
    pub fn run(&self, operands: &[Value]) -> Result<Value> {
        let [x, hidden, cell, parameters @ ..] = operands else {
            return Err(unsupported("this number of operands"));
        };
        let (mut x, (units, _)) = (real(x.tensor()?)?.clone(), parameters.as_chunks::<4>());
        let states = [hidden.optional()?, cell.optional()?];
        let fits = |state: &&Tensor| state.shape().first() == Some(&units.len());
        if !states.iter().flatten().all(fits) {
            return Err(unsupported("a state for another number of layers"));
        }
        let (mut hiddens, mut cells) = (Vec::new(), Vec::new());
        for layer in units.chunks(1 + usize::from(self.bidirectional)) {
            let mut outputs = Vec::new();
            for (direction, parameters) in layer.iter().enumerate() {
                let own = |state: &Tensor| state.select(0, hiddens.len());
                let [hidden, cell] = states.map(|state| state.map(own).transpose());
                let (output, hidden, cell) =
                    self.run_one(&x, (hidden?, cell?), parameters, direction == 1)?;
                outputs.push(output);
                hiddens.push(hidden);
                cells.extend(cell);
            }
            x = match &outputs[..] {
                [only] => only.clone(),
                both => Tensor::cat(both, -1)?,
            };
        }
        let finals = [hiddens, cells].into_iter().filter(|all| !all.is_empty());
        let finals = finals.map(|all| Tensor::stack(&all, 0));
        std::iter::once(Ok(x)).chain(finals).collect()
    }

    fn run_one(
        &self,
        x: &Tensor,
        (hidden, cell): (Option<Tensor>, Option<Tensor>),
        [ih, hh, bias_ih, bias_hh]: &[Value; 4],
        reverse: bool,
    ) -> Result<(Tensor, Tensor, Option<Tensor>)> {
        let (ih, hh) = (ih.tensor()?, hh.tensor()?);
        let options = RecurrentOptions::new()
            .bias_ih(bias_ih.optional()?)
            .bias_hh(bias_hh.optional()?)
            .reverse(reverse);
        let (output, hidden) = match self.cell {
            Cell::Lstm => {
                let (output, (hidden, cell)) = lstm(x, hidden.zip(cell).as_ref(), ih, hh, options)?;
                return Ok((output, hidden, Some(cell)));
            }
            Cell::Gru => gru(x, hidden.as_ref(), ih, hh, options)?,
            Cell::Tanh => rnn(x, hidden.as_ref(), ih, hh, Nonlinearity::Tanh, options)?,
            Cell::Relu => rnn(x, hidden.as_ref(), ih, hh, Nonlinearity::Relu, options)?,
        };
        Ok((output, hidden, None))
    }
}
