//! Why an allocation was refused.

use std::collections::TryReserveError;
use std::fmt;

use crate::{Pool, PoolStats};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Cause {
    Limit,
    System,
    Overflow,
}

impl From<TryReserveError> for Cause {
    fn from(_: TryReserveError) -> Self {
        Self::System
    }
}

/// A refused allocation. Its message gives the request, the pool's limit and what is in use.
#[derive(Clone, Debug)]
pub struct AllocError {
    pub(crate) cause: Cause,
    /// Bytes asked for; `usize::MAX` stands for that or more.
    pub(crate) requested: usize,
    pub(crate) stats: PoolStats,
}

impl AllocError {
    pub(crate) fn overflow() -> Self {
        Self {
            cause: Cause::Overflow,
            requested: usize::MAX,
            stats: Pool::current().stats(),
        }
    }
}

impl fmt::Display for AllocError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let at_least = if self.requested == usize::MAX {
            "at least "
        } else {
            ""
        };
        let reason = match self.cause {
            Cause::Limit => "the pool would exceed its limit",
            Cause::System => "the system does not have that much memory left",
            Cause::Overflow => "the size overflows the address space",
        };
        write!(
            f,
            "cannot allocate {at_least}{} bytes: {reason} (",
            self.requested
        )?;
        match self.stats.limit_bytes() {
            Some(limit) => write!(f, "limit {limit} bytes")?,
            None => f.write_str("no limit")?,
        }
        let (live, reserved) = (self.stats.live_bytes(), self.stats.reserved_bytes());
        write!(f, ", {live} in use, {reserved} reserved)")
    }
}

impl std::error::Error for AllocError {}
