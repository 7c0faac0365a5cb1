//! Whole sequences as one op, against the cells' equations in ordinary ops.

use tl_nn::prelude::*;

use crate::support::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Cell {
    Rnn(Nonlinearity),
    Lstm,
    Gru,
}

const CELLS: [Cell; 4] = [
    Cell::Lstm,
    Cell::Gru,
    Cell::Rnn(Nonlinearity::Tanh),
    Cell::Rnn(Nonlinearity::Relu),
];

#[derive(Debug)]
struct Case {
    cell: Cell,
    /// Steps, batch, features and units.
    sizes: [usize; 4],
    reverse: bool,
    lengths: Option<Vec<i64>>,
}

/// The input, both weights, both biases, and the hidden and the cell state.
type Inputs = [Tensor; 7];

impl Case {
    fn inputs(&self, draw: &mut Draw) -> Inputs {
        let [steps, batch, features, units] = self.sizes;
        let rows = units
            * match self.cell {
                Cell::Rnn(_) => 1,
                Cell::Gru => 3,
                Cell::Lstm => 4,
            };
        [
            draw.view(&[steps, batch, features]),
            draw.view(&[rows, features]) / (features as f64).sqrt(),
            draw.view(&[rows, units]) / (units as f64).sqrt(),
            draw.view(&[rows]),
            draw.view(&[rows]),
            draw.view(&[batch, units]),
            draw.view(&[batch, units]),
        ]
    }

    /// The output, followed by the last states as two more steps.
    fn fused(&self, [x, w_ih, w_hh, b_ih, b_hh, h, c]: &Inputs) -> Result<Tensor> {
        let lengths = self
            .lengths
            .as_ref()
            .map(|lengths| Tensor::from_slice(lengths, [lengths.len()]));
        let lengths = lengths.transpose()?;
        let options = RecurrentOptions::new()
            .bias_ih(b_ih)
            .bias_hh(b_hh)
            .reverse(self.reverse);
        let options = lengths
            .as_ref()
            .map_or(options, |lengths| options.lengths(lengths));
        let with_cell = |(output, h)| (output, (h, c.clone()));
        let (output, (h, c)) = match self.cell {
            Cell::Lstm => lstm(x, Some(&(h.clone(), c.clone())), w_ih, w_hh, options)?,
            Cell::Gru => with_cell(gru(x, Some(h), w_ih, w_hh, options)?),
            Cell::Rnn(activation) => with_cell(rnn(x, Some(h), w_ih, w_hh, activation, options)?),
        };
        Tensor::cat(&[output, h.unsqueeze(0)?, c.unsqueeze(0)?], 0)
    }

    fn plain(&self, [x, w_ih, w_hh, b_ih, b_hh, h, c]: &Inputs) -> Result<Tensor> {
        let ([steps, batch, _, units], mut h, mut c) = (self.sizes, h.clone(), c.clone());
        let lengths = self.lengths.clone().unwrap_or(vec![steps as i64; batch]);
        let (lengths, mut outputs) = (
            Tensor::from_vec(lengths, [batch, 1])?,
            vec![h.clone(); steps],
        );
        for i in 0..steps {
            let step = if self.reverse { steps - 1 - i } else { i };
            let a = linear(&x.select(0, step)?, w_ih, Some(b_ih))?.split(units, 1)?;
            let b = linear(&h, w_hh, Some(b_hh))?.split(units, 1)?;
            let gate = |i: usize| &a[i] + &b[i];
            let running = lengths.gt(step as i64)?;
            let next = match self.cell {
                Cell::Rnn(Nonlinearity::Relu) => gate(0).relu()?,
                Cell::Rnn(_) => gate(0).tanh()?,
                Cell::Gru => {
                    let (reset, update) = (gate(0).sigmoid()?, gate(1).sigmoid()?);
                    (1.0 - &update) * (&a[2] + reset * &b[2]).tanh()? + update * &h
                }
                Cell::Lstm => {
                    let next = gate(1).sigmoid()? * &c + gate(0).sigmoid()? * gate(2).tanh()?;
                    c = running.where_cond(next, &c)?;
                    gate(3).sigmoid()? * c.tanh()?
                }
            };
            h = running.where_cond(next, &h)?;
            outputs[step] = running.where_cond(&h, 0)?;
        }
        outputs.extend([h, c]);
        Tensor::stack(&outputs, 0)
    }

    fn check(&self, draw: &mut Draw) -> Result<()> {
        let inputs = self.inputs(draw);
        let ours = inputs.each_ref().map(leaf);
        let exact = inputs
            .each_ref()
            .map(|x| leaf(&x.to_dtype(DType::F64).unwrap()));
        let (output, expected) = (self.fused(&ours)?, self.plain(&exact)?);
        assert_close(&output, &values(&expected), &format!("{self:?}"));
        assert_eq!(values(&self.fused(&inputs)?), values(&output), "{self:?}");
        let program = Program::compile(&[&inputs[0]], |x| {
            let mut inputs = inputs.clone();
            inputs[0] = x[0].clone();
            Ok([self.fused(&inputs)?])
        })?;
        assert_close(
            &program.run(&[&inputs[0]])?[0],
            &values(&expected),
            &format!("compiled {self:?}"),
        );
        let upstream = draw.view(output.shape());
        let grads = output.backward_with(&upstream)?;
        let expected = expected.backward_with(&upstream.to_dtype(DType::F64)?)?;
        for (index, (ours, exact)) in ours.iter().zip(&exact).enumerate() {
            let expected = values(expected.get(exact).unwrap());
            assert_close(
                grads.get(ours).unwrap(),
                &expected,
                &format!("input {index} of {self:?}"),
            );
        }
        Ok(())
    }
}

fn check(draw: &mut Draw, cell: Cell, sizes @ [steps, batch, ..]: [usize; 4]) {
    let possible: Vec<i64> = (0..=steps as i64).collect();
    let is_padded = draw.pick(&[false, true]);
    let case = Case {
        cell,
        sizes,
        reverse: draw.pick(&[false, true]),
        lengths: is_padded.then(|| (0..batch).map(|_| draw.pick(&possible)).collect()),
    };
    case.check(draw).unwrap();
}

#[test]
fn odd_sizes_and_views_match_the_equations() {
    each_kernel(|draw| {
        with_dirty_memory(|| {
            for cell in CELLS.repeat(5) {
                let sizes = [
                    &[1, 2, 5][..],
                    &[1, 1, 2, 3, 7, 13],
                    &[1, 3, 17],
                    &[1, 5, 16, 19, 35],
                ];
                let sizes = sizes.map(|choices| draw.pick(choices));
                check(draw, cell, sizes);
            }
        });
    });
}

#[test]
fn long_sequences_large_batches_and_wide_layers_match_the_equations() {
    let draw = &mut Draw::new(DType::F32);
    with_dirty_memory(|| {
        for cell in [Cell::Lstm, Cell::Gru] {
            for sizes in [
                [23, 29, 2, 6],
                [3, 101, 4, 9],
                [6, 1, 3, 150],
                [2, 9, 260, 70],
                [3, 2, 3, 270],
            ] {
                check(draw, cell, sizes);
            }
        }
    });
}

#[test]
fn saturated_gates_are_exact_and_nan_stays() {
    each_kernel(|draw| {
        let tensor = |values: &[f64], shape: &[usize]| {
            Tensor::from_slice(values, shape)
                .unwrap()
                .to_dtype(draw.dtype)
                .unwrap()
        };
        // The input drives the update gate alone, and the candidate is 0, so the output is that gate.
        let (weight_ih, weight_hh) = (
            tensor(&[0.0, 1.0, 0.0], &[3, 1]),
            tensor(&[0.0; 3], &[3, 1]),
        );
        let gate = |x: &[f64]| {
            let (input, state) = (
                tensor(x, &[1, x.len(), 1]),
                tensor(&vec![1.0; x.len()], &[x.len(), 1]),
            );
            values(
                &gru(
                    &input,
                    Some(&state),
                    &weight_ih,
                    &weight_hh,
                    RecurrentOptions::new(),
                )
                .unwrap()
                .0,
            )
        };
        assert_eq!(
            gate(&[-1e30, -800.0, 0.0, 50.0, 1e30]),
            [0.0, 0.0, 0.5, 1.0, 1.0]
        );
        assert!(gate(&[f64::NAN])[0].is_nan());
        let epsilon = if draw.dtype == DType::F32 {
            f32::EPSILON.into()
        } else {
            f64::EPSILON
        };
        let inputs: Vec<f64> = (-1280..1280).map(|i| f64::from(i) / 16.0).collect();
        for (x, y) in inputs.iter().zip(gate(&inputs)) {
            let error = (y * (1.0 + (-x).exp()) - 1.0).abs();
            assert!(error < (4.0 + x.abs()) * epsilon, "sigmoid({x}) is {y}");
        }
    });
}
