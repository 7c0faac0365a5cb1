//! A recurrent cell over a batch of sequences, in one direction.
//!
//! Samples don't depend on each other, so a task takes a group of them through all steps, and the
//! threads needn't meet in between. Products that no step has to wait for are done for a block of steps
//! at a time, whose gates are still in cache.

mod backward;
mod forward;
mod plan;
mod step_product;

use std::ops::Range;

pub use backward::{RecurrentGrads, RecurrentSaved};
pub use forward::RecurrentOutputs;
use tl_simd::Float;
use tl_simd::internal::Cell;

use self::plan::Plan;
use crate::Result;
use crate::machine::Machine;
use crate::view::{Dense, View};

/// What both passes read. There is at least one step, one feature and one unit.
#[derive(Clone, Copy)]
pub struct Recurrent<'a, T> {
    /// The kind of cell.
    pub cell: Cell,
    /// Whether each sequence is read from its last step to its first.
    pub reverse: bool,
    /// The length of the longest sequence.
    pub steps: usize,
    /// The number of sequences.
    pub batch: usize,
    /// The input's, `[gates * units, features]`, and the hidden state's, `[gates * units, units]`.
    pub weights: [View<'a, T>; 2],
    /// The steps in each sequence. The others are padding, which leaves the state as it is.
    pub lengths: Option<&'a [i64]>,
    /// Where it runs.
    pub machine: Machine,
}

impl<'a, T: Float> Recurrent<'a, T> {
    fn plan(&self) -> Plan {
        let [features, units] = self.weights.map(|weight| weight.layout.shape()[1]);
        Plan::new::<T>(
            self.cell,
            [self.steps, self.batch, features, units],
            self.machine,
        )
    }

    fn dense_weights(&self) -> Result<[Dense<'a, T>; 2]> {
        Ok([
            self.weights[0].dense(&[0, 1])?,
            self.weights[1].dense(&[0, 1])?,
        ])
    }

    /// The step that is taken after `turn` others.
    fn step_at(&self, turn: usize) -> usize {
        if self.reverse {
            self.steps - 1 - turn
        } else {
            turn
        }
    }

    fn is_padding(&self, step: usize, sample: usize) -> bool {
        self.lengths
            .is_some_and(|lengths| step as i64 >= lengths[sample])
    }

    /// Cuts a group into runs of rows for which `step` is padding or isn't, and says which.
    fn runs(&self, step: usize, group: Range<usize>) -> impl Iterator<Item = (Range<usize>, bool)> {
        let mut end = 0;
        std::iter::from_fn(move || {
            let (start, len) = (end, group.len());
            let is_padding = |row| self.is_padding(step, group.start + row);
            let kind = (start < len).then(|| is_padding(start))?;
            let change = self
                .lengths
                .and_then(|_| (start..len).find(|&row| is_padding(row) != kind));
            end = change.unwrap_or(len);
            Some((start..end, kind))
        })
    }

    /// A group's rows, without those at either end for which `step` is padding.
    fn trimmed(&self, step: usize, group: Range<usize>) -> Option<Range<usize>> {
        let is_running = |row: &usize| !self.is_padding(step, group.start + row);
        let mut rows = 0..group.len();
        let first = rows.find(is_running)?;
        Some(first..rows.rfind(is_running).unwrap_or(first) + 1)
    }
}

/// Values of `[steps, batch, width]` whose rows are contiguous.
struct Steps<'a, T> {
    values: Dense<'a, T>,
    /// The distances between steps and between samples.
    strides: [usize; 2],
}

impl<'a, T: Float> Steps<'a, T> {
    fn new(view: View<'a, T>) -> Result<Self> {
        let (shape, strides) = (view.layout.shape(), view.layout.strides());
        Ok(match strides[2] == 1 || shape[2] == 1 {
            true => Self {
                values: Dense::Borrowed(view.data),
                strides: [strides[0], strides[1]],
            },
            false => Self {
                values: view.dense(&[0, 1, 2])?,
                strides: [shape[1] * shape[2], shape[2]],
            },
        })
    }

    /// The values from this row on.
    fn at(&self, step: usize, sample: usize) -> &[T] {
        &self.values[step * self.strides[0] + sample * self.strides[1]..]
    }
}

/// Sets `state` to a `[batch, units]` view, or to zeros.
fn load_state<T: Float>(view: Option<View<'_, T>>, state: &mut [T]) {
    match view {
        Some(view) => view.copy_to(&[0, 1], state),
        None => state.fill(T::ZERO),
    }
}

/// Some rows of a row-major matrix, or nothing if that is absent.
fn rows_of<'a, T>(values: &'a mut [T], rows: &Range<usize>, width: usize) -> &'a mut [T] {
    match values.is_empty() {
        true => values,
        false => &mut values[rows.start * width..rows.end * width],
    }
}
