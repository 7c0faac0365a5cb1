//! The backward pass.
//!
//! A task goes back through a block of steps, and then multiplies the gradients of their gates by what
//! the weights had been multiplied by: the operands. An operand is a row of the input, a 1 for the biases,
//! and the hidden state before the step. Each group sums its own gradient, which is transposed.

use std::ops::Range;

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::{
    Addend, CellGrads, Matrix, Output, Rhs, cell_grads, matmul_tiles, transpose,
};

use super::step_product::{StepProduct, Strips, pack_both};
use super::{Plan, Recurrent, Steps, load_state, rows_of};
use crate::view::{Dense, View};
use crate::{Result, partials};

/// What the forward pass read and wrote.
pub struct RecurrentSaved<'a, T> {
    /// Its input.
    pub input: View<'a, T>,
    /// The hidden state that it started from, unless that was zero.
    pub hidden: Option<View<'a, T>>,
    /// Its output.
    pub output: &'a [T],
    /// Its gates.
    pub gates: &'a [T],
}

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
    plan: &'a Plan,
    input: Steps<'a, T>,
    initial: Option<Dense<'a, T>>,
    saved: &'a RecurrentSaved<'a, T>,
    grad_output: Steps<'a, T>,
    /// For the gradients of the input and of the hidden state.
    products: [StepProduct<'a, T>; 2],
    packed: [&'a [T]; 2],
    /// The distance between rows of the gates' gradients.
    stride: usize,
    wants_initial: bool,
    negligible: T,
}

/// A group of samples, and its part of the gradients.
struct Task<'a, T> {
    group: Range<usize>,
    state: [&'a mut [T]; 2],
    input: Option<Output<'a, T>>,
    /// A row of all gates for each feature, for each of the two biases, and for each unit.
    params: Option<&'a mut [T]>,
}

impl<T: Float> Recurrent<'_, T> {
    /// Writes `grads`, given those of the output and of the last states. Absent ones are zero.
    pub fn backward(
        &self,
        saved: &RecurrentSaved<'_, T>,
        grad_output: Option<View<'_, T>>,
        grad_last: [Option<View<'_, T>>; 2],
        grads: RecurrentGrads<'_, T>,
    ) -> Result<()> {
        if self.batch == 0 {
            let params = grads.weights.into_iter().chain(grads.biases);
            params.flatten().for_each(|grad| grad.fill(T::ZERO));
            return Ok(());
        }
        let (plan, weights) = (&self.plan(), self.dense_weights()?);
        let Plan {
            batch,
            features,
            units,
            gates,
            block_steps,
            ..
        } = *plan;
        let products = [(0, features, block_steps), (1, units, 1)].map(|(side, cols, steps)| {
            StepProduct::new(
                Matrix::row_major(&weights[side], gates, cols, cols),
                steps,
                false,
                plan,
            )
        });
        let packed = pack_both([
            grads.input.is_some().then_some(&products[0]),
            Some(&products[1]),
        ])?;
        let pass = Pass {
            op: self,
            plan,
            input: Steps::new(saved.input)?,
            initial: saved
                .hidden
                .map(|hidden| hidden.dense(&[0, 1]))
                .transpose()?,
            saved,
            grad_output: match grad_output {
                Some(grad) => Steps::new(grad)?,
                None => Steps {
                    values: Dense::Owned(Block::zeroed(units)?),
                    strides: [0, 0],
                },
            },
            packed: packed
                .split_at(packed.len() - products[1].packed_len())
                .into(),
            products,
            stride: padded_stride::<T>(self.cell.grad_slots() * units),
            wants_initial: grads.initial[0].is_some(),
            negligible: negligible(self.machine.strict),
        };

        let mut state = Block::new(self.cell.state_slots() * batch * units)?;
        let (hidden, cell) = state.split_at_mut(batch * units);
        load_state(grad_last[0], hidden);
        load_state(grad_last[1], cell);
        let wants_params = grads
            .weights
            .iter()
            .chain(&grads.biases)
            .any(Option::is_some);
        let params_len = (features + 2 + units) * gates;
        let mut params = Block::new(usize::from(wants_params) * plan.groups().len() * params_len)?;
        let mut scratch = Scratch::new(
            plan.threads,
            block_steps * plan.samples * (pass.stride + pass.operand_len()),
        )?;
        {
            let mut inputs = grads.input.map(|grad| plan.divide_steps(grad, features));
            let mut params = params.chunks_mut(params_len);
            let states = plan.divide(hidden, units).zip(plan.divide(cell, units));
            let tasks = plan.groups().zip(states).map(|(group, state)| Task {
                group,
                state: state.into(),
                input: inputs.as_mut().and_then(Iterator::next),
                params: params.next(),
            });
            tl_par::for_each_with(scratch.parts(), tasks, |scratch, mut task| {
                pass.run(&mut task, scratch)
            });
        }

        if wants_params {
            partials::add_up(&mut params, params_len);
        }
        let ([weight_ih, weight_hh], [bias_ih, bias_hh]) = (grads.weights, grads.biases);
        let mut first = 0;
        for (grad, rows) in [
            (weight_ih, features),
            (bias_ih, 1),
            (bias_hh, 1),
            (weight_hh, units),
        ] {
            if let Some(grad) = grad {
                transpose(&params[first * gates..], gates, grad, rows, rows, gates);
            }
            first += rows;
        }
        for (grad, state) in grads.initial.into_iter().zip([hidden, cell]) {
            if let Some(grad) = grad {
                grad.copy_from_slice(state);
            }
        }
        Ok(())
    }
}

impl<T: Float> Pass<'_, T> {
    fn operand_len(&self) -> usize {
        self.plan.features + 1 + self.plan.units
    }

    /// Where a row of the gates' gradients has those for the input's terms, and for the hidden state's.
    fn sides(&self) -> [usize; 2] {
        [
            0,
            self.op.cell.grad_slots() * self.plan.units - self.plan.gates,
        ]
    }

    fn run(&self, task: &mut Task<'_, T>, scratch: &mut [T]) {
        let (
            Plan {
                steps,
                features,
                block_steps,
                ..
            },
            count,
        ) = (*self.plan, task.group.len());
        let (stride, operand_len) = (self.stride, self.operand_len());
        let (for_gates, operands) = scratch.split_at_mut(block_steps * count * stride);
        // Whole vectors are read past a row's end, where a subnormal number would be slow.
        for_gates.fill(T::ZERO);
        for block in self.plan.blocks(block_steps) {
            let turns = block.clone().map(|done| steps - 1 - done);
            for (i, turn) in turns.clone().enumerate() {
                let operands = rows_of(operands, &(i..i + 1), count * operand_len);
                self.gather(turn, task.group.clone(), operands);
                self.step(turn, task, operands, &mut for_gates[i * count * stride..]);
            }
            let rows = block.len() * count;
            if let Some(params) = &mut task.params {
                let addend = if block.start == 0 {
                    Addend::Zero
                } else {
                    Addend::Output
                };
                self.sum_params(
                    Matrix::row_major(operands, rows, operand_len, operand_len),
                    for_gates,
                    addend,
                    params,
                );
            }
            if let Some(input) = &mut task.input {
                let (lhs, grads) = (
                    Matrix::row_major(for_gates, rows, self.plan.gates, stride),
                    &mut *operands,
                );
                self.products[0].run(lhs, self.packed[0], Addend::Zero, grads, features);
                for (turn, grads) in turns.zip(grads.chunks(count * features)) {
                    input.row(self.op.step_at(turn)).copy_from_slice(grads);
                }
            }
        }
    }

    /// Writes a step's operands. Those of padding are zero, since a NaN there would spoil the sums.
    fn gather(&self, turn: usize, group: Range<usize>, operands: &mut [T]) {
        let (
            op,
            Plan {
                batch,
                features,
                units,
                ..
            },
        ) = (self.op, *self.plan);
        let (step, before) = (
            op.step_at(turn),
            turn.checked_sub(1).map(|turn| op.step_at(turn)),
        );
        for (sample, operand) in group.zip(operands.chunks_exact_mut(self.operand_len())) {
            if op.is_padding(step, sample) {
                operand.fill(T::ZERO);
                continue;
            }
            operand[..features].copy_from_slice(&self.input.at(step, sample)[..features]);
            operand[features] = T::narrowed(1.0);
            let hidden = &mut operand[features + 1..];
            match (
                before.filter(|&before| !op.is_padding(before, sample)),
                &self.initial,
            ) {
                (Some(before), _) => hidden.copy_from_slice(
                    &self.saved.output[(before * batch + sample) * units..][..units],
                ),
                (None, Some(initial)) => {
                    hidden.copy_from_slice(&initial[sample * units..][..units])
                }
                (None, None) => hidden.fill(T::ZERO),
            }
        }
    }

    /// Carries the state's gradient back through a step, and writes those of its gates.
    fn step(&self, turn: usize, task: &mut Task<'_, T>, operands: &[T], for_gates: &mut [T]) {
        let (
            op,
            Plan {
                steps,
                features,
                units,
                gates,
                ..
            },
        ) = (self.op, *self.plan);
        let (step, group, [hidden, cell]) = (op.step_at(turn), &task.group, &mut task.state);
        let (stride, operand_len) = (self.stride, self.operand_len());
        let first_saved = group.start * steps + turn * group.len();
        for (rows, is_padding) in op.runs(step, group.clone()) {
            let for_gates = rows_of(for_gates, &rows, stride);
            if is_padding {
                for_gates.fill(T::ZERO);
                continue;
            }
            let matrix = |values, stride| Matrix::row_major(values, rows.len(), units, stride);
            let mut grads = CellGrads {
                old_hidden: matrix(
                    &operands[rows.start * operand_len + features + 1..],
                    operand_len,
                ),
                saved: &self.saved.gates
                    [(first_saved + rows.start) * op.cell.saved_slots() * units..],
                output: matrix(
                    self.grad_output.at(step, group.start + rows.start),
                    self.grad_output.strides[1],
                ),
                hidden: rows_of(hidden, &rows, units),
                cell: rows_of(cell, &rows, units),
                gates: (for_gates, stride),
                negligible: self.negligible,
            };
            cell_grads(op.cell, &mut grads);
        }
        if let Some(rows) = op
            .trimmed(step, group.clone())
            .filter(|_| turn > 0 || self.wants_initial)
        {
            let lhs = Matrix::row_major(
                &for_gates[rows.start * stride + self.sides()[1]..],
                rows.len(),
                gates,
                stride,
            );
            self.products[1].run(
                lhs,
                self.packed[1],
                Addend::Output,
                &mut hidden[rows.start * units..],
                units,
            );
        }
    }

    /// `params = addend + operandsᵀ × for_gates`, for the input's side and the hidden state's.
    fn sum_params(
        &self,
        operands: Matrix<'_, T>,
        for_gates: &[T],
        addend: Addend<'_, T>,
        params: &mut [T],
    ) {
        let (
            Plan {
                features,
                units,
                gates,
                machine,
                ..
            },
            depth,
        ) = (*self.plan, operands.size[0]);
        // Both sides include the 1 that lies between them.
        let sides = [(0, 0, features + 1), (features, features + 1, 1 + units)];
        for ((first, first_param, rows), side) in sides.into_iter().zip(self.sides()) {
            let lhs = operands.part([0, first], [depth, rows]).transposed().into();
            let sums = Output::matrix(&mut params[first_param * gates..], rows, gates, gates);
            Strips::new::<T>([rows, gates], depth, machine.tile_vectors(), &machine).for_each(
                sums,
                |col, sums| {
                    matmul_tiles(
                        &lhs,
                        Rhs::Rows(&for_gates[side + col..], self.stride),
                        addend.into(),
                        sums,
                    );
                },
            );
        }
    }
}

/// A distance between rows of `len` values that leaves room for a last whole vector, and is an odd
/// number of cache lines, so that a panel's rows fall in different sets of the cache.
fn padded_stride<T>(len: usize) -> usize {
    let line = 64 / size_of::<T>();
    ((len.div_ceil(line) + 1) | 1) * line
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
