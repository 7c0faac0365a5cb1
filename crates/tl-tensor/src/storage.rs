//! The memory behind a tensor.

use std::marker::PhantomData;

use allocator_api2::boxed::Box;
use allocator_api2::unsize_box;
use tl_mem::Block;
use tl_mem::internal::{InPool, PoolArc};

use crate::dtype::{DType, Element};
use crate::error::{Result, bail};
use crate::trace::Placeholder;
use tl_kernels::internal::{GRAIN, for_each_part};

/// Elements of one dtype, shared by every view of them.
#[derive(Clone)]
pub(crate) struct Storage(PoolArc<Elements>);

struct Elements {
    dtype: DType,
    memory: Memory,
}

enum Memory {
    /// Words, so that even an empty block is aligned for every dtype, and the length in bytes.
    Pooled(Block<u64>, usize),
    Foreign(Box<dyn Foreign, InPool>),
    /// Other storage, whose values depend on the inputs of a trace.
    Traced(Storage, Placeholder),
}

/// Memory that the user handed over.
trait Foreign: Send + Sync {
    fn bytes(&self) -> &[u8];

    /// `None` if it is read-only.
    fn bytes_mut(&mut self) -> Option<&mut [u8]>;
}

impl<T: Element> Foreign for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        T::writable_bytes(self)
    }
}

struct ReadOnly<O, T>(O, PhantomData<T>);

impl<T: Element, O: AsRef<[T]> + Send + Sync> Foreign for ReadOnly<O, T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self.0.as_ref())
    }

    fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        None
    }
}

impl Storage {
    /// Room for `len` elements from the current pool, with unspecified values unless `zeroed`.
    #[inline]
    pub fn pooled(len: usize, dtype: DType, zeroed: bool) -> Result<Self> {
        // Stale bytes need not be valid bools.
        Self::of_any_bytes(len, dtype, zeroed || dtype == DType::Bool)
    }

    /// As [`pooled`](Self::pooled), but bools may be invalid until they are overwritten.
    pub fn of_any_bytes(len: usize, dtype: DType, zeroed: bool) -> Result<Self> {
        let Some(bytes) = len.checked_mul(dtype.size_in_bytes()) else {
            bail!(
                OutOfMemory,
                "{len} elements of {dtype} are too many to address"
            );
        };
        let words = bytes.div_ceil(size_of::<u64>());
        let mut block = Block::new(words)?;
        if zeroed {
            for_each_part(&mut block, GRAIN, 1, |_, part| part.fill(0));
        }
        Self::new(dtype, Memory::Pooled(block, bytes))
    }

    pub fn from_vec<T: Element>(elements: Vec<T>) -> Result<Self> {
        Self::foreign(T::DTYPE, elements)
    }

    pub fn from_owner<T: Element>(owner: impl AsRef<[T]> + Send + Sync + 'static) -> Result<Self> {
        Self::foreign(T::DTYPE, ReadOnly(owner, PhantomData::<T>))
    }

    fn foreign(dtype: DType, owner: impl Foreign + 'static) -> Result<Self> {
        let owner = Box::try_new_in(owner, InPool).map_err(InPool::refusal)?;
        Self::new(dtype, Memory::Foreign(unsize_box!(owner)))
    }

    fn new(dtype: DType, memory: Memory) -> Result<Self> {
        Ok(Self(PoolArc::new(Elements { dtype, memory })?))
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.0.memory {
            Memory::Pooled(block, len) => &bytemuck::cast_slice(block)[..*len],
            Memory::Foreign(owner) => owner.bytes(),
            Memory::Traced(values, placeholder) => {
                placeholder.note_read();
                values.bytes()
            }
        }
    }

    /// `None` if the storage is shared or read-only.
    #[inline]
    pub fn bytes_mut(&mut self) -> Option<&mut [u8]> {
        match &mut PoolArc::get_mut(&mut self.0)?.memory {
            Memory::Pooled(block, len) => Some(&mut bytemuck::cast_slice_mut(block)[..*len]),
            Memory::Foreign(owner) => owner.bytes_mut(),
            Memory::Traced(..) => None,
        }
    }

    /// These values as a placeholder of a trace.
    pub fn traced(self, placeholder: Placeholder) -> Result<Self> {
        Self::new(self.dtype(), Memory::Traced(self, placeholder))
    }

    /// If it is a placeholder, the values behind it too.
    #[inline]
    pub fn as_traced(&self) -> Option<(&Self, &Placeholder)> {
        match &self.0.memory {
            Memory::Traced(values, placeholder) => Some((values, placeholder)),
            _ => None,
        }
    }

    pub fn is_same(&self, other: &Self) -> bool {
        PoolArc::ptr_eq(&self.0, &other.0)
    }
}
