//! Long runs end with the memory that they had early on.

use std::sync::atomic::Ordering::Relaxed;

use tl_nn::prelude::*;

use crate::counting::LIVE_BYTES;
use crate::with_threads;

/// The test harness allocates meanwhile. One pointer lost per step would exceed this.
const NOISE: usize = 16 << 10;

/// An unoptimised build gets through fewer.
const STEPS: usize = if cfg!(debug_assertions) {
    6_000
} else {
    1_000_000
};

/// The pool's reserve and the whole heap, after the first tenth of `steps` and after all of them.
fn memory(
    inputs: usize,
    steps: usize,
    mut batch_size: impl FnMut(usize) -> usize,
) -> Result<[[usize; 2]; 2]> {
    let _turn = with_threads();
    set_num_threads(1);
    let (pool, rng) = (Pool::new(), &mut Rng::new(0));
    pool.scope(|| {
        let mut model = Sequential::new()
            .then(Linear::new(inputs, 8, rng)?)
            .then(Relu)
            .then(Linear::new(8, 1, rng)?);
        let mut optimizer = Adam::new(1e-3);
        let data = Tensor::rand([1024, inputs], DType::F32, rng)?;
        let mut run = |steps: std::ops::Range<usize>| {
            for step in steps {
                let x = data.narrow(0, 0, batch_size(step))?;
                let loss = mse_loss(&model.forward(&x, &mut Mode::eval())?, &x.narrow(1, 0, 1)?)?;
                optimizer.step(&mut model, &loss.backward()?)?;
            }
            Result::<_>::Ok([pool.stats().reserved_bytes(), LIVE_BYTES.load(Relaxed)])
        };
        Ok([run(0..steps / 10)?, run(steps / 10..steps)?])
    })
}

#[test]
fn many_small_steps() -> Result<()> {
    let [early, late] = memory(2, STEPS, |_| 2)?;
    assert_eq!(late[0], early[0]);
    assert!(late[1] < early[1] + NOISE, "{early:?} {late:?}");
    Ok(())
}

#[test]
fn many_steps_of_changing_batch_sizes() -> Result<()> {
    // Every order of magnitude up to 1,024, in a scrambled order.
    let size = |step: usize| 1 + ((step * 7919 % 1021) >> (step % 7));
    let [early, late] = memory(8, STEPS / 2, size)?;
    assert_eq!(late[0], early[0]);
    assert!(late[1] < early[1] + NOISE, "{early:?} {late:?}");
    Ok(())
}
