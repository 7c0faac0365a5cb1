//! The forward pass.

use std::ops::Range;

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::{Addend, CellStep, Matrix, Output, cell_step};

use super::step_product::{StepProduct, pack_both};
use super::{Plan, Recurrent, Steps, load_state, rows_of};
use crate::Result;
use crate::view::{Dense, View};

/// Up to this size, the input's weight is cheap to read again, and a block's gates should fit L1 instead.
const SMALL_WEIGHT_BYTES: usize = 64 << 10;
const SMALL_BLOCK_ROWS: usize = 12;

/// What the forward pass writes. A part that is absent is empty.
pub struct RecurrentOutputs<'a, T> {
    /// The hidden state after each step, `[steps, batch, units]`, which is zero for padding.
    pub output: &'a mut [T],
    /// The last hidden state and an LSTM's last cell state, each `[batch, units]`.
    pub last: [&'a mut [T]; 2],
    /// For the backward pass: the cell's saved slots for each step and sample.
    pub gates: &'a mut [T],
}

/// What the tasks share. Each pair is for the input and for the hidden state.
struct Pass<'a, T> {
    op: &'a Recurrent<'a, T>,
    plan: &'a Plan,
    input: Steps<'a, T>,
    products: [StepProduct<'a, T>; 2],
    packed: [&'a [T]; 2],
    biases: [Addend<'a, T>; 2],
}

/// A group of samples, and its part of the outputs.
struct Task<'a, T> {
    group: Range<usize>,
    state: [&'a mut [T]; 2],
    output: Output<'a, T>,
    saved: &'a mut [T],
}

impl<T: Float> Recurrent<'_, T> {
    /// Lays out the weights for any number of [`forward`](Self::forward) passes of the same sizes, on any
    /// number of threads.
    pub fn pack(&self) -> Result<Block<T>> {
        let weights = self.dense_weights()?;
        pack_both(products(&weights, true, &self.plan()).each_ref().map(Some))
    }

    /// Reads an `input` of `[steps, batch, features]`. `packed` is from [`pack`](Self::pack).
    ///
    /// `biases` go with the weights. `initial` has the hidden and the cell state, which are zero if absent.
    pub fn forward(
        &self,
        input: View<'_, T>,
        packed: Option<&[T]>,
        biases: [Option<View<'_, T>>; 2],
        initial: [Option<View<'_, T>>; 2],
        outputs: RecurrentOutputs<'_, T>,
    ) -> Result<()> {
        if self.batch == 0 {
            return Ok(());
        }
        let (plan, weights) = (&self.plan(), self.dense_weights()?);
        let Plan {
            steps,
            features,
            units,
            gates,
            samples,
            ..
        } = *plan;
        let products = products(&weights, packed.is_some(), plan);
        let own;
        let packed = match packed {
            Some(packed) => packed,
            None => {
                own = pack_both(products.each_ref().map(Some))?;
                &own
            }
        };
        assert_eq!(
            packed.len(),
            products[0].packed_len() + products[1].packed_len(),
            "packed for another plan"
        );
        let [bias_ih, bias_hh] = biases.map(|bias| bias.map(|bias| bias.dense(&[0])).transpose());
        let biases = [bias_ih?, bias_hh?];
        let pass = Pass {
            op: self,
            plan,
            input: Steps::new(input)?,
            packed: packed.split_at(products[0].packed_len()).into(),
            products,
            biases: biases.each_ref().map(|bias| match bias {
                Some(bias) => Addend::ColumnBias(&bias[..gates]),
                None => Addend::Zero,
            }),
        };

        let [hidden, cell] = outputs.last;
        load_state(initial[0], hidden);
        load_state(initial[1], cell);
        let block_rows = block_steps::<T>(plan) * samples;
        let mut scratch = Scratch::new(
            plan.threads,
            samples * gates + block_rows * (gates + features),
        )?;
        let states = plan.divide(hidden, units).zip(plan.divide(cell, units));
        let saved = plan.divide(outputs.gates, steps * self.cell.saved_slots() * units);
        let parts = plan
            .divide_steps(outputs.output, units)
            .zip(states.zip(saved));
        let tasks = plan
            .groups()
            .zip(parts)
            .map(|(group, (output, (state, saved)))| Task {
                group,
                state: state.into(),
                output,
                saved,
            });
        tl_par::for_each_with(scratch.parts(), tasks, |scratch, mut task| {
            pass.run(&mut task, scratch)
        });
        Ok(())
    }
}

/// The steps for which the input's terms of the gates are computed at once.
fn block_steps<T>(plan: &Plan) -> usize {
    match plan.features * plan.gates * size_of::<T>() <= SMALL_WEIGHT_BYTES {
        true => SMALL_BLOCK_ROWS.div_ceil(plan.samples).min(plan.steps),
        false => plan.block_steps,
    }
}

fn products<'a, T: Float>(
    weights: &'a [Dense<'_, T>; 2],
    is_kept: bool,
    plan: &Plan,
) -> [StepProduct<'a, T>; 2] {
    [
        (0, plan.features, block_steps::<T>(plan)),
        (1, plan.units, 1),
    ]
    .map(|(side, depth, steps)| {
        let rhs = Matrix::row_major(&weights[side], plan.gates, depth, depth).transposed();
        StepProduct::new(rhs, steps, is_kept, plan)
    })
}

impl<T: Float> Pass<'_, T> {
    fn run(&self, task: &mut Task<'_, T>, scratch: &mut [T]) {
        let (
            Plan {
                features, gates, ..
            },
            block_steps,
        ) = (*self.plan, block_steps::<T>(self.plan));
        let step_len = task.group.len() * gates;
        let (from_hidden, scratch) = scratch.split_at_mut(step_len);
        let (from_input, inputs) = scratch.split_at_mut(block_steps * step_len);
        for turns in self.plan.blocks(block_steps) {
            let mut rows = 0;
            for step in turns.clone().map(|turn| self.op.step_at(turn)) {
                for sample in task.group.clone() {
                    inputs[rows * features..][..features]
                        .copy_from_slice(&self.input.at(step, sample)[..features]);
                    rows += 1;
                }
            }
            let inputs = Matrix::row_major(inputs, rows, features, features);
            self.products[0].run(inputs, self.packed[0], self.biases[0], from_input, gates);
            for (i, turn) in turns.enumerate() {
                self.step(turn, task, &from_input[i * step_len..], from_hidden);
            }
        }
    }

    fn step(&self, turn: usize, task: &mut Task<'_, T>, from_input: &[T], from_hidden: &mut [T]) {
        let (op, Plan { units, gates, .. }) = (self.op, *self.plan);
        let (step, [hidden, cell]) = (op.step_at(turn), &mut task.state);
        if let Some(rows) = op.trimmed(step, task.group.clone()) {
            let hidden = Matrix::row_major(&hidden[rows.start * units..], rows.len(), units, units);
            let terms = &mut from_hidden[rows.start * gates..];
            self.products[1].run(hidden, self.packed[1], self.biases[1], terms, gates);
        }
        let saved_len = op.cell.saved_slots() * units;
        let saved = rows_of(task.saved, &(turn..turn + 1), task.group.len() * saved_len);
        for (rows, is_padding) in op.runs(step, task.group.clone()) {
            let output = rows_of(task.output.row(step), &rows, units);
            if is_padding {
                output.fill(T::ZERO);
                continue;
            }
            let mut step = CellStep {
                size: [rows.len(), units],
                from_input: &from_input[rows.start * gates..],
                from_hidden: &from_hidden[rows.start * gates..],
                hidden: rows_of(hidden, &rows, units),
                cell: rows_of(cell, &rows, units),
                output,
                saved: rows_of(saved, &rows, saved_len),
            };
            cell_step(op.cell, &mut step);
        }
    }
}
