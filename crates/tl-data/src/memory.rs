//! Allocation that fails with an error where `Vec` would abort.

use std::io::{self, Read};

use tl_tensor::{Error, ErrorKind, Result};

/// A large allocation must leave this much for the small ones, which aren't checked.
const HEADROOM: usize = 2 << 20;

fn exhausted(bytes: usize) -> io::Error {
    let problem = format!("no memory for {bytes} bytes");
    io::Error::new(io::ErrorKind::OutOfMemory, problem)
}

/// Fails unless `bytes` can be allocated now. It goes before code that allocates them unchecked.
pub(crate) fn check_available(bytes: usize) -> io::Result<()> {
    let mut trial = Vec::<u8>::new();
    let result = trial.try_reserve_exact(bytes.saturating_add(HEADROOM));
    // An unused allocation would be optimised away.
    std::hint::black_box(&trial);
    result.map_err(|_| exhausted(bytes))
}

/// Makes room for `more` items.
pub(crate) fn make_room<T>(items: &mut Vec<T>, more: usize) -> io::Result<()> {
    if items.capacity() - items.len() >= more {
        return Ok(());
    }
    // Doubling would take up to twice the memory that the largest sets need.
    let step = more.max(items.len() / 4);
    let bytes = (items.len().saturating_add(step)).saturating_mul(size_of::<T>());
    if items.try_reserve_exact(step).is_err()
        || (bytes > 2 * HEADROOM && check_available(0).is_err())
    {
        return Err(exhausted(bytes));
    }
    Ok(())
}

/// An empty vector with room for `len` items.
pub(crate) fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    make_room(&mut items, len).map_err(|error| {
        let message = format_args!("{error} of images and labels");
        Error::new(ErrorKind::OutOfMemory, message)
    })?;
    Ok(items)
}

/// The next `len` bytes, or fewer if the stream ends first.
pub(crate) fn read_up_to(stream: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    make_room(&mut bytes, len)?;
    stream.take(len as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}
