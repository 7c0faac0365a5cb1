//! Random draws, clipping, optimizer steps and soft updates give the same bits on any number of
//! threads, and make no heap allocation after warm-up.
//!
//! The counter and the number of threads are global, so this binary holds one test.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering};

use tl_nn::prelude::*;
use tl_tensor::internal::dropout_mask;

/// Odd, and large enough to be shared between threads.
const LEN: usize = 100_003;

static ALLOCATIONS: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call is passed on to the system allocator. The provided `realloc` and
// `alloc_zeroed` go through `alloc`, so they are counted too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.fetch_add(1, Ordering::Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Runs `round` six times, of which the last three must not allocate.
fn repeat(what: &str, mut round: impl FnMut() -> Result<()>) -> Result<()> {
    (0..3).try_for_each(|_| round())?;
    let before = ALLOCATIONS.load(Ordering::Relaxed);
    (0..3).try_for_each(|_| round())?;
    assert_eq!(ALLOCATIONS.load(Ordering::Relaxed), before, "{what}");
    Ok(())
}

fn draws(dtype: DType, rng: &mut Rng) -> Result<[Tensor; 8]> {
    let weights = Tensor::rand([3, 50], dtype, rng)?;
    Ok([
        Tensor::randn([LEN], dtype, rng)?,
        Tensor::uniform([LEN], -1.0, 2.0, dtype, rng)?,
        Tensor::randint([LEN], -5, 100, dtype, rng)?,
        dropout_mask(&[LEN], 0.7, 2.0, DType::F32, rng)?,
        Tensor::orthogonal([70, 90], 1.0, dtype, rng)?,
        weights.multinomial(1, true, rng)?,
        weights.multinomial(30, true, rng)?,
        weights.multinomial(30, false, rng)?,
    ])
}

/// The bits of everything that was drawn and trained.
fn run(dtype: DType, rng: &mut Rng) -> Result<Vec<u64>> {
    repeat("draws", || draws(dtype, rng).map(drop))?;
    let mut results = draws(dtype, rng)?.to_vec();
    let optimizers: [&mut dyn Optimizer; 3] = [
        &mut Sgd::new(0.1).momentum(0.9).nesterov(true).weight_decay(0.1),
        &mut RmsProp::new(0.1).momentum(0.9).centered(true),
        &mut AdamW::new(0.1),
    ];
    for optimizer in optimizers {
        let mut model = (
            Param::new(Tensor::randn([LEN], dtype, rng)?)?,
            Buffer::new(Tensor::zeros([3], dtype)?),
            Buffer::new(Tensor::zeros([], DType::I64)?),
        );
        let (mut target, mut norm) = (model.clone(), 0.0);
        repeat("updates", || {
            let mut grads = model.0.backward_with(&model.0.randn_like(rng)?)?;
            grads.scale(0.5)?;
            norm = clip_grad_norm(&model, &mut grads, 10.0)?;
            optimizer.step(&mut model, &grads)?;
            soft_update(&mut target, &model, 0.1)
        })?;
        results.extend([target.0.detach(), Tensor::full([], norm, DType::F64)?]);
        repeat("copies", || soft_update(&mut target, &model, 1.0))?;
    }
    let mut bits = vec![rng.rand().to_bits()];
    for result in results {
        bits.extend(
            result
                .to_dtype(DType::F64)?
                .to_vec()?
                .into_iter()
                .map(f64::to_bits),
        );
    }
    Ok(bits)
}

#[test]
fn warm_updates_never_allocate_nor_depend_on_the_threads() -> Result<()> {
    tl_par::internal::assume_cores(3);
    for dtype in [DType::F32, DType::F64, DType::F16] {
        for rng in [Rng::new(0), Rng::torch(0)] {
            let [one, three] = [1, 3].map(|threads| {
                set_num_threads(threads);
                run(dtype, &mut rng.clone())
            });
            assert!(one? == three?, "{dtype}, {rng:?}");
        }
    }
    Ok(())
}
