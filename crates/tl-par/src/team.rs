//! The process's worker threads, and the calling thread's side of a loop.

use std::ops::Range;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{self, AtomicBool, AtomicPtr};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::pace::Pace;
use crate::share::{self, Job, Task};
use crate::worker::{Board, Worker};
use crate::{num_threads, system};

/// Locked for the length of a loop. `None` with one thread.
type Slot = Mutex<Option<Team>>;

/// Null until it is needed. What it points to is never freed.
static SLOT: AtomicPtr<Slot> = AtomicPtr::new(ptr::null_mut());

/// Whether this process is the child of a `fork`, in which a lender's threads are gone too.
static FORKED: AtomicBool = AtomicBool::new(false);

/// The child has none of the workers, and the lock may be held by a thread that it lacks as well.
extern "C" fn forget_team() {
    SLOT.store(ptr::null_mut(), Release);
    FORKED.store(true, Relaxed);
}

fn slot() -> &'static Slot {
    // Threads may race here, since a `Once` that a fork interrupts would block the child for good.
    if SLOT.load(Acquire).is_null() {
        system::after_fork(forget_team);
        let new = Box::into_raw(Box::default());
        let _ = SLOT.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire);
    }
    // SAFETY: the slot is never freed. Only a fork resets the pointer, and not on this thread just now.
    unsafe { &*SLOT.load(Acquire) }
}

/// Another library's pool: calls the function with each index below the count, each on a thread of its own.
pub type Lender = fn(usize, &(dyn Fn(usize) + Sync));

static LENDER: OnceLock<Lender> = OnceLock::new();

/// Runs loops on another pool's threads and starts none, so that two pools don't spin on the same
/// cores. It must come before the first loop, and only the first call counts. The child of a `fork`
/// starts workers of its own.
///
/// # Safety
/// `lender` passes 0 on the calling thread, and each other index at most once. It returns only after
/// all of those calls have, with their writes visible, and never unwinds.
pub unsafe fn borrow_threads(lender: Lender) {
    system::after_fork(forget_team);
    LENDER.get_or_init(|| lender);
}

/// Calls `task(thread, item)` exactly once for each item below `items`, even if some calls panic, and
/// returns or unwinds only after the last. `thread` is below `threads`, is 0 on the calling thread,
/// and is never the same for two calls at once.
pub(crate) fn run(threads: usize, items: usize, task: Task<'_>) {
    let mut guard = acquire();
    let team = guard.as_deref_mut().and_then(Option::as_mut);
    let threads = team
        .as_deref()
        .map_or(1, Team::available)
        .min(threads)
        .min(items);
    let job = Job::new(task, threads);
    match team {
        Some(team) if threads > 1 => team.run(&job, threads, items),
        _ => (0..items).for_each(|item| job.run(0, item)),
    }
    drop(guard);
    job.finish();
}

/// Starts or stops workers to match `num_threads`. If a loop is running, the next one does it.
pub(crate) fn resize() {
    drop(acquire());
}

/// The team, at the right size, unless another loop has it.
fn acquire() -> Option<MutexGuard<'static, Option<Team>>> {
    let mut team = match slot().try_lock() {
        Ok(team) => team,
        Err(TryLockError::Poisoned(error)) => error.into_inner(),
        Err(TryLockError::WouldBlock) => return None,
    };
    let threads = num_threads();
    if team.as_ref().map_or(1, |team| team.board.shares.len()) != threads {
        *team = None;
        *team = (threads > 1).then(|| Team::start(threads));
    }
    Some(team)
}

struct Team {
    board: Arc<Board>,
    /// Thread `i` of a loop is `workers[i - 1]`. There are fewer than planned if one could not be started.
    workers: Vec<JoinHandle<()>>,
    /// Takes the place of the workers.
    lender: Option<Lender>,
    pace: Pace,
}

impl Team {
    #[cold]
    fn start(threads: usize) -> Self {
        let board = Arc::new(Board::new(threads));
        let lender = LENDER.get().copied().filter(|_| !FORKED.load(Relaxed));
        let own = if lender.is_some() { 1 } else { threads };
        let workers = (1..own).map_while(|index| spawn(&board, index)).collect();
        Self {
            board,
            workers,
            lender,
            pace: Pace::new(Instant::now()),
        }
    }

    fn available(&self) -> usize {
        if self.lender.is_some() {
            return self.board.shares.len();
        }
        let all_resting = self.board.resting.load(Relaxed) == self.workers.len();
        if all_resting {
            1
        } else {
            1 + self.workers.len()
        }
    }

    fn run(&mut self, job: &Job<'_>, threads: usize, items: usize) {
        let start = Instant::now();
        if self.pace.shares(start) {
            return self.share_out(job, threads, 0..items);
        }
        for item in 0..items {
            job.run(0, item);
            if item + 1 < items && Pace::is_long(start.elapsed()) {
                return self.share_out(job, threads, item + 1..items);
            }
        }
    }

    fn share_out(&self, job: &Job<'_>, threads: usize, items: Range<usize>) {
        let shares = &self.board.shares[..threads];
        // Rounding up gives the caller, who starts first, the odd item.
        let boundary = |thread: usize| items.start + (thread * items.len()).div_ceil(threads);
        for (thread, share) in shares.iter().enumerate() {
            // The caller keeps the first item for itself.
            let own = boundary(thread).max(items.start + 1)..boundary(thread + 1);
            // SAFETY: nothing below unwinds, and it waits until every item is finished.
            unsafe { share.offer(job, own) };
        }
        if let Some(lender) = self.lender {
            // The caller takes over the shares of threads that don't come.
            return lender(threads, &|thread| match thread {
                0 => _ = job.work(shares, 0, items.start),
                _ => share::join(shares, thread),
            });
        }
        // Pairs with the fence of a worker that is falling asleep.
        atomic::fence(SeqCst);
        for (worker, asleep) in self.workers.iter().zip(&self.board.asleep[1..threads]) {
            if asleep.load(Relaxed) {
                worker.thread().unpark();
            }
        }
        let by_workers = items.len() - job.work(shares, 0, items.start);
        wait_until(|| job.finished.load(Acquire) == by_workers);
    }
}

/// Starts worker `index`, and waits for it: a thread allocates as it starts, which must not spill
/// into a later loop.
fn spawn(board: &Arc<Board>, index: usize) -> Option<JoinHandle<()>> {
    // After a fork, a new thread may block on a lock of the standard library that nobody will release.
    const PATIENCE_AFTER_FORK: Duration = Duration::from_secs(1);
    if !system::has_room_for_a_thread() {
        return None;
    }
    let (own_board, start) = (Arc::clone(board), Instant::now());
    let worker = thread::Builder::new()
        .name(format!("tl-par-{index}"))
        .spawn(move || Worker::new(&own_board, index).run())
        .ok()?;
    let has_started = || board.started.load(Acquire) == index;
    wait_until(|| has_started() || (FORKED.load(Relaxed) && start.elapsed() > PATIENCE_AFTER_FORK));
    has_started().then_some(worker)
}

impl Drop for Team {
    fn drop(&mut self) {
        self.board.stop.store(true, SeqCst);
        self.workers
            .iter()
            .for_each(|worker| worker.thread().unpark());
        for worker in self.workers.drain(..) {
            // Items' panics are caught, so there is no error to report.
            let _ = worker.join();
        }
    }
}

/// Spins at first, then gives way: the thread being waited for may need this very core.
fn wait_until(done: impl Fn() -> bool) {
    const SPIN: Duration = Duration::from_micros(50);
    const YIELD: Duration = Duration::from_millis(1);
    let mut since = None;
    loop {
        for _ in 0..64 {
            if done() {
                return;
            }
            std::hint::spin_loop();
        }
        let waited = since.get_or_insert_with(Instant::now).elapsed();
        if waited > YIELD {
            thread::sleep(waited.min(100 * YIELD) / 32);
        } else if waited > SPIN {
            thread::yield_now();
        }
    }
}
