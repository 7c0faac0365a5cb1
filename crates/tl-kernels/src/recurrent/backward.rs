//! The backward pass.
//!
//! It goes back through a block of steps at a time. The gates' gradients of a block are still in
//! cache when the products for the weights and the input read them, and their memory doesn't grow
//! with the sequence.

use std::ops::Range;

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Addend, Binary, CellGrads, Map, MapInput, Matrix, Output, binary, cell_grads, sum_rows,
};

use super::step_product::StepProduct;
use super::{Plan, Recurrent, in_turn, row, row_mut};
use crate::Result;
use crate::parallel::{GRAIN, even_part, for_each_part};
use crate::view::{Dense, View};

/// The least rows in a block, over all its steps: a full depth for the products.
const BLOCK_ROWS: usize = 256;

/// The gradients to write, of those that are wanted. Each is contiguous.
pub struct RecurrentGrads<'a, T> {
    /// The input's.
    pub input: Option<&'a mut [T]>,
    /// Those of the input's weight and of the hidden state's.
    pub weights: [Option<&'a mut [T]>; 2],
    /// Those of the two biases.
    pub biases: [Option<&'a mut [T]>; 2],
    /// Those of the initial hidden state and cell state.
    pub initial: [Option<&'a mut [T]>; 2],
}

/// What the tasks share.
struct Pass<'a, T> {
    op: &'a Recurrent<'a, T>,
    plan: Plan,
    saved: &'a [T],
    /// The output's gradient, and the distances between its steps and between its samples.
    grad_output: (Dense<'a, T>, [usize; 2]),
    recurrence: StepProduct<'a, T>,
    negligible: T,
}

impl<T: Float> Recurrent<'_, T> {
    /// Writes `grads`, given what [`forward`](Self::forward) saved, and the gradients of its output
    /// and its last states. Absent ones are zero.
    pub fn backward(
        &self,
        saved: &[T],
        grad_output: Option<View<'_, T>>,
        grad_last: [Option<View<'_, T>>; 2],
        mut grads: RecurrentGrads<'_, T>,
    ) -> Result<()> {
        if self.input.layout.numel() == 0 {
            let params = grads.weights.into_iter().chain(grads.biases);
            params.flatten().for_each(|grad| grad.fill(T::ZERO));
            return Ok(());
        }
        let (plan, cell) = (self.plan(), self.cell);
        let Plan {
            steps,
            batch,
            features,
            units,
            ..
        } = plan;
        let [gates, grads_len, saved_len] =
            [cell.gates(), cell.grad_slots(), cell.saved_slots()].map(|slots| slots * units);
        let (input, weight_hh) = (
            self.input_without_padding(&plan)?,
            self.weight_hh.dense(&[0, 1])?,
        );
        let pass = Pass {
            op: self,
            plan,
            saved,
            grad_output: with_contiguous_rows(grad_output, units)?,
            recurrence: StepProduct::new(
                Matrix::row_major(&weight_hh, gates, units, units),
                &plan,
            )?,
            negligible: negligible(self.machine.strict),
        };

        // A large weight's gradient is added to less often.
        let block_steps = even_part(steps, BLOCK_ROWS.max(2 * units).div_ceil(batch), 1);
        let mut block = Block::new((block_steps * batch).saturating_mul(grads_len))?;
        let mut bias_sums = Block::zeroed(grads_len)?;
        let mut state = plan.join_state(cell, grad_last)?;
        let sides = [0, grads_len - gates];
        for (done, index) in in_turn(steps.div_ceil(block_steps), !self.reverse).enumerate() {
            let steps = index * block_steps..steps.min((index + 1) * block_steps);
            let (first_row, rows) = (steps.start * batch, steps.len() * batch);
            let block = &mut block[..rows * grads_len];
            pass.run_block(steps, &mut state, block);

            let for_gates =
                sides.map(|side| Matrix::row_major(&block[side..], rows, gates, grads_len));
            let factors = [
                Matrix::row_major(&input[first_row * features..], rows, features, features),
                Matrix::row_major(&saved[first_row * saved_len..], rows, units, saved_len),
            ];
            for (side, grad) in grads.weights.iter_mut().enumerate() {
                let operands = [for_gates[side].transposed(), factors[side]];
                match grad {
                    Some(grad) if done == 0 => self.gemm(operands, None, grad)?,
                    Some(grad) => self.add_product(operands, grad)?,
                    None => {}
                }
            }
            if grads.biases.iter().any(Option::is_some) {
                sum_rows(block, grads_len, rows, &mut bias_sums);
            }
            if let Some(grad) = &mut grads.input {
                let grad = &mut grad[first_row * features..][..rows * features];
                self.gemm([for_gates[0], self.weight_ih.matrix()], None, grad)?;
            }
        }
        for (grad, side) in grads.biases.into_iter().zip(sides) {
            if let Some(grad) = grad {
                grad.copy_from_slice(&bias_sums[side..][..gates]);
            }
        }
        plan.split_state(cell, &state, grads.initial);
        Ok(())
    }

    /// The input with zeros for its padding, where a NaN would spoil the weight's gradient.
    fn input_without_padding(&self, plan: &Plan) -> Result<Dense<'_, T>> {
        if self.lengths.is_none() {
            return self.input.dense(&[0, 1, 2]);
        }
        let mut input = Block::new(self.input.layout.numel())?;
        self.input.copy_to(&[0, 1, 2], &mut input);
        for (index, row) in input.chunks_exact_mut(plan.features).enumerate() {
            if self.is_padding(index / plan.batch, index % plan.batch) {
                row.fill(T::ZERO);
            }
        }
        Ok(Dense::Owned(input))
    }

    /// `sums += lhs × rhs`
    fn add_product(&self, operands: [Matrix<'_, T>; 2], sums: &mut [T]) -> Result<()> {
        let mut product = Block::new(sums.len())?;
        self.gemm(operands, None, &mut product)?;
        for_each_part(sums, GRAIN, 1, |start, sums| {
            let terms = MapInput::Slice(&product[start..][..sums.len()]);
            binary(Binary::Add, &mut Map::flat([MapInput::Output, terms], sums));
        });
        Ok(())
    }
}

impl<T: Float> Pass<'_, T> {
    /// Carries the `state`'s gradient back through `steps`, and writes those of their gates to `block`.
    fn run_block(&self, steps: Range<usize>, state: &mut [T], block: &mut [T]) {
        let (cell, Plan { units, samples, .. }) = (self.op.cell, self.plan);
        let states = state.chunks_mut(samples * cell.state_slots() * units);
        let tasks = states.zip(self.plan.divide(block, cell.grad_slots() * units));
        tl_par::for_each(
            tasks.enumerate(),
            |(task, (state, mut block)): (_, (_, Output<'_, T>))| {
                for i in in_turn(steps.len(), !self.op.reverse) {
                    self.step(steps.start + i, task * samples, state, block.row(i));
                }
            },
        );
    }

    /// One step of the samples from `first` on.
    fn step(&self, step: usize, first: usize, state: &mut [T], for_gates: &mut [T]) {
        let (cell, Plan { batch, units, .. }) = (self.op.cell, self.plan);
        let slots = [
            cell.gates(),
            cell.grad_slots(),
            cell.state_slots(),
            cell.saved_slots(),
        ];
        let [gates, grads_len, state_len, saved_len] = slots.map(|slots| slots * units);
        let (count, (grad_output, strides)) = (state.len() / state_len, &self.grad_output);
        for (i, sample) in (first..first + count).enumerate() {
            let gates = row_mut(for_gates, i, grads_len);
            if self.op.is_padding(step, sample) {
                gates.fill(T::ZERO);
                continue;
            }
            let mut grads = CellGrads {
                saved: row(self.saved, step * batch + sample, saved_len),
                output: &grad_output[step * strides[0] + sample * strides[1]..][..units],
                state: row_mut(state, i, state_len),
                gates,
                negligible: self.negligible,
            };
            cell_grads(cell, &mut grads);
        }
        if let Some(running) = self.op.trimmed(step, first..first + count) {
            let skipped = running.start - first;
            let for_terms = &for_gates[skipped * grads_len + grads_len - gates..];
            let for_terms = Matrix::row_major(for_terms, running.len(), gates, grads_len);
            self.recurrence.run(
                for_terms,
                Addend::Output,
                &mut state[skipped * state_len..],
                state_len,
            );
        }
    }
}

/// `[steps, batch, units]` values, or zeros, and their first two strides. The last is 1.
fn with_contiguous_rows<T: Float>(
    view: Option<View<'_, T>>,
    units: usize,
) -> Result<(Dense<'_, T>, [usize; 2])> {
    let Some(view) = view else {
        return Ok((Dense::Owned(Block::zeroed(units)?), [0, 0]));
    };
    Ok(match *view.layout.strides() {
        [step, sample, 1] => (Dense::Borrowed(view.data), [step, sample]),
        _ => (
            view.dense(&[0, 1, 2])?,
            [view.layout.shape()[1] * units, units],
        ),
    })
}

/// A gradient that fades over many steps is dropped at this size, before its products become
/// subnormal, which some CPUs take a hundred times longer over.
fn negligible<T: Float>(strict: bool) -> T {
    match (strict, T::IS_F32) {
        (true, _) => T::ZERO,
        (false, true) => T::narrowed(1e-30),
        (false, false) => T::narrowed(1e-300),
    }
}
