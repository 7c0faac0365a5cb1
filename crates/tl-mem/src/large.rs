//! Blocks that have a chunk to themselves.
//!
//! A freed chunk is kept for the next request of its size. So that ever-changing sizes don't pile up,
//! the reserve is tied to the most that was ever in use: past twice that, a somewhat larger idle chunk
//! is used instead of a new one, and past three times, the longest idle ones are released.

use std::ptr::NonNull;

use crate::chunk::Chunk;
use crate::error::Cause;

/// Idle memory that is not worth saving.
const SLACK: usize = 16 << 20;

/// Sizes are multiples of `ALIGN`.
pub(crate) struct LargeBlocks {
    /// Sorted by address. Both lists have room for every chunk, so moving one never allocates.
    busy: Vec<Chunk>,
    /// The most recently freed, and so the likeliest to be in cache, comes last.
    idle: Vec<Chunk>,
    reserved: usize,
    in_use: usize,
    peak: usize,
}

impl LargeBlocks {
    pub const fn new() -> Self {
        Self {
            busy: Vec::new(),
            idle: Vec::new(),
            reserved: 0,
            in_use: 0,
            peak: 0,
        }
    }

    /// An idle chunk for `size` bytes, if one suits.
    pub fn reuse(&mut self, size: usize) -> Option<NonNull<u8>> {
        let chunk = self.idle.remove(self.find_idle(size)?);
        Some(self.hand_out(chunk, size))
    }

    /// Adds a chunk, and hands it out.
    pub fn grow(&mut self, chunk: Chunk) -> Result<NonNull<u8>, Cause> {
        self.busy.try_reserve(self.idle.len() + 1)?;
        self.idle.try_reserve(self.busy.len() + 1)?;
        let size = chunk.size;
        self.reserved += size;
        Ok(self.hand_out(chunk, size))
    }

    pub fn give_back(&mut self, block: NonNull<u8>, size: usize) {
        let chunk = self.busy.remove(self.position(block));
        self.idle.push(chunk);
        self.in_use -= size;
    }

    /// An idle chunk that should go before a new one of `size` is added.
    pub fn remove_surplus(&mut self, size: usize) -> Option<Chunk> {
        self.would_exceed(size, 3).then(|| self.remove_unused())?
    }

    /// The chunk that has been idle for longest.
    pub fn remove_unused(&mut self) -> Option<Chunk> {
        self.reserved -= self.idle.first()?.size;
        Some(self.idle.remove(0))
    }

    pub fn forget_peak(&mut self) {
        self.peak = self.in_use;
    }

    fn hand_out(&mut self, chunk: Chunk, size: usize) -> NonNull<u8> {
        self.in_use += size;
        self.peak = self.peak.max(self.in_use);
        let start = chunk.start;
        self.busy.insert(self.position(start), chunk);
        start
    }

    fn position(&self, start: NonNull<u8>) -> usize {
        self.busy.partition_point(|chunk| chunk.start < start)
    }

    /// Whether a new chunk of `size` would take the reserve past `factor` times the peak.
    fn would_exceed(&self, size: usize, factor: usize) -> bool {
        let peak = self.peak.max(self.in_use.saturating_add(size));
        self.reserved.saturating_add(size) > peak.saturating_mul(factor).saturating_add(SLACK)
    }

    fn find_idle(&self, size: usize) -> Option<usize> {
        let exact = self.idle.iter().rposition(|chunk| chunk.size == size);
        if exact.is_some() || !self.would_exceed(size, 2) {
            return exact;
        }
        (0..self.idle.len())
            .filter(|&index| (size..=2 * size).contains(&self.idle[index].size))
            .min_by_key(|&index| self.idle[index].size)
    }
}
