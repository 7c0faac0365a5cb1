//! The gates of recurrent cells: all that a step does, but for its matrix products.
//!
//! A sample's row is a run of slots, one for each gate, and a slot has a value for each unit.

mod backward;
mod forward;

use std::ops::Range;

pub use backward::{CellGrads, cell_grads};
pub use forward::{CellStep, cell_step};

use crate::Float;
use crate::row::for_each_vector;
use crate::transpose::span;
use crate::vectors::Vectors;

/// A kind of recurrent cell, with PyTorch's equations and order of gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Elman's cell with tanh.
    Tanh,
    /// Elman's cell with ReLU.
    Relu,
    /// The gates are input, forget, candidate and output.
    Lstm,
    /// The gates are reset, update and candidate.
    Gru,
}

impl Cell {
    /// The name that error messages give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tanh | Self::Relu => "rnn",
            Self::Lstm => "lstm",
            Self::Gru => "gru",
        }
    }

    /// The number of gates.
    #[inline]
    pub fn gates(self) -> usize {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }

    /// The slots of the state: the hidden state, and then an LSTM's cell state.
    #[inline]
    pub fn state_slots(self) -> usize {
        1 + usize::from(self == Self::Lstm)
    }

    /// The slots that a step saves: the gates, and then an LSTM's old cell state, or in a GRU the
    /// hidden state's term of the candidate.
    #[inline]
    pub fn saved_slots(self) -> usize {
        self.gates() + usize::from(matches!(self, Self::Lstm | Self::Gru))
    }

    /// The slots of the gates' gradients. The first [`gates`](Self::gates) are for the input's
    /// terms and the last for the hidden state's, which differ only in a GRU.
    #[inline]
    pub fn grad_slots(self) -> usize {
        self.gates() * (1 + usize::from(self == Self::Gru))
    }
}

/// The units `first..first + count` of every slot of one row: at most a vector of them.
#[derive(Clone, Copy)]
struct Units<V> {
    v: V,
    row: usize,
    /// The units in a slot.
    size: usize,
    first: usize,
    count: usize,
}

impl<V: Copy> Units<V> {
    /// Calls `f` for each vector of units in each row.
    #[inline(always)]
    fn for_each<T: Float>(v: V, [rows, size]: [usize; 2], mut f: impl FnMut(Self))
    where
        V: Vectors<T>,
    {
        for row in 0..rows {
            for_each_vector(
                v,
                size,
                #[inline(always)]
                |at| {
                    f(Self {
                        v,
                        row,
                        size,
                        first: at.start,
                        count: at.end - at.start,
                    })
                },
            );
        }
    }

    /// Reads from rows of `N` slots.
    ///
    /// # Safety
    ///
    /// `rows`, which lie `stride` apart, must include this one.
    #[inline(always)]
    unsafe fn load<T: Float, const N: usize>(self, rows: &[T], stride: usize) -> [V::V; N]
    where
        V: Vectors<T>,
    {
        let mut values = [self.v.zero(); N];
        for (slot, value) in values.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            *value = self
                .v
                .load(unsafe { rows.get_unchecked(self.at(slot, stride)) });
        }
        values
    }

    /// Writes to rows of `N` slots.
    ///
    /// # Safety
    ///
    /// As for [`load`](Self::load).
    #[inline(always)]
    unsafe fn store<T: Float, const N: usize>(
        self,
        rows: &mut [T],
        stride: usize,
        values: [V::V; N],
    ) where
        V: Vectors<T>,
    {
        for (slot, value) in values.into_iter().enumerate() {
            // SAFETY: the caller's promise.
            self.v.store(
                unsafe { rows.get_unchecked_mut(self.at(slot, stride)) },
                value,
            );
        }
    }

    #[inline(always)]
    fn at(self, slot: usize, stride: usize) -> Range<usize> {
        let start = self.row * stride + slot * self.size + self.first;
        start..start + self.count
    }
}

/// Whether `values` has these rows of `slots` each, `stride` apart.
#[inline(always)]
fn holds<T>(values: &[T], [rows, size]: [usize; 2], slots: usize, stride: usize) -> bool {
    span(rows, stride, size.saturating_mul(slots)) <= values.len()
}

/// [`holds`], for rows without gaps.
#[inline(always)]
fn holds_dense<T>(values: &[T], size: [usize; 2], slots: usize) -> bool {
    size[0].saturating_mul(size[1]).saturating_mul(slots) <= values.len()
}
