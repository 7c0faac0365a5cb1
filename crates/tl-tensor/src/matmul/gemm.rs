//! Matrix products of any size and layout, blocked for the caches and spread over the threads.

use tl_mem::Scratch;
use tl_par::internal::task_count;
use tl_simd::Float;
use tl_simd::internal::{
    Finish, Matrix, Output, Right, Start, multiply, multiply_rows, pack, transpose, transpose_into,
};

use super::plan::Shape;
use crate::Result;

/// The depth handled at a time. The cut depends on nothing else, so it fixes the order of the sums.
const DEPTH_BLOCK: usize = 256;

/// The bytes of the right factor packed at a time: half of a small second-level cache.
const PACKED_BYTES: usize = 256 << 10;

/// The rows of the left factor copied at a time, where it has to be.
const ROW_BLOCK: usize = 48;

/// `output = finish(left × right)`. The result's bits don't depend on the number of threads.
pub fn gemm<T: Float>(
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
    finish: Finish<'_, T>,
    mut output: Output<'_, T>,
) -> Result<()> {
    let (left, right) = (with_unit_strides(left), with_unit_strides(right));
    let shape = Shape::of(&left, &right);
    if shape.rows == 0 || shape.cols == 0 {
        return Ok(());
    }
    if shape.depth == 0 {
        multiply(&left.into(), Right::Packed(&[]), finish, &mut output);
        return Ok(());
    }

    // Computing the transposed product puts the other factor in the lanes, and gives the same bits.
    let swapped = shape.swapped();
    let swap_cycles = match finish.start {
        Start::Output => f32::INFINITY,
        _ => 200.0 + 0.5 * shape.rows as f32 * shape.cols as f32,
    };
    let cycles = shape
        .tile_cycles(shape.rows, shape.cols)
        .min(swapped.tile_cycles(shape.cols, shape.rows) + swap_cycles);
    if let Some(dot_cycles) = shape.dot_cycles().filter(|&dots| dots < cycles) {
        by_dots(
            left,
            right.transposed(),
            finish,
            output,
            dot_cycles as usize,
        );
        return Ok(());
    }

    let tasks = task_count(cycles as usize);
    let (cell, direct_cycles) = shape.divide::<T>(tasks);
    let ([width, height], swapped_cycles) = swapped.divide::<T>(tasks);
    let swap = swapped_cycles + swap_cycles < direct_cycles;
    let (blocks, [height, width], staging) = match swap {
        true => (
            Blocks::new::<T>(swapped, height),
            [height, width],
            height * width,
        ),
        false => (Blocks::new::<T>(shape, cell[1]), cell, 0),
    };
    let threads = tasks.min(tl_par::num_threads());
    let mut scratch = Scratch::new(threads, blocks.scratch_len() + staging)?;
    let cells = output.grid(height, width);
    tl_par::for_each_with(scratch.parts(), cells, |scratch, ([row, col], mut cell)| {
        let [rows, cols] = cell.size();
        let left = left.part([row, 0], [rows, shape.depth]);
        let right = right.part([0, col], [shape.depth, cols]);
        let finish = finish.at([row, col]);
        let (scratch, staging) = scratch.split_at_mut(blocks.scratch_len());
        if swap {
            let staged = &mut Output::matrix(staging, cols, rows, rows);
            blocks.run(
                right.transposed(),
                left.transposed(),
                finish.transposed(),
                staged,
                scratch,
            );
            transpose_into(staging, rows, &mut cell);
        } else {
            blocks.run(left, right, finish, &mut cell, scratch);
        }
    });
    Ok(())
}

/// A dimension of one element may have any stride, so it gets the one that is cheapest.
fn with_unit_strides<T>(mut matrix: Matrix<'_, T>) -> Matrix<'_, T> {
    for (stride, size) in matrix.strides.iter_mut().zip(matrix.size) {
        if size <= 1 {
            *stride = 1;
        }
    }
    matrix
}

/// `output = finish(a × bᵀ)` by dot products of rows.
fn by_dots<T: Float>(
    a: Matrix<'_, T>,
    b: Matrix<'_, T>,
    finish: Finish<'_, T>,
    output: Output<'_, T>,
    cycles: usize,
) {
    let ([rows, cols], depth) = (output.size(), a.size[1]);
    let share = |len: usize| len.div_ceil(task_count(cycles)).next_multiple_of(8);
    let [height, width] = if rows > cols {
        [share(rows), cols]
    } else {
        [rows, share(cols)]
    };
    tl_par::for_each(output.grid(height, width), |([row, col], mut cell)| {
        let [rows, cols] = cell.size();
        let (a, b) = (
            a.part([row, 0], [rows, depth]),
            b.part([col, 0], [cols, depth]),
        );
        multiply_rows(a, b, finish.at([row, col]), &mut cell);
    });
}

/// How one thread works through its rectangle of the output.
struct Blocks {
    shape: Shape,
    depth: usize,
    cols: usize,
    packs_left: bool,
    packs_right: bool,
}

impl Blocks {
    fn new<T>(shape: Shape, width: usize) -> Self {
        let depth = even_part(shape.depth, DEPTH_BLOCK, 8);
        Self {
            shape,
            depth,
            cols: even_part(width, PACKED_BYTES / (depth * size_of::<T>()), 64),
            packs_left: shape.packs_left(),
            packs_right: shape.packs_right(),
        }
    }

    fn packed_len(&self) -> usize {
        usize::from(self.packs_right) * self.depth * self.shape.padded(self.cols)
    }

    fn scratch_len(&self) -> usize {
        self.packed_len() + usize::from(self.packs_left) * self.depth * ROW_BLOCK
    }

    fn run<T: Float>(
        &self,
        left: Matrix<'_, T>,
        right: Matrix<'_, T>,
        finish: Finish<'_, T>,
        output: &mut Output<'_, T>,
        scratch: &mut [T],
    ) {
        let (packed, left_rows) = scratch.split_at_mut(self.packed_len());
        let [rows, all_cols] = output.size();
        let row_block = if self.packs_left { ROW_BLOCK } else { rows };
        for (col, cols) in parts(all_cols, self.cols) {
            for (k, depth) in parts(self.shape.depth, self.depth) {
                let right = right.part([k, col], [depth, cols]);
                let right = if self.packs_right {
                    pack(right, packed);
                    Right::Packed(packed)
                } else {
                    Right::Rows(right.data, right.strides[0])
                };
                let finish = Finish {
                    start: if k == 0 { finish.start } else { Start::Output },
                    relu: finish.relu && k + depth == self.shape.depth,
                };
                for (row, rows) in parts(rows, row_block) {
                    let mut left = left.part([row, k], [rows, depth]);
                    if self.packs_left {
                        transpose(left.data, left.strides[1], left_rows, depth, depth, rows);
                        left = Matrix::row_major(left_rows, rows, depth, depth);
                    }
                    let mut block = output.part(row..row + rows, col..col + cols);
                    multiply(&left.into(), right, finish.at([row, col]), &mut block);
                }
            }
        }
    }
}

/// The size of nearly equal parts of `len`, about `most` at most and a multiple of `unit`.
fn even_part(len: usize, most: usize, unit: usize) -> usize {
    if len <= most {
        return len;
    }
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit)
}

/// The start and length of each part of `len`.
fn parts(len: usize, size: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = std::iter::successors(Some(0), move |start| Some(start + size));
    starts
        .take_while(move |&start| start < len)
        .map(move |start| (start, size.min(len - start)))
}
