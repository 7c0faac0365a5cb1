//! Matrix multiplication.

mod blocks;
mod gemm;
mod plan;
mod sparse;
mod stack;
mod thin;

pub use gemm::gemm;
use stack::multiply_stacks;
use tl_simd::internal::Matrix;

use crate::autograd::{Backward, BackwardContext, record};
use crate::dtype::{DType, Real, not_float};
use crate::error::{Result, bail};
use crate::kernels::cast::is_half;
use crate::kernels::reduce::sum_to_shape;
use crate::shape::Shape;
use crate::tensor::{Tensor, data};

impl Tensor {
    /// The matrix product, as PyTorch's `matmul`, of floating-point tensors.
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
        if is_half(self.dtype()) {
            let product = self
                .to_dtype(DType::F32)?
                .matmul(&other.to_dtype(DType::F32)?)?;
            return product.to_dtype(self.dtype());
        }
        if !self.dtype().is_floating_point() {
            return Err(not_float("matmul", self.dtype()));
        }
        match (left.len(), right.len()) {
            (1, 1) => self.unsqueeze(0)?.matmul(other)?.squeeze(0),
            (1, _) => self.unsqueeze(0)?.matmul(other)?.squeeze(-2),
            (_, 1) => self.matmul(&other.unsqueeze(1)?)?.squeeze(-1),
            // One tall product, whose gradient needs no copy of `other` for each matrix.
            (rank @ 3.., 2) => {
                let mut shape = Shape::of(left);
                shape[rank - 1] = right[1];
                let rows = self.reshape([left[..rank - 1].iter().product(), right[0]])?;
                rows.matmul(other)?.reshape(&*shape)
            }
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

struct MatmulBackward([Tensor; 2]);

impl Backward for MatmulBackward {
    fn name(&self) -> &'static str {
        "matmul"
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        let [left, right] = &self.0;
        if ctx.needs_grad(0) {
            ctx.set_grad(
                0,
                summed_product(&grad, &right.transpose(-1, -2)?, left.shape())?,
            )?;
        }
        if ctx.needs_grad(1) {
            ctx.set_grad(
                1,
                summed_product(&left.transpose(-1, -2)?, &grad, right.shape())?,
            )?;
        }
        Ok(())
    }
}

/// `lhs × rhs`, summed over the batch dimensions along which `shape` is broadcast to it.
fn summed_product(lhs: &Tensor, rhs: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let rank = lhs.ndim().max(rhs.ndim());
    let size = |shape: &[usize], dim: usize| {
        (dim + shape.len())
            .checked_sub(rank)
            .map_or(1, |dim| shape[dim])
    };
    let is_summed = |&dim: &usize| size(shape, dim) == 1 && size(lhs.shape(), dim) > 1;
    let (batch_dims, [row, col]) = (0..rank - 2, [rank - 2, rank - 1]);
    let summed = batch_dims.clone().filter(is_summed);
    let [m, k, n] = [size(shape, row), size(lhs.shape(), col), size(shape, col)];
    // Small products are summed afterwards, which takes less memory than copying their operands.
    if summed.clone().next().is_none() || m * n <= (m + n) * k {
        return sum_to_shape(multiply_stacks(lhs, rhs)?, shape);
    }
    // The summed dimensions join the depth, so that no product is stored for each of their positions.
    let kept = batch_dims.filter(|dim| !is_summed(dim));
    let folded = |x: &Tensor, [outer, depth]: [usize; 2]| {
        let full = Shape::from_fn(rank, |dim| size(x.shape(), dim));
        let order: Shape = kept
            .clone()
            .chain([outer])
            .chain(summed.clone())
            .chain([depth])
            .collect();
        let depth = summed.clone().map(|dim| full[dim]).product::<usize>() * k;
        let shape: Shape = kept
            .clone()
            .map(|dim| full[dim])
            .chain([full[outer], depth])
            .collect();
        x.reshape(&*full)?.permute(&*order)?.reshape(&*shape)
    };
    let product = multiply_stacks(
        &folded(lhs, [row, col])?,
        &folded(rhs, [col, row])?.transpose(-1, -2)?,
    )?;
    match product.numel() {
        0 => Tensor::zeros(shape, product.dtype()),
        _ => product.reshape(shape),
    }
}
