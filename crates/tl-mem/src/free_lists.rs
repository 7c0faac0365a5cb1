//! Freed small blocks, by size.
//!
//! They wait here unmerged, so that the usual allocation is one pop, and a loop that has run once
//! finds every block that it needs.

use std::ptr::NonNull;

use crate::small::ORDERS;
use crate::{ALIGN, poison};

/// The next block of a list. It is stored at the start of the previous one.
type Link = Option<NonNull<u8>>;

#[derive(Default)]
pub(crate) struct FreeLists {
    heads: [Link; ORDERS],
    bytes: usize,
}

// SAFETY: the listed blocks belong to the lists alone, and to no thread.
unsafe impl Send for FreeLists {}

impl FreeLists {
    /// The size of all the listed blocks.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    #[inline]
    pub fn pop(&mut self, order: u8) -> Option<NonNull<u8>> {
        let head = &mut self.heads[usize::from(order)];
        let block = (*head)?;
        poison::allow(block, size_of::<Link>());
        // SAFETY: `push` wrote a link here, and nobody has had the block since.
        *head = unsafe { block.cast::<Link>().read() };
        poison::forbid(block, size_of::<Link>());
        self.bytes -= ALIGN << order;
        Some(block)
    }

    /// # Safety
    /// `block` has this order, stays valid, and is not used until it is popped.
    #[inline]
    pub unsafe fn push(&mut self, block: NonNull<u8>, order: u8) {
        let next = self.heads[usize::from(order)].replace(block);
        poison::allow(block, size_of::<Link>());
        // SAFETY: the block is ours again, and is large and aligned enough for a link. A link has no
        // padding, so the block stays initialised.
        unsafe { block.cast::<Link>().write(next) };
        poison::forbid(block, size_of::<Link>());
        self.bytes += ALIGN << order;
    }
}
