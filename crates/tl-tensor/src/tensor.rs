//! The [`Tensor`] handle, and access to its elements.

use bytemuck::checked::{cast_slice, cast_slice_mut};

use crate::autograd::Link;
use crate::dtype::{DType, Element, Stored, Value, with_element};
use crate::error::{Result, bail};
use crate::kernels::copy::{copy_in_order, in_order};
use crate::shape::Shape;
use crate::storage::Storage;
use tl_kernels::internal::View;
use tl_kernels::internal::{GRAIN, Layout, for_each_part};

/// An array of up to six dimensions, whose element type is a run-time [`DType`].
///
/// A tensor is a cheap handle: clones and views share its storage. It still behaves as a value,
/// because writing takes `&mut self` and first copies storage that is shared. A write therefore
/// never shows through another tensor, nor changes what a recorded graph has saved.
///
/// Every operation accepts any view. The strides of a result are unspecified.
///
/// ```
/// # use tl_tensor::Tensor;
/// let a = Tensor::from_slice(&[1.0f32, 2.0, 3.0, 4.0], [2, 2])?;
/// let mut column = a.narrow(-1, 0, 1)?;
/// assert!(column.shares_storage(&a));
/// column.fill(0.0)?;
/// assert_eq!(a.to_vec::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
/// # Ok::<(), tl_tensor::Error>(())
/// ```
#[derive(Clone)]
#[must_use = "operations return a new tensor"]
pub struct Tensor {
    pub(crate) layout: Layout,
    pub(crate) storage: Storage,
    pub(crate) link: Link,
}

// Beyond this size, every move of one is a call of `memcpy`.
const _: () = assert!(size_of::<Result<Tensor>>() <= 128);

impl Tensor {
    /// The size of each dimension. Empty for a scalar.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// How many elements apart neighbours are stored, along each dimension.
    #[inline]
    pub fn strides(&self) -> &[usize] {
        self.layout.strides()
    }

    /// The number of dimensions.
    #[inline]
    pub fn ndim(&self) -> usize {
        self.layout.rank()
    }

    /// The number of elements.
    #[inline]
    pub fn numel(&self) -> usize {
        self.layout.numel()
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.storage.dtype()
    }

    /// Whether the elements lie in row-major order, without gaps.
    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous()
    }

    /// Whether both are views of the same storage, even if of different parts.
    pub fn shares_storage(&self, other: &Tensor) -> bool {
        self.storage.is_same(&other.storage)
    }

    /// Whether both are the same elements in the same arrangement.
    pub(crate) fn is_same_view(&self, other: &Tensor) -> bool {
        self.shares_storage(other) && self.layout == other.layout
    }

    /// The only element. `T` must be the tensor's dtype.
    pub fn item<T: Element>(&self) -> Result<T> {
        self.expect_dtype("item", T::DTYPE)?;
        if self.numel() != 1 {
            bail!(
                Shape,
                "item: expected one element, got shape {:?}",
                self.shape()
            );
        }
        Ok(cast_slice(self.dense_bytes())[0])
    }

    /// The elements in row-major order. `T` must be the tensor's dtype.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.expect_dtype("to_vec", T::DTYPE)?;
        let mut elements = Vec::new();
        if elements.try_reserve_exact(self.numel()).is_err() {
            bail!(
                OutOfMemory,
                "to_vec: no memory for the elements of shape {:?}",
                self.shape()
            );
        }
        elements.extend_from_slice(cast_slice(self.row_major()?.dense_bytes()));
        Ok(elements)
    }

    /// Borrows the elements of a [contiguous](Self::contiguous) tensor. `T` must be its dtype.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        self.expect_dtype("as_slice", T::DTYPE)?;
        if !self.is_contiguous() {
            let (shape, strides) = (self.shape(), self.strides());
            bail!(
                Shape,
                "as_slice: shape {shape:?} with strides {strides:?} isn't contiguous; call `contiguous` first"
            );
        }
        Ok(cast_slice(self.dense_bytes()))
    }

    /// Borrows the elements for writing, in row-major order. `T` must be the tensor's dtype.
    ///
    /// They are copied first if they are shared, read-only or not contiguous.
    ///
    /// A write has no derivative. So writing to a [leaf](Self::requires_grad) makes it a new leaf,
    /// to which gradients of its old values don't apply, and writing to a tensor computed from one
    /// is an error.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        self.expect_dtype("as_mut_slice", T::DTYPE)?;
        self.expect_unrecorded("as_mut_slice")?;
        if !(self.is_contiguous() && self.is_writable()) {
            self.replace_values(copy_in_order(self, &Shape::row_major(self.ndim()))?);
        }
        self.link.renew_leaf();
        Ok(cast_slice_mut(self.dense_bytes_mut()))
    }

    /// Sets every element to `value`, converted to the tensor's dtype.
    ///
    /// Gradients are affected as by [`as_mut_slice`](Self::as_mut_slice).
    pub fn fill(&mut self, value: impl Element) -> Result<()> {
        self.fill_value("fill", value.into_value())
    }

    pub(crate) fn fill_value(&mut self, op: &str, value: Value) -> Result<()> {
        value.check_fits(op, self.dtype())?;
        self.expect_unrecorded(op)?;
        if !self.is_writable() {
            self.replace_values(self.uninit_like(self.dtype())?);
        }
        self.link.renew_leaf();
        with_element!(self.dtype(), T => {
            let value = T::from_value(value);
            for_each_part(cast_slice_mut(self.dense_bytes_mut()), GRAIN, 1, |_, part| {
                tl_simd::internal::vectorized(#[inline(always)] move || part.fill(value));
            });
        });
        Ok(())
    }

    #[inline]
    pub(crate) fn untracked(layout: Layout, storage: Storage) -> Self {
        Self {
            layout,
            storage,
            link: Link::None,
        }
    }

    /// An untracked view of the same storage.
    #[inline]
    pub(crate) fn with_layout(&self, layout: Layout) -> Self {
        Self::untracked(layout, self.storage.clone())
    }

    /// A tensor of this shape and order of dimensions, with unspecified values.
    pub(crate) fn uninit_like(&self, dtype: DType) -> Result<Self> {
        Self::allocate(Layout::dense(self.shape(), &self.layout.order()), dtype)
    }

    /// A tensor with a dense `layout` and unspecified values.
    pub(crate) fn allocate(layout: Layout, dtype: DType) -> Result<Self> {
        Ok(Self::untracked(
            layout,
            Storage::pooled(layout.numel(), dtype, false)?,
        ))
    }

    /// As [`allocate`](Self::allocate), for a kernel that writes every byte before anything reads one.
    pub(crate) fn to_overwrite(layout: Layout, dtype: DType) -> Result<Self> {
        Ok(Self::untracked(
            layout,
            Storage::of_any_bytes(layout.numel(), dtype, false)?,
        ))
    }

    /// The same values, untracked and contiguous.
    pub(crate) fn row_major(&self) -> Result<Self> {
        in_order(self, &Shape::row_major(self.ndim()))
    }

    /// The same values, untracked and without gaps or repeats.
    pub(crate) fn dense(&self) -> Result<Self> {
        in_order(self, &self.layout.order())
    }

    /// Whether [`dense_bytes_mut`](Self::dense_bytes_mut) may be called.
    #[inline]
    pub(crate) fn is_writable(&mut self) -> bool {
        self.storage.bytes_mut().is_some() && self.layout.is_dense()
    }

    /// The storage from the first element on.
    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.storage.bytes()[self.layout.offset() * self.dtype().size_in_bytes()..]
    }

    /// Exactly the elements of a dense tensor, in memory order.
    #[inline]
    pub(crate) fn dense_bytes(&self) -> &[u8] {
        debug_assert!(self.layout.is_dense());
        &self.bytes()[..self.numel() * self.dtype().size_in_bytes()]
    }

    /// Exactly the elements of a new or [writable](Self::is_writable) tensor, in memory order.
    #[inline]
    pub(crate) fn dense_bytes_mut(&mut self) -> &mut [u8] {
        debug_assert!(self.layout.is_dense());
        let size = self.dtype().size_in_bytes();
        let bytes = self.storage.bytes_mut().expect("the storage is writable");
        &mut bytes[self.layout.offset() * size..][..self.layout.numel() * size]
    }

    pub(crate) fn replace_values(&mut self, values: Self) {
        self.layout = values.layout;
        self.storage = values.storage;
    }

    /// Checks that `op` may read the elements as `dtype`.
    #[inline]
    pub(crate) fn expect_dtype(&self, op: &str, dtype: DType) -> Result<()> {
        if let Some((_, placeholder)) = self.storage.as_traced() {
            placeholder.refuse_read(op)?;
        }
        if self.dtype() != dtype {
            bail!(
                DType,
                "{op}: asked for {dtype}, but the tensor holds {}; convert with `to_dtype`",
                self.dtype()
            );
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn expect_unrecorded(&self, op: &str) -> Result<()> {
        if let Some(producer) = self.link.producer_name() {
            bail!(
                Autograd,
                "{op}: can't write to the recorded result of `{producer}`; call `detach` first"
            );
        }
        Ok(())
    }
}

/// The storage from the view's first element on, to be indexed with [`Tensor::strides`].
#[inline]
pub fn data<T: Element>(tensor: &Tensor) -> Result<&[T]> {
    tensor.expect_dtype("read", T::DTYPE)?;
    Ok(cast_slice(tensor.bytes()))
}

/// Exactly the tensor's elements in memory order, after making it unique and dense if it wasn't.
///
/// The order of its dimensions stays, and a leaf keeps its identity: this is how parameters are updated.
#[inline]
pub fn data_mut<T: Element>(tensor: &mut Tensor) -> Result<&mut [T]> {
    tensor.expect_dtype("write", T::DTYPE)?;
    make_writable(tensor)?;
    Ok(cast_slice_mut(tensor.dense_bytes_mut()))
}

/// Whether [`data_mut`] would work in place.
pub fn is_writable(tensor: &mut Tensor) -> bool {
    tensor.is_writable()
}

/// The elements with their layout, as kernels take them.
#[inline]
pub fn view<T: Element>(tensor: &Tensor) -> Result<View<'_, T>> {
    Ok(View {
        data: data(tensor)?,
        layout: &tensor.layout,
    })
}

/// The elements of a dense tensor of any dtype, in memory order.
#[inline]
pub fn bytes(tensor: &Tensor) -> &[u8] {
    tensor.dense_bytes()
}

/// As [`data_mut`], for any dtype but bool. After one call, a second can't run out of memory.
#[inline]
pub fn bytes_mut(tensor: &mut Tensor) -> Result<&mut [u8]> {
    make_writable(tensor)?;
    Ok(tensor.dense_bytes_mut())
}

/// Copies the elements if they are shared, read-only or not dense.
#[inline]
pub(crate) fn make_writable(tensor: &mut Tensor) -> Result<()> {
    tensor.expect_unrecorded("write")?;
    if !tensor.is_writable() {
        tensor.replace_values(copy_in_order(tensor, &tensor.layout.order())?);
    }
    Ok(())
}

/// The dimensions in memory order, outermost first, as [`in_order`] takes them.
pub fn dim_order(tensor: &Tensor) -> Shape {
    tensor.layout.order()
}

/// Whether both are the same elements of the same storage, in the same arrangement.
pub fn is_same_view(a: &Tensor, b: &Tensor) -> bool {
    a.is_same_view(b)
}
