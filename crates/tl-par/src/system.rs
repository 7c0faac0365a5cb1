//! What the team needs from the operating system beyond threads.

#[cfg(all(unix, not(miri)))]
pub(crate) use unix::*;

#[cfg(all(unix, not(miri)))]
mod unix {
    use std::ptr;

    /// Has `handler` run in the child of every later `fork`.
    pub fn after_fork(handler: extern "C" fn()) {
        // SAFETY: `handler` is safe to call at any time, and can't unwind.
        unsafe { libc::pthread_atfork(None, None, Some(handler)) };
    }

    /// Whether the address space has room for another thread, with some left for the work.
    ///
    /// Under `ulimit -v`, a thread that gets its stack but no more aborts the process as it starts.
    pub fn has_room_for_a_thread() -> bool {
        // glibc may reserve 64 MiB for the thread's heap.
        const ROOM: usize = 96 << 20;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        // SAFETY: a new mapping affects no other memory, and nothing refers to it when it is removed.
        unsafe {
            let probe = libc::mmap(ptr::null_mut(), ROOM, libc::PROT_NONE, flags, -1, 0);
            probe != libc::MAP_FAILED && libc::munmap(probe, ROOM) == 0
        }
    }
}

#[cfg(not(all(unix, not(miri))))]
pub(crate) fn after_fork(_handler: extern "C" fn()) {}

#[cfg(not(all(unix, not(miri))))]
pub(crate) fn has_room_for_a_thread() -> bool {
    true
}
