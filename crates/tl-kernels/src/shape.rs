//! Inline lists of sizes, and the dimensions that a reduction covers.

use std::fmt::{self, Debug};
use std::ops::{Deref, DerefMut};

use crate::layout::Layout;

/// The most dimensions that a tensor can have. Each one more adds 16 bytes to every handle.
pub const MAX_RANK: usize = 6;

/// One number per dimension, stored inline: a shape, strides or an order of dimensions.
#[derive(Clone, Copy, Default)]
pub struct Shape {
    values: [usize; MAX_RANK],
    len: usize,
}

impl Shape {
    /// No dimensions.
    pub const SCALAR: Self = Self {
        values: [0; MAX_RANK],
        len: 0,
    };

    /// Copies a list that is known to fit.
    #[inline]
    pub fn of(values: &[usize]) -> Self {
        Self::from_fn(values.len(), |i| values[i])
    }

    /// `value(i)` for each position.
    #[inline]
    pub fn from_fn(len: usize, mut value: impl FnMut(usize) -> usize) -> Self {
        assert!(len <= MAX_RANK);
        let values = std::array::from_fn(|i| if i < len { value(i) } else { 0 });
        Self { values, len }
    }

    /// The order of dimensions of a contiguous tensor.
    #[inline]
    pub fn row_major(rank: usize) -> Self {
        Self::from_fn(rank, |dim| dim)
    }

    /// Appends a value. Panics if there is no room.
    #[inline]
    pub fn push(&mut self, value: usize) {
        self.values[self.len()] = value;
        self.len += 1;
    }
}

/// Panics at more than [`MAX_RANK`] values.
impl FromIterator<usize> for Shape {
    #[inline]
    fn from_iter<I: IntoIterator<Item = usize>>(values: I) -> Self {
        let mut shape = Self::default();
        values.into_iter().for_each(|value| shape.push(value));
        shape
    }
}

impl Deref for Shape {
    type Target = [usize];

    #[inline]
    fn deref(&self) -> &[usize] {
        &self.values[..self.len]
    }
}

impl DerefMut for Shape {
    #[inline]
    fn deref_mut(&mut self) -> &mut [usize] {
        &mut self.values[..self.len]
    }
}

impl AsRef<[usize]> for Shape {
    fn as_ref(&self) -> &[usize] {
        self
    }
}

impl Debug for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", &**self)
    }
}

/// The dimensions of a shape that a reduction covers.
#[derive(Clone, Copy, Debug)]
pub struct Reduced {
    /// The input's shape.
    pub shape: Shape,
    /// A bit for each dimension.
    pub dims: u8,
    /// Whether the result keeps them, with size 1.
    pub keep: bool,
}

impl Reduced {
    /// Whether `dim` is reduced.
    #[inline]
    pub fn covers(&self, dim: usize) -> bool {
        self.dims >> dim & 1 == 1
    }

    /// How many elements go into each of the result.
    pub fn count(&self) -> usize {
        let covered = (0..self.shape.len()).filter(|&dim| self.covers(dim));
        covered.map(|dim| self.shape[dim]).product()
    }

    /// The shape with 1 for each reduced dimension.
    pub fn kept_shape(&self) -> Shape {
        Shape::from_fn(self.shape.len(), |dim| {
            if self.covers(dim) { 1 } else { self.shape[dim] }
        })
    }

    /// The result's shape.
    pub fn result_shape(&self) -> Shape {
        let kept = self.kept_shape();
        (0..kept.len())
            .filter(|&dim| self.is_in_result(dim))
            .map(|dim| kept[dim])
            .collect()
    }

    /// Turns a layout of the [kept shape](Self::kept_shape) into one of the result's.
    pub fn squeeze(&self, kept: &Layout) -> Layout {
        let dims = kept
            .dims()
            .enumerate()
            .filter(|&(dim, _)| self.is_in_result(dim));
        Layout::from_dims(kept.offset(), dims.map(|(_, dim)| dim))
    }

    /// The reverse of [`squeeze`](Self::squeeze).
    pub fn unsqueeze(&self, result: &Layout) -> Layout {
        let mut dims = result.dims();
        let next = |dim| {
            self.is_in_result(dim)
                .then(|| dims.next())
                .flatten()
                .unwrap_or((1, 1))
        };
        Layout::from_dims(result.offset(), (0..self.shape.len()).map(next))
    }

    fn is_in_result(&self, dim: usize) -> bool {
        self.keep || !self.covers(dim)
    }
}
