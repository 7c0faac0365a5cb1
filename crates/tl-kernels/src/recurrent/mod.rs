//! A recurrent cell over a batch of sequences, in one direction.
//!
//! Samples don't depend on each other, so each task takes some of them through many steps, and the
//! threads needn't meet in between. All that is kept for each step is stored time-major.

mod backward;
mod forward;
mod step_product;

use std::ops::Range;

pub use backward::RecurrentGrads;
use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Cell, Matrix, Output};

use crate::Result;
use crate::epilogue::Epilogue;
use crate::gemm::Gemm;
use crate::machine::Machine;
use crate::parallel::even_part;
use crate::view::View;

/// The samples in a task: enough to fill a tile, and few enough that their gates stay in cache.
const TASK_SAMPLES: Range<usize> = 4..48;

/// What both passes read. There is at least one step, one feature and one unit.
#[derive(Clone, Copy)]
pub struct Recurrent<'a, T> {
    /// The kind of cell.
    pub cell: Cell,
    /// Whether each sequence is read from its last step to its first.
    pub reverse: bool,
    /// `[steps, batch, features]`
    pub input: View<'a, T>,
    /// `[gates * units, features]`
    pub weight_ih: View<'a, T>,
    /// `[gates * units, units]`
    pub weight_hh: View<'a, T>,
    /// The steps in each sequence. The others are padding, which leaves the state as it is.
    pub lengths: Option<&'a [i64]>,
    /// Where it runs.
    pub machine: Machine,
}

/// The sizes of a pass, and how its work is divided.
#[derive(Clone, Copy)]
struct Plan {
    steps: usize,
    batch: usize,
    features: usize,
    units: usize,
    /// The samples in a task.
    samples: usize,
    /// Where a step's products run. It has several threads only if there is one task.
    machine: Machine,
}

impl<T: Float> Recurrent<'_, T> {
    fn plan(&self) -> Plan {
        let (shape, machine) = (self.input.layout.shape(), self.machine);
        let [steps, batch, features] = [shape[0], shape[1], shape[2]];
        let weight_bytes = self.weight_bytes();
        let cycles = (weight_bytes / machine.vector_bytes / 2).saturating_mul(steps * batch);
        let share = batch.div_ceil(machine.tasks(cycles).min(machine.cores));
        let weights_are_cached = weight_bytes <= machine.l2 / 2;
        // Few samples don't repay each thread's reading all of a large weight, so that is divided instead.
        let samples = match weights_are_cached || share >= TASK_SAMPLES.end {
            true => even_part(batch, share.clamp(TASK_SAMPLES.start, TASK_SAMPLES.end), 2),
            false => batch,
        };
        Plan {
            steps,
            batch,
            features,
            units: self.weight_hh.layout.shape()[1],
            samples,
            machine: if samples < batch {
                machine.single_threaded()
            } else {
                machine
            },
        }
    }

    fn weight_bytes(&self) -> usize {
        let [ih, hh] = [self.weight_ih, self.weight_hh].map(|weight| weight.layout.numel());
        ih.saturating_add(hh).saturating_mul(size_of::<T>())
    }

    fn is_padding(&self, step: usize, sample: usize) -> bool {
        self.lengths
            .is_some_and(|lengths| step as i64 >= lengths[sample])
    }

    /// `samples` without those at either end for which `step` is padding.
    fn trimmed(&self, step: usize, mut samples: Range<usize>) -> Option<Range<usize>> {
        let is_running = |&sample: &usize| !self.is_padding(step, sample);
        let first = samples.find(is_running)?;
        Some(first..samples.rfind(is_running).unwrap_or(first) + 1)
    }

    /// Writes `lhs × rhs + bias`, on all threads.
    fn gemm(
        &self,
        operands @ [lhs, rhs]: [Matrix<'_, T>; 2],
        bias: Option<&[T]>,
        output: &mut [T],
    ) -> Result<()> {
        let epilogue = Epilogue {
            bias,
            ..Epilogue::default()
        };
        Gemm::plan(lhs, rhs, self.machine).run(operands, None, epilogue, output)
    }
}

impl Plan {
    /// Divides `[steps, batch, width]` among the tasks. Each gets a row for each step.
    fn divide<'a, T>(
        &self,
        values: &'a mut [T],
        width: usize,
    ) -> impl Iterator<Item = Output<'a, T>> + use<'a, T> {
        let (steps, step_len) = (values.len() / (self.batch * width), self.batch * width);
        let parts =
            Output::matrix(values, steps, step_len, step_len).grid(steps, self.samples * width);
        parts.map(|(_, part)| part)
    }

    /// Joins `[batch, units]` parts into `[batch, slots, units]`, with zeros for absent ones.
    fn join_state<T: Float>(
        &self,
        cell: Cell,
        parts: [Option<View<'_, T>>; 2],
    ) -> Result<Block<T>> {
        let mut state = Block::new(self.batch * cell.state_slots() * self.units)?;
        for (slot, part) in parts.into_iter().take(cell.state_slots()).enumerate() {
            let part = part.map(|part| part.dense(&[0, 1])).transpose()?;
            let rows = state
                .chunks_exact_mut(self.units)
                .skip(slot)
                .step_by(cell.state_slots());
            for (sample, row) in rows.enumerate() {
                match &part {
                    Some(part) => row.copy_from_slice(&part[sample * self.units..][..self.units]),
                    None => row.fill(T::ZERO),
                }
            }
        }
        Ok(state)
    }

    /// Undoes [`join_state`](Self::join_state), for the parts that are wanted.
    fn split_state<T: Float>(&self, cell: Cell, state: &[T], parts: [Option<&mut [T]>; 2]) {
        for (slot, part) in parts.into_iter().enumerate() {
            let rows = state
                .chunks_exact(self.units)
                .skip(slot)
                .step_by(cell.state_slots());
            for (to, from) in part
                .unwrap_or_default()
                .chunks_exact_mut(self.units)
                .zip(rows)
            {
                to.copy_from_slice(from);
            }
        }
    }
}

/// `0..len`, or with `descending` the other way.
fn in_turn(len: usize, descending: bool) -> impl Iterator<Item = usize> {
    (0..len).map(move |i| if descending { len - 1 - i } else { i })
}

/// Row `index` of a row-major matrix.
fn row<T>(values: &[T], index: usize, width: usize) -> &[T] {
    &values[index * width..][..width]
}

fn row_mut<T>(values: &mut [T], index: usize, width: usize) -> &mut [T] {
    &mut values[index * width..][..width]
}
