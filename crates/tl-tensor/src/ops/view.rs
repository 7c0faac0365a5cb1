//! Views: other shapes over the same storage.

use crate::autograd::{Backward, BackwardContext, is_recording, record};
use crate::error::{Result, bail, error};
use crate::kernels::reduce::sum_to_shape;
use crate::layout::Layout;
use crate::shape::{Dim, Dims, Shape, check_rank, is_permutation, resolve_dim, same, with_dims};
use crate::tensor::Tensor;

impl Tensor {
    /// The same elements, in row-major order, with another shape. One size may be -1, to be inferred.
    ///
    /// This is a view where the strides allow it, and otherwise a copy.
    pub fn reshape(&self, shape: impl Dims) -> Result<Tensor> {
        with_dims("reshape", shape, |sizes| {
            self.reshape_as("reshape", &self.infer_shape(sizes)?)
        })
    }

    /// Merges the dimensions from `start` on into one. May copy, as [`reshape`](Self::reshape) does.
    pub fn flatten(&self, start: impl Dim) -> Result<Tensor> {
        let (kept, merged) = self.shape().split_at(self.dim("flatten", start.signed())?);
        let mut shape = Shape::of(kept);
        shape.push(merged.iter().product());
        self.reshape_as("flatten", &shape)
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
        self.reshape_as("squeeze", &shape)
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
        self.reshape_as("unsqueeze", &shape)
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
        self.view(
            "transpose",
            Inverse::Permute(order),
            self.layout.permuted(&order),
        )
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
            self.view(
                "permute",
                Inverse::Permute(order),
                self.layout.permuted(&order),
            )
        })
    }

    /// Repeats dimensions of size 1, and adds leading ones, without copying. A size of -1 is kept.
    pub fn expand(&self, shape: impl Dims) -> Result<Tensor> {
        with_dims("expand", shape, |sizes| {
            self.view(
                "expand",
                Inverse::Expand,
                self.layout.broadcast_to(&self.expanded_shape(sizes)?),
            )
        })
    }

    /// The same values in row-major order without gaps, copied only if they don't lie that way yet.
    pub fn contiguous(&self) -> Result<Tensor> {
        Ok(self.stand_in(self.row_major()?))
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

    fn view(&self, name: &'static str, inverse: Inverse, layout: Layout) -> Result<Tensor> {
        record(
            ViewBackward { name, inverse },
            &[self],
            self.with_layout(layout),
        )
    }

    fn reshape_as(&self, name: &'static str, shape: &[usize]) -> Result<Tensor> {
        if same(shape, self.shape()) {
            return Ok(self.stand_in(self.detach()));
        }
        record(
            ViewBackward {
                name,
                inverse: Inverse::Reshape,
            },
            &[self],
            reshaped(self, shape)?,
        )
    }

    fn infer_shape(&self, sizes: &[i128]) -> Result<Shape> {
        let (old, numel) = (self.shape(), self.numel());
        let refuse = |why: &str| {
            error!(
                Shape,
                "reshape: can't turn shape {old:?} into {sizes:?}: {why}"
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
        let known: usize = Shape::new(&shape)
            .map_err(|_| refuse("that is too many elements"))?
            .iter()
            .product();
        match open {
            Some(_) if known == 0 && numel == 0 => {
                return Err(refuse("beside a 0, the -1 could be any size"));
            }
            Some(dim) if known != 0 && numel % known == 0 => shape[dim] = numel / known,
            None if known == numel => {}
            _ => return Err(refuse("the number of elements differs")),
        }
        Ok(shape)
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
        Shape::new(&shape).map_err(|error| error.within("expand"))
    }
}

fn reshaped(tensor: &Tensor, shape: &[usize]) -> Result<Tensor> {
    if let Some(layout) = tensor.layout.reshaped(shape) {
        return Ok(tensor.with_layout(layout));
    }
    reshaped(&tensor.row_major()?, shape)
}

/// How to carry a view's gradient back to its base.
enum Inverse {
    Reshape,
    Permute(Shape),
    Expand,
}

struct ViewBackward {
    name: &'static str,
    inverse: Inverse,
}

impl Backward for ViewBackward {
    fn name(&self) -> &'static str {
        self.name
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        let shape = ctx.input_shape(0);
        let grad = match self.inverse {
            Inverse::Reshape => reshaped(&grad, shape)?,
            Inverse::Permute(order) => {
                let mut inverse = order;
                order
                    .iter()
                    .enumerate()
                    .for_each(|(i, &dim)| inverse[dim] = i);
                grad.with_layout(grad.layout.permuted(&inverse))
            }
            Inverse::Expand => sum_to_shape(grad, shape)?,
        };
        ctx.set_grad(0, grad)
    }
}
