//! Making tensors from constants and from existing memory.

use crate::dtype::{DType, Element, Value};
use crate::error::{Result, bail};
use crate::shape::is_permutation;
use crate::shape::{check_shape, checked_shape};
use crate::storage::Storage;
use crate::tensor::Tensor;
use tl_kernels::internal::Layout;

impl Tensor {
    /// A tensor of zeros.
    pub fn zeros(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
        create("zeros", shape.as_ref(), dtype, true)
    }

    /// A tensor of ones.
    pub fn ones(shape: impl AsRef<[usize]>, dtype: DType) -> Result<Tensor> {
        filled("ones", shape.as_ref(), Value::Int(1), dtype)
    }

    /// A tensor filled with `value`, converted to `dtype`. An integer dtype must have room for it.
    pub fn full(shape: impl AsRef<[usize]>, value: impl Element, dtype: DType) -> Result<Tensor> {
        filled("full", shape.as_ref(), value.into_value(), dtype)
    }

    /// Zeros of this tensor's shape and dtype.
    pub fn zeros_like(&self) -> Result<Tensor> {
        self.full_like(0)
    }

    /// Ones of this tensor's shape and dtype.
    pub fn ones_like(&self) -> Result<Tensor> {
        self.full_like(1)
    }

    /// [`full`](Self::full) with this tensor's shape and dtype.
    pub fn full_like(&self, value: impl Element) -> Result<Tensor> {
        let mut tensor = self.uninit_like(self.dtype())?;
        tensor.fill_value("full_like", value.into_value())?;
        Ok(tensor)
    }

    /// Copies `elements`, which are in row-major order.
    pub fn from_slice<T: Element>(elements: &[T], shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let layout = layout_for("from_slice", shape.as_ref(), elements.len())?;
        let mut tensor = Tensor::allocate(layout, T::DTYPE)?;
        tensor
            .dense_bytes_mut()
            .copy_from_slice(bytemuck::cast_slice(elements));
        Ok(tensor)
    }

    /// Takes over `elements`, which are in row-major order, without copying them.
    ///
    /// Their memory doesn't count towards any pool's limit.
    pub fn from_vec<T: Element>(elements: Vec<T>, shape: impl AsRef<[usize]>) -> Result<Tensor> {
        let layout = layout_for("from_vec", shape.as_ref(), elements.len())?;
        Ok(Tensor::untracked(layout, Storage::from_vec(elements)?))
    }

    /// Wraps memory that `owner` keeps alive, such as an `Arc<[T]>` or a memory map, without copying.
    ///
    /// The memory is only read: the first write copies it. `owner` must give the same slice each
    /// time, and is dropped with the last view.
    pub fn from_owner<T: Element>(
        owner: impl AsRef<[T]> + Send + Sync + 'static,
        shape: impl AsRef<[usize]>,
    ) -> Result<Tensor> {
        let layout = layout_for("from_owner", shape.as_ref(), owner.as_ref().len())?;
        Ok(Tensor::untracked(layout, Storage::from_owner(owner)?))
    }
}

/// A contiguous tensor, whose errors name `op`.
pub(crate) fn create(op: &str, shape: &[usize], dtype: DType, zeroed: bool) -> Result<Tensor> {
    let layout = Layout::contiguous(&checked_shape(shape).map_err(|error| error.within(op))?);
    let storage = Storage::pooled(layout.numel(), dtype, zeroed)
        .map_err(|error| error.within(format_args!("{op}: {dtype} tensor of shape {shape:?}")))?;
    Ok(Tensor::untracked(layout, storage))
}

pub(crate) fn filled(op: &str, shape: &[usize], value: Value, dtype: DType) -> Result<Tensor> {
    let mut tensor = create(op, shape, dtype, false)?;
    tensor.fill_value(op, value)?;
    Ok(tensor)
}

fn layout_for(op: &str, shape: &[usize], len: usize) -> Result<Layout> {
    let layout = Layout::contiguous(&checked_shape(shape).map_err(|error| error.within(op))?);
    if layout.numel() != len {
        bail!(
            Shape,
            "{op}: shape {shape:?} takes {} elements, got {len}",
            layout.numel()
        );
    }
    Ok(layout)
}

/// A contiguous tensor with unspecified values.
pub fn uninit(shape: &[usize], dtype: DType) -> Result<Tensor> {
    check_shape(shape)?;
    // The layout comes last, so that it is written straight to the result.
    let storage = Storage::pooled(shape.iter().product(), dtype, false)?;
    Ok(Tensor::untracked(Layout::contiguous(shape), storage))
}

/// A dense tensor with unspecified values, whose dimensions lie in `order`, outermost first.
pub fn uninit_in_order(shape: &[usize], order: &[usize], dtype: DType) -> Result<Tensor> {
    check_order(order, shape)?;
    Tensor::allocate(Layout::dense(&checked_shape(shape)?, order), dtype)
}

pub(crate) fn check_order(order: &[usize], shape: &[usize]) -> Result<()> {
    if !is_permutation(order, shape.len()) {
        bail!(
            Shape,
            "{order:?} isn't an order of the dimensions of shape {shape:?}"
        );
    }
    Ok(())
}

/// An untracked view of the memory of `flat`, a list. Its elements may repeat, but must not overlap otherwise.
pub fn strided_view(flat: &Tensor, shape: &[usize], strides: &[usize]) -> Result<Tensor> {
    let dims = || shape.iter().copied().zip(strides.iter().copied());
    let reach = dims().fold(0usize, |reach, (size, stride)| {
        reach.saturating_add(size.saturating_sub(1).saturating_mul(stride))
    });
    checked_shape(shape)?;
    if strides.len() != shape.len()
        || !flat.is_contiguous()
        || (reach >= flat.numel() && !shape.contains(&0))
    {
        bail!(
            Shape,
            "shape {shape:?} with strides {strides:?} doesn't lie within {} elements",
            flat.numel()
        );
    }
    Ok(flat.with_layout(Layout::from_dims(flat.layout.offset(), dims())))
}
