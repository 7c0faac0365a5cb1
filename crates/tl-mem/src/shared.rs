//! What a pool's handles and blocks share, and where a request goes.
//!
//! Locks are taken in the order `chunks`, then a shard. None is held while memory is taken from the
//! system or returned to it, so no thread waits for another's large allocation.

use std::mem;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use crate::buddy::Buddies;
use crate::chunk::Chunk;
use crate::error::{AllocError, Cause};
use crate::large::LargeBlocks;
use crate::lock::{Guard, Lock};
use crate::shard::{self, SHARDS, Shard};
use crate::small::{MAX_SMALL, SmallBlocks, order_of};
use crate::{ALIGN, PoolStats, fork, poison};

/// No allocator could meet a larger request, and rounding one up could overflow.
const MAX_REQUEST: usize = isize::MAX as usize - (64 << 20);

/// What a block holds. The two never share a chunk: an object's padding would leave bytes
/// uninitialised, and data blocks are handed out without being cleared.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Data,
    Objects,
}

/// Where in its pool a block came from.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    kind: Kind,
    shard: u8,
    has_own_chunk: bool,
}

pub(crate) struct Chunks {
    /// The size of all chunks, including those that are being made.
    reserved: usize,
    /// Both indexed by `Kind`.
    small: [SmallBlocks; 2],
    large: [LargeBlocks; 2],
}

// In this order, so that the fields that change share no cache line with the shards in use.
#[repr(C)]
pub(crate) struct Shared {
    /// Each is made under the lock of `chunks`, which `fork` waits for.
    shards: [OnceLock<Box<Lock<Shard>>>; SHARDS],
    limit: Option<usize>,
    /// The live bytes that the shards have published.
    live: AtomicUsize,
    chunks: Lock<Chunks>,
    /// The handles, and the shards that have live blocks. The pool is freed when none is left.
    owners: AtomicUsize,
}

impl Shared {
    /// A pool with one owner.
    pub const fn new(limit: Option<usize>) -> Self {
        Self {
            shards: [const { OnceLock::new() }; SHARDS],
            limit,
            live: AtomicUsize::new(0),
            chunks: Lock::new(Chunks {
                reserved: 0,
                small: [SmallBlocks::new(), SmallBlocks::new()],
                large: [LargeBlocks::new(), LargeBlocks::new()],
            }),
            owners: AtomicUsize::new(1),
        }
    }

    #[inline]
    pub fn add_owner(&self) {
        // Only leaked handles can get this far; wrapping around would free a pool that is in use.
        if self.owners.fetch_add(1, Relaxed) > isize::MAX as usize {
            std::process::abort();
        }
    }

    /// # Safety
    /// The caller is an owner, and doesn't use the pool as that one again.
    #[inline]
    pub unsafe fn remove_owner(pool: NonNull<Self>) {
        // SAFETY: the caller keeps the pool alive up to the subtraction.
        if unsafe { &(*pool.as_ptr()).owners }.fetch_sub(1, AcqRel) == 1 {
            fork::unregister(pool);
            // SAFETY: nothing refers to the pool any more. The global one keeps an owner for good, so
            // this one came from a `Box`.
            drop(unsafe { Box::from_raw(pool.as_ptr()) });
        }
    }

    /// A block of at least `bytes`, which is not 0. It keeps the pool alive until it is given back.
    #[inline]
    pub fn take(&self, bytes: usize, kind: Kind) -> Result<(NonNull<u8>, Origin), AllocError> {
        let mut origin = Origin {
            kind,
            shard: shard::own_index(),
            has_own_chunk: false,
        };
        let mut shard = self.lock_shard(origin.shard);
        let block = if bytes <= MAX_SMALL
            && let Some(block) = shard.free[kind as usize].pop(order_of(bytes))
        {
            block
        } else {
            drop(shard);
            let block = self.take_from_chunks(bytes, &mut origin)?;
            shard = self.lock_shard(origin.shard);
            block
        };
        if shard.live == 0 {
            self.add_owner();
        }
        shard.add_live(bytes, &self.live);
        poison::allow(block, bytes);
        Ok((block, origin))
    }

    /// # Safety
    /// `take` on this pool returned `block` and `origin` for `bytes`, and the block is not used again.
    #[inline]
    pub unsafe fn give_back(pool: NonNull<Self>, block: NonNull<u8>, bytes: usize, origin: Origin) {
        // SAFETY: the block keeps the pool alive until its shard is unlocked, and `this` isn't used after that.
        let this = unsafe { pool.as_ref() };
        let kind = origin.kind as usize;
        poison::forbid(block, bytes);
        if origin.has_own_chunk {
            this.lock_chunks().large[kind].give_back(block, bytes.next_multiple_of(ALIGN));
        }
        let mut shard = this.lock_shard(origin.shard);
        if !origin.has_own_chunk {
            // SAFETY: the caller's promise, and a chunk with a listed block is never released.
            unsafe { shard.free[kind].push(block, order_of(bytes)) };
        }
        shard.remove_live(bytes, &this.live);
        let was_last = shard.live == 0;
        drop(shard);
        if was_last {
            // SAFETY: the shard became an owner with its first live block.
            unsafe { Self::remove_owner(pool) };
        }
    }

    pub fn stats(&self) -> PoolStats {
        let chunks = self.lock_chunks();
        let (mut live, mut peak) = (0, 0);
        for shard in self.shards().map(Lock::lock) {
            (live, peak) = (live + shard.live, shard.peak.max(peak));
        }
        // No shard may have seen this total, and a later reading of the peak mustn't be lower.
        peak = peak.max(live);
        if let Some(shard) = self.shards().next() {
            let mut shard = shard.lock();
            shard.peak = shard.peak.max(peak);
        }
        PoolStats {
            live_bytes: live,
            peak_bytes: peak,
            reserved_bytes: chunks.reserved,
            limit_bytes: self.limit,
        }
    }

    /// Releases every chunk that holds no live block.
    pub fn trim(&self) {
        while self.release(self.lock_chunks(), |chunks| self.remove_unused(chunks)) {}
        let mut chunks = self.lock_chunks();
        chunks.large.iter_mut().for_each(LargeBlocks::forget_peak);
    }

    /// Takes every lock, so that no other thread is in the middle of a change.
    #[cfg(all(unix, not(miri)))]
    pub fn freeze(&self) {
        mem::forget(self.chunks.lock());
        self.shards().map(Lock::lock).for_each(mem::forget);
    }

    /// # Safety
    /// The caller has frozen the pool.
    #[cfg(all(unix, not(miri)))]
    pub unsafe fn thaw(&self) {
        // SAFETY: `freeze` took these locks, and no shard can have been added since.
        unsafe {
            self.shards().for_each(|shard| shard.unlock());
            self.chunks.unlock();
        }
    }

    #[inline(never)]
    fn take_from_chunks(
        &self,
        bytes: usize,
        origin: &mut Origin,
    ) -> Result<NonNull<u8>, AllocError> {
        let kind = origin.kind;
        let attempt = |has_own_chunk| match has_own_chunk {
            true => self.take_large(bytes.next_multiple_of(ALIGN), kind),
            false => self.take_small(order_of(bytes), kind),
        };
        origin.has_own_chunk = bytes > MAX_SMALL;
        let taken = if bytes > MAX_REQUEST {
            Err(Cause::Overflow)
        } else {
            attempt(origin.has_own_chunk)
                .or_else(|_| {
                    self.trim();
                    attempt(origin.has_own_chunk)
                })
                // What doesn't fit as a power of two may still fit exactly.
                .or_else(
                    |cause| match mem::replace(&mut origin.has_own_chunk, true) {
                        true => Err(cause),
                        false => attempt(true),
                    },
                )
        };
        taken.map_err(|cause| AllocError {
            cause,
            requested: bytes,
            stats: self.stats(),
        })
    }

    fn take_small(&self, order: u8, kind: Kind) -> Result<NonNull<u8>, Cause> {
        let index = kind as usize;
        let mut chunks = self.lock_chunks();
        let room = self.room(&chunks);
        let small = &mut chunks.small[index];
        let mut block = small.split(order);
        let listed = || self.shards().map(|shard| shard.lock().free[index].bytes());
        // Merging a busy pool would break up blocks that its loop is about to ask for again.
        if block.is_none() && small.is_mostly_idle(listed().sum()) {
            self.merge_free_lists(small, kind);
            block = small.split(order);
        }
        if let Some(block) = block {
            return Ok(block);
        }
        let size = small.next_chunk_size(order, room);
        drop(chunks);
        self.grow(size, Buddies::tree_len(order_of(size)), |chunks, chunk| {
            chunks.small[index].grow(chunk, order)
        })
    }

    fn take_large(&self, size: usize, kind: Kind) -> Result<NonNull<u8>, Cause> {
        let index = kind as usize;
        if let Some(block) = self.lock_chunks().large[index].reuse(size) {
            return Ok(block);
        }
        let surplus = |chunks: &mut Chunks| chunks.large[index].remove_surplus(size);
        while self.release(self.lock_chunks(), surplus) {}
        self.grow(size, 0, |chunks, chunk| chunks.large[index].grow(chunk))
    }

    /// Makes a chunk within the limit, releasing unused ones to make room, and passes it to `add`.
    fn grow(
        &self,
        size: usize,
        metadata_len: usize,
        add: impl FnOnce(&mut Chunks, Chunk) -> Result<NonNull<u8>, Cause>,
    ) -> Result<NonNull<u8>, Cause> {
        let mut chunks = self.lock_chunks();
        while size > self.room(&chunks) {
            if !self.release(chunks, |chunks| self.remove_unused(chunks)) {
                return Err(self.limit.map_or(Cause::System, |_| Cause::Limit));
            }
            chunks = self.lock_chunks();
        }
        chunks.reserved += size;
        drop(chunks);
        Chunk::new(size, metadata_len)
            .and_then(|chunk| add(&mut self.lock_chunks(), chunk))
            .inspect_err(|_| self.lock_chunks().reserved -= size)
    }

    /// Unlocks `chunks`, and drops the chunk that `remove` took out of them. False if it found none.
    fn release(
        &self,
        mut chunks: Guard<'_, Chunks>,
        remove: impl FnOnce(&mut Chunks) -> Option<Chunk>,
    ) -> bool {
        let chunk = remove(&mut chunks);
        chunks.reserved -= chunk.as_ref().map_or(0, |chunk| chunk.size);
        drop(chunks);
        chunk.is_some()
    }

    fn remove_unused(&self, chunks: &mut Chunks) -> Option<Chunk> {
        let large = chunks.large.iter_mut().find_map(LargeBlocks::remove_unused);
        large.or_else(|| {
            [Kind::Data, Kind::Objects].into_iter().find_map(|kind| {
                let small = &mut chunks.small[kind as usize];
                self.merge_free_lists(small, kind);
                small.remove_unused()
            })
        })
    }

    fn merge_free_lists(&self, small: &mut SmallBlocks, kind: Kind) {
        for shard in self.shards() {
            let lists = mem::take(&mut shard.lock().free[kind as usize]);
            small.merge(lists);
        }
    }

    /// The bytes that may still be reserved.
    fn room(&self, chunks: &Chunks) -> usize {
        self.limit.unwrap_or(usize::MAX) - chunks.reserved
    }

    fn shards(&self) -> impl Iterator<Item = &Lock<Shard>> {
        self.shards.iter().filter_map(|shard| Some(&**shard.get()?))
    }

    #[inline]
    fn lock_shard(&self, index: u8) -> Guard<'_, Shard> {
        let slot = &self.shards[usize::from(index) % SHARDS];
        slot.get().unwrap_or_else(|| self.add_shard(slot)).lock()
    }

    #[cold]
    #[allow(clippy::borrowed_box)]
    fn add_shard<'a>(&self, slot: &'a OnceLock<Box<Lock<Shard>>>) -> &'a Box<Lock<Shard>> {
        let _chunks = self.lock_chunks();
        slot.get_or_init(|| Box::new(Lock::new(Shard::default())))
    }

    fn lock_chunks(&self) -> Guard<'_, Chunks> {
        fork::install_handlers();
        self.chunks.lock()
    }
}
