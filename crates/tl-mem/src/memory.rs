//! Zeroed memory from the system.
//!
//! `malloc` keeps much of what is freed, so where it can be, memory is mapped and unmapped directly.

use std::alloc::Layout;
use std::ptr::NonNull;

use bumpalo::Bump;

use crate::ALIGN;
use crate::error::Cause;

pub(crate) const HUGE_PAGE: usize = 2 << 20;

/// Owns some zeroed bytes, and releases them on drop.
pub(crate) enum Memory {
    /// A `Bump` frees all or nothing, so it holds just these bytes.
    Heap { _arena: Bump },
    #[cfg(all(unix, not(miri)))]
    Mapped { _pages: mapped::Pages },
}

impl Memory {
    /// `used + spare` bytes aligned to `ALIGN`. The spare ones may not be resident until they are written.
    pub fn new(used: usize, spare: usize) -> Result<(NonNull<u8>, Self), Cause> {
        let len = used + spare;
        #[cfg(all(unix, not(miri)))]
        if len >= mapped::PAGE {
            let pages = mapped::Pages::new(used, spare)?;
            return Ok((pages.start, Self::Mapped { _pages: pages }));
        }
        let layout = Layout::from_size_align(len, ALIGN).map_err(|_| Cause::System)?;
        let arena = Bump::new();
        let start = arena.try_alloc_layout(layout).map_err(|_| Cause::System)?;
        // SAFETY: these `len` bytes have just been allocated.
        unsafe { start.write_bytes(0, len) };
        Ok((start, Self::Heap { _arena: arena }))
    }
}

#[cfg(all(unix, not(miri)))]
mod mapped {
    use std::ptr::{self, NonNull};
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::HUGE_PAGE;
    use crate::error::Cause;

    /// The smallest page size of any system.
    pub const PAGE: usize = 4 << 10;
    /// The largest ordinary one.
    const LARGEST_PAGE: usize = 64 << 10;
    /// How much the process commits between two looks at what the machine has left.
    const CHECK_EVERY: usize = 8 << 20;

    /// An anonymous mapping.
    pub struct Pages {
        pub start: NonNull<u8>,
        len: usize,
    }

    impl Pages {
        pub fn new(used: usize, spare: usize) -> Result<Self, Cause> {
            let pages = if cfg!(target_os = "linux") && used >= HUGE_PAGE {
                Self::huge(used, spare)?
            } else {
                Self::map(used + spare)?
            };
            pages.commit(used)?;
            Ok(pages)
        }

        fn map(len: usize) -> Result<Self, Cause> {
            let access = libc::PROT_READ | libc::PROT_WRITE;
            let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
            // SAFETY: a new mapping at an address of the system's choice affects no other memory.
            let start = unsafe { libc::mmap(ptr::null_mut(), len, access, flags, -1, 0) };
            match NonNull::new(start.cast()) {
                Some(first) if start != libc::MAP_FAILED => Ok(Self { start: first, len }),
                _ => Err(Cause::System),
            }
        }

        /// Asks for huge pages, which spare strided kernels most of their TLB misses.
        fn huge(used: usize, spare: usize) -> Result<Self, Cause> {
            let len = (used + spare).next_multiple_of(LARGEST_PAGE);
            let mut padded = Self::map(len + HUGE_PAGE)?;
            let mut aligned = padded.split_off(padded.start.align_offset(HUGE_PAGE));
            drop(aligned.split_off(len));
            #[cfg(target_os = "linux")]
            // SAFETY: this advice changes neither the contents nor the validity of any memory.
            unsafe {
                let whole = used - used % HUGE_PAGE;
                libc::madvise(aligned.start.as_ptr().cast(), whole, libc::MADV_HUGEPAGE)
            };
            Ok(aligned)
        }

        /// The pages from byte `at` on, which is a multiple of the page size.
        fn split_off(&mut self, at: usize) -> Self {
            let len = self.len.checked_sub(at).expect("`at` is in the mapping");
            self.len = at;
            // SAFETY: as just checked, this is within the mapping or at its end.
            let start = unsafe { self.start.add(at) };
            Self { start, len }
        }

        /// Writes to each page of the first `len` bytes. Linux maps more than it can back and kills
        /// the process on a later write, so this stops if the rest no longer fits.
        fn commit(&self, len: usize) -> Result<(), Cause> {
            static COMMITTED: AtomicUsize = AtomicUsize::new(0);
            for first in (0..len).step_by(CHECK_EVERY) {
                let piece = CHECK_EVERY.min(len - first);
                let since_check = COMMITTED.fetch_add(piece, Ordering::Relaxed) % CHECK_EVERY;
                let needed = CHECK_EVERY.max(len - first) as u64;
                if since_check + piece >= CHECK_EVERY
                    && available_bytes().is_some_and(|bytes| bytes < needed)
                {
                    return Err(Cause::System);
                }
                for offset in (first..first + piece).step_by(PAGE) {
                    // SAFETY: the offset is within the mapping, which nobody else has yet.
                    unsafe { self.start.add(offset).write_volatile(0) };
                }
            }
            Ok(())
        }
    }

    impl Drop for Pages {
        fn drop(&mut self) {
            if self.len > 0 {
                // SAFETY: these pages are ours alone, and aren't used again.
                unsafe { libc::munmap(self.start.as_ptr().cast(), self.len) };
            }
        }
    }

    /// The machine's available memory and swap, on Linux.
    fn available_bytes() -> Option<u64> {
        let meminfo = std::fs::read_to_string("/proc/meminfo").ok()?;
        let kib = |name| -> Option<u64> {
            let line = meminfo.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next()?.parse().ok()
        };
        Some((kib("MemAvailable:")? + kib("SwapFree:")?) << 10)
    }
}
