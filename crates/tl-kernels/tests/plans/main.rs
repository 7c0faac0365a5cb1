//! What the planners choose, and every algorithm against a plain reference.

mod conv;
mod fusion;
mod gemm;
mod recurrent;

use tl_kernels::internal::{Algorithm, Machine};
use tl_simd::Float;

/// Small whole numbers, of which half are zero. Their sums are exact in any order.
fn numbers<T: Float>(len: usize, seed: usize) -> Vec<T> {
    let number = |i: usize| ((i * 7 + i / 5 + i / 61 + 3 * seed) % 11).saturating_sub(5) as f64;
    (0..len)
        .map(|i| T::narrowed(number(i) * if i % 3 == 0 { -1.0 } else { 1.0 }))
        .collect()
}

/// Runs `test` on each vector width with small caches, and on several threads with the real ones.
fn each_machine(forced: Algorithm, mut test: impl FnMut(Machine)) {
    let current = || {
        let mut machine = Machine::current();
        machine.forced = Some(forced);
        machine
    };
    // The number of threads is global, and the vector width is switched for one thread only.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = TURN.lock();
    tl_par::set_num_threads(1);
    tl_simd::internal::each_isa(|| {
        let mut machine = current();
        (machine.l1, machine.l2) = (16 << 10, 128 << 10);
        test(machine);
    });
    tl_par::internal::assume_cores(8);
    tl_par::set_num_threads(8);
    test(current());
}
