//! Products of batches of matrices, which broadcast.

use tl_mem::Scratch;
use tl_simd::Float;
use tl_simd::internal::{Addend, Matrix, Output, Rhs, matmul_rows, matmul_tiles};

use super::blocking::KC;
use super::skip_idle_rows::weighted_sum_of_rows;
use super::{Gemm, tiny, with_unit_strides};
use crate::Result;
use crate::algorithm::Algorithm::{Dots, Tiles, TransposedTiles};
use crate::epilogue::Epilogue;
use crate::machine::Machine;
use crate::view::View;

/// A product of fewer cycles is left to one thread, while the others take the next of the batch.
const SMALL_CYCLES: f32 = 1e6;

/// Matrix `index` of a view whose leading dimensions are broadcast to `batch`.
fn matrix_at<'a, T: Float>(view: View<'a, T>, batch: &[usize], mut index: usize) -> Matrix<'a, T> {
    let mut offset = 0;
    for ((size, stride), &full_size) in view.layout.dims().rev().skip(2).zip(batch.iter().rev()) {
        // The outermost dimension needs no division.
        let (outer, own) = if index < full_size {
            (0, index)
        } else {
            (index / full_size, index % full_size)
        };
        offset += if size == 1 { 0 } else { own * stride };
        index = outer;
    }
    // An empty matrix has no storage to step through.
    let data = view.data.get(offset..).unwrap_or_default();
    with_unit_strides(Matrix {
        data,
        ..view.matrix()
    })
}

/// Writes the product of each pair of matrices to the contiguous `output`, whose leading dimensions are `batch`.
pub fn batched_gemm<T: Float>(
    views: [View<'_, T>; 2],
    batch: &[usize],
    output: &mut [T],
) -> Result<()> {
    if output.is_empty() {
        return Ok(());
    }
    let (operands, machine) = (
        |index| views.map(|view| matrix_at(view, batch, index)),
        Machine::current(),
    );
    let [lhs, rhs] = operands(0);
    // Plain loops round differently, so in strict mode the batch size mustn't choose them.
    if batch.iter().any(|&size| size > 1)
        && tiny::is_tiny([lhs.size[0], lhs.size[1], rhs.size[1]])
        && !machine.strict
    {
        tiny::run(views, batch, output);
        return Ok(());
    }
    let (rows, cols, plan) = (lhs.size[0], rhs.size[1], Gemm::plan(lhs, rhs, machine));
    let (count, cycles) = (
        output.len() / (rows * cols),
        plan.problem.tile_cycles(rows, cols),
    );
    if count == 1
        || cycles > SMALL_CYCLES
        || !matches!(plan.algorithm, Tiles | TransposedTiles | Dots)
        || lhs.size[1] == 0
    {
        let mut products = output.chunks_mut(rows * cols).enumerate();
        return products.try_for_each(|(index, product)| {
            plan.run(operands(index), None, Epilogue::default(), product)
        });
    }
    let mut problem = plan.problem;
    problem.machine = machine.single_threaded();
    let plan = Gemm::with_short_depth(problem, false);
    let (depth, lanes) = (lhs.size[1], problem.lanes);
    let has_rhs_rows = plan.algorithm != Dots && rhs.strides[1] == 1;
    // Packing isn't repaid by two tiles, nor if the rhs is small and uses the lanes well enough.
    let is_small = depth * cols <= 64 * lanes && cols > lanes / 4;
    // Within one block of the depth, the sums have the same order whether it is packed or not.
    let reads_in_place = has_rhs_rows && depth <= KC && (rows <= 12 || is_small);
    let by_rows = reads_in_place && rows == 1 && lhs.strides[1] == 1;
    // This way rounds differently, which strict mode rules out.
    let is_long_vector = has_rhs_rows && rows == 1 && depth > KC && !machine.strict;
    let whole_vectors_len = (depth - 1) * rhs.strides[0] + problem.padded(cols);
    let tasks = machine.tasks(count.saturating_mul(cycles as usize + 100));
    let share = count.div_ceil(tasks);
    let mut scratch = Scratch::new(tasks.min(machine.threads), plan.most_tasks_and_scratch().1)?;
    let parts = output.chunks_mut(share * rows * cols).enumerate();
    tl_par::for_each_with(scratch.parts(), parts, |scratch, (task, part)| {
        for (index, product) in (task * share..).zip(part.chunks_mut(rows * cols)) {
            let [lhs, rhs] = operands(index);
            if is_long_vector {
                let weights = (0..depth).map(|k| (k, lhs.data[k * lhs.strides[1]]));
                weighted_sum_of_rows(weights, rhs, product);
                continue;
            }
            let (product, zero) = (&mut Output::matrix(product, rows, cols, cols), Addend::Zero);
            if by_rows {
                matmul_rows(&lhs, &rhs, zero, product);
            } else if reads_in_place && whole_vectors_len <= rhs.data.len() {
                matmul_tiles(
                    &lhs.into(),
                    Rhs::Rows(rhs.data, rhs.strides[0]),
                    zero.into(),
                    product,
                );
            } else {
                plan.run_cell(
                    plan.algorithm,
                    [lhs, rhs],
                    None,
                    zero.into(),
                    product,
                    scratch,
                );
            }
        }
    });
    Ok(())
}
