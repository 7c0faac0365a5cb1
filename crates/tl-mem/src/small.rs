//! Blocks that share chunks as buddies.

use std::ptr::NonNull;

use crate::ALIGN;
use crate::buddy::Buddies;
use crate::chunk::Chunk;
use crate::error::Cause;
use crate::free_lists::FreeLists;
use crate::memory::HUGE_PAGE;

/// The largest block. Beyond it, rounding up to a power of two would waste too much.
pub(crate) const MAX_SMALL: usize = 256 << 10;
pub(crate) const ORDERS: usize = order_of(MAX_SMALL) as usize + 1;
const FIRST_CHUNK: usize = 16 << 10;
/// Idle memory that is not worth merging.
const SLACK: usize = 8 << 20;

/// The order of the smallest block that holds `bytes`, which is not 0.
#[inline]
pub(crate) const fn order_of(bytes: usize) -> u8 {
    (usize::BITS - ((bytes - 1) / ALIGN).leading_zeros()) as u8
}

pub(crate) struct SmallBlocks {
    /// Sorted by address. A chunk's metadata is its [`Buddies`].
    chunks: Vec<Chunk>,
    /// For each order, the first chunk that may have such a block, so that full ones are skipped.
    search_from: [usize; ORDERS],
    reserved: usize,
    /// The size of the blocks that are live or in free lists.
    split_off: usize,
}

impl SmallBlocks {
    pub const fn new() -> Self {
        Self {
            chunks: Vec::new(),
            search_from: [0; ORDERS],
            reserved: 0,
            split_off: 0,
        }
    }

    /// Splits a block off a chunk, if one has room.
    pub fn split(&mut self, order: u8) -> Option<NonNull<u8>> {
        let index = &mut self.search_from[usize::from(order)];
        loop {
            let chunk = self.chunks.get_mut(*index)?;
            if let Some(offset) = Buddies(chunk.metadata()).take(order) {
                self.split_off += ALIGN << order;
                // SAFETY: the tree covers exactly this chunk, in units of `ALIGN`.
                return Some(unsafe { chunk.start.add(offset * ALIGN) });
            }
            *index += 1;
        }
    }

    /// Returns blocks that came from [`split`](Self::split) to their chunks.
    pub fn merge(&mut self, mut lists: FreeLists) {
        self.split_off -= lists.bytes();
        for order in 0..ORDERS as u8 {
            while let Some(block) = lists.pop(order) {
                let index = self.chunks.partition_point(|chunk| chunk.start <= block) - 1;
                let chunk = &mut self.chunks[index];
                let offset = (block.addr().get() - chunk.start.addr().get()) / ALIGN;
                Buddies(chunk.metadata()).give_back(offset, order);
            }
        }
        self.search_from = [0; ORDERS];
    }

    /// Whether few blocks are live, given the size of those in free lists.
    pub fn is_mostly_idle(&self, listed: usize) -> bool {
        // The lists are counted one after another, so a block that moves may be counted twice.
        let live = self.split_off.saturating_sub(listed);
        live == 0 || live < self.reserved.saturating_sub(SLACK) / 4
    }

    /// Doubles the reserve, up to a huge page at a time. Under a limit, a chunk takes only a small share
    /// of the `room` that is left, since one live block is enough to pin it.
    pub fn next_chunk_size(&self, order: u8, room: usize) -> usize {
        let wanted = self.reserved.clamp(FIRST_CHUNK, HUGE_PAGE).min(room / 16);
        1 << wanted.max(ALIGN << order).ilog2()
    }

    /// Adds a chunk that is large enough for a block of `order`, and splits one off.
    pub fn grow(&mut self, chunk: Chunk, order: u8) -> Result<NonNull<u8>, Cause> {
        self.chunks.try_reserve(1)?;
        let index = self
            .chunks
            .partition_point(|other| other.start < chunk.start);
        self.reserved += chunk.size;
        self.chunks.insert(index, chunk);
        self.search_from = self.search_from.map(|first| first.min(index));
        Ok(self.split(order).expect("the new chunk has room"))
    }

    pub fn remove_unused(&mut self) -> Option<Chunk> {
        let is_unused = |chunk: &mut Chunk| Buddies(chunk.metadata()).is_unused();
        let index = self.chunks.iter_mut().rposition(is_unused)?;
        self.search_from = self.search_from.map(|first| first.min(index));
        self.reserved -= self.chunks[index].size;
        Some(self.chunks.remove(index))
    }
}
