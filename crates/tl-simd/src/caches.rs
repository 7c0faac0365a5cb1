//! The sizes of this CPU's caches.

/// The bytes of one core's L1 data cache and of its L2, where the CPU tells.
pub fn cache_sizes() -> Option<[usize; 2]> {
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
