//! A pool's counters.

/// A pool's counters at one moment, from [`Pool::stats`](crate::Pool::stats).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PoolStats {
    pub(crate) live_bytes: usize,
    pub(crate) peak_bytes: usize,
    pub(crate) reserved_bytes: usize,
    pub(crate) limit_bytes: Option<usize>,
}

impl PoolStats {
    /// The bytes that were asked for and are not yet dropped.
    pub fn live_bytes(&self) -> usize {
        self.live_bytes
    }

    /// The most that [`live_bytes`](Self::live_bytes) has ever been. Threads that keep allocating at
    /// the same time count apart, which can put this off by 256 KiB for each.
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
