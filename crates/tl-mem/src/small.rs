//! Blocks that share chunks as buddies.
//!
//! A freed block waits unmerged in a list for its size, so that the usual allocation is one pop, and
//! a loop that has run once finds every block that it needs.

use std::ptr::NonNull;

use crate::buddy::Buddies;
use crate::chunk::{Budget, Chunk};
use crate::error::Cause;
use crate::system::HUGE_PAGE;
use crate::{ALIGN, poison};

/// The largest block. Beyond it, rounding up to a power of two would waste too much.
pub(crate) const MAX_SMALL: usize = 256 << 10;
const ORDERS: usize = order_of(MAX_SMALL) as usize + 1;
const FIRST_CHUNK: usize = 16 << 10;
/// Idle memory that is not worth merging.
const SLACK: usize = 8 << 20;

/// The next block of a free list. It is stored at the start of the previous one.
type Link = Option<NonNull<u8>>;

#[inline]
const fn order_of(bytes: usize) -> u8 {
    (usize::BITS - ((bytes - 1) / ALIGN).leading_zeros()) as u8
}

pub(crate) struct SmallBlocks {
    unmerged: [Link; ORDERS],
    /// Sorted by address.
    chunks: Vec<(Chunk, Buddies)>,
    /// For each order, the first chunk that may have such a block, so that full ones are skipped.
    search_from: [usize; ORDERS],
    reserved: usize,
    in_use: usize,
}

// SAFETY: the links point into `chunks`, which are `Send` and move along with them.
unsafe impl Send for SmallBlocks {}

impl SmallBlocks {
    pub const fn new() -> Self {
        Self {
            unmerged: [None; ORDERS],
            chunks: Vec::new(),
            search_from: [0; ORDERS],
            reserved: 0,
            in_use: 0,
        }
    }

    /// A recently freed block for `bytes` (1 to `MAX_SMALL`), if there is one.
    #[inline]
    pub fn reuse(&mut self, bytes: usize) -> Option<NonNull<u8>> {
        let order = order_of(bytes);
        let block = self.pop(order)?;
        self.in_use += ALIGN << order;
        Some(block)
    }

    /// Splits a block for `bytes` (1 to `MAX_SMALL`) off a chunk, reserving one if need be.
    pub fn take(&mut self, bytes: usize, budget: &mut Budget) -> Result<NonNull<u8>, Cause> {
        let order = order_of(bytes);
        let mut block = self.split(order);
        // Merging a busy pool would break up blocks that its loop is about to ask for again.
        if block.is_none() && self.is_mostly_idle() {
            self.merge();
            block = self.split(order);
        }
        if block.is_none() {
            self.grow(ALIGN << order, budget)?;
            block = self.split(order);
        }
        self.in_use += ALIGN << order;
        Ok(block.expect("a new chunk holds the block that it was sized for"))
    }

    /// # Safety
    /// `block` came from `self` for the same `bytes`, and is not used again.
    #[inline]
    pub unsafe fn give_back(&mut self, block: NonNull<u8>, bytes: usize) {
        let order = order_of(bytes);
        let next = self.unmerged[usize::from(order)].replace(block);
        poison::allow(block, size_of::<Link>());
        // SAFETY: the block is ours again, and is large and aligned enough for a link. A link has no
        // padding, so the block stays initialised.
        unsafe { block.cast::<Link>().write(next) };
        poison::forbid(block, size_of::<Link>());
        self.in_use -= ALIGN << order;
    }

    /// Merges all free blocks, and releases the chunks that turn out to be unused.
    pub fn trim(&mut self, budget: &mut Budget) {
        self.merge();
        for (chunk, _) in self
            .chunks
            .extract_if(.., |(_, buddies)| buddies.is_unused())
        {
            self.reserved -= chunk.size;
            budget.refund(&chunk);
        }
    }

    #[inline]
    fn pop(&mut self, order: u8) -> Option<NonNull<u8>> {
        let head = &mut self.unmerged[usize::from(order)];
        let block = (*head)?;
        poison::allow(block, size_of::<Link>());
        // SAFETY: `give_back` wrote a link here, and nobody has had the block since.
        *head = unsafe { block.cast::<Link>().read() };
        poison::forbid(block, size_of::<Link>());
        Some(block)
    }

    fn is_mostly_idle(&self) -> bool {
        self.in_use == 0 || self.in_use < self.reserved.saturating_sub(SLACK) / 4
    }

    fn split(&mut self, order: u8) -> Option<NonNull<u8>> {
        let index = &mut self.search_from[usize::from(order)];
        loop {
            let (chunk, buddies) = self.chunks.get_mut(*index)?;
            if let Some(offset) = buddies.take(order) {
                // SAFETY: `buddies` covers exactly this chunk, in units of `ALIGN`.
                return Some(unsafe { chunk.start.add(offset * ALIGN) });
            }
            *index += 1;
        }
    }

    fn merge(&mut self) {
        for order in 0..ORDERS as u8 {
            while let Some(block) = self.pop(order) {
                let index = self
                    .chunks
                    .partition_point(|(chunk, _)| chunk.start <= block)
                    - 1;
                let (chunk, buddies) = &mut self.chunks[index];
                buddies.give_back(
                    (block.addr().get() - chunk.start.addr().get()) / ALIGN,
                    order,
                );
            }
        }
        self.search_from = [0; ORDERS];
    }

    /// Doubles the reserve, up to a huge page at a time. Under a limit, a chunk takes only a small share
    /// of what is left, since one live block is enough to pin it.
    fn grow(&mut self, block_size: usize, budget: &mut Budget) -> Result<(), Cause> {
        let wanted = self
            .reserved
            .clamp(FIRST_CHUNK, HUGE_PAGE)
            .min(budget.room() / 16);
        let size = 1 << wanted.max(block_size).ilog2();
        self.chunks.try_reserve(1)?;
        let buddies = Buddies::new(order_of(size))?;
        let chunk = budget.reserve(size)?;
        let index = self
            .chunks
            .partition_point(|(other, _)| other.start < chunk.start);
        self.chunks.insert(index, (chunk, buddies));
        self.search_from = self.search_from.map(|first| first.min(index));
        self.reserved += size;
        Ok(())
    }
}
