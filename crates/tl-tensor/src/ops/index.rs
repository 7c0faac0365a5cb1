//! Indexing by tensors.

use tl_kernels::internal::{Op, Region};

use super::apply;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::kernels::broadcast::expect_same_dtype;
use crate::shape::{Dim, Shape, check_rank, same};
use crate::tensor::Tensor;

impl Tensor {
    /// The slices along `dim` that `index`, a list, names. They may repeat.
    ///
    /// Indices have any integer dtype. The largest `u32`, `i32` or `i64` is padding, which reads as
    /// zeros and is skipped when adding. Any other index outside the dimension, or negative, is an error.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let table = Tensor::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// let index = Tensor::from_slice(&[1, u32::MAX, 0], [3])?;
    /// assert_eq!(table.index_select(0, &index)?.to_vec::<f32>()?, [3.0, 4.0, 0.0, 0.0, 1.0, 2.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn index_select(&self, dim: impl Dim, index: &Tensor) -> Result<Tensor> {
        index_select(self, dim.signed(), index)
    }

    /// Python's `x[indices]` along `dim`, for integer `indices` of any shape, which takes the place
    /// of that dimension. Negative ones count from the end.
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// let table = Tensor::arange(0, 6, 1, DType::I64)?.reshape([3, 2])?;
    /// let picked = table.index(0, &Tensor::from_slice(&[0i64, -1], [1, 2])?)?;
    /// assert_eq!(picked.shape(), [1, 2, 2]);
    /// assert_eq!(picked.to_vec::<i64>()?, [0, 1, 4, 5]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    #[doc(alias = "take")]
    pub fn index(&self, dim: impl Dim, indices: &Tensor) -> Result<Tensor> {
        index(self, dim.signed(), indices)
    }

    /// A copy in which slice `i` of `source` along `dim` is added to the slice `index[i]`.
    ///
    /// Indices are as for [`index_select`](Self::index_select). Repeated ones add up, in their order.
    pub fn index_add(&self, dim: impl Dim, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        index_add(self, dim.signed(), index, source)
    }

    /// The elements whose position along `dim` is given by `index`, and is otherwise their own.
    /// For `dim` 1, `result[i][j] = self[i][index[i][j]]`.
    ///
    /// `index` has as many dimensions as this tensor, and is no larger in the others. Its values
    /// are as for [`index_select`](Self::index_select).
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let scores = Tensor::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
    /// let chosen = Tensor::from_slice(&[1i64, 0], [2, 1])?;
    /// assert_eq!(scores.gather(1, &chosen)?.to_vec::<f32>()?, [2.0, 3.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn gather(&self, dim: impl Dim, index: &Tensor) -> Result<Tensor> {
        gather(self, dim.signed(), index)
    }

    /// A copy with elements of `source` added where [`gather`](Self::gather) would have read them.
    /// For `dim` 1, `result[i][index[i][j]] += source[i][j]`. `source` may be larger than `index`.
    pub fn scatter_add(&self, dim: impl Dim, index: &Tensor, source: &Tensor) -> Result<Tensor> {
        scatter_add(self, dim.signed(), index, source)
    }
}

/// As in PyTorch, a scalar stands for a list of one.
fn at_least_1d(x: &Tensor) -> Result<Tensor> {
    if x.ndim() == 0 {
        x.unsqueeze(0)
    } else {
        Ok(x.clone())
    }
}

fn expect_list(op: &str, index: &Tensor) -> Result<()> {
    if index.ndim() > 1 {
        bail!(
            Shape,
            "{op}: expected a list of indices, got shape {:?}",
            index.shape()
        );
    }
    Ok(())
}

fn index_select(x: &Tensor, dim: i128, index: &Tensor) -> Result<Tensor> {
    let op = "index_select";
    let dim = x.dim(op, dim)?;
    if x.ndim() == 0 {
        if index.numel() != 1 {
            bail!(
                Shape,
                "{op}: a scalar takes one index, got {}",
                index.numel()
            );
        }
        return index_select(&x.unsqueeze(0)?, 0, index)?.squeeze(0);
    }
    expect_list(op, index)?;
    apply(Op::IndexSelect { dim }, [x, index])
}

fn index(x: &Tensor, dim: i128, indices: &Tensor) -> Result<Tensor> {
    let ((dim, len), old) = (x.dim_and_size("index", dim)?, x.shape());
    check_rank(old.len() - 1 + indices.ndim()).map_err(|error| error.within("index"))?;
    let mut list = indices.flatten(0)?;
    if matches!(list.dtype(), DType::I32 | DType::I64) {
        list = list.to_dtype(DType::I64)?;
        // An index that is out of range stays as it is, for the error to quote.
        let from_end = list.lt(0)?.logical_and(&list.ge(-(len as i64))?)?;
        list = from_end.where_cond(list.try_add(len as i64)?, &list)?;
    }
    let shape: Shape = [&old[..dim], indices.shape(), &old[dim + 1..]]
        .into_iter()
        .flatten()
        .copied()
        .collect();
    apply(Op::IndexSelect { dim }, [x, &list])
        .map_err(|error| error.within("index"))?
        .reshape(&*shape)
}

fn index_add(x: &Tensor, dim: i128, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    const OP: &str = "index_add";
    let dim = x.dim(OP, dim)?;
    if x.ndim() == 0 {
        return index_add(&x.unsqueeze(0)?, 0, index, source)?.squeeze(0);
    }
    expect_same_dtype(OP, x.dtype(), source.dtype())?;
    expect_list(OP, index)?;
    let source = at_least_1d(source)?;
    let mut expected = Shape::of(x.shape());
    expected[dim] = index.numel();
    if !same(&expected, source.shape()) {
        let (count, shape, found) = (index.numel(), x.shape(), source.shape());
        bail!(
            Shape,
            "{OP}: {count} indices into dimension {dim} of shape {shape:?} need a source of shape {expected:?}, got {found:?}"
        );
    }
    apply(Op::IndexAdd { dim }, [x, index, &source])
}

/// Refuses an index of another rank than `x`, or that is larger in a dimension other than `free`.
fn expect_within(
    op: &str,
    index: &[usize],
    name: &str,
    x: &[usize],
    free: Option<usize>,
) -> Result<()> {
    if index.len() != x.len() {
        bail!(
            Shape,
            "{op}: the index has shape {index:?} and {name} {x:?}; expected the same number of dimensions"
        );
    }
    match (0..x.len()).find(|&dim| Some(dim) != free && index[dim] > x[dim]) {
        Some(dim) => bail!(
            Shape,
            "{op}: the index has shape {index:?} and {name} {x:?}; expected it to be no larger in dimension {dim}"
        ),
        None => Ok(()),
    }
}

fn gather(x: &Tensor, dim: i128, index: &Tensor) -> Result<Tensor> {
    const OP: &str = "gather";
    let dim = x.dim(OP, dim)?;
    if x.ndim() == 0 || index.ndim() == 0 {
        return gather(&at_least_1d(x)?, dim as i128, &at_least_1d(index)?)?.reshape(index.shape());
    }
    expect_within(OP, index.shape(), "the tensor", x.shape(), Some(dim))?;
    apply(Op::Gather { dim }, [x, index])
}

fn scatter_add(x: &Tensor, dim: i128, index: &Tensor, source: &Tensor) -> Result<Tensor> {
    const OP: &str = "scatter_add";
    let dim = x.dim(OP, dim)?;
    if x.ndim() == 0 {
        return scatter_add(&x.unsqueeze(0)?, 0, index, source)?.squeeze(0);
    }
    expect_same_dtype(OP, x.dtype(), source.dtype())?;
    let (index, source) = (at_least_1d(index)?, at_least_1d(source)?);
    expect_within(OP, index.shape(), "the tensor", x.shape(), Some(dim))?;
    expect_within(OP, index.shape(), "the source", source.shape(), None)?;
    let source = source.region(Region::whole(index.shape()))?;
    apply(Op::ScatterAdd { dim }, [x, &index, &source])
}
