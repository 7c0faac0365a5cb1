//! The parallel loops. The thread count is global, so the tests take turns.

mod resources;

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use tl_par::{for_each, for_each_with, num_threads, set_num_threads};

fn with_threads(threads: usize) -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    set_num_threads(threads);
    turn
}

/// Repeats `attempt` until it succeeds. A worker may sit out any one loop, but not all of them.
fn eventually(mut attempt: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !attempt() {
        assert!(Instant::now() < deadline, "gave up waiting");
    }
}

/// As `eventually`, with new workers for each attempt. On a busy machine old ones rest ever longer.
fn with_new_workers(mut attempt: impl FnMut() -> bool) {
    let threads = num_threads();
    eventually(|| {
        set_num_threads(1);
        set_num_threads(threads);
        attempt()
    });
}

/// Makes an item long enough for a sleeping worker to arrive.
fn dawdle() {
    thread::sleep(Duration::from_millis(1));
}

fn assert_visits_each_once(len: usize) {
    let mut visits = vec![0; len];
    for_each(visits.iter_mut().enumerate(), |(index, visit)| {
        *visit += index + 1
    });
    assert!(visits.into_iter().eq(1..=len));
}

#[test]
fn every_item_is_visited_once() {
    for threads in [1, 2, 3, 7] {
        let _turn = with_threads(threads);
        assert_eq!(num_threads(), threads);
        for _ in 0..if cfg!(miri) { 1 } else { 300 } {
            [0, 1, 2, 3, 8, 255, 256, 257, 600]
                .into_iter()
                .for_each(assert_visits_each_once);
        }
    }
}

#[test]
fn the_iterator_need_not_know_its_length() {
    let _turn = with_threads(3);
    let (mut numbers, sum) = (0..512, AtomicUsize::new(0));
    for_each(std::iter::from_fn(|| numbers.next()), |n| {
        _ = sum.fetch_add(n, SeqCst)
    });
    assert_eq!(sum.into_inner(), 511 * 256);
}

#[test]
fn each_thread_keeps_one_state_and_starts_on_its_own_share() {
    let _turn = with_threads(7);
    with_new_workers(|| {
        let mut logs = [const { Vec::new() }; 3];
        for_each_with(&mut logs, 0..12, |log, item| {
            log.push((thread::current().id(), item));
            dawdle();
        });
        assert_eq!(logs.iter().map(Vec::len).sum::<usize>(), 12);
        assert_eq!(logs[0][0].0, thread::current().id());
        for (index, log) in logs.iter().enumerate().filter(|(_, log)| !log.is_empty()) {
            assert_eq!(log[0].1, 4 * index);
            assert!(log.iter().all(|(id, _)| *id == log[0].0));
        }
        logs.iter().all(|log| !log.is_empty())
    });
}

#[test]
fn a_slow_thread_s_share_is_taken_over() {
    let _turn = with_threads(2);
    with_new_workers(|| {
        let mut counts = [0; 2];
        for_each_with(counts.iter_mut().enumerate(), 0..8, |(thread, count), _| {
            **count += 1;
            (0..if *thread == 0 { 20 } else { 0 }).for_each(|_| dawdle());
        });
        counts == [1, 7]
    });
}

#[test]
fn items_need_a_state() {
    let _turn = with_threads(2);
    for_each_with([0; 0], 0..0, |_, _| unreachable!());
    assert!(panic::catch_unwind(|| for_each_with([0; 0], 0..2, |_, _| {})).is_err());
}

#[test]
fn nested_loops_concurrent_callers_and_resizing_get_along() {
    let _turn = with_threads(3);
    let rounds = if cfg!(miri) { 2 } else { 100 };
    thread::scope(|callers| {
        for _ in 0..4 {
            callers.spawn(|| (0..rounds).for_each(|_| for_each(0..9, assert_visits_each_once)));
        }
        for round in 0..rounds {
            for_each(0..2, |_| set_num_threads(1 + round % 4));
        }
    });
}

#[test]
fn a_panic_on_any_thread_reaches_the_caller_and_leaks_nothing() {
    let _turn = with_threads(2);
    for guilty in [0, 1] {
        with_new_workers(|| {
            let (token, panicked) = (Arc::new(()), AtomicBool::new(false));
            let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
                for_each_with(0..2, vec![token.clone(); 6], |thread, _item| {
                    dawdle();
                    if *thread == guilty {
                        panicked.store(true, SeqCst);
                        panic::resume_unwind(Box::new(guilty));
                    }
                });
            }));
            assert_eq!(Arc::strong_count(&token), 1);
            let payload = outcome
                .err()
                .map(|payload| *payload.downcast::<i32>().unwrap());
            assert_eq!(payload, panicked.into_inner().then_some(guilty));
            assert_visits_each_once(100);
            payload.is_some()
        });
    }
}

#[test]
fn zero_threads_means_the_default() {
    let _turn = with_threads(0);
    assert_eq!(
        num_threads(),
        thread::available_parallelism().unwrap().get().min(256)
    );
}
