//! Where a tensor's elements lie in its storage.

use crate::shape::{MAX_RANK, Shape};

const RANK_BITS: u64 = 0x07;
/// Set where a layout was made contiguous, which spares most tensors the check.
const KNOWN_CONTIGUOUS: u64 = 0x80;

/// Sizes, strides and an offset, in elements. The stride of a dimension of size 1 means nothing.
#[derive(Clone, Copy)]
pub struct Layout {
    /// Those past the rank are 1.
    sizes: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
    /// The offset, above a byte for the rank and [`KNOWN_CONTIGUOUS`]. Sharing a word keeps a tensor small enough to move without `memcpy`.
    offset_and_rank: u64,
}

impl Layout {
    /// A layout of no dimensions, to which [`push`](Self::push) adds them.
    #[inline]
    pub fn scalar(offset: usize) -> Self {
        Self {
            sizes: [1; MAX_RANK],
            strides: [0; MAX_RANK],
            offset_and_rank: (offset as u64) << 8,
        }
    }

    /// A layout from each dimension's size and stride.
    pub fn from_dims(offset: usize, dims: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut layout = Self::scalar(offset);
        dims.into_iter()
            .for_each(|(size, stride)| layout.push(size, stride));
        layout
    }

    /// A layout without gaps, whose dimensions lie in `order`, outermost first.
    pub fn dense(shape: &[usize], order: &[usize]) -> Self {
        if order.is_sorted() {
            return Self::contiguous(shape);
        }
        let mut layout = Self::scalar(0);
        layout.offset_and_rank = shape.len() as u64;
        let mut stride = 1;
        for &dim in order.iter().rev() {
            layout.sizes[dim] = shape[dim];
            layout.strides[dim] = stride;
            stride *= shape[dim].max(1);
        }
        layout
    }

    /// A row-major layout without gaps.
    #[inline]
    pub fn contiguous(shape: &[usize]) -> Self {
        assert!(shape.len() <= MAX_RANK);
        // Loops of a fixed length keep it in registers.
        let sizes: [usize; MAX_RANK] =
            std::array::from_fn(|dim| shape.get(dim).copied().unwrap_or(1));
        let mut strides = [1; MAX_RANK];
        for dim in (1..MAX_RANK).rev() {
            strides[dim - 1] = strides[dim] * sizes[dim].max(1);
        }
        Self {
            sizes,
            strides,
            offset_and_rank: KNOWN_CONTIGUOUS | shape.len() as u64,
        }
    }

    /// Appends a dimension.
    #[inline]
    pub fn push(&mut self, size: usize, stride: usize) {
        self.sizes[self.rank()] = size;
        self.strides[self.rank()] = stride;
        self.offset_and_rank = (self.offset_and_rank & !KNOWN_CONTIGUOUS) + 1;
    }

    /// The number of dimensions.
    #[inline]
    pub fn rank(&self) -> usize {
        // The bound spares every slice of the sizes its check.
        ((self.offset_and_rank & RANK_BITS) as usize).min(MAX_RANK)
    }

    /// Where the first element lies.
    #[inline]
    pub fn offset(&self) -> usize {
        (self.offset_and_rank >> 8) as usize
    }

    /// The same, starting at `offset`.
    #[inline]
    pub fn at(mut self, offset: usize) -> Self {
        self.offset_and_rank = (offset as u64) << 8 | self.offset_and_rank & 0xff;
        self
    }

    /// The size of each dimension.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.sizes[..self.rank()]
    }

    /// The stride of each dimension.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides[..self.rank()]
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.sizes.iter().product()
    }

    /// Each dimension's size and stride.
    #[inline]
    pub fn dims(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + ExactSizeIterator {
        self.shape()
            .iter()
            .copied()
            .zip(self.strides().iter().copied())
    }

    /// The dimensions in memory order, outermost first.
    ///
    /// Those of size 1 or stride 0 say nothing about memory, and keep their place.
    pub fn order(&self) -> Shape {
        let mut order = Shape::row_major(self.rank());
        let placed = |dim: usize| self.sizes[dim] > 1 && self.strides[dim] > 0;
        for i in (0..self.rank()).filter(|&i| placed(i)) {
            for j in (i + 1..self.rank()).filter(|&j| placed(j)) {
                if self.strides[order[i]] < self.strides[order[j]] {
                    order.swap(i, j);
                }
            }
        }
        order
    }

    /// Whether the elements fill one run of memory, with the dimensions in `order`.
    #[inline]
    pub fn is_dense_in(&self, order: &[usize]) -> bool {
        let mut expected = 1;
        for &dim in order.iter().rev() {
            if self.sizes[dim] != 1 && self.strides[dim] != expected {
                return self.numel() == 0;
            }
            expected *= self.sizes[dim];
        }
        true
    }

    /// Whether it is row-major, without gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.offset_and_rank & KNOWN_CONTIGUOUS != 0
            || self.is_dense_in(&[0, 1, 2, 3, 4, 5][..self.rank()])
    }

    /// Whether the elements fill one run of memory, in any order.
    #[inline]
    pub fn is_dense(&self) -> bool {
        self.is_contiguous() || self.is_dense_in(&self.order())
    }

    /// Whether it differs from `other` only in its offset.
    #[inline]
    pub fn is_arranged_as(&self, other: &Self) -> bool {
        let agree = |dim: usize| {
            self.sizes[dim] == other.sizes[dim]
                && (self.sizes[dim] == 1 || self.strides[dim] == other.strides[dim])
        };
        self.rank() == other.rank() && (0..self.rank()).all(agree)
    }

    /// The same elements with the dimensions in `order`.
    pub fn permuted(&self, order: &[usize]) -> Self {
        Self::from_dims(
            self.offset(),
            order
                .iter()
                .map(|&dim| (self.sizes[dim], self.strides[dim])),
        )
    }

    /// The `len` positions from `start` on along `dim`.
    pub fn narrowed(&self, dim: usize, start: usize, len: usize) -> Self {
        let mut layout = *self;
        layout.sizes[dim] = len;
        layout.offset_and_rank &= !KNOWN_CONTIGUOUS;
        // An empty view keeps the old offset, which is known to lie within the storage.
        if layout.numel() > 0 {
            layout = layout.at(self.offset() + start * self.strides[dim]);
        }
        layout
    }

    /// The same without what broadcasting repeats: dimensions of stride 0 get size 1.
    pub fn without_repeats(&self) -> Self {
        let size = |size: usize, stride| if stride == 0 { size.min(1) } else { size };
        Self::from_dims(
            self.offset(),
            self.dims().map(|(len, stride)| (size(len, stride), stride)),
        )
    }

    /// Stretches to `shape`, which the caller has checked.
    pub fn broadcast_to(&self, shape: &[usize]) -> Self {
        let added = shape.len() - self.rank();
        let stride = |dim: usize| match dim.checked_sub(added) {
            Some(own) if self.sizes[own] == shape[dim] => self.strides[own],
            _ => 0,
        };
        Self::from_dims(
            self.offset(),
            (0..shape.len()).map(|dim| (shape[dim], stride(dim))),
        )
    }

    /// The same elements in `shape`, of equal count, if strides can express that.
    pub fn reshaped(&self, shape: &[usize]) -> Option<Self> {
        let mut layout = Self::contiguous(shape).at(self.offset());
        if self.is_contiguous() {
            return Some(layout);
        }
        layout.offset_and_rank &= !KNOWN_CONTIGUOUS;
        // From the inside out, each new dimension is cut from a run of evenly spaced elements.
        let mut old = self.dims().rev().filter(|&(size, _)| size != 1);
        let (mut left, mut stride) = (1, 1);
        for (dim, &size) in shape.iter().enumerate().rev() {
            while left % size != 0 {
                let (next_size, next_stride) = old.next()?;
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != stride * left {
                    return None;
                }
                left *= next_size;
            }
            layout.strides[dim] = stride;
            left /= size;
            stride *= size;
        }
        Some(layout)
    }
}

impl PartialEq for Layout {
    fn eq(&self, other: &Self) -> bool {
        let is_empty = self.numel() == 0;
        let meant =
            |(size, stride): (usize, usize)| (size, if size > 1 && !is_empty { stride } else { 0 });
        self.offset() == other.offset() && self.dims().map(meant).eq(other.dims().map(meant))
    }
}

/// Evenly spaced positions along each dimension.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// The first position.
    pub starts: Shape,
    /// The number of positions.
    pub lens: Shape,
    /// The distance between them, or 0 for a dimension that is dropped.
    pub steps: Shape,
}

impl Region {
    /// The first `shape` positions.
    pub fn whole(shape: &[usize]) -> Self {
        Self {
            starts: Shape::from_fn(shape.len(), |_| 0),
            lens: Shape::of(shape),
            steps: Shape::from_fn(shape.len(), |_| 1),
        }
    }

    /// The same, with `len` positions from `start` on along `dim`.
    pub fn narrowed(mut self, dim: usize, start: usize, len: usize) -> Self {
        (self.starts[dim], self.lens[dim]) = (start, len);
        self
    }

    /// Where this part of `whole` lies.
    pub fn of(&self, whole: &Layout) -> Layout {
        let (mut part, mut offset) = (Layout::scalar(0), whole.offset());
        // An empty view keeps the old offset, which is known to lie within the storage.
        let is_empty = self.lens.contains(&0);
        for (dim, &stride) in whole.strides().iter().enumerate() {
            offset += if is_empty {
                0
            } else {
                self.starts[dim] * stride
            };
            if self.steps[dim] > 0 {
                part.push(self.lens[dim], stride * self.steps[dim]);
            }
        }
        part.at(offset)
    }
}
