//! What to tell a user whose run is out of memory.

use std::fmt;
use std::io::{self, Write};

use anyhow::{Error, Result};
use tl_nn::prelude::{ErrorKind, num_threads};

use crate::card::Card;
use crate::console::with_hint;

/// How the pool words a refusal that is due to `--memory-limit`, and not to the system.
const POOL_IS_FULL: &str = "the pool would exceed its limit";
/// For the small allocations that nothing checks.
const HEADROOM: usize = 2 << 20;
/// The stacks and heaps of this many threads take little address space.
const FEW_THREADS: usize = 4;

/// Fails unless the heap has room for `bytes`, and a little more. It goes before code that would
/// abort for lack of them, as `Vec` and `String` do.
pub fn check_room(bytes: usize) -> Result<()> {
    let bytes = bytes.saturating_add(HEADROOM);
    if has_room(bytes) {
        return Ok(());
    }
    let problem = format_args!("no memory for {bytes} more bytes");
    Err(tl_nn::Error::new(ErrorKind::OutOfMemory, problem).into())
}

/// Whether there is room to parse the options. If not, it says so without using the heap.
pub fn can_start() -> bool {
    let can = has_room(HEADROOM);
    if !can {
        let _ = writeln!(
            io::stderr(),
            "error: no memory to start\nhint: {SystemRemedy}"
        );
    }
    can
}

fn has_room(bytes: usize) -> bool {
    let mut trial = Vec::<u8>::new();
    let result = trial.try_reserve_exact(bytes);
    // An unused allocation would be optimised away.
    std::hint::black_box(&trial);
    result.is_ok()
}

/// Adds a hint if `error` is a lack of memory. `savings` are the changes, such as "a lower
/// --batch-size", that would make much of a difference to what failed.
pub fn explain(error: Error, savings: &[&str]) -> Error {
    let kind = error.downcast_ref::<tl_nn::Error>().map(tl_nn::Error::kind);
    if kind != Some(ErrorKind::OutOfMemory) {
        return error;
    }
    let mut savings = savings.to_vec();
    let mut hint = "raise --memory-limit".to_owned();
    if !format!("{error:#}").contains(POOL_IS_FULL) {
        hint = SystemRemedy.to_string();
        if num_threads() > FEW_THREADS {
            savings.push("fewer --threads");
        }
    }
    if !savings.is_empty() {
        hint += &format!("; the run needs less with {}", savings.join(" or "));
    }
    with_hint(error, hint)
}

/// The `savings` for a failure in a batch.
pub fn batch_savings(card: &Card, batch_size: usize) -> Vec<&'static str> {
    let helps = card
        .model
        .is_outweighed_by_batch(card.image_shape(), batch_size);
    Vec::from_iter(helps.then_some("a lower --batch-size"))
}

/// What to do when the system refuses memory.
struct SystemRemedy;

impl fmt::Display for SystemRemedy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if process_limits().next().is_none() {
            return f.write_str("free some memory, or use a machine with more");
        }
        for ((option, bytes), word) in process_limits().zip(["raise", " and"]) {
            write!(f, "{word} `ulimit -{option}` from {}", bytes / 1024)?;
        }
        Ok(())
    }
}

/// The limits on memory that are in force, each with the letter that `ulimit` has for it.
#[cfg(unix)]
fn process_limits() -> impl Iterator<Item = (char, u64)> {
    use rlimit::{INFINITY, Resource};

    let limit = |(option, resource): (char, Resource)| {
        Some((
            option,
            resource
                .get_soft()
                .ok()
                .filter(|&bytes| bytes != INFINITY)?,
        ))
    };
    [('v', Resource::AS), ('d', Resource::DATA)]
        .into_iter()
        .filter_map(limit)
}

#[cfg(not(unix))]
fn process_limits() -> impl Iterator<Item = (char, u64)> {
    std::iter::empty()
}
