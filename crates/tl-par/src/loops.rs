//! The public loops: they move items and states to the stack, where threads can pick them by index.

use std::iter;

use arrayvec::ArrayVec;

use crate::threads::MAX_THREADS;
use crate::{num_threads, team};

/// How many items are shared out at a time.
const BATCH: usize = 256;

/// Keeps a batch, and the states, well within a thread's stack.
const MAX_HANDLE_BYTES: usize = 512;

/// Calls `f` on every item, in parallel and in no particular order, and returns after the last.
///
/// Items are moved to the stack 256 at a time, so they must be handles of at most 512 bytes, such as
/// those of `chunks_mut`. Workers don't inherit the caller's thread-local settings, which include
/// torch-lite's `Pool::scope` and `no_grad`.
///
/// # Panics
/// If `f` does, once no thread is running it any more. Other items may or may not have been visited.
#[inline]
pub fn for_each<T: Send>(items: impl IntoIterator<Item = T>, f: impl Fn(T) + Sync) {
    for_each_with(iter::repeat(()), items, |(), item| f(item));
}

/// Like [`for_each`], but each thread that takes part has one of `states` to itself.
///
/// At most as many threads as there are states take part, and the calling thread has the first.
/// Which items a state sees varies from run to run, so use it as working space, not for a sum of floats.
/// Like an item, a state takes at most 512 bytes; pass a larger one by reference.
///
/// ```
/// let mut rows = [[3, 1, 2], [9, 8, 7]];
/// let mut buffers = vec![Vec::new(); tl_par::num_threads()];
/// tl_par::for_each_with(&mut buffers, &mut rows, |buffer, row| {
///     buffer.clear();
///     buffer.extend(row.iter().rev().copied());
///     row.copy_from_slice(buffer);
/// });
/// assert_eq!(rows, [[2, 1, 3], [7, 8, 9]]);
/// ```
///
/// # Panics
/// If `f` does, or if there are items but no states.
#[inline]
pub fn for_each_with<S: Send, T: Send>(
    states: impl IntoIterator<Item = S>,
    items: impl IntoIterator<Item = T>,
    f: impl Fn(&mut S, T) + Sync,
) {
    const {
        let small = size_of::<S>() <= MAX_HANDLE_BYTES && size_of::<T>() <= MAX_HANDLE_BYTES;
        assert!(
            small,
            "pass items and states of over 512 bytes by reference"
        );
    }
    share_out(&mut states.into_iter(), &mut items.into_iter(), &f);
}

// Through `dyn`, so that this is compiled once for each kind of item, and each caller's code only once.
fn share_out<S: Send, T: Send>(
    states: &mut dyn Iterator<Item = S>,
    items: &mut dyn Iterator<Item = T>,
    f: &(dyn Fn(&mut S, T) + Sync),
) {
    let threads = num_threads().min(items.size_hint().1.unwrap_or(usize::MAX));
    match states.next() {
        Some(mut state) if threads <= 1 => items.for_each(|item| f(&mut state, item)),
        Some(first) => in_batches(first, (states, threads), items, f),
        None => assert!(
            items.next().is_none(),
            "for_each_with needs at least one state"
        ),
    }
}

/// Keeps one thread's writes to its state off the cache lines of the others.
#[repr(align(64))]
struct CacheAligned<S>(S);

/// The start of an array whose elements are each used by one thread at a time.
struct Elements<T>(*mut T);

// SAFETY: other threads only get whole elements to themselves, which amounts to sending those.
unsafe impl<T: Send> Sync for Elements<T> {}

impl<T> Elements<T> {
    fn at(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

// Out of line, so that the serial path doesn't pay for this stack frame.
#[inline(never)]
fn in_batches<S: Send, T: Send>(
    first: S,
    (others, threads): (&mut dyn Iterator<Item = S>, usize),
    items: &mut dyn Iterator<Item = T>,
    f: &(dyn Fn(&mut S, T) + Sync),
) {
    let mut own_states = ArrayVec::<_, MAX_THREADS>::new();
    own_states.push(CacheAligned(first));
    while own_states.len() < threads
        && let Some(state) = others.next()
    {
        own_states.push(CacheAligned(state));
    }
    let threads = own_states.len();
    let mut batch = ArrayVec::<T, BATCH>::new();
    loop {
        while !batch.is_full()
            && let Some(item) = items.next()
        {
            batch.push(item);
        }
        let count = batch.len();
        // SAFETY: this only forgets the items, which the task below takes over.
        unsafe { batch.set_len(0) };
        let (states, items) = (
            Elements(own_states.as_mut_ptr()),
            Elements(batch.as_mut_ptr()),
        );
        team::run(threads, count, &move |thread, item| {
            // SAFETY: `run` passes each index below `count` once, so the item is moved out once. It never
            // uses a thread index, all of which are below `threads`, for two calls at a time.
            let (state, item) = unsafe { (&mut (*states.at(thread)).0, items.at(item).read()) };
            f(state, item);
        });
        if count < BATCH {
            return;
        }
    }
}
