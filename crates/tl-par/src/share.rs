//! A loop in progress, and each thread's share of its items.
//!
//! The job lives on the caller's stack, and the caller returns once every item is reported finished.
//! So a worker may touch the job only between claiming an item and reporting it. Claims go through
//! the shares, which outlive every job, and so a worker that comes late just finds nothing to claim.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize};
use std::sync::{Mutex, PoisonError};

/// Runs one item, given the index of the thread and that of the item.
pub(crate) type Task<'a> = &'a (dyn Fn(usize, usize) + Sync);

pub(crate) struct Job<'a> {
    task: Task<'a>,
    threads: usize,
    /// How many items the workers have finished.
    pub finished: AtomicUsize,
    panics: Mutex<Vec<Box<dyn Any + Send>>>,
}

impl<'a> Job<'a> {
    pub fn new(task: Task<'a>, threads: usize) -> Self {
        Self {
            task,
            threads,
            finished: AtomicUsize::new(0),
            panics: Mutex::new(Vec::new()),
        }
    }

    /// Runs one item. A panic is kept for the caller, who must not unwind while workers use the job.
    pub fn run(&self, thread: usize, item: usize) {
        if let Err(payload) = panic::catch_unwind(AssertUnwindSafe(|| (self.task)(thread, item))) {
            self.panics
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(payload);
        }
    }

    /// Runs `first`, the rest of this thread's share, then what is left of the others. Returns how many.
    pub fn work(&self, shares: &[Share], thread: usize, first: usize) -> usize {
        self.run(thread, first);
        let mut count = 1;
        for owner in (thread..self.threads).chain(0..thread) {
            let end = if owner == thread {
                End::Front
            } else {
                End::Back
            };
            while let Some(item) = shares[owner].claim(end) {
                self.run(thread, item);
                count += 1;
            }
        }
        count
    }

    /// Continues the first panic of an item, if there was one.
    pub fn finish(self) {
        let panics = self
            .panics
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        let first = panics.into_iter().next();
        if let Some(payload) = first {
            panic::resume_unwind(payload);
        }
    }
}

/// Owners work from the front and thieves from the back, so most items stay with the same thread, and
/// in its cache, from one loop to the next.
#[derive(Clone, Copy)]
enum End {
    Front,
    Back,
}

/// The unclaimed items of one thread. It has a pair of cache lines to itself, as they are fetched in pairs.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Share {
    /// The first item in the low half, and how many there are in the high half.
    items: AtomicU32,
    job: AtomicPtr<()>,
}

const ONE_ITEM: u32 = 1 << 16;

impl Share {
    /// # Safety
    /// `job` stays in place until all of `items` are claimed and every worker has reported its claims.
    pub unsafe fn offer(&self, job: &Job<'_>, items: Range<usize>) {
        debug_assert!(items.end < ONE_ITEM as usize);
        self.job
            .store(ptr::from_ref(job).cast_mut().cast(), Relaxed);
        self.items
            .store(items.start as u32 + items.len() as u32 * ONE_ITEM, Release);
    }

    pub fn is_empty(&self) -> bool {
        self.items.load(Relaxed) < ONE_ITEM
    }

    fn claim(&self, end: End) -> Option<usize> {
        let step = match end {
            End::Front => ONE_ITEM - 1,
            End::Back => ONE_ITEM,
        };
        let shorten = |items| (items >= ONE_ITEM).then(|| items - step);
        let items = self.items.fetch_update(Acquire, Relaxed, shorten).ok()?;
        let (first, count) = (items % ONE_ITEM, items / ONE_ITEM);
        Some(match end {
            End::Front => first,
            End::Back => first + count - 1,
        } as usize)
    }
}

/// Has worker `thread` take part in the current job, if any of its share is left.
pub(crate) fn join(shares: &[Share], thread: usize) {
    let Some(first) = shares[thread].claim(End::Front) else {
        return;
    };
    // SAFETY: the claim was of the latest offer, whose job stays in place until the report below.
    let job = unsafe { &*shares[thread].job.load(Relaxed).cast::<Job<'_>>() };
    let count = job.work(shares, thread, first);
    job.finished.fetch_add(count, Release);
}
