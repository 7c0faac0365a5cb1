//! Running out.

use tl_mem::internal::{PoolArc, PoolVec};
use tl_mem::{Pool, Scratch};

use crate::{KIB, MIB};

#[test]
fn a_refusal_names_the_request_the_limit_and_what_is_in_use() {
    let pool = Pool::with_limit(MIB);
    let _held = pool.alloc::<u8>(640_000).unwrap();
    assert_eq!(
        pool.alloc::<f32>(200_000).unwrap_err().to_string(),
        "cannot allocate 800000 bytes: the pool would exceed its limit \
         (limit 1048576 bytes, 640000 in use, 640000 reserved)"
    );
    assert!(pool.alloc::<f32>(1000).is_ok());
}

#[test]
fn impossible_requests_are_errors() {
    let pool = Pool::new();
    for len in [usize::MAX, usize::MAX / 8 + 2, usize::MAX / 16] {
        let message = pool.alloc::<f64>(len).unwrap_err().to_string();
        assert!(message.contains("overflows"), "{message}");
    }
    #[cfg(target_pointer_width = "64")]
    for bytes in [1 << 45, 1 << 50, 1 << 62] {
        let message = pool.alloc_zeroed::<u8>(bytes).unwrap_err().to_string();
        assert!(
            message.contains("the system") && message.contains("no limit"),
            "{message}"
        );
    }
    assert!(Scratch::<f32>::new(usize::MAX, 1).is_err());
    assert!(Scratch::<f32>::new(1, usize::MAX).is_err());
    assert!(PoolVec::<u64>::with_capacity(usize::MAX).is_err());
    assert_eq!(pool.stats().reserved_bytes(), 0);
}

#[test]
fn the_whole_limit_is_usable_whatever_was_freed_before() {
    for limit in [64 * KIB, 100_032, MIB] {
        let pool = Pool::with_limit(limit);
        for size in [64, limit, 4 * KIB, 33 * KIB, 256, limit] {
            let blocks: Vec<_> = std::iter::from_fn(|| pool.alloc::<u8>(size).ok()).collect();
            assert!(
                blocks.len() >= (limit / size.next_power_of_two()).max(1),
                "{size} of {limit}"
            );
            assert!(pool.stats().reserved_bytes() <= limit);
        }
    }
}

#[test]
fn small_blocks_leave_most_of_a_small_limit_free() {
    Pool::with_limit(64 * KIB).scope(|| {
        let _object = PoolArc::new(1).unwrap();
        let _data = Pool::current().alloc::<u8>(1).unwrap();
        assert!(Pool::current().alloc::<u8>(56 * KIB).is_ok());
    });
}

#[test]
fn a_limit_of_zero_allows_only_empty_blocks() {
    let pool = Pool::with_limit(0);
    assert!(pool.alloc::<u8>(0).is_ok());
    assert!(pool.alloc::<u8>(1).is_err());
}
