//! Everything that a pool's lock protects: where a request goes, and the counters.

use std::ptr::NonNull;

use crate::chunk::Budget;
use crate::error::{AllocError, Cause};
use crate::large::LargeBlocks;
use crate::poison;
use crate::small::{MAX_SMALL, SmallBlocks};

/// No allocator could meet a larger request, and rounding one up could overflow.
const MAX_REQUEST: usize = isize::MAX as usize - (64 << 20);

/// What a block holds. The two never share a chunk: an object's padding would leave bytes
/// uninitialised, and data blocks are handed out without being cleared.
#[derive(Clone, Copy)]
pub(crate) enum Contents {
    Data,
    Objects,
}

/// Where a block came from.
#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Small(Contents),
    Large(Contents),
}

/// A pool's counters at one moment, from [`Pool::stats`](crate::Pool::stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolStats {
    live_bytes: usize,
    peak_bytes: usize,
    reserved_bytes: usize,
    limit_bytes: Option<usize>,
}

impl PoolStats {
    /// The bytes that were asked for and are not yet dropped.
    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    /// The most that [`live_bytes`](Self::live_bytes) has ever been.
    pub fn peak_bytes(&self) -> usize {
        self.peak_bytes
    }

    /// The bytes held from the system, in use or not. This is what the limit applies to.
    pub fn reserved_bytes(&self) -> usize {
        self.reserved_bytes
    }

    /// The pool's limit, if it has one.
    pub fn limit_bytes(&self) -> Option<usize> {
        self.limit_bytes
    }
}

pub(crate) struct State {
    /// The number of `Pool` handles. The state is freed when neither they nor any blocks are left.
    pub handles: usize,
    live: usize,
    peak: usize,
    budget: Budget,
    /// Both indexed by `Contents`.
    small: [SmallBlocks; 2],
    large: [LargeBlocks; 2],
}

impl State {
    pub const fn new(limit: Option<usize>) -> Self {
        Self {
            handles: 1,
            live: 0,
            peak: 0,
            budget: Budget { limit, reserved: 0 },
            small: [SmallBlocks::new(), SmallBlocks::new()],
            large: [LargeBlocks::new(), LargeBlocks::new()],
        }
    }

    pub fn is_abandoned(&self) -> bool {
        self.handles == 0 && self.live == 0
    }

    pub fn stats(&self) -> PoolStats {
        PoolStats {
            live_bytes: self.live,
            peak_bytes: self.peak,
            reserved_bytes: self.budget.reserved,
            limit_bytes: self.budget.limit,
        }
    }

    /// A block of at least `bytes`, which is not 0.
    #[inline]
    pub fn take(
        &mut self,
        bytes: usize,
        contents: Contents,
    ) -> Result<(NonNull<u8>, Origin), AllocError> {
        let taken = if bytes <= MAX_SMALL
            && let Some(block) = self.small[contents as usize].reuse(bytes)
        {
            (block, Origin::Small(contents))
        } else {
            self.take_slowly(bytes, contents)
                .map_err(|cause| AllocError {
                    cause,
                    requested: bytes,
                    stats: self.stats(),
                })?
        };
        poison::allow(taken.0, bytes);
        self.live += bytes;
        self.peak = self.peak.max(self.live);
        Ok(taken)
    }

    /// # Safety
    /// `take` on this state returned `block` and `origin` for `bytes`, and the block is not used again.
    #[inline]
    pub unsafe fn give_back(&mut self, block: NonNull<u8>, bytes: usize, origin: Origin) {
        poison::forbid(block, bytes);
        match origin {
            // SAFETY: the caller's promise.
            Origin::Small(contents) => unsafe {
                self.small[contents as usize].give_back(block, bytes)
            },
            Origin::Large(contents) => self.large[contents as usize].give_back(block, bytes),
        }
        self.live -= bytes;
    }

    pub fn trim(&mut self) {
        for (small, large) in self.small.iter_mut().zip(&mut self.large) {
            small.trim(&mut self.budget);
            large.trim(&mut self.budget);
        }
    }

    #[inline(never)]
    fn take_slowly(
        &mut self,
        bytes: usize,
        contents: Contents,
    ) -> Result<(NonNull<u8>, Origin), Cause> {
        if bytes > MAX_REQUEST {
            return Err(Cause::Overflow);
        }
        let origin = if bytes <= MAX_SMALL {
            Origin::Small(contents)
        } else {
            Origin::Large(contents)
        };
        self.take_from(origin, bytes)
            .or_else(|_| {
                self.trim();
                self.take_from(origin, bytes)
            })
            // What doesn't fit as a power of two may still fit exactly.
            .or_else(|cause| match origin {
                Origin::Small(_) => self.take_from(Origin::Large(contents), bytes),
                Origin::Large(_) => Err(cause),
            })
    }

    fn take_from(&mut self, origin: Origin, bytes: usize) -> Result<(NonNull<u8>, Origin), Cause> {
        let block = match origin {
            Origin::Small(contents) => self.small[contents as usize].take(bytes, &mut self.budget),
            Origin::Large(contents) => self.large[contents as usize].take(bytes, &mut self.budget),
        };
        Ok((block?, origin))
    }
}
