//! Showing AddressSanitizer which bytes of a chunk are handed out. Without it, these do nothing.

use std::ptr::NonNull;

#[cfg(sanitizer = "address")]
// SAFETY: these are the runtime's signatures. It only marks the addresses, and never follows them.
unsafe extern "C" {
    safe fn __asan_poison_memory_region(start: *const u8, bytes: usize);
    safe fn __asan_unpoison_memory_region(start: *const u8, bytes: usize);
}

/// Has any access to these bytes reported.
#[inline(always)]
pub(crate) fn forbid(_start: NonNull<u8>, _bytes: usize) {
    #[cfg(sanitizer = "address")]
    __asan_poison_memory_region(_start.as_ptr(), _bytes);
}

#[inline(always)]
pub(crate) fn allow(_start: NonNull<u8>, _bytes: usize) {
    #[cfg(sanitizer = "address")]
    __asan_unpoison_memory_region(_start.as_ptr(), _bytes);
}
