//! Views: other shapes over the same storage.

use tl_kernels::internal::Op;

use super::apply;
use crate::autograd::is_recording;
use crate::error::{Result, bail, error};
use crate::shape::checked_shape;
use crate::shape::{Dim, Dims, Shape, check_rank, is_permutation, resolve_dim, same, with_dims};
use crate::tensor::Tensor;
use crate::trace::is_traced;

impl Tensor {
    /// The same elements, in row-major order, with another shape. One size may be -1, to be inferred.
    ///
    /// This is a view where the strides allow it, and otherwise a copy. A tuple lets the -1 stand
    /// beside sizes that are `usize`.
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// let x = Tensor::zeros([2, 3, 4], DType::F32)?;
    /// assert_eq!(x.reshape([-1, 4])?.shape(), [6, 4]);
    /// assert_eq!(x.reshape((x.size(0)?, -1))?.shape(), [2, 12]);
    /// assert_eq!(x.unflatten(-1, [2, -1])?.shape(), [2, 3, 2, 2]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn reshape(&self, shape: impl Dims) -> Result<Tensor> {
        with_dims("reshape", shape, |sizes| {
            self.reshape_as(infer_shape("reshape", self.shape(), sizes)?)
        })
    }

    /// The size of dimension `dim`, which counts from the end if it is negative.
    pub fn size(&self, dim: impl Dim) -> Result<usize> {
        Ok(self.dim_and_size("size", dim.signed())?.1)
    }

    /// Merges the dimensions from `start` on into one. May copy, as [`reshape`](Self::reshape) does.
    pub fn flatten(&self, start: impl Dim) -> Result<Tensor> {
        let (kept, merged) = self.shape().split_at(self.dim("flatten", start.signed())?);
        let mut shape = Shape::of(kept);
        shape.push(merged.iter().product());
        self.reshape_as(shape)
    }

    /// Cuts `dim` into dimensions of these `sizes`, of which one may be -1.
    pub fn unflatten(&self, dim: impl Dim, sizes: impl Dims) -> Result<Tensor> {
        const OP: &str = "unflatten";
        let ((dim, len), old) = (self.dim_and_size(OP, dim.signed())?, self.shape());
        let parts = with_dims(OP, sizes, |sizes| infer_shape(OP, &[len], sizes))?;
        check_rank(old.len() - 1 + parts.len()).map_err(|error| error.within(OP))?;
        let shape: Shape = [&old[..dim], &parts, &old[dim + 1..]]
            .into_iter()
            .flatten()
            .copied()
            .collect();
        self.reshape_as(checked_shape(&shape)?)
    }

    /// Removes `dim` if its size is 1, and otherwise changes nothing.
    pub fn squeeze(&self, dim: impl Dim) -> Result<Tensor> {
        let dim = self.dim("squeeze", dim.signed())?;
        let mut shape = Shape::default();
        for (i, &size) in self.shape().iter().enumerate() {
            if i != dim || size != 1 {
                shape.push(size);
            }
        }
        self.reshape_as(shape)
    }

    /// Inserts a dimension of size 1, which is `dim` of the result.
    pub fn unsqueeze(&self, dim: impl Dim) -> Result<Tensor> {
        let (old, rank) = (self.shape(), self.ndim() + 1);
        let dim = resolve_dim("unsqueeze", dim.signed(), rank, old)?;
        check_rank(rank).map_err(|error| error.within("unsqueeze"))?;
        let shape = Shape::from_fn(rank, |i| {
            if i == dim {
                1
            } else {
                old[i - usize::from(i > dim)]
            }
        });
        self.reshape_as(shape)
    }

    /// Swaps two dimensions.
    pub fn transpose(&self, dim0: impl Dim, dim1: impl Dim) -> Result<Tensor> {
        let (dim0, dim1) = (
            self.dim("transpose", dim0.signed())?,
            self.dim("transpose", dim1.signed())?,
        );
        let mut order = Shape::row_major(self.ndim());
        if dim0 != dim1 {
            order.swap(dim0, dim1);
        }
        apply(Op::Permute(order), [self])
    }

    /// Reorders the dimensions: dimension `i` of the result is `dims[i]` of this tensor.
    pub fn permute(&self, dims: impl Dims) -> Result<Tensor> {
        with_dims("permute", dims, |dims| {
            let mut order = Shape::default();
            for &dim in dims {
                order.push(self.dim("permute", dim)?);
            }
            if !is_permutation(&order, self.ndim()) {
                bail!(
                    Shape,
                    "permute: expected each dimension of shape {:?} once, got {dims:?}",
                    self.shape()
                );
            }
            apply(Op::Permute(order), [self])
        })
    }

    /// Repeats dimensions of size 1, and adds leading ones, without copying. A size of -1 is kept.
    pub fn expand(&self, shape: impl Dims) -> Result<Tensor> {
        with_dims("expand", shape, |sizes| {
            apply(Op::Expand(self.expanded_shape(sizes)?), [self])
        })
    }

    /// The same values in row-major order without gaps, copied only if they don't lie that way yet.
    pub fn contiguous(&self) -> Result<Tensor> {
        // Only a trace needs an op for it.
        match is_traced(self) && !self.is_contiguous() {
            true => apply(Op::Contiguous, [self]),
            false => Ok(self.stand_in(self.row_major()?)),
        }
    }

    /// Gives `values`, which equal this tensor's, its place in the graph. That takes no node.
    pub(super) fn stand_in(&self, mut values: Tensor) -> Tensor {
        if is_recording(&[self]) {
            values.link = self.link.clone();
        }
        values
    }

    pub(super) fn dim(&self, op: &str, dim: i128) -> Result<usize> {
        resolve_dim(op, dim, self.ndim(), self.shape())
    }

    pub(super) fn dim_and_size(&self, op: &str, dim: i128) -> Result<(usize, usize)> {
        let dim = self.dim(op, dim)?;
        match self.shape().get(dim) {
            Some(&len) => Ok((dim, len)),
            None => bail!(Shape, "{op}: expected at least one dimension, got a scalar"),
        }
    }

    fn reshape_as(&self, shape: Shape) -> Result<Tensor> {
        match same(&shape, self.shape()) {
            true => Ok(self.stand_in(self.detach())),
            false => apply(Op::Reshape(shape), [self]),
        }
    }

    fn expanded_shape(&self, sizes: &[i128]) -> Result<Shape> {
        let old = self.shape();
        let refuse = || {
            error!(
                Shape,
                "expand: can't turn shape {old:?} into {sizes:?}: sizes are matched from the right, and only a 1 can change"
            )
        };
        let added = sizes.len().checked_sub(old.len()).ok_or_else(refuse)?;
        let mut shape = Shape::default();
        for (i, &size) in sizes.iter().enumerate() {
            shape.push(
                match (
                    i.checked_sub(added).map(|dim| old[dim]),
                    usize::try_from(size),
                ) {
                    (Some(own), _) if size == -1 || size == own as i128 => own,
                    (None | Some(1), Ok(size)) => size,
                    _ => return Err(refuse()),
                },
            );
        }
        checked_shape(&shape).map_err(|error| error.within("expand"))
    }
}

fn infer_shape(op: &str, old: &[usize], sizes: &[i128]) -> Result<Shape> {
    let numel: usize = old.iter().product();
    let refuse = |why: &str| {
        error!(
            Shape,
            "{op}: can't turn shape {old:?} into {sizes:?}: {why}"
        )
    };
    let open = sizes.iter().position(|&size| size == -1);
    let mut shape = Shape::default();
    for (i, &size) in sizes.iter().enumerate() {
        let size = if Some(i) == open {
            Ok(1)
        } else {
            usize::try_from(size)
        };
        shape.push(size.map_err(|_| refuse("one size may be -1, and no other negative"))?);
    }
    let known: usize = checked_shape(&shape)
        .map_err(|_| refuse("that is too many elements"))?
        .iter()
        .product();
    match open {
        Some(_) if known == 0 && numel == 0 => {
            return Err(refuse("beside a 0, the -1 could be any size"));
        }
        Some(dim) if known != 0 && numel.is_multiple_of(known) => shape[dim] = numel / known,
        None if known == numel => {}
        _ => return Err(refuse("the number of elements differs")),
    }
    Ok(shape)
}
