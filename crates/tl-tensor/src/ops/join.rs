//! Joining tensors.

use std::borrow::Borrow;

use tl_mem::internal::PoolVec;

use super::slice::Region;
use crate::autograd::{derivative, is_recording, record};
use crate::create::uninit_in_order;
use crate::error::{Result, bail};
use crate::kernels::broadcast::expect_same_dtype;
use crate::shape::{Dim, Shape, check_rank, resolve_dim, same};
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
    let mut list = PoolVec::with_capacity(tensors.len())?;
    tensors
        .iter()
        .try_for_each(|tensor| list.push(tensor.borrow()))?;
    Ok(list)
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
    let mut shape = Shape::of(first.shape());
    shape[dim] = 0;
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
        shape[dim] = shape[dim].saturating_add(sizes[dim]);
    }

    let largest = tensors
        .iter()
        .max_by_key(|tensor| tensor.numel())
        .unwrap_or(first);
    let mut output = uninit_in_order(&shape, &largest.layout.order(), first.dtype())
        .map_err(|error| error.within(op))?;
    let (whole, mut start) = (Region::whole(&shape), 0);
    for tensor in tensors {
        whole
            .narrowed(dim, start, tensor.shape()[dim])
            .write(&mut output, tensor)?;
        start += tensor.shape()[dim];
    }
    if !is_recording(tensors) {
        return Ok(output);
    }
    let mut sizes = PoolVec::with_capacity(tensors.len())?;
    tensors
        .iter()
        .try_for_each(|tensor| sizes.push(tensor.shape()[dim]))?;
    let backward = derivative(op, move |ctx, grad| {
        let mut start = 0;
        for (input, &size) in sizes.iter().enumerate() {
            ctx.set_grad(
                input,
                grad.with_layout(grad.layout.narrowed(dim, start, size)),
            )?;
            start += size;
        }
        Ok(())
    });
    record(backward, tensors, output)
}
