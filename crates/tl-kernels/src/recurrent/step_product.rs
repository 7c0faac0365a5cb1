//! A product that every step repeats with the same rhs, which is therefore laid out once.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Addend, Matrix, Output, Rhs, TileEpilogue, add_row_product, matmul_dots, matmul_tiles, pack,
    transpose,
};

use super::Plan;
use crate::Result;
use crate::parallel::for_each_part;

/// Up to this batch size, a tile would mostly repeat rows.
const FEW_SAMPLES: usize = 2;

/// Up to this many rows in all steps together, no copy of the rhs is repaid.
const FEW_ROWS: usize = 4;

/// From this depth on, adding up the lanes is a small part of a dot product.
const LONG_DOT: usize = 256;

enum Method<T> {
    /// Dot products with the columns of the rhs, in place.
    Dots,
    /// One row at a time, on the rhs in place.
    Rows,
    /// One row at a time, on a row-major copy of the rhs.
    RowsOnCopy(Block<T>),
    /// Tiles, on each thread's columns packed in turn.
    Tiles(Block<T>),
}

pub(super) struct StepProduct<'a, T> {
    rhs: Matrix<'a, T>,
    method: Method<T>,
    /// The columns that one thread takes.
    width: usize,
}

impl<'a, T: Float> StepProduct<'a, T> {
    /// Chooses the method by the sizes alone, because they round differently.
    pub fn new(rhs: Matrix<'a, T>, plan: &Plan) -> Result<Self> {
        let ([depth, cols], machine) = (rhs.size, &plan.machine);
        let lanes = machine.vector_bytes / size_of::<T>();
        let cycles = (depth * cols / lanes).saturating_mul(plan.samples.max(4)) / 2;
        let share = cols.div_ceil(machine.tasks(cycles).min(machine.cores));
        let width = share.next_multiple_of(machine.tile_vectors() * lanes);

        // In strict mode, the batch size mustn't change the order of a sum.
        let is_thin = plan.batch <= FEW_SAMPLES && !machine.strict;
        let is_brief = plan.steps * plan.batch <= FEW_ROWS && !machine.strict;
        let method = match rhs.strides {
            [_, 1] if is_thin || is_brief => Method::Rows,
            [1, _] if is_brief || (is_thin && depth >= LONG_DOT) => Method::Dots,
            [1, col_stride] if is_thin => {
                let mut copy = Block::new(depth * cols)?;
                transpose(rhs.data, col_stride, &mut copy, cols, cols, depth);
                Method::RowsOnCopy(copy)
            }
            _ => {
                let mut packed = Block::new(depth * cols.next_multiple_of(lanes))?;
                for_each_part(&mut packed, width * depth, 1, |start, strips| {
                    let starts = (start / depth..).step_by(width);
                    for (col, strip) in starts.zip(strips.chunks_mut(width * depth)) {
                        pack(rhs.part([0, col], [depth, width.min(cols - col)]), strip);
                    }
                });
                Method::Tiles(packed)
            }
        };
        Ok(Self { rhs, method, width })
    }

    /// Writes `addend + lhs × rhs` to rows that lie `stride` apart. The rows of `lhs` are contiguous.
    pub fn run(&self, lhs: Matrix<'_, T>, addend: Addend<'_, T>, output: &mut [T], stride: usize) {
        let [rows, cols] = [lhs.size[0], self.rhs.size[1]];
        let mut output = Output::matrix(output, rows, cols, stride);
        if cols <= self.width {
            return self.run_strip(lhs, addend, 0, &mut output);
        }
        tl_par::for_each(output.grid(rows, self.width), |([_, col], mut strip)| {
            self.run_strip(lhs, addend, col, &mut strip);
        });
    }

    /// The columns of the output that start at `col`.
    fn run_strip(
        &self,
        lhs: Matrix<'_, T>,
        addend: Addend<'_, T>,
        col: usize,
        output: &mut Output<'_, T>,
    ) {
        let ([rows, width], [depth, cols]) = (output.size(), self.rhs.size);
        let epilogue = TileEpilogue::from(addend).at([0, col]);
        let strip = |rhs: Matrix<'a, T>| rhs.part([0, col], [depth, width]);
        let rhs = match &self.method {
            Method::Dots => {
                return matmul_dots(lhs, strip(self.rhs).transposed(), epilogue, output);
            }
            Method::Tiles(packed) => {
                return matmul_tiles(
                    &lhs.into(),
                    Rhs::Packed(&packed[col * depth..]),
                    epilogue,
                    output,
                );
            }
            Method::Rows => strip(self.rhs),
            Method::RowsOnCopy(copy) => Matrix::row_major(&copy[col..], depth, width, cols),
        };
        for row in 0..rows {
            let sums = output.row(row);
            match epilogue.addend {
                Addend::Zero => sums.fill(T::ZERO),
                Addend::ColumnBias(bias) => sums.copy_from_slice(&bias[..width]),
                Addend::RowBias(bias) => sums.fill(bias[row]),
                Addend::Output => {}
            }
            add_row_product(&lhs.data[row * lhs.strides[0]..][..depth], rhs, sums);
        }
    }
}
