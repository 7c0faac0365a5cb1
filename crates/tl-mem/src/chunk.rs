//! Memory taken from the system, and the budget that it counts against.

use std::alloc::Layout;
use std::ptr::NonNull;

use bumpalo::Bump;

use crate::error::Cause;
use crate::system::{self, HUGE_PAGE};
use crate::{ALIGN, poison};

/// A run of initialised bytes. It has a `Bump` to itself, because a `Bump` frees all or nothing.
pub(crate) struct Chunk {
    pub start: NonNull<u8>,
    pub size: usize,
    _owner: Bump,
}

// SAFETY: `start` points into `_owner`, which is `Send` and moves along with it.
unsafe impl Send for Chunk {}

impl Drop for Chunk {
    fn drop(&mut self) {
        // A custom global allocator would reuse it without the sanitizer's knowledge.
        poison::allow(self.start, self.size);
    }
}

/// Counts a pool's chunks against its limit.
pub(crate) struct Budget {
    pub limit: Option<usize>,
    pub reserved: usize,
}

impl Budget {
    /// The bytes that may still be reserved.
    pub fn room(&self) -> usize {
        self.limit.unwrap_or(usize::MAX) - self.reserved
    }

    pub fn reserve(&mut self, size: usize) -> Result<Chunk, Cause> {
        if size > self.room() {
            return Err(Cause::Limit);
        }
        if !system::can_back(size) {
            return Err(Cause::System);
        }
        let align = if size >= HUGE_PAGE { HUGE_PAGE } else { ALIGN };
        let layout = Layout::from_size_align(size, align).map_err(|_| Cause::System)?;
        let owner = Bump::new();
        let start = owner.try_alloc_layout(layout).map_err(|_| Cause::System)?;
        if size >= HUGE_PAGE {
            system::prefer_huge_pages(start, size);
        }
        // SAFETY: these `size` bytes have just been allocated.
        unsafe { start.write_bytes(0, size) };
        poison::forbid(start, size);
        self.reserved += size;
        Ok(Chunk {
            start,
            size,
            _owner: owner,
        })
    }

    /// Accounts for a chunk that is about to be dropped.
    pub fn refund(&mut self, chunk: &Chunk) {
        self.reserved -= chunk.size;
    }
}
