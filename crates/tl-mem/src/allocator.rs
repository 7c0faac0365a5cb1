//! The current pool as an allocator for the containers of `allocator-api2` and `hashbrown`.

use std::alloc::Layout;
use std::cell::Cell;
use std::num::NonZero;
use std::ptr::NonNull;

use allocator_api2::alloc::{self, Allocator};

use crate::allocation::Allocation;
use crate::shared::Kind;
use crate::{ALIGN, AllocError};

thread_local! {
    /// The allocator interface has no room for a cause, so it waits here.
    static REFUSAL: Cell<Option<AllocError>> = const { Cell::new(None) };
}

/// Takes from whichever pool is current, and gives each block back to the pool that it came from.
///
/// Use only a container's `try_` methods to grow it: the others abort when the pool is full.
#[derive(Clone, Copy, Debug, Default)]
pub struct InPool;

impl InPool {
    /// Why a `try_` method has just failed on this thread.
    #[cold]
    pub fn refusal<E>(_: E) -> AllocError {
        // Without a refusal, the container's own size overflowed.
        REFUSAL.take().unwrap_or_else(AllocError::overflow)
    }
}

/// A block ends with its own `Allocation`, at this offset.
#[inline]
fn trailer_offset(layout: Layout) -> usize {
    layout.size().next_multiple_of(align_of::<Allocation>())
}

// SAFETY: a block stays valid until its trailer is dropped in `deallocate`, whichever `InPool` does that.
unsafe impl Allocator for InPool {
    #[inline]
    fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, alloc::AllocError> {
        assert!(
            layout.align() <= ALIGN,
            "pool memory is aligned to 64 bytes at most"
        );
        if layout.size() == 0 {
            let aligned = NonNull::without_provenance(NonZero::new(ALIGN).expect("it is 64"));
            return Ok(NonNull::slice_from_raw_parts(aligned, 0));
        }
        let offset = trailer_offset(layout);
        let allocation = Allocation::array::<u8>(offset + size_of::<Allocation>(), Kind::Objects)
            .map_err(|error| {
            REFUSAL.set(Some(error));
            alloc::AllocError
        })?;
        let start = allocation.start::<u8>();
        // SAFETY: the trailer is aligned, and lies within the block, after the caller's bytes.
        unsafe { start.add(offset).cast().write(allocation) };
        Ok(NonNull::slice_from_raw_parts(start, layout.size()))
    }

    #[inline]
    unsafe fn deallocate(&self, start: NonNull<u8>, layout: Layout) {
        // A `Box` of a zero-sized value never allocates, but does come here.
        if layout.size() == 0 {
            return;
        }
        // SAFETY: the caller passes the block's own size, so `allocate` wrote the trailer here.
        drop(unsafe {
            start
                .add(trailer_offset(layout))
                .cast::<Allocation>()
                .read()
        });
    }
}
