//! Deliberate faults. `cargo xtask sanitize` runs each alone, and fails unless it is reported.

#![cfg(any(sanitizer = "address", sanitizer = "thread"))]

use tl_mem::{Block, Pool};

#[cfg(sanitizer = "address")]
fn read(address: *const u8) {
    // SAFETY: none. The sanitizer ends the process before the read.
    unsafe { address.read_volatile() };
}

#[test]
#[ignore = "must be stopped by the sanitizer"]
#[cfg(sanitizer = "address")]
fn use_after_free() {
    let pool = Pool::new();
    let address = pool.scope(|| Block::<u8>::new(100).unwrap().as_ptr());
    read(address);
}

#[test]
#[ignore = "must be stopped by the sanitizer"]
#[cfg(sanitizer = "address")]
fn use_of_a_large_block_after_free() {
    let pool = Pool::new();
    let address = pool.scope(|| Block::<u8>::new(crate::MIB).unwrap().as_ptr());
    read(address.wrapping_add(crate::MIB - 1));
}

#[test]
#[ignore = "must be stopped by the sanitizer"]
#[cfg(sanitizer = "address")]
fn one_byte_past_the_end() {
    let block = Pool::new().scope(|| Block::<u8>::new(99).unwrap());
    read(block.as_ptr_range().end);
}

#[test]
#[ignore = "must be stopped by the sanitizer"]
#[cfg(sanitizer = "thread")]
fn data_race() {
    let mut block = Pool::new().scope(|| Block::<u64>::new(1).unwrap());
    let address = std::sync::atomic::AtomicPtr::new(block.as_mut_ptr());
    std::thread::scope(|threads| {
        for value in 0..2 {
            let address = &address;
            threads.spawn(move || {
                let address = address.load(std::sync::atomic::Ordering::Relaxed);
                // SAFETY: none. The race is what the sanitizer has to find.
                unsafe { address.write_volatile(value) };
                // A thread that ended before the other began would be ordered before it.
                std::thread::sleep(std::time::Duration::from_millis(200));
            });
        }
    });
}
