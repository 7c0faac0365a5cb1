//! A product that every step repeats with the same rhs, which is therefore laid out once.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Addend, Matrix, Output, Rhs, TileEpilogue, matmul_dots, matmul_rows, matmul_tiles, pack,
    transpose,
};

use super::Plan;
use crate::Result;
use crate::machine::Machine;
use crate::parallel::for_each_part;

/// Up to this many rows, a tile would mostly repeat them.
const THIN_ROWS: usize = 2;

/// Up to this many rows in all steps together, no copy of the rhs is repaid.
const BRIEF_ROWS: usize = 4;

/// From this depth on, adding up the lanes is a small part of a dot product.
const LONG_DOT: usize = 256;

/// A matrix of more than this size is cut into strips of columns, which threads can share.
const WHOLE_BYTES: usize = 128 << 10;
const MOST_STRIPS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Dot products with the columns of the rhs, in place.
    Dots,
    /// One row at a time, on the rhs in place.
    Rows,
    /// One row at a time, on a row-major copy of each strip.
    RowsOnCopy,
    /// Tiles, on each strip packed.
    Tiles,
}

/// The columns of a matrix, in strips.
#[derive(Clone, Copy)]
pub(super) struct Strips {
    width: usize,
    is_shared: bool,
}

impl Strips {
    /// For a matrix of `size` with `rows` multiply-adds for each value, in multiples of `vectors`.
    pub fn new<T>(
        size @ [_, cols]: [usize; 2],
        rows: usize,
        vectors: usize,
        machine: &Machine,
    ) -> Self {
        let bytes = size[0] * cols * size_of::<T>();
        if bytes <= WHOLE_BYTES {
            return Self {
                width: cols,
                is_shared: false,
            };
        }
        let cycles = (bytes / machine.vector_bytes).saturating_mul(rows.max(8)) / 2;
        Self {
            width: cols
                .div_ceil(MOST_STRIPS)
                .next_multiple_of(vectors * machine.vector_bytes / size_of::<T>()),
            is_shared: machine.tasks(cycles) > 1,
        }
    }

    /// Calls `f` with the first column of each strip of `output`, and that strip.
    #[inline(always)]
    pub fn for_each<T: Float>(
        self,
        mut output: Output<'_, T>,
        f: impl Fn(usize, &mut Output<'_, T>) + Sync,
    ) {
        match output.size()[1] <= self.width {
            true => f(0, &mut output),
            false => self.for_each_of_several(output, &f),
        }
    }

    #[inline(never)]
    fn for_each_of_several<T: Float>(
        self,
        output: Output<'_, T>,
        f: &(dyn Fn(usize, &mut Output<'_, T>) + Sync),
    ) {
        let rows = output.size()[0];
        let strips = output.grid(rows, self.width);
        let run = |([_, col], mut strip): ([usize; 2], Output<'_, T>)| f(col, &mut strip);
        if self.is_shared {
            tl_par::for_each(strips, run)
        } else {
            strips.for_each(run)
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct StepProduct<'a, T> {
    rhs: Matrix<'a, T>,
    method: Method,
    strips: Strips,
    lanes: usize,
}

impl<'a, T: Float> StepProduct<'a, T> {
    /// For `steps` of a group at a time. With `is_kept`, the packed rhs serves many calls.
    ///
    /// The methods round differently, so the sizes alone choose.
    pub fn new(rhs: Matrix<'a, T>, steps: usize, is_kept: bool, plan: &Plan) -> Self {
        let (machine, rows) = (&plan.machine, steps * plan.samples);
        let is_thin = rows <= THIN_ROWS;
        let is_brief = plan.steps * plan.batch <= BRIEF_ROWS;
        let method = match rhs.strides {
            // This adds in the order of the tiles, so it is as good in strict mode.
            _ if is_kept && is_thin => Method::RowsOnCopy,
            // In strict mode, the batch size mustn't change the order of a sum.
            _ if is_kept || machine.strict => Method::Tiles,
            [_, 1] if is_thin || is_brief => Method::Rows,
            _ if is_brief || (is_thin && rhs.size[0] >= LONG_DOT) => Method::Dots,
            _ if is_thin => Method::RowsOnCopy,
            _ => Method::Tiles,
        };
        let vectors = if method == Method::Tiles {
            machine.tile_vectors()
        } else {
            8
        };
        Self {
            rhs,
            method,
            strips: Strips::new::<T>(rhs.size, rows, vectors, machine),
            lanes: machine.vector_bytes / size_of::<T>(),
        }
    }

    /// The number of values that [`pack`](Self::pack) writes.
    pub fn packed_len(&self) -> usize {
        match self.method {
            Method::Dots | Method::Rows => 0,
            _ => self.rhs.size[0] * self.rhs.size[1].next_multiple_of(self.lanes),
        }
    }

    fn pack(&self, packed: &mut [T]) {
        let ([depth, cols], width) = (
            self.rhs.size,
            self.strips.width.next_multiple_of(self.lanes),
        );
        for_each_part(packed, width * depth, 1, |start, strips| {
            for (col, strip) in (start / depth..)
                .step_by(width)
                .zip(strips.chunks_mut(width * depth))
            {
                let part = self.rhs.part([0, col], [depth, width.min(cols - col)]);
                match self.method {
                    Method::Tiles => pack(part, strip),
                    _ => transpose(
                        part.data,
                        part.strides[1],
                        strip,
                        strip.len() / depth,
                        part.size[1],
                        depth,
                    ),
                }
            }
        });
    }

    /// Writes `addend + lhs × rhs` to rows that lie `stride` apart. The rows of `lhs` are contiguous.
    #[inline(always)]
    pub fn run(
        &self,
        lhs: Matrix<'_, T>,
        packed: &[T],
        addend: Addend<'_, T>,
        output: &mut [T],
        stride: usize,
    ) {
        let [depth, cols] = self.rhs.size;
        self.strips.for_each(
            Output::matrix(output, lhs.size[0], cols, stride),
            |col, output| {
                let (epilogue, width) = (TileEpilogue::from(addend).at([0, col]), output.size()[1]);
                let in_place = || self.rhs.part([0, col], [depth, width]);
                match self.method {
                    Method::Dots => matmul_dots(lhs, in_place().transposed(), epilogue, output),
                    Method::Rows => matmul_rows(&lhs, &in_place(), epilogue.addend, output),
                    Method::RowsOnCopy => {
                        // Rounded up to whole vectors without a division, which a short step would notice.
                        let stride = (width + self.lanes - 1) & !(self.lanes - 1);
                        let copy = Matrix::row_major(&packed[col * depth..], depth, width, stride);
                        matmul_rows(&lhs, &copy, epilogue.addend, output);
                    }
                    Method::Tiles => matmul_tiles(
                        &lhs.into(),
                        Rhs::Packed(&packed[col * depth..]),
                        epilogue,
                        output,
                    ),
                }
            },
        );
    }
}

/// Packs two products' weights into one buffer, in turn.
pub(super) fn pack_both<T: Float>(products: [Option<&StepProduct<'_, T>>; 2]) -> Result<Block<T>> {
    let lens = products.map(|product| product.map_or(0, StepProduct::packed_len));
    let mut packed = Block::new(lens[0] + lens[1])?;
    let parts: [_; 2] = packed.split_at_mut(lens[0]).into();
    for (product, part) in products.into_iter().zip(parts) {
        if let Some(product) = product {
            product.pack(part);
        }
    }
    Ok(packed)
}
