//! RNN, GRU and LSTM.

use tl_nn::{Nonlinearity, RecurrentOptions, Result, Tensor, gru, linear, lstm, rnn};

use super::call::Call;
use super::operator::{Kernel, Operator, op};
use super::spec::Spec;
use crate::error::{Text, bail};

pub(super) const OPERATORS: &[Operator] = &[
    op("GRU", 3..=6, build_gru),
    op("LSTM", 3..=8, build_lstm),
    op("RNN", 3..=6, build_rnn),
];

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    Rnn(Nonlinearity),
    Gru,
    /// ONNX's default, which resets the state before its product. PyTorch has no such cell.
    EarlyResetGru,
    Lstm,
}

impl Cell {
    /// The place of each of PyTorch's gates among ONNX's.
    fn gate_order(self) -> &'static [usize] {
        match self {
            Self::Rnn(_) => &[0],
            Self::Gru | Self::EarlyResetGru => &[1, 0, 2],
            Self::Lstm => &[0, 2, 3, 1],
        }
    }

    fn states(self) -> usize {
        if self == Self::Lstm { 2 } else { 1 }
    }
}

fn build_rnn(spec: &mut Spec) -> Kernel {
    let activations: Vec<String> = spec.get("activations").unwrap_or_default();
    match activations
        .first()
        .is_some_and(|name| name.eq_ignore_ascii_case("Relu"))
    {
        true => build(spec, Cell::Rnn(Nonlinearity::Relu), &["Relu"]),
        false => build(spec, Cell::Rnn(Nonlinearity::Tanh), &["Tanh"]),
    }
}

fn build_gru(spec: &mut Spec) -> Kernel {
    let cell = if spec.get_or("linear_before_reset", false) {
        Cell::Gru
    } else {
        Cell::EarlyResetGru
    };
    if cell == Cell::EarlyResetGru && spec.has_input(4) {
        spec.refuse("sequence_lens and linear_before_reset = 0");
    }
    build(spec, cell, &["Sigmoid", "Tanh"])
}

fn build_lstm(spec: &mut Spec) -> Kernel {
    spec.only("input_forget", 0i64);
    if spec.has_input(7) {
        spec.refuse("peepholes");
    }
    build(spec, Cell::Lstm, &["Sigmoid", "Tanh", "Tanh"])
}

fn build(spec: &mut Spec, cell: Cell, activations: &[&str]) -> Kernel {
    let given: Vec<String> = spec.get("activations").unwrap_or_default();
    let mut pairs = given.iter().zip(activations.iter().cycle());
    if let Some((name, _)) = pairs.find(|(name, usual)| !name.eq_ignore_ascii_case(usual)) {
        spec.refuse(format_args!("the activation {} in that place", Text(name)));
    }
    // The supported activations have no parameters.
    spec.allow("activation_alpha");
    spec.allow("activation_beta");
    spec.gives_outputs(1 + cell.states());
    let directions = [
        ("forward", &[false][..]),
        ("reverse", &[true]),
        ("bidirectional", &[false, true]),
    ];
    let layer = Layer {
        cell,
        reversed: spec.choice("direction", &directions),
        batch_first: spec.get_or("layout", false),
        hidden_size: spec.get("hidden_size"),
    };
    Box::new(move |call| layer.run(call))
}

struct Layer {
    cell: Cell,
    /// Whether each direction reads backwards.
    reversed: &'static [bool],
    batch_first: bool,
    hidden_size: Option<usize>,
}

impl Layer {
    fn run(&self, call: &Call) -> Result<Vec<Tensor>> {
        self.check(call)?;
        let directions = (0..self.reversed.len()).map(|number| self.direction(call, number));
        let directions = directions.collect::<Result<Vec<_>>>()?;
        let joined = |output: usize| {
            let parts: Vec<_> = directions.iter().map(|results| &results[output]).collect();
            let dim = usize::from(output == 0);
            let all = if let [only] = parts[..] {
                only.unsqueeze(dim)?
            } else {
                Tensor::stack(&parts, dim)?
            };
            match (self.batch_first, output) {
                (false, _) => Ok(all),
                (true, 0) => all.permute([2, 0, 1, 3]),
                (true, _) => all.transpose(0, 1),
            }
        };
        (0..=self.cell.states()).map(joined).collect()
    }

    fn check(&self, call: &Call) -> Result<()> {
        let [x, w, r] = [0, 1, 2].map(|i| call.input(i).shape());
        let (count, gates) = (self.reversed.len(), self.cell.gate_order().len());
        let (&[first, second, features], &[_, _, hidden]) = (x, r) else {
            bail!(
                Shape,
                "expected three dimensions in the input and the weights, got shapes {x:?} and {r:?}"
            );
        };
        let hidden = self.hidden_size.unwrap_or(hidden);
        let rows = hidden.saturating_mul(gates);
        let state = if self.batch_first {
            [first, count, hidden]
        } else {
            [count, second, hidden]
        };
        let expected: [(_, &[usize]); _] = [
            (1, &[count, rows, features]),
            (2, &[count, rows, hidden]),
            (3, &[count, rows.saturating_mul(2)]),
            (5, &state),
            (6, &state),
        ];
        for (index, shape) in expected {
            if let Some(found) = call.optional(index).filter(|found| found.shape() != shape) {
                bail!(
                    Shape,
                    "with an input of shape {x:?} and weights of {w:?}, expected {shape:?} as input {index}, got {:?}",
                    found.shape()
                );
            }
        }
        Ok(())
    }

    fn in_pytorch_order(&self, x: &Tensor) -> Result<Tensor> {
        let order = self.cell.gate_order();
        let hidden = x.shape()[0] / order.len();
        let gates = order.iter().map(|gate| x.narrow(0, gate * hidden, hidden));
        Tensor::cat(&gates.collect::<Result<Vec<_>>>()?, 0)
    }

    /// The hidden state after each step, and then each final state.
    fn direction(&self, call: &Call, number: usize) -> Result<Vec<Tensor>> {
        let x = if self.batch_first {
            call.input(0).transpose(0, 1)?
        } else {
            call.input(0).clone()
        };
        let [w, r] = [1, 2].map(|i| self.in_pytorch_order(&call.input(i).select(0, number)?));
        let (w, r) = (w?, r?);
        let (rows, hidden) = (r.shape()[0], r.shape()[1]);
        let bias = |half: usize| {
            let part = |both: &Tensor| {
                self.in_pytorch_order(&both.select(0, number)?.narrow(0, half * rows, rows)?)
            };
            call.optional(3).map(part).transpose()
        };
        let initial = |index: usize| match call.optional(index) {
            Some(state) => state.select(usize::from(self.batch_first), number),
            None => Tensor::zeros([x.shape()[1], hidden], x.dtype()),
        };
        let (biases, state, reverse) = ([bias(0)?, bias(1)?], initial(5)?, self.reversed[number]);
        let mut options = RecurrentOptions::new().reverse(reverse);
        if let [Some(bias_ih), Some(bias_hh)] = &biases {
            options = options.bias_ih(bias_ih).bias_hh(bias_hh);
        }
        if let Some(lengths) = call.optional(4) {
            options = options.lengths(lengths);
        }
        let (output, state) = match self.cell {
            Cell::Rnn(nonlinearity) => rnn(&x, Some(&state), &w, &r, nonlinearity, options)?,
            Cell::Gru => gru(&x, Some(&state), &w, &r, options)?,
            Cell::EarlyResetGru => {
                let mut inputs = linear(&x, &w, biases[0].as_ref())?;
                if let Some(bias) = &biases[1] {
                    inputs = inputs.try_add(bias)?;
                }
                early_reset_gru(&inputs, state, &r, reverse)?
            }
            Cell::Lstm => {
                let (output, (hidden, cell)) =
                    lstm(&x, Some(&(state, initial(6)?)), &w, &r, options)?;
                return Ok(vec![output, hidden, cell]);
            }
        };
        Ok(vec![output, state])
    }
}

/// `inputs` has the input's share of each step's gates, with both biases.
fn early_reset_gru(
    inputs: &Tensor,
    mut state: Tensor,
    weight: &Tensor,
    reverse: bool,
) -> Result<(Tensor, Tensor)> {
    if inputs.numel() == 0 {
        bail!(Shape, "the input is empty");
    }
    let (steps, hidden) = (inputs.shape()[0], weight.shape()[1]);
    let (gate_weight, candidate_weight) =
        (weight.slice(..2 * hidden)?, weight.slice(2 * hidden..)?);
    let mut outputs = Vec::new();
    for step in 0..steps {
        let input = inputs.slice(if reverse { steps - 1 - step } else { step })?;
        let gates = linear(&state, &gate_weight, None)?
            .try_add(input.select(1, ..2 * hidden)?)?
            .sigmoid()?;
        let (reset, update) = (gates.select(1, ..hidden)?, gates.select(1, hidden..)?);
        let candidate = linear(&reset.try_mul(&state)?, &candidate_weight, None)?;
        let candidate = candidate.try_add(input.select(1, 2 * hidden..)?)?.tanh()?;
        state = state.try_sub(&candidate)?.mul_add(update, &candidate)?;
        outputs.push(state.clone());
    }
    if reverse {
        outputs.reverse();
    }
    Ok((Tensor::stack(&outputs, 0)?, state))
}
