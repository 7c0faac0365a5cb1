//! Untyped ownership of pool memory, which the typed containers are built on.

use std::num::NonZero;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;

use crate::shared::{Kind, Origin, Shared};
use crate::{ALIGN, AllocError, pool};

/// Bytes aligned to `ALIGN` that return to their pool on drop, and keep it alive until then.
pub(crate) struct Allocation {
    start: NonNull<u8>,
    bytes: usize,
    /// `None` if there are no bytes.
    home: Option<(NonNull<Shared>, Origin)>,
}

// SAFETY: the bytes are owned exclusively, and the pool is only reached through its locks.
unsafe impl Send for Allocation {}
// SAFETY: a shared reference gives access to nothing but the address and the size.
unsafe impl Sync for Allocation {}
impl UnwindSafe for Allocation {}
impl RefUnwindSafe for Allocation {}

impl Allocation {
    pub const fn empty() -> Self {
        let start = NonNull::without_provenance(NonZero::new(ALIGN).unwrap());
        Self {
            start,
            bytes: 0,
            home: None,
        }
    }

    /// Room for `len` values of `T`, from the current pool.
    #[inline]
    pub fn array<T>(len: usize, kind: Kind) -> Result<Self, AllocError> {
        const {
            assert!(
                align_of::<T>() <= ALIGN,
                "pool memory is aligned to 64 bytes at most"
            )
        };
        Self::new(len.saturating_mul(size_of::<T>()), kind)
    }

    fn new(bytes: usize, kind: Kind) -> Result<Self, AllocError> {
        if bytes == 0 {
            return Ok(Self::empty());
        }
        let shared = pool::current();
        // SAFETY: the current pool is alive.
        let (start, origin) = unsafe { shared.as_ref() }.take(bytes, kind)?;
        Ok(Self {
            start,
            bytes,
            home: Some((shared, origin)),
        })
    }

    #[inline]
    pub fn start<T>(&self) -> NonNull<T> {
        self.start.cast()
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Some((shared, origin)) = self.home {
            // SAFETY: these are the values that this pool returned in `new`, given back once.
            unsafe { Shared::give_back(shared, self.start, self.bytes, origin) }
        }
    }
}
