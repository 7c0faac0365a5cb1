//! What to tell a user whose run is out of memory.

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
    let (mut trial, bytes) = (Vec::<u8>::new(), bytes.saturating_add(HEADROOM));
    let result = trial.try_reserve_exact(bytes);
    // An unused allocation would be optimised away.
    std::hint::black_box(&trial);
    let error = |_| {
        tl_nn::Error::new(
            ErrorKind::OutOfMemory,
            format_args!("no memory for {bytes} more bytes"),
        )
    };
    Ok(result.map_err(error)?)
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
        hint = system_remedy();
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

fn system_remedy() -> String {
    let raise = |(option, bytes): (char, u64)| format!("`ulimit -{option}` from {}", bytes / 1024);
    let limits: Vec<_> = process_limits().map(raise).collect();
    match limits.is_empty() {
        true => "free some memory, or use a machine with more".to_owned(),
        false => format!("raise {}", limits.join(" and ")),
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
