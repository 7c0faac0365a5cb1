//! Visiting strided operands in the memory order of a dense result.

use crate::shape::{MAX_RANK, Shape};

/// Nested loops over `N` operands, outermost first.
#[derive(Clone, Copy)]
pub(super) struct Walk<const N: usize> {
    pub sizes: Shape,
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
                Some(last) if walk.strides[last] == strides.map(|stride| stride * size) => {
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

    pub fn dim(&self, dim: usize) -> (usize, [usize; N]) {
        (self.sizes[dim], self.strides[dim])
    }

    /// The operands' strides in the innermost loop.
    #[inline]
    pub fn inner_strides(&self) -> [usize; N] {
        self.strides[self.sizes.len() - 1]
    }

    /// Covers `len` steps from step `start` with runs of the innermost loop.
    ///
    /// `f` gets the operands' offsets at the start of a run, and its steps counted from `start`.
    #[inline]
    pub fn for_each_run(
        &self,
        start: usize,
        len: usize,
        mut f: impl FnMut([usize; N], std::ops::Range<usize>),
    ) {
        let (sizes, inner) = (&*self.sizes, self.sizes.len() - 1);
        let mut index = [0; MAX_RANK];
        let mut rest = start;
        for dim in (0..=inner).rev() {
            if rest == 0 {
                break;
            }
            (index[dim], rest) = (rest % sizes[dim], rest / sizes[dim]);
        }
        let mut done = 0;
        while done < len {
            let offsets = std::array::from_fn(|n| {
                (0..=inner)
                    .map(|dim| index[dim] * self.strides[dim][n])
                    .sum()
            });
            let run = (sizes[inner] - index[inner]).min(len - done);
            f(offsets, done..done + run);
            done += run;
            index[inner] = 0;
            for dim in (0..inner).rev() {
                index[dim] += 1;
                if index[dim] < sizes[dim] {
                    break;
                }
                index[dim] = 0;
            }
        }
    }
}
