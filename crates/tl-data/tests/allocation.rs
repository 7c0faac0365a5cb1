//! Batching stays off the heap, and loading holds one copy of the pixels.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tl_data::{DType, ImageDataset, Split};

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on to the system allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: the caller's contract is that of `System`.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn bytes_allocated<R>(work: impl FnOnce() -> R) -> usize {
    let before = ALLOCATED.get();
    work();
    ALLOCATED.get() - before
}

#[test]
fn a_batch_allocates_nothing_after_the_first() {
    let set = ImageDataset::mnist_sample(Split::Test);
    for dtype in [DType::F32, DType::F64] {
        let batch = || set.batch(&[5; 64], dtype).unwrap();
        drop(batch());
        assert_eq!(bytes_allocated(batch), 0);
    }
}

#[test]
fn loading_allocates_the_pixels_once() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/sample");
    let bytes = bytes_allocated(|| ImageDataset::load(folder, Split::Train).unwrap());
    let pixels = 4000 * 28 * 28;
    assert!((pixels..pixels * 5 / 4).contains(&bytes), "{bytes}");
}
