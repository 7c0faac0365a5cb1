//! Visiting strided operands in the memory order of a dense result.

use std::ops::Range;

use crate::shape::{MAX_RANK, Shape};

/// Nested loops over `N` operands, outermost first. Offsets wrap around, so a stride may be negative.
#[derive(Clone, Copy)]
pub struct Walk<const N: usize> {
    /// The size of each dimension, outermost first.
    pub sizes: Shape,
    /// For each dimension, the stride of each operand.
    pub strides: [[usize; N]; MAX_RANK],
}

impl<const N: usize> Walk<N> {
    /// Loops over `dims`, each a size and the operands' strides, merged into as few as possible.
    ///
    /// There is always at least one.
    #[inline]
    pub fn new(dims: impl IntoIterator<Item = (usize, [usize; N])>) -> Self {
        let mut walk = Self {
            sizes: Shape::default(),
            strides: [[1; N]; MAX_RANK],
        };
        for (size, strides) in dims.into_iter().filter(|&(size, _)| size != 1) {
            match walk.sizes.len().checked_sub(1) {
                Some(last)
                    if walk.strides[last] == strides.map(|stride| stride.wrapping_mul(size)) =>
                {
                    walk.sizes[last] *= size
                }
                _ => walk.sizes.push(size),
            }
            walk.strides[walk.sizes.len() - 1] = strides;
        }
        if walk.sizes.is_empty() {
            walk.sizes.push(1);
        }
        walk
    }

    /// A dimension's size and strides.
    pub fn dim(&self, dim: usize) -> (usize, [usize; N]) {
        (self.sizes[dim], self.strides[dim])
    }

    /// The operands' strides in the innermost loop.
    #[inline]
    pub fn inner_strides(&self) -> [usize; N] {
        self.strides[self.sizes.len() - 1]
    }

    /// The operands' strides in the loop around the innermost.
    #[inline]
    pub fn row_strides(&self) -> [usize; N] {
        self.strides[self.sizes.len().saturating_sub(2)]
    }

    /// The operands' offsets at a step.
    #[inline]
    pub fn offsets_at(&self, step: usize) -> [usize; N] {
        self.offsets(&self.index_at(step))
    }

    #[inline]
    fn index_at(&self, mut step: usize) -> [usize; MAX_RANK] {
        let mut index = [0; MAX_RANK];
        for (dim, &size) in self.sizes.iter().enumerate().rev() {
            if step < size {
                index[dim] = step;
                break;
            }
            (index[dim], step) = (step % size, step / size);
        }
        index
    }

    #[inline]
    fn offsets(&self, index: &[usize; MAX_RANK]) -> [usize; N] {
        let mut offsets = [0usize; N];
        for (&steps, strides) in index.iter().zip(&self.strides).take(self.sizes.len()) {
            for (offset, &stride) in offsets.iter_mut().zip(strides) {
                *offset = offset.wrapping_add(steps.wrapping_mul(stride));
            }
        }
        offsets
    }

    /// Covers `len` steps from step `start` with runs of the innermost loop.
    ///
    /// `f` gets the operands' offsets at the start of a run, and its steps counted from `start`.
    #[inline]
    pub fn for_each_run(
        &self,
        start: usize,
        len: usize,
        mut f: impl FnMut([usize; N], Range<usize>),
    ) {
        let row_strides = self.row_strides();
        self.for_each_block(start, len, |mut offsets, block, cols| {
            let mut first = block.start;
            while first < block.end {
                f(offsets, first..first + cols);
                first += cols;
                for (offset, stride) in offsets.iter_mut().zip(row_strides) {
                    *offset = offset.wrapping_add(stride);
                }
            }
        });
    }

    /// As [`for_each_run`](Self::for_each_run), but with as many runs at a time as are equally long
    /// and [evenly spaced](Self::row_strides). `f` also gets the length of each.
    #[inline]
    pub fn for_each_block(
        &self,
        start: usize,
        len: usize,
        mut f: impl FnMut([usize; N], Range<usize>, usize),
    ) {
        if len == 0 {
            return;
        }
        let (sizes, inner) = (&*self.sizes, self.sizes.len() - 1);
        let (mut index, mut done) = (self.index_at(start), 0);
        while done < len {
            let cols = (sizes[inner] - index[inner]).min(len - done);
            let rows = match inner > 0 && cols == sizes[inner] {
                true => (sizes[inner - 1] - index[inner - 1]).min((len - done) / cols),
                false => 1,
            };
            f(self.offsets(&index), done..done + rows * cols, cols);
            done += rows * cols;
            index[inner] = 0;
            let mut carry = rows;
            for dim in (0..inner).rev() {
                index[dim] += carry;
                if index[dim] < sizes[dim] {
                    break;
                }
                (index[dim], carry) = (0, 1);
            }
        }
    }
}
