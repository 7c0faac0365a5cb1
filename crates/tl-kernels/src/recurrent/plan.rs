//! How the work of a recurrent layer is divided. The cuts depend on the sizes alone.

use std::ops::Range;

use tl_simd::internal::{Cell, Output};

use crate::machine::Machine;
use crate::parallel::{even_part, parts};

/// The samples that a group should have: two tiles' height. If the weights are too large for L2, it
/// takes more to repay reading them.
const GROUP_SAMPLES: usize = 12;
const UNCACHED_GROUP_SAMPLES: usize = 48;
const CACHED_BYTES: usize = 1 << 20;

/// Each group has a gradient of the weights to itself, which limits their number.
const MOST_GROUPS: usize = 16;
const MOST_PARTIAL_BYTES: usize = 32 << 20;

/// The rows in a block, over all its steps: a panel of this depth fits L1.
const BLOCK_ROWS: usize = 96;

#[derive(Clone, Copy)]
pub(super) struct Plan {
    pub steps: usize,
    pub batch: usize,
    pub features: usize,
    pub units: usize,
    /// The units of all gates together.
    pub gates: usize,
    /// The samples in a group.
    pub samples: usize,
    /// The steps in a block.
    pub block_steps: usize,
    /// The threads that take groups.
    pub threads: usize,
    /// Where a group's products run. It has several threads only if there is one group.
    pub machine: Machine,
}

impl Plan {
    pub fn new<T>(
        cell: Cell,
        [steps, batch, features, units]: [usize; 4],
        machine: Machine,
    ) -> Self {
        let (gates, rows) = (cell.gates() * units, steps * batch);
        let weight_bytes = gates
            .saturating_mul(features + units)
            .saturating_mul(size_of::<T>());
        let wanted = match weight_bytes <= CACHED_BYTES {
            // A second thread is worth half-empty tiles.
            true => (batch / GROUP_SAMPLES).max((batch / 4).min(2)),
            false => batch / UNCACHED_GROUP_SAMPLES,
        };
        let affordable = (rows / BLOCK_ROWS).min(MOST_PARTIAL_BYTES / weight_bytes);
        // A power of two divides evenly among the usual numbers of threads.
        let groups = 1 << wanted.min(affordable).clamp(1, MOST_GROUPS).ilog2();
        let samples = batch.div_ceil(groups).max(1);
        let cycles = (weight_bytes / machine.vector_bytes / 2).saturating_mul(rows);
        Self {
            steps,
            batch,
            features,
            units,
            gates,
            samples,
            block_steps: even_part(steps, BLOCK_ROWS.div_ceil(samples), 1),
            threads: machine.tasks(cycles).min(machine.threads).min(groups),
            machine: if groups > 1 {
                machine.single_threaded()
            } else {
                machine
            },
        }
    }

    /// The samples of each group.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = Range<usize>> + use<> {
        let Self { batch, samples, .. } = *self;
        (0..batch)
            .step_by(samples)
            .map(move |first| first..batch.min(first + samples))
    }

    /// The turns of each block of `block_steps`.
    pub fn blocks(&self, block_steps: usize) -> impl Iterator<Item = Range<usize>> + use<> {
        parts(self.steps, block_steps).map(|(first, len)| first..first + len)
    }

    /// Each group's part of `values`, which has `width` of them for each sample. If it is empty, so are they.
    pub fn divide<'a, T>(
        &self,
        values: &'a mut [T],
        width: usize,
    ) -> impl Iterator<Item = &'a mut [T]> + use<'a, T> {
        values
            .chunks_mut(self.samples * width)
            .chain(std::iter::repeat_with(Default::default))
    }

    /// Each group's part of `[steps, batch, width]`, with a row for each step.
    pub fn divide_steps<'a, T>(
        &self,
        values: &'a mut [T],
        width: usize,
    ) -> impl Iterator<Item = Output<'a, T>> + use<'a, T> {
        let step_len = self.batch * width;
        let whole = Output::matrix(values, self.steps, step_len, step_len);
        whole
            .grid(self.steps, self.samples * width)
            .map(|(_, part)| part)
    }
}
