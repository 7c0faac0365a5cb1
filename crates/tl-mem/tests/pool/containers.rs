//! The pooled `Arc` and `Vec`. A standard `Arc`'s count shows what has been dropped.

#![forbid(unsafe_code)]

use std::sync::Arc;
use std::thread;

use proptest::prelude::*;
use tl_mem::Pool;
use tl_mem::internal::{PoolArc, PoolVec};

use crate::seeded;

#[test]
fn an_arc_is_mutable_only_when_unique() {
    let mut first = PoolArc::new(1).unwrap();
    let second = first.clone();
    assert!(first.ptr_eq(&second) && !first.ptr_eq(&PoolArc::new(1).unwrap()));
    assert!(first.get_mut().is_none());
    assert_eq!(second.into_inner(), None);
    *first.get_mut().unwrap() = 2;
    assert_eq!(first.into_inner(), Some(2));
}

#[test]
fn exactly_one_racing_handle_gets_the_value() {
    let pool = Pool::new();
    for _ in 0..20 {
        let handles = vec![pool.scope(|| PoolArc::new(String::from("prize"))).unwrap(); 3];
        let racers: Vec<_> = handles
            .into_iter()
            .map(|arc| thread::spawn(|| arc.into_inner()))
            .collect();
        let prizes: Vec<_> = racers
            .into_iter()
            .filter_map(|racer| racer.join().unwrap())
            .collect();
        assert_eq!(prizes, ["prize"]);
    }
    assert_eq!(pool.stats().live_bytes(), 0);
}

#[test]
fn a_refusal_drops_the_new_value_and_keeps_the_old_ones() {
    let token = Arc::new(());
    let mut full = PoolVec::with_capacity(1).unwrap();
    full.push(token.clone()).unwrap();
    Pool::with_limit(0).scope(|| {
        assert!(full.push(token.clone()).is_err());
        assert!(PoolArc::new(token.clone()).is_err());
    });
    assert_eq!((full.len(), Arc::strong_count(&token)), (1, 2));
}

#[test]
fn data_never_lands_where_an_object_was() {
    let pool = Pool::new();
    let object = pool
        .scope(|| PoolArc::new([u8::MAX; 200]))
        .unwrap()
        .as_ptr()
        .addr();
    let blocks: Vec<_> = (0..100).map(|_| pool.alloc::<u8>(256).unwrap()).collect();
    assert!(
        blocks
            .iter()
            .all(|block| !block.as_ptr_range().contains(&(object as *const u8)))
    );
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_vec_behaves_like_the_standard_one(steps in proptest::collection::vec((0..20, 0..999usize), 100)) {
        let token = Arc::new(());
        let (mut ours, mut expected) = (PoolVec::new(), Vec::new());
        for (dice, value) in steps {
            let element = (value, token.clone());
            match dice {
                0 => {
                    ours.clear();
                    expected.clear();
                }
                1..6 => prop_assert_eq!(ours.pop(), expected.pop()),
                _ => {
                    ours.push(element.clone()).unwrap();
                    expected.push(element);
                }
            }
            prop_assert_eq!(&*ours, &*expected);
        }
        drop((ours, expected));
        prop_assert_eq!(Arc::strong_count(&token), 1);
    }
}
