//! Untyped ownership of pool memory, which the typed containers are built on.

use std::num::NonZero;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;

use crate::arena::{self, Loan};
use crate::shared::{Kind, Origin, Shared};
use crate::{ALIGN, AllocError, pool};

/// Bytes aligned to `ALIGN` that return to their pool on drop, and keep it alive until then.
pub(crate) struct Allocation {
    start: NonNull<u8>,
    bytes: usize,
    home: Home,
}

#[derive(Clone, Copy)]
enum Home {
    /// There are no bytes.
    None,
    Pool(NonNull<Shared>, Origin),
    Arena(Loan),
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
            home: Home::None,
        }
    }

    /// Room for `len` values of `T`, from the active arena or else the current pool.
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
        match arena::take(bytes, kind)? {
            Some((start, loan)) => Ok(Self {
                start,
                bytes,
                home: Home::Arena(loan),
            }),
            None => Self::from_pool(bytes, kind),
        }
    }

    /// `bytes` is not 0.
    #[inline]
    pub fn from_pool(bytes: usize, kind: Kind) -> Result<Self, AllocError> {
        let shared = pool::current();
        // SAFETY: the current pool is alive.
        let (start, origin) = unsafe { shared.as_ref() }.take(bytes, kind)?;
        Ok(Self {
            start,
            bytes,
            home: Home::Pool(shared, origin),
        })
    }

    #[inline]
    pub fn start<T>(&self) -> NonNull<T> {
        self.start.cast()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        match self.home {
            Home::None => {}
            // SAFETY: these are the values that this pool returned in `from_pool`, given back once.
            Home::Pool(shared, origin) => unsafe {
                Shared::give_back(shared, self.start, self.bytes, origin)
            },
            // SAFETY: this is the block's only owner, and it is being dropped.
            Home::Arena(loan) => unsafe { loan.give_back() },
        }
    }
}
