//! Copies with the elements repeated, rotated or cut to a triangle.

use crate::dtype::DType;
use crate::error::{Result, bail, error};
use crate::shape::{Dim, Shape, check_rank};
use crate::tensor::Tensor;

impl Tensor {
    /// Tiles the tensor `repeats[i]` times along dimension `i`. Extra counts add leading dimensions.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[1i64, 2], [2])?;
    /// assert_eq!(x.repeat([2])?.to_vec::<i64>()?, [1, 2, 1, 2]);
    /// assert_eq!(x.repeat_interleave(2, 0)?.to_vec::<i64>()?, [1, 1, 2, 2]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    #[doc(alias = "tile")]
    pub fn repeat(&self, repeats: impl AsRef<[usize]>) -> Result<Tensor> {
        tile(self, repeats.as_ref())
    }

    /// Repeats each position along `dim` so many times in a row.
    pub fn repeat_interleave(&self, repeats: usize, dim: impl Dim) -> Result<Tensor> {
        const OP: &str = "repeat_interleave";
        let (dim, _) = self.dim_and_size(OP, dim.signed())?;
        repeated(OP, self, dim, repeats, true)
    }

    /// Moves the elements `shift` positions on along `dim`. Those that pass the end start again at the front.
    pub fn roll(&self, shift: impl Dim, dim: impl Dim) -> Result<Tensor> {
        let (dim, len) = self.dim_and_size("roll", dim.signed())?;
        let shift = shift.signed().rem_euclid(len.max(1) as i128) as usize;
        let parts = [
            self.narrow(dim, len - shift, shift)?,
            self.narrow(dim, 0, len - shift)?,
        ];
        Tensor::cat(&parts, dim)
    }

    /// The lower triangle of each matrix in the last two dimensions, with zeros above it.
    ///
    /// Its edge is the main diagonal for a `diagonal` of 0, and higher for a positive one.
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// let ones = Tensor::ones([2, 2], DType::I64)?;
    /// assert_eq!(ones.tril(0)?.to_vec::<i64>()?, [1, 0, 1, 1]);
    /// assert_eq!(ones.triu(1)?.to_vec::<i64>()?, [0, 1, 0, 0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn tril(&self, diagonal: impl Dim) -> Result<Tensor> {
        triangle("tril", self, diagonal.signed(), |cols, edge| cols.gt(edge))
    }

    /// As [`tril`](Self::tril), for the upper triangle.
    pub fn triu(&self, diagonal: impl Dim) -> Result<Tensor> {
        triangle("triu", self, diagonal.signed(), |cols, edge| cols.lt(edge))
    }
}

fn tile(x: &Tensor, repeats: &[usize]) -> Result<Tensor> {
    check_rank(repeats.len()).map_err(|error| error.within("repeat"))?;
    let Some(added) = repeats.len().checked_sub(x.ndim()) else {
        bail!(
            Shape,
            "repeat: expected a count for each dimension of shape {:?}, got {repeats:?}",
            x.shape()
        );
    };
    let shape: Shape = std::iter::repeat_n(1, added)
        .chain(x.shape().iter().copied())
        .collect();
    // From the inside out, so that the largest copies move the longest runs.
    let mut counts = repeats.iter().enumerate().rev();
    counts.try_fold(x.reshape(&*shape)?, |x, (dim, &count)| {
        repeated("repeat", &x, dim, count, false)
    })
}

/// Repeats `dim` as a whole, or with `interleave` position by position.
fn repeated(op: &str, x: &Tensor, dim: usize, count: usize, interleave: bool) -> Result<Tensor> {
    if count == 1 {
        return Ok(x.clone());
    }
    let (mut shape, (outer, inner)) = (
        Shape::of(x.shape()),
        x.shape().split_at(dim + usize::from(interleave)),
    );
    let [outer, inner] = [outer, inner].map(|sizes| sizes.iter().product::<usize>());
    shape[dim] = shape[dim].saturating_mul(count);
    let copies = x
        .reshape([outer, 1, inner])?
        .expand([outer, count, inner])
        .map_err(|_| {
            error!(
                OutOfMemory,
                "{op}: {count} copies of shape {:?} have too many elements to address",
                x.shape()
            )
        })?;
    copies.reshape(&*shape)
}

/// Zeroes the elements that are `outside`, given their column and the edge's column in their row.
fn triangle(
    op: &str,
    x: &Tensor,
    diagonal: i128,
    outside: fn(&Tensor, &Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    let &[.., rows, cols] = x.shape() else {
        bail!(
            Shape,
            "{op}: expected at least two dimensions, got shape {:?}",
            x.shape()
        );
    };
    if x.numel() == 0 {
        return Ok(x.clone());
    }
    let (rows, cols) = (rows as i64, cols as i64);
    let diagonal = diagonal.clamp((-rows).into(), cols.into()) as i64;
    let edge = Tensor::arange(0, rows, 1, DType::I64)?
        .try_add(diagonal)?
        .unsqueeze(1)?;
    x.masked_fill(
        &outside(&Tensor::arange(0, cols, 1, DType::I64)?, &edge)?,
        0,
    )
}
