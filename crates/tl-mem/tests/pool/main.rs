//! The pool, through its public and internal interfaces.

mod arena;
mod blocks;
mod canaries;
mod containers;
mod limits;
mod reuse;
mod threads;

use proptest::test_runner::{Config, RngSeed};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Sizes below `2^max_bits`, with every order of magnitude equally likely.
fn sizes(max_bits: u32) -> impl proptest::strategy::Strategy<Value = usize> {
    use proptest::strategy::Strategy;
    (0..=max_bits).prop_flat_map(|bits| 0..1usize << bits)
}
