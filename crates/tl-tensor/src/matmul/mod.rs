//! Matrix multiplication.

mod blocks;
mod gemm;
mod plan;
mod sparse;

pub use gemm::gemm;
use tl_simd::internal::{Matrix, Output, Start};

use crate::autograd::{Backward, BackwardContext, record};
use crate::create::uninit;
use crate::dtype::Real;
use crate::error::{Result, bail};
use crate::internal::with_real;
use crate::kernels::reduce::sum_to_shape;
use crate::shape::{Shape, broadcast_shape};
use crate::tensor::{Tensor, data, data_mut};

impl Tensor {
    /// The matrix product, as PyTorch's `matmul`, in f32 or f64.
    ///
    /// The last two dimensions are multiplied, and any before them broadcast. A vector acts as a
    /// row on the left and as a column on the right, and that dimension is dropped from the result.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let a = Tensor::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// let b = Tensor::from_slice(&[1.0f32, 10.0], [2])?;
    /// assert_eq!(a.matmul(&b)?.to_vec::<f32>()?, [21.0, 43.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn matmul(&self, other: &Tensor) -> Result<Tensor> {
        let (left, right) = (self.shape(), other.shape());
        if left.is_empty() || left.last() != right.get(right.len().saturating_sub(2)) {
            bail!(
                Shape,
                "matmul: can't multiply {left:?} by {right:?}; the first's columns must match the second's rows"
            );
        }
        if self.dtype() != other.dtype() {
            let (left, right) = (self.dtype(), other.dtype());
            bail!(
                DType,
                "matmul: can't multiply {left} by {right}; convert one with `to_dtype`"
            );
        }
        match (left.len(), right.len()) {
            (1, 1) => self.unsqueeze(0)?.matmul(other)?.squeeze(0),
            (1, _) => self.unsqueeze(0)?.matmul(other)?.squeeze(-2),
            (_, 1) => self.matmul(&other.unsqueeze(1)?)?.squeeze(-1),
            _ => {
                let op = MatmulBackward([self.detach(), other.detach()]);
                let output = multiply_stacks(&op.0[0], &op.0[1])?;
                record(op, &[self, other], output)
            }
        }
    }
}

/// The first matrix of a tensor of two or more dimensions.
#[inline]
pub fn as_matrix<T: Real>(tensor: &Tensor) -> Result<Matrix<'_, T>> {
    let last_two = |values: &[usize]| [values[values.len() - 2], values[values.len() - 1]];
    Ok(Matrix {
        data: data(tensor)?,
        size: last_two(tensor.shape()),
        strides: last_two(tensor.strides()),
    })
}

fn stack_shape(tensor: &Tensor) -> &[usize] {
    &tensor.shape()[..tensor.ndim() - 2]
}

/// Matrix number `index` of `tensor`, once that is broadcast to `stack`.
fn matrix_at<'a, T: Real>(
    tensor: &'a Tensor,
    stack: &[usize],
    mut index: usize,
) -> Result<Matrix<'a, T>> {
    let mut matrix = as_matrix(tensor)?;
    let dims = stack_shape(tensor).iter().zip(tensor.strides()).rev();
    for ((&size, &stride), &full_size) in dims.zip(stack.iter().rev()) {
        // An empty matrix has no storage to step through.
        matrix.data = matrix.data.get(index % size * stride..).unwrap_or_default();
        index /= full_size;
    }
    Ok(matrix)
}

fn multiply_stacks(left: &Tensor, right: &Tensor) -> Result<Tensor> {
    let stack = broadcast_shape("matmul", stack_shape(left), stack_shape(right))?;
    let (rows, cols) = (
        left.shape()[left.ndim() - 2],
        right.shape()[right.ndim() - 1],
    );
    let mut shape = Shape::new(if left.ndim() > right.ndim() {
        left.shape()
    } else {
        right.shape()
    })?;
    shape[..stack.len()].copy_from_slice(&stack);
    shape[stack.len()..].copy_from_slice(&[rows, cols]);
    with_real!("matmul", left.dtype(), T => {
        let mut output = uninit(&shape, left.dtype())?;
        for (index, product) in data_mut::<T>(&mut output)?.chunks_mut((rows * cols).max(1)).enumerate() {
            let (left, right) = (matrix_at(left, &stack, index)?, matrix_at(right, &stack, index)?);
            gemm(left, right, Start::Zero.into(), Output::matrix(product, rows, cols, cols))?;
        }
        Ok(output)
    })
}

struct MatmulBackward([Tensor; 2]);

impl Backward for MatmulBackward {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        let [left, right] = &self.0;
        if ctx.needs_grad(0) {
            let full = multiply_stacks(&grad, &right.transpose(-1, -2)?)?;
            ctx.set_grad(0, sum_to_shape(full, left.shape())?)?;
        }
        if ctx.needs_grad(1) {
            let full = multiply_stacks(&left.transpose(-1, -2)?, &grad)?;
            ctx.set_grad(1, sum_to_shape(full, right.shape())?)?;
        }
        Ok(())
    }
}
