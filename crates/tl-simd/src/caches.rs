//! The sizes of this CPU's caches.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// The bytes of one core's L1 data cache and of its L2, where the CPU tells.
fn reported() -> Option<[usize; 2]> {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    {
        use raw_cpuid::{CacheType, CpuId};
        let size = |level| {
            let mut caches = CpuId::new().get_cache_parameters()?;
            let cache = caches.find(|cache| {
                cache.level() == level && cache.cache_type() != CacheType::Instruction
            })?;
            Some(
                cache.associativity()
                    * cache.physical_line_partitions()
                    * cache.coherency_line_size()
                    * cache.sets(),
            )
        };
        Some([size(1)?, size(2)?])
    }
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    None
}

/// The bytes of L1 and L2, as reported or else typical.
#[inline]
pub fn caches() -> [usize; 2] {
    // Threads may race to set them. A `OnceLock` would block the child of a `fork` that came meanwhile.
    static SIZES: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];
    #[cold]
    fn detect() -> [usize; 2] {
        let [l1, l2] = reported().unwrap_or([32 << 10, 512 << 10]);
        // A virtual machine may report anything.
        let sizes = [l1.clamp(16 << 10, 128 << 10), l2.clamp(256 << 10, 2 << 20)];
        SIZES
            .iter()
            .zip(sizes)
            .for_each(|(slot, size)| slot.store(size, Relaxed));
        sizes
    }
    match SIZES.each_ref().map(|size| size.load(Relaxed)) {
        [0, _] | [_, 0] => detect(),
        sizes => sizes,
    }
}
