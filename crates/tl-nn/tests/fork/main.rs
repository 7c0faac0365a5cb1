//! The child of a `fork` can use the library, whatever the parent's threads were doing.
//!
//! The number of threads is global, so this is one test.
#![cfg(unix)]

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use tl_nn::prelude::*;

/// Whether `f` returns true in a child process, without a panic or a hang.
fn holds_in_child(f: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the child runs only `f`, whose fitness for that is what is tested, and then exits.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(60);
            let holds = panic::catch_unwind(AssertUnwindSafe(f)).unwrap_or(false);
            libc::_exit((!holds).into());
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    status == 0
}

#[test]
fn a_child_predicts_as_its_parent_does() -> Result<()> {
    tl_par::internal::assume_cores(3);
    set_num_threads(3);
    let rng = &mut Rng::new(0);
    let model = Sequential::new()
        .then(Linear::new(64, 64, rng)?)
        .then(BatchNorm1d::new(64)?)
        .then(Tanh);
    let x = Tensor::rand([256, 64], DType::F32, rng)?;
    let predict = |x: &Tensor| model.predict(x).unwrap().to_vec::<f32>().unwrap();
    let (expected, pool) = (predict(&x), Pool::with_limit(64 << 20));
    let works_with = |threads| {
        holds_in_child(|| {
            let before = predict(&x);
            set_num_threads(threads);
            before == expected && predict(&x) == expected && pool.scope(|| predict(&x)) == expected
        })
    };
    assert!((1..=4).all(works_with), "with idle workers");

    // The busy thread spends much of its time in the locks, and some of it in parallel loops.
    let (row, stop) = (x.narrow(0, 0, 1)?, AtomicBool::new(false));
    let keep_busy = || {
        while !stop.load(Ordering::Relaxed) {
            (0..50).for_each(|_| drop((predict(&row), pool.scope(|| predict(&row)))));
            predict(&x);
        }
    };
    let all_work = thread::scope(|scope| {
        scope.spawn(keep_busy);
        let all_work = (0..200).all(|fork| works_with(1 + fork % 3));
        stop.store(true, Ordering::Relaxed);
        all_work
    });
    assert!(all_work, "beside a thread that predicts");
    Ok(())
}
