//! Tensors that cross to and from PyTorch without a copy, as DLPack capsules.

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::{ptr, slice};

use pyo3::exceptions::{PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyFloat, PyInt, PyTuple};
use pyo3::{ffi, intern};
use tl_kernels::internal::{Layout, MAX_RANK};
use tl_nn::{DType, Element, Tensor, bf16, f16};
use tl_tensor::internal::{bytes_mut, data_mut, strided_view};

use crate::errors::{FreedStorageError, exception};
use crate::value::Value;

/// A capsule's name until somebody takes its tensor over.
const UNUSED: &CStr = c"dltensor";
const CPU: i32 = 1;
/// DLPack's code for the kind of each dtype.
const KINDS: [(DType, u8); 9] = [
    (DType::F32, 2),
    (DType::F64, 2),
    (DType::I64, 0),
    (DType::F16, 2),
    (DType::BF16, 4),
    (DType::I32, 0),
    (DType::U8, 1),
    (DType::U32, 1),
    (DType::Bool, 6),
];

/// Evaluates `$body` with `$T` naming the element type of one of the [`KINDS`].
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!(@ $dtype, $T, $body, DType::Bool => bool, DType::U8 => u8, DType::U32 => u32,
            DType::I32 => i32, DType::I64 => i64, DType::F16 => f16, DType::BF16 => bf16, DType::F64 => f64, _ => f32)
    };
    (@ $dtype:expr, $T:ident, $body:expr, $($pattern:pat => $type:ty),+) => {
        match $dtype {$($pattern => {
            type $T = $type;
            $body
        })+}
    };
}

/// DLPack's `DLManagedTensor`, with its nested structs written out.
#[repr(C)]
struct Managed {
    data: *mut c_void,
    device_type: i32,
    device_id: i32,
    rank: i32,
    kind: u8,
    bits: u8,
    lanes: u16,
    shape: *const i64,
    /// Null stands for row-major.
    strides: *const i64,
    byte_offset: u64,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Managed)>,
}

/// Where a tensor's elements are.
struct Place {
    address: usize,
    dtype: DType,
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [usize; MAX_RANK],
}

impl Place {
    fn of(tensor: &Bound<'_, PyAny>) -> PyResult<Self> {
        static TO_DLPACK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let capsule = TO_DLPACK
            .import(tensor.py(), "torch.utils.dlpack", "to_dlpack")?
            .call1((tensor,))?;
        // SAFETY: PyTorch's capsule holds a `Managed` for as long as it lives.
        let managed = unsafe {
            ffi::PyCapsule_GetPointer(capsule.as_ptr(), UNUSED.as_ptr())
                .cast::<Managed>()
                .as_ref()
        };
        let managed = managed.ok_or_else(|| PyErr::fetch(capsule.py()))?;
        if managed.device_type != CPU {
            return Err(PyRuntimeError::new_err(
                "torch_lite needs memory of the CPU",
            ));
        }
        let is_it = |&(dtype, kind): &(DType, u8)| {
            (kind, 8 * dtype.size_in_bytes()) == (managed.kind, managed.bits.into())
        };
        let Some((dtype, _)) = KINDS.into_iter().find(is_it) else {
            return Err(PyTypeError::new_err(format!(
                "torch_lite has no kernels for {}",
                tensor.getattr("dtype")?
            )));
        };
        let rank = managed.rank as usize;
        if rank > MAX_RANK {
            let shape = tensor.getattr("shape")?;
            return Err(PyRuntimeError::new_err(format!(
                "torch_lite takes up to {MAX_RANK} dimensions, got {shape}"
            )));
        }
        let (mut shape, mut strides, mut row_major) = ([0; MAX_RANK], [0; MAX_RANK], 1usize);
        for dim in (0..rank).rev() {
            // SAFETY: both lists have `rank` entries. PyTorch has no negative strides.
            unsafe {
                shape[dim] = *managed.shape.add(dim) as usize;
                strides[dim] = if managed.strides.is_null() {
                    row_major
                } else {
                    *managed.strides.add(dim) as usize
                };
            }
            row_major = row_major.saturating_mul(shape[dim]);
        }
        let address = managed.data.expose_provenance() + managed.byte_offset as usize;
        Ok(Self {
            address,
            dtype,
            rank,
            shape,
            strides,
        })
    }

    /// The number of elements from the first to the last, unless they are misaligned or, as those
    /// of `unfold` do, overlap by more than repeating.
    fn span(&self) -> Option<usize> {
        if self.shape[..self.rank].contains(&0) {
            return Some(0);
        }
        let mut dims: [_; MAX_RANK] =
            std::array::from_fn(|dim| (self.strides[dim], self.shape[dim]));
        dims.sort_unstable();
        let mut moving = dims
            .into_iter()
            .filter(|&(stride, size)| stride > 0 && size > 1);
        let span = moving.try_fold(1, |span, (stride, size)| {
            let extent = (size - 1).checked_mul(stride)?;
            extent.checked_add(span).filter(|_| stride >= span)
        })?;
        self.address
            .is_multiple_of(self.dtype.size_in_bytes())
            .then_some(span)
    }

    /// # Safety
    /// `len` is the [`span`](Self::span), and whenever the result or a view of it is read, that many
    /// elements are allocated here and nothing writes to them.
    unsafe fn view(&self, len: usize) -> tl_nn::Result<Tensor> {
        // A byte of PyTorch's need not be a valid bool.
        let stored = if self.dtype == DType::Bool {
            DType::U8
        } else {
            self.dtype
        };
        let flat = with_element!(stored, T => Tensor::from_owner::<T>(Memory { address: self.address, len }, [len]))?;
        strided_view(&flat, &self.shape[..self.rank], &self.strides[..self.rank])?
            .to_dtype(self.dtype)
    }
}

/// Elements that belong to PyTorch. Only [`Place::view`] may make one.
struct Memory {
    address: usize,
    len: usize,
}

impl<T: Element> AsRef<[T]> for Memory {
    fn as_ref(&self) -> &[T] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: these are aligned elements of a type for which any bits are valid, and the caller of
        // `Place::view` vouches that they are allocated and unchanging.
        unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(self.address), self.len) }
    }
}

/// The addresses of a storage's bytes.
fn addresses(storage: &Bound<'_, PyAny>) -> PyResult<Range<usize>> {
    let py = storage.py();
    let start: usize = storage.call_method0(intern!(py, "data_ptr"))?.extract()?;
    let bytes: usize = storage.call_method0(intern!(py, "nbytes"))?.extract()?;
    Ok(start..start.saturating_add(bytes))
}

/// The storages that keep the memory of PyTorch's tensors alive.
pub struct Lent {
    storages: Vec<(Py<PyAny>, Range<usize>)>,
}

impl Lent {
    /// Python's values, with read-only views for the tensors.
    ///
    /// # Safety
    /// The views, and any tensor or graph that shares their memory, may be read only while the `Lent` lives.
    /// Once Python code has run, [`is_in_place`](Self::is_in_place) must be checked first. During a read
    /// no other thread may write to the tensors or move their storage, as PyTorch's own ops require.
    pub unsafe fn values(objects: &[Bound<'_, PyAny>]) -> PyResult<(Vec<Value>, Self)> {
        let mut lent = Self {
            storages: Vec::with_capacity(objects.len()),
        };
        let value = |object: &Bound<'_, PyAny>| {
            Ok(if object.is_none() {
                Value::None
            } else if object.is_instance_of::<PyInt>() {
                Value::Int(object.extract()?)
            } else if object.is_instance_of::<PyFloat>() {
                Value::Float(object.extract()?)
            } else if object.is_instance_of::<PyTuple>() {
                let sizes: Vec<i64> = object.extract()?;
                sizes.into_iter().map(Value::Int).collect()
            } else {
                // SAFETY: the caller vouches for the same.
                let view = unsafe { lent.view(object) }?;
                let layout = torch_layout(object, &view)?;
                Value::Tensor(view, layout)
            })
        };
        let values = objects.iter().map(value).collect::<PyResult<_>>()?;
        Ok((values, lent))
    }

    /// # Safety
    /// As for [`values`](Self::values).
    unsafe fn view(&mut self, tensor: &Bound<'_, PyAny>) -> PyResult<Tensor> {
        let (tensor, place, len) = readable(tensor)?;
        let storage = tensor.call_method0(intern!(tensor.py(), "untyped_storage"))?;
        let allocated = addresses(&storage)?;
        let bytes = len.saturating_mul(place.dtype.size_in_bytes());
        let end = place.address.saturating_add(bytes);
        if len > 0 && (place.address < allocated.start || end > allocated.end) {
            return Err(FreedStorageError::new_err(
                "torch_lite got a tensor whose storage has been freed or shrunk",
            ));
        }
        if len > 0 && allocated.start == 0 {
            return Err(unreadable());
        }
        self.storages.push((storage.unbind(), allocated));
        // SAFETY: the span lies within the storage, which this keeps. The rest is up to the caller.
        unsafe { place.view(len) }.map_err(exception)
    }

    /// False if a storage has moved its bytes, as `resize_` and `share_memory_` make it do.
    pub fn is_in_place(&self, py: Python<'_>) -> bool {
        self.storages
            .iter()
            .all(|(storage, then)| addresses(storage.bind(py)).is_ok_and(|now| now == *then))
    }
}

fn torch_layout(tensor: &Bound<'_, PyAny>, view: &Tensor) -> PyResult<Layout> {
    let shape = view.shape();
    let layout = |strides: &[usize]| {
        Layout::from_dims(0, shape.iter().copied().zip(strides.iter().copied()))
    };
    // DLPack may drop the strides of dimensions of size 1, by which PyTorch tells an image's format.
    if shape.len() >= 4 && shape.contains(&1) {
        let strides = tensor.call_method0(intern!(tensor.py(), "stride"))?;
        return Ok(layout(&strides.extract::<Vec<_>>()?));
    }
    Ok(layout(view.strides()))
}

/// The tensor, or a copy if it can't be read in place, with its place and its span.
fn readable<'py>(tensor: &Bound<'py, PyAny>) -> PyResult<(Bound<'py, PyAny>, Place, usize)> {
    let py = tensor.py();
    let place = Place::of(tensor)?;
    // A tensor may stand for the negation of its memory, and some gradients are zeros without any.
    let is_virtual = tensor.call_method0(intern!(py, "is_neg"))?.is_truthy()?
        || place.address == 0 && tensor.call_method0("_is_zerotensor")?.is_truthy()?;
    if let Some(len) = place.span().filter(|_| !is_virtual) {
        return Ok((tensor.clone(), place, len));
    }
    let contiguous = py.import("torch")?.getattr("contiguous_format")?;
    let options = [("memory_format", contiguous)].into_py_dict(py)?;
    let copy = tensor.call_method("clone", (), Some(&options))?;
    let place = Place::of(&copy)?;
    let len = place.span().ok_or_else(unreadable)?;
    Ok((copy, place, len))
}

fn unreadable() -> PyErr {
    PyRuntimeError::new_err("torch_lite can't read this tensor's memory")
}

#[repr(C)]
struct Export {
    managed: Managed,
    shape: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
    tensor: Tensor,
}

/// Gives PyTorch a tensor to keep and to write to, after copying it if its storage is shared.
pub fn export(py: Python<'_>, mut tensor: Tensor) -> PyResult<Bound<'_, PyAny>> {
    unsafe extern "C" fn delete(managed: *mut Managed) {
        // SAFETY: it is the first field of the box made below, and is deleted once.
        drop(unsafe { Box::from_raw(managed.cast::<Export>()) });
    }
    unsafe extern "C" fn delete_if_unused(capsule: *mut ffi::PyObject) {
        // SAFETY: whoever takes the tensor over renames the capsule.
        unsafe {
            if ffi::PyCapsule_IsValid(capsule, UNUSED.as_ptr()) == 1 {
                delete(ffi::PyCapsule_GetPointer(capsule, UNUSED.as_ptr()).cast());
            }
        }
    }
    static FROM_DLPACK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let from_dlpack = FROM_DLPACK.import(py, "torch.utils.dlpack", "from_dlpack")?;

    bytes_mut(&mut tensor).map_err(exception)?;
    let dtype = tensor.dtype();
    let data = with_element!(dtype, T => data_mut::<T>(&mut tensor).map(|values| values.as_mut_ptr().cast()));
    let list = |values: &[usize]| {
        std::array::from_fn(|dim| values.get(dim).map_or(0, |&value| value as i64))
    };
    let managed = Managed {
        data: data.map_err(exception)?,
        device_type: CPU,
        device_id: 0,
        rank: tensor.ndim() as i32,
        kind: KINDS
            .into_iter()
            .find(|kind| kind.0 == dtype)
            .map_or(u8::MAX, |kind| kind.1),
        bits: 8 * dtype.size_in_bytes() as u8,
        lanes: 1,
        shape: ptr::null(),
        strides: ptr::null(),
        byte_offset: 0,
        context: ptr::null_mut(),
        deleter: Some(delete),
    };
    let (shape, strides) = (list(tensor.shape()), list(tensor.strides()));
    let export = Box::into_raw(Box::new(Export {
        managed,
        shape,
        strides,
        tensor,
    }));
    // SAFETY: the box stays in place until it is deleted, and owns the lists and the elements.
    let capsule = unsafe {
        (*export).managed.shape = (&raw const (*export).shape).cast();
        (*export).managed.strides = (&raw const (*export).strides).cast();
        let capsule = ffi::PyCapsule_New(export.cast(), UNUSED.as_ptr(), Some(delete_if_unused));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(export.cast()))?
    };
    from_dlpack.call1((capsule,))
}
