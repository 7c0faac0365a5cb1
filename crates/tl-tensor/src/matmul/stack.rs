//! Products of stacks of matrices, which broadcast.

use tl_mem::Scratch;
use tl_par::internal::task_count;
use tl_simd::internal::{Matrix, Output, Start, multiply_rows};

use super::blocks::Blocks;
use super::gemm::{LONGEST_SUM, gemm, with_unit_strides};
use super::thin::weighted_sum_of_rows;
use super::{as_matrix, plan};
use crate::create::uninit;
use crate::dtype::Real;
use crate::error::Result;
use crate::internal::with_real;
use crate::shape::{Shape, broadcast_shape};
use crate::tensor::{Tensor, data_mut};

/// A product of fewer cycles is left to one thread, while the others take the next of the stack.
const SMALL_CYCLES: f32 = 1e6;

fn stack_shape(tensor: &Tensor) -> &[usize] {
    &tensor.shape()[..tensor.ndim() - 2]
}

/// The matrices of a tensor that is broadcast to `stack`.
struct Stack<'a, T> {
    tensor: &'a Tensor,
    stack: &'a [usize],
    first: Matrix<'a, T>,
}

impl<'a, T: Real> Stack<'a, T> {
    fn new(tensor: &'a Tensor, stack: &'a [usize]) -> Result<Self> {
        let first = with_unit_strides(as_matrix(tensor)?);
        Ok(Self {
            tensor,
            stack,
            first,
        })
    }

    fn get(&self, mut index: usize) -> Matrix<'a, T> {
        let dims = stack_shape(self.tensor)
            .iter()
            .zip(self.tensor.strides())
            .rev();
        let mut offset = 0;
        for ((&size, &stride), &full_size) in dims.zip(self.stack.iter().rev()) {
            offset += if size == 1 { 0 } else { index % size * stride };
            index /= full_size;
        }
        // An empty matrix has no storage to step through.
        let data = self.first.data.get(offset..).unwrap_or_default();
        Matrix { data, ..self.first }
    }
}

pub(super) fn multiply_stacks(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let stack = broadcast_shape("matmul", stack_shape(left), stack_shape(right))?;
    let (rows, cols) = (
        left.shape()[left.ndim() - 2],
        right.shape()[right.ndim() - 1],
    );
    let shape: Shape = stack.iter().copied().chain([rows, cols]).collect();
    with_real!("matmul", left.dtype(), T => {
        let mut output = uninit(&shape, left.dtype())?;
        if output.numel() > 0 {
            multiply::<T>(&Stack::new(left, &stack)?, &Stack::new(right, &stack)?, data_mut(&mut output)?)?;
        }
        Ok(output)
    })
}

fn multiply<T: Real>(left: &Stack<T>, right: &Stack<T>, output: &mut [T]) -> Result<()> {
    let shape = plan::Shape::of(&left.first, &right.first);
    let (rows, cols, finish) = (shape.rows, shape.cols, Start::Zero.into());
    let (count, tile_cycles) = (output.len() / (rows * cols), shape.tile_cycles(rows, cols));
    if count == 1 || shape.depth == 0 || tile_cycles > SMALL_CYCLES || shape.depth > LONGEST_SUM {
        for (index, product) in output.chunks_mut(rows * cols).enumerate() {
            gemm(
                left.get(index),
                right.get(index),
                finish,
                Output::matrix(product, rows, cols, cols),
            )?;
        }
        return Ok(());
    }
    let by_dots = shape.dot_cycles().is_some_and(|dots| dots < tile_cycles);
    let blocks = Blocks::new::<T>(shape, [rows, cols]);
    let tasks = task_count(count.saturating_mul(tile_cycles as usize + 100));
    let share = count.div_ceil(tasks);
    let mut scratch = Scratch::new(tasks.min(tl_par::num_threads()), blocks.scratch_len())?;
    let parts = output.chunks_mut(share * rows * cols).enumerate();
    tl_par::for_each_with(scratch.parts(), parts, |scratch, (task, part)| {
        for (index, product) in (task * share..).zip(part.chunks_mut(rows * cols)) {
            let (left, right) = (left.get(index), right.get(index));
            if rows == 1 && !by_dots && right.strides[1] == 1 {
                // The matrix is read only once, and so isn't worth packing.
                let weights = (0..shape.depth).map(|k| (k, left.data[k * left.strides[1]]));
                weighted_sum_of_rows(weights, right, product);
                continue;
            }
            let product = &mut Output::matrix(product, rows, cols, cols);
            match by_dots {
                true => multiply_rows(left, right.transposed(), finish, product),
                false => blocks.run(left, right, finish, product, scratch),
            }
        }
    });
    Ok(())
}
