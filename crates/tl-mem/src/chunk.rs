//! The unit in which a pool takes memory from the system, and returns it.

use std::ptr::NonNull;
use std::slice;

use crate::error::Cause;
use crate::memory::Memory;
use crate::poison;

/// `size` initialised bytes to hand out, followed by some for bookkeeping.
///
/// Making or dropping one takes time in proportion to its size, so no lock may be held meanwhile.
pub(crate) struct Chunk {
    pub start: NonNull<u8>,
    pub size: usize,
    metadata_len: usize,
    _memory: Memory,
}

// SAFETY: `start` points into `_memory`, which moves along with it and belongs to no thread.
unsafe impl Send for Chunk {}

impl Chunk {
    pub fn new(size: usize, metadata_len: usize) -> Result<Self, Cause> {
        let (start, memory) = Memory::new(size, metadata_len)?;
        poison::forbid(start, size);
        Ok(Self {
            start,
            size,
            metadata_len,
            _memory: memory,
        })
    }

    /// Starts as zeros.
    pub fn metadata(&mut self) -> &mut [u8] {
        // SAFETY: these bytes are initialised and are never handed out, and `self` is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start.add(self.size).as_ptr(), self.metadata_len) }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // The addresses may be reused without the sanitizer's knowledge.
        poison::allow(self.start, self.size);
    }
}
