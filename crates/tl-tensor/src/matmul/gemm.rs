//! Matrix products of any size and layout, blocked for the caches and spread over the threads.

use tl_mem::{Block, Scratch};
use tl_par::internal::task_count;
use tl_simd::Float;
use tl_simd::internal::{
    Finish, Matrix, Output, Right, Start, multiply, multiply_rows, transpose_into,
};

use super::blocks::{Blocks, DEPTH_BLOCK};
use super::plan::Shape;
use super::sparse::Skipping;
use super::thin::ThinRows;
use crate::Result;

/// A longer depth is halved, so that the rounding error grows only with its logarithm.
pub(super) const LONGEST_SUM: usize = 16_384;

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

    if shape.depth > LONGEST_SUM {
        return in_halves(left, right, finish, output);
    }

    // Computing the transposed product puts the other factor in the lanes, and gives the same bits.
    let swapped = shape.swapped();
    let swap_cycles = match finish.start {
        Start::Output => f32::INFINITY,
        _ => 200.0 + 0.5 * shape.rows as f32 * shape.cols as f32,
    };
    let direct_cycles = shape.tile_cycles(shape.rows, shape.cols);
    let swapped_cycles = swapped.tile_cycles(shape.cols, shape.rows);
    let cycles = direct_cycles.min(swapped_cycles + swap_cycles);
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
    let ((cell, direct_cycles), ([width, height], swapped_cycles)) = match tasks {
        1 => (
            ([shape.rows, shape.cols], direct_cycles),
            ([shape.cols, shape.rows], swapped_cycles),
        ),
        _ => (shape.divide::<T>(tasks), swapped.divide::<T>(tasks)),
    };
    let swap = swapped_cycles + swap_cycles < direct_cycles;
    let (blocks, [height, width], staging) = match swap {
        true => (
            Blocks::new::<T>(swapped, [width, height]),
            [height, width],
            height * width,
        ),
        false => (Blocks::new::<T>(shape, cell), cell, 0),
    };
    // The zeros change from step to step, and the pool must not grow then: all ways reserve alike.
    let skipping = Skipping::plan(shape, &left, &right, cycles);
    let (most_tasks, scratch_len) = skipping.iter().fold(
        (tasks, blocks.scratch_len() + staging),
        |(tasks, len), other| (tasks.max(other.tasks), len.max(other.scratch_len)),
    );
    let thin = skipping
        .as_ref()
        .and_then(|_| ThinRows::plan(&left, &right, &finish, cell));
    let scratch_len = thin
        .iter()
        .fold(scratch_len, |len, thin| len.max(thin.scratch_len));
    if most_tasks == 1 && scratch_len == 0 && skipping.is_none() {
        blocks.run(left, right, finish, &mut output, &mut []);
        return Ok(());
    }
    let mut scratch = Scratch::new(most_tasks.min(tl_par::num_threads()), scratch_len)?;
    if let Some(skipping) = skipping.filter(|skipping| skipping.pays(&left)) {
        skipping.run(left, right, finish, output, &mut scratch);
        return Ok(());
    }
    if let Some(thin) = thin.filter(|thin| thin.pays(&left)) {
        thin.run(left, right, output, &mut scratch);
        return Ok(());
    }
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

fn in_halves<T: Float>(
    left: Matrix<'_, T>,
    right: Matrix<'_, T>,
    finish: Finish<'_, T>,
    mut output: Output<'_, T>,
) -> Result<()> {
    let ([rows, cols], depth) = (output.size(), left.size[1]);
    let half = |k: usize, len: usize, start: Start<'_, T>, output: Output<'_, T>| {
        let (left, right) = (
            left.part([0, k], [rows, len]),
            right.part([k, 0], [len, cols]),
        );
        gemm(left, right, start.into(), output)
    };
    let middle = (depth / 2).next_multiple_of(DEPTH_BLOCK);
    half(0, middle, finish.start, output.part(0..rows, 0..cols))?;
    let mut second = Block::new(rows * cols)?;
    half(
        middle,
        depth - middle,
        Start::Zero,
        Output::matrix(&mut second, rows, cols, cols),
    )?;
    for (row, second) in second.chunks_exact(cols).enumerate() {
        for (sum, &term) in output.row(row).iter_mut().zip(second) {
            *sum += term;
            if finish.relu && *sum < T::ZERO {
                *sum = T::ZERO;
            }
        }
    }
    Ok(())
}

/// A dimension of one element may have any stride, so it gets the one that is cheapest.
pub(super) fn with_unit_strides<T>(mut matrix: Matrix<'_, T>) -> Matrix<'_, T> {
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
