//! Micro-kernels for matrix products. Cache blocking and threads are left to the caller.

mod dots;
mod output;
mod pack;
mod planes;
mod prefetch;
mod product;
mod single_row;
mod sparse;
mod tile;

pub use dots::matmul_dots;
pub use output::Output;
pub use pack::{pack, panel_vectors};
pub use planes::{PlanarRhs, matmul_planes};
pub use product::{matmul_depthwise, matmul_tiles};
pub use single_row::matmul_rows;
pub use sparse::{
    SPARSE_DEPTH, SPARSE_ROWS, SparseLhs, UnpackedRhs, density, matmul_sparse, sparse_panel_vectors,
};

use crate::offsets::Offsets;

/// A matrix with any strides.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a, T> {
    /// The values, from the first on.
    pub data: &'a [T],
    /// The numbers of rows and columns.
    pub size: [usize; 2],
    /// The distances between rows and between columns.
    pub strides: [usize; 2],
}

impl<'a, T> Matrix<'a, T> {
    /// A matrix whose rows are contiguous and lie `stride` apart.
    #[inline]
    pub fn row_major(data: &'a [T], rows: usize, cols: usize, stride: usize) -> Self {
        Self {
            data,
            size: [rows, cols],
            strides: [stride, 1],
        }
    }

    /// The same values with rows and columns swapped.
    #[inline]
    pub fn transposed(self) -> Self {
        Self {
            data: self.data,
            size: [self.size[1], self.size[0]],
            strides: [self.strides[1], self.strides[0]],
        }
    }

    /// The rectangle of `size` whose first value is at `[row, col]`.
    #[inline]
    pub fn part(self, [row, col]: [usize; 2], size: [usize; 2]) -> Self {
        Self {
            data: &self.data[row * self.strides[0] + col * self.strides[1]..],
            size,
            strides: self.strides,
        }
    }
}

/// The lhs, read in place: element `(r, k)` is `data[rows[r] + depth[k]]`.
///
/// With evenly spaced offsets that is a strided matrix. With the positions of patches as `rows` and
/// of taps within a patch as `depth`, it is a convolution's im2col matrix, without the copy.
#[derive(Clone, Copy, Debug)]
pub struct Lhs<'a, T> {
    /// The values.
    pub data: &'a [T],
    /// Where each row starts.
    pub rows: Offsets<'a>,
    /// Where each column lies within a row.
    pub depth: Offsets<'a>,
}

impl<'a, T> From<Matrix<'a, T>> for Lhs<'a, T> {
    #[inline]
    fn from(matrix: Matrix<'a, T>) -> Self {
        Self {
            data: matrix.data,
            rows: Offsets::spaced(matrix.size[0], matrix.strides[0]),
            depth: Offsets::spaced(matrix.size[1], matrix.strides[1]),
        }
    }
}

/// The rhs, whose columns go in the vector lanes.
#[derive(Clone, Copy, Debug)]
pub enum Rhs<'a, T> {
    /// Contiguous rows this far apart. Each must be readable up to a whole number of vectors.
    Rows(&'a [T], usize),
    /// Written by `pack`.
    Packed(&'a [T]),
    /// The same, and the matrix to be packed next, which is fetched into the cache meanwhile.
    PackedWithNext(&'a [T], Matrix<'a, T>),
    /// Written by `pack`, and followed by as much again that is needed next and is fetched meanwhile.
    Streamed(&'a [T]),
}

/// What a product is added to: the C of C + AB.
#[derive(Clone, Copy, Debug)]
pub enum Addend<'a, T> {
    /// Nothing.
    Zero,
    /// One value per column. It may end within the last vector, whose other lanes then count as zero.
    ColumnBias(&'a [T]),
    /// One value per row.
    RowBias(&'a [T]),
    /// The output's contents. Rows that overlap are added one after the other.
    Output,
}

/// The part of an epilogue that a micro-kernel applies while the sums are in registers.
#[derive(Clone, Copy, Debug)]
pub struct TileEpilogue<'a, T> {
    /// What they are added to.
    pub addend: Addend<'a, T>,
    /// The lowest and the highest value that the sums are clamped to. ReLU is zero and infinity.
    pub bounds: Option<[T; 2]>,
}

impl<'a, T> From<Addend<'a, T>> for TileEpilogue<'a, T> {
    #[inline]
    fn from(addend: Addend<'a, T>) -> Self {
        Self {
            addend,
            bounds: None,
        }
    }
}

impl<T> TileEpilogue<'_, T> {
    /// The same, for the transposed product.
    #[inline]
    pub fn transposed(self) -> Self {
        let addend = match self.addend {
            Addend::ColumnBias(bias) => Addend::RowBias(bias),
            Addend::RowBias(bias) => Addend::ColumnBias(bias),
            other => other,
        };
        Self { addend, ..self }
    }

    /// The same, for one of the consecutive parts of `depth` that the product is summed over.
    #[inline]
    pub fn within(self, part: std::ops::Range<usize>, depth: usize) -> Self {
        Self {
            addend: if part.start == 0 {
                self.addend
            } else {
                Addend::Output
            },
            bounds: self.bounds.filter(|_| part.end == depth),
        }
    }

    /// The same, for the part of the output that begins at `[row, col]`.
    #[inline]
    pub fn at(self, [row, col]: [usize; 2]) -> Self {
        let addend = match self.addend {
            Addend::ColumnBias(bias) => Addend::ColumnBias(&bias[col..]),
            Addend::RowBias(bias) => Addend::RowBias(&bias[row..]),
            other => other,
        };
        Self { addend, ..self }
    }
}
