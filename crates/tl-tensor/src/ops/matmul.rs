//! Matrix multiplication.

use tl_kernels::internal::Op;

use super::apply;
use crate::dtype::{DType, not_float};
use crate::error::{Result, bail};
use crate::kernels::cast::is_half;
use crate::shape::Shape;
use crate::tensor::Tensor;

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
            _ => apply(Op::Matmul, [self, other]),
        }
    }
}
