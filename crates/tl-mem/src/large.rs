//! Blocks that have a chunk to themselves.
//!
//! A freed chunk is kept for the next request of its size. So that ever-changing sizes don't pile up,
//! the reserve is tied to the most that was ever in use: past twice that, a somewhat larger idle chunk
//! is used instead of a new one, and past three times, the longest idle ones are released.

use std::ptr::NonNull;

use crate::ALIGN;
use crate::chunk::{Budget, Chunk};
use crate::error::Cause;

/// Idle memory that is not worth saving.
const SLACK: usize = 16 << 20;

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

    pub fn take(&mut self, bytes: usize, budget: &mut Budget) -> Result<NonNull<u8>, Cause> {
        let size = bytes.next_multiple_of(ALIGN);
        let peak = self.peak.max(self.in_use.saturating_add(size));
        let chunk = match self.find_idle(size, peak) {
            Some(index) => self.idle.remove(index),
            None => self.grow(size, peak, budget)?,
        };
        self.in_use += size;
        self.peak = peak;
        let start = chunk.start;
        self.busy.insert(self.position(start), chunk);
        Ok(start)
    }

    pub fn give_back(&mut self, block: NonNull<u8>, bytes: usize) {
        let chunk = self.busy.remove(self.position(block));
        self.idle.push(chunk);
        self.in_use -= bytes.next_multiple_of(ALIGN);
    }

    /// Releases every idle chunk.
    pub fn trim(&mut self, budget: &mut Budget) {
        while !self.idle.is_empty() {
            self.release_oldest(budget);
        }
        self.peak = self.in_use;
    }

    fn position(&self, start: NonNull<u8>) -> usize {
        self.busy.partition_point(|chunk| chunk.start < start)
    }

    fn would_exceed(&self, size: usize, peak: usize, factor: usize) -> bool {
        self.reserved.saturating_add(size) > peak.saturating_mul(factor).saturating_add(SLACK)
    }

    fn find_idle(&self, size: usize, peak: usize) -> Option<usize> {
        let exact = self.idle.iter().rposition(|chunk| chunk.size == size);
        if exact.is_some() || !self.would_exceed(size, peak, 2) {
            return exact;
        }
        (0..self.idle.len())
            .filter(|&index| (size..=2 * size).contains(&self.idle[index].size))
            .min_by_key(|&index| self.idle[index].size)
    }

    fn grow(&mut self, size: usize, peak: usize, budget: &mut Budget) -> Result<Chunk, Cause> {
        while !self.idle.is_empty() && self.would_exceed(size, peak, 3) {
            self.release_oldest(budget);
        }
        self.busy.try_reserve(self.idle.len() + 1)?;
        self.idle.try_reserve(self.busy.len() + 1)?;
        let chunk = budget.reserve(size)?;
        self.reserved += size;
        Ok(chunk)
    }

    fn release_oldest(&mut self, budget: &mut Budget) {
        let chunk = self.idle.remove(0);
        self.reserved -= chunk.size;
        budget.refund(&chunk);
    }
}
