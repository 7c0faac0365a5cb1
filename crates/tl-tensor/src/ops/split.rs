//! Cutting a tensor into views.

use std::fmt::{self, Debug};
use std::ops::Deref;

use tl_mem::internal::PoolVec;

use super::TENSOR_OPS;
use crate::error::{Result, bail};
use crate::shape::Dim;
use crate::tensor::Tensor;
use tl_kernels::internal::{Op, Region};

/// A list of tensors that lives in the pool and not on the heap. It dereferences to a slice.
pub struct TensorList(pub(crate) PoolVec<Tensor>);

impl TensorList {
    /// The tensors as an array, which a pattern can name. Any other number than `N` is an error.
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// let [q, k, v] = Tensor::zeros([2, 12], DType::F32)?.chunk(3, -1)?.into_array()?;
    /// assert_eq!([q.shape(), k.shape(), v.shape()], [[2, 4]; 3]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn into_array<const N: usize>(self) -> Result<[Tensor; N]> {
        if self.len() != N {
            bail!(
                Shape,
                "into_array: expected {N} tensors, got {}",
                self.len()
            );
        }
        Ok(std::array::from_fn(|i| self[i].clone()))
    }
}

impl Deref for TensorList {
    type Target = [Tensor];

    fn deref(&self) -> &[Tensor] {
        &self.0
    }
}

impl<'a> IntoIterator for &'a TensorList {
    type Item = &'a Tensor;
    type IntoIter = std::slice::Iter<'a, Tensor>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl IntoIterator for TensorList {
    type Item = Tensor;
    type IntoIter = TensorListIter;

    fn into_iter(mut self) -> TensorListIter {
        self.0.reverse();
        TensorListIter(self.0)
    }
}

/// The tensors of a [`TensorList`], by value.
#[derive(Debug)]
pub struct TensorListIter(PoolVec<Tensor>);

impl Iterator for TensorListIter {
    type Item = Tensor;

    fn next(&mut self) -> Option<Tensor> {
        self.0.pop()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.len(), Some(self.0.len()))
    }
}

impl ExactSizeIterator for TensorListIter {}

impl Debug for TensorList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Tensor {
    /// Views of `size` positions each along `dim`. The last has what is left.
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// let parts = Tensor::zeros([2, 5], DType::F32)?.split(3, -1)?;
    /// assert_eq!((parts[0].shape(), parts[1].shape()), (&[2, 3][..], &[2, 2][..]));
    /// assert_eq!(Tensor::cat(&parts, -1)?.shape(), [2, 5]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn split(&self, size: usize, dim: impl Dim) -> Result<TensorList> {
        let (dim, len) = self.dim_and_size("split", dim.signed())?;
        if size == 0 && len > 0 {
            bail!(
                InvalidArgument,
                "split: expected a size of at least 1, got 0"
            );
        }
        match size < len {
            true => TENSOR_OPS
                .apply_many(Op::Split { dim, size }, [Some(self)])
                .map(TensorList),
            false => self.cut(dim, 1, &|_| len),
        }
    }

    /// Views of the given `sizes`, which must add up to that of `dim`.
    pub fn split_with_sizes(
        &self,
        sizes: impl AsRef<[usize]>,
        dim: impl Dim,
    ) -> Result<TensorList> {
        const OP: &str = "split_with_sizes";
        let ((dim, len), sizes) = (self.dim_and_size(OP, dim.signed())?, sizes.as_ref());
        if sizes
            .iter()
            .try_fold(0usize, |sum, &size| sum.checked_add(size))
            != Some(len)
        {
            bail!(
                Shape,
                "{OP}: {sizes:?} don't add up to dimension {dim} of shape {:?}",
                self.shape()
            );
        }
        self.cut(dim, sizes.len(), &|i| sizes[i])
    }

    /// [`split`](Self::split) into `chunks` views, or as in PyTorch fewer, if equal ones run out first.
    pub fn chunk(&self, chunks: usize, dim: impl Dim) -> Result<TensorList> {
        let (dim, len) = self.dim_and_size("chunk", dim.signed())?;
        match (chunks, len) {
            (0, _) => bail!(InvalidArgument, "chunk: expected at least 1 chunk, got 0"),
            (_, 0) => self.cut(dim, chunks, &|_| 0),
            _ => self.split(len.div_ceil(chunks), dim),
        }
    }

    fn cut(&self, dim: usize, count: usize, size: &dyn Fn(usize) -> usize) -> Result<TensorList> {
        let (mut parts, mut start) = (PoolVec::with_capacity(count)?, 0);
        for len in (0..count).map(size) {
            parts.push(self.region(Region::whole(self.shape()).narrowed(dim, start, len))?)?;
            start += len;
        }
        Ok(TensorList(parts))
    }
}

/// Wraps tensors that are already in the pool.
#[inline]
pub fn tensor_list(tensors: PoolVec<Tensor>) -> TensorList {
    TensorList(tensors)
}

/// Moves tensors from the heap into a list.
pub fn collect_tensors(tensors: Vec<Tensor>) -> Result<TensorList> {
    let mut list = PoolVec::with_capacity(tensors.len())?;
    tensors
        .into_iter()
        .try_for_each(|tensor| list.push(tensor))?;
    Ok(TensorList(list))
}
