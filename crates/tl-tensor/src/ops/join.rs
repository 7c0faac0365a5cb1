//! Joining tensors.

use std::borrow::{Borrow, Cow};

use tl_kernels::internal::Op;
use tl_mem::internal::PoolVec;

use super::TENSOR_OPS;
use crate::error::{Result, bail};
use crate::kernels::broadcast::expect_same_dtype;
use crate::shape::{Dim, check_rank, resolve_dim, same};
use crate::tensor::Tensor;

impl Tensor {
    /// Joins tensors along `dim`. Their dtypes and other sizes must agree.
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// let (a, b) = (Tensor::ones([2, 3], DType::F32)?, Tensor::zeros([2, 1], DType::F32)?);
    /// assert_eq!(Tensor::cat(&[&a, &b], 1)?.shape(), [2, 4]);
    /// assert_eq!(Tensor::stack(&[&a, &a], -1)?.shape(), [2, 3, 2]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    #[doc(alias = "concat", alias = "concatenate")]
    pub fn cat(tensors: &[impl Borrow<Tensor>], dim: impl Dim) -> Result<Tensor> {
        cat("cat", &borrowed(tensors)?, dim.signed())
    }

    /// Joins tensors of one shape along a new dimension, which is `dim` of the result.
    pub fn stack(tensors: &[impl Borrow<Tensor>], dim: impl Dim) -> Result<Tensor> {
        stack(&borrowed(tensors)?, dim.signed())
    }
}

fn borrowed(tensors: &[impl Borrow<Tensor>]) -> Result<PoolVec<&Tensor>> {
    Ok(PoolVec::collect(tensors.iter().map(Borrow::borrow))?)
}

fn stack(tensors: &[&Tensor], dim: i128) -> Result<Tensor> {
    let mut parts = PoolVec::with_capacity(tensors.len())?;
    for (i, tensor) in tensors.iter().enumerate() {
        let (first, shape) = (tensors[0].shape(), tensor.shape());
        if !same(first, shape) {
            bail!(
                Shape,
                "stack: tensor 0 has shape {first:?} but tensor {i} has {shape:?}; expected the same shape"
            );
        }
        check_rank(shape.len() + 1).map_err(|error| error.within("stack"))?;
        parts.push(tensor.unsqueeze(resolve_dim("stack", dim, shape.len() + 1, shape)?)?)?;
    }
    cat("stack", &borrowed(&parts)?, dim)
}

pub(super) fn cat(op: &'static str, tensors: &[&Tensor], dim: i128) -> Result<Tensor> {
    let Some(first) = tensors.first() else {
        bail!(InvalidArgument, "{op}: expected at least one tensor");
    };
    if first.ndim() == 0 {
        bail!(
            Shape,
            "{op}: scalars have no dimension to join along; use `stack`"
        );
    }
    let dim = first.dim(op, dim)?;
    let shape = first.shape();
    for (i, tensor) in tensors.iter().enumerate() {
        expect_same_dtype(op, first.dtype(), tensor.dtype())?;
        let sizes = tensor.shape();
        if sizes.len() != shape.len() || (0..shape.len()).any(|d| d != dim && sizes[d] != shape[d])
        {
            let first = first.shape();
            bail!(
                Shape,
                "{op}: tensor 0 has shape {first:?} but tensor {i} has {sizes:?}; only dimension {dim} may differ"
            );
        }
    }
    let mut inputs = PoolVec::collect(tensors.iter().map(|&tensor| Some(Cow::Borrowed(tensor))))?;
    TENSOR_OPS.apply_to(&Op::Cat { dim }, &mut inputs)
}
