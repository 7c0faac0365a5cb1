//! Once the pool is warm, ops and backward leave the heap alone.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tl_tensor::{DType, Gradients, Pool, Result, Rng, Tensor};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps this method's contract, which is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `pointer` came from `System`, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn use_every_op(rng: &mut Rng) -> Result<f64> {
    let pixels = Tensor::full([4, 6, 5], 3, DType::U8)?.to_dtype(DType::F32)?;
    let weight = Tensor::kaiming_uniform([5, 6], 0.0, DType::F32, rng)?.requires_grad()?;
    let mut bias = Tensor::from_slice(&[0.5f32], [1])?.requires_grad()?;
    bias.fill(0.25)?;
    let hidden = (pixels / 255.0 * weight.transpose(0, 1)? - bias.expand([5])?).relu()?;
    let hidden = hidden
        .permute([2, 0, 1])?
        .flatten(1)?
        .narrow(1, 2, 9)?
        .contiguous()?;
    drop((hidden.argmax(-1)?, Tensor::randperm(9, rng)?));
    let loss = (-hidden.tanh()? / (&hidden + 1.0))
        .reshape([-1])?
        .to_dtype(DType::F64)?
        .mean_all()?;
    let mut total = Gradients::new();
    total.accumulate(loss.backward_retain_graph(None)?)?;
    total.accumulate(loss.backward()?)?;
    loss.item()
}

#[test]
fn a_warm_step_makes_no_heap_allocation() -> Result<()> {
    let mut rng = Rng::torch(0);
    // Chunks bypass the heap.
    let taken = || ALLOCATIONS.get() + Pool::current().stats().reserved_bytes();
    let mut count = |steps| {
        let before = taken();
        (0..steps)
            .try_for_each(|_| use_every_op(&mut rng).map(drop))
            .map(|()| taken() - before)
    };
    Pool::new().scope(|| {
        assert!(count(3)? > 0, "a cold pool grows");
        assert_eq!(count(20)?, 0);
        Ok(())
    })
}
