//! Steps that fail half-way change nothing, and the next one is as if they had never been.

use std::panic::{self, AssertUnwindSafe};
use std::thread;

use tl_mem::Block;
use tl_nn::prelude::*;

use crate::{batch, bits, gradients, model, with_threads};

fn step(model: &mut Sequential, optimizer: &mut Adam, batch: &(Tensor, Tensor)) -> Result<()> {
    let grads = gradients(model, batch)?;
    optimizer.step(model, &grads)
}

/// The identity, which panics inside a parallel loop in one of its passes.
struct Bomb {
    in_backward: bool,
    /// Which of the loop's items panic.
    items: std::ops::Range<usize>,
}

impl Bomb {
    fn explode(&self, tensor: &Tensor) {
        tl_par::for_each(0..8, |item| {
            let _held = tensor * 2.0;
            // Gives the workers time to take their items.
            thread::sleep(std::time::Duration::from_millis(1));
            if self.items.contains(&item) {
                panic::resume_unwind(Box::new("bomb"));
            }
        });
    }
}

impl CustomOp for Bomb {
    fn name(&self) -> &'static str {
        "bomb"
    }

    fn forward(&mut self, ctx: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor> {
        ctx.save(inputs[0])?;
        if !self.in_backward {
            self.explode(inputs[0]);
        }
        Ok(inputs[0].detach())
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        self.explode(&grad);
        ctx.set_grad(0, grad)
    }
}

#[test]
fn a_panic_inside_a_parallel_loop() -> Result<()> {
    let _turn = with_threads();
    let batch = batch(0)?;
    let (mut calm, mut calm_optimizer) = (model()?, Adam::new(0.01));
    let (mut shaken, mut optimizer) = (model()?, Adam::new(0.01));
    let pool = Pool::new();
    for (in_backward, items) in [(false, 0..1), (true, 7..8), (false, 0..8), (true, 2..6)] {
        let before = bits(&shaken, &optimizer)?;
        let doomed = AssertUnwindSafe(|| {
            let logits = shaken.forward(&batch.0, &mut Mode::eval())?;
            let logits = Bomb { in_backward, items }.apply(&[&logits])?;
            let grads = cross_entropy(&logits, &batch.1)?.backward()?;
            optimizer.step(&mut shaken, &grads)
        });
        let payload = panic::catch_unwind(AssertUnwindSafe(|| pool.scope(doomed))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"bomb"));
        assert_eq!(pool.stats().live_bytes(), 0);
        assert!(bits(&shaken, &optimizer)? == before);

        step(&mut calm, &mut calm_optimizer, &batch)?;
        step(&mut shaken, &mut optimizer, &batch)?;
        assert!(bits(&shaken, &optimizer)? == bits(&calm, &calm_optimizer)?);
    }
    Ok(())
}

#[test]
fn a_pool_that_runs_out_in_any_part_of_a_step() -> Result<()> {
    const LIMIT: usize = 2 << 20;
    let _turn = with_threads();
    let batch = batch(0)?;
    let (mut calm, mut calm_optimizer) = (model()?, Adam::new(0.01));
    let (mut starved, mut optimizer) = (model()?, Adam::new(0.01));
    let pool = Pool::with_limit(LIMIT);
    // The first step makes the optimizer's state, and the second must copy what a clone shares.
    for _ in 0..2 {
        let (_clones, before) = (
            (starved.clone(), optimizer.clone()),
            bits(&starved, &optimizer)?,
        );
        let mut failures_in = [0; 3];
        let mut room = 1 << 10;
        loop {
            pool.trim();
            let live = pool.stats().live_bytes();
            let ballast = (LIMIT - pool.stats().reserved_bytes()).saturating_sub(room);
            let mut part = 0;
            let outcome = pool.scope(|| {
                let _ballast = Block::<u8>::new(ballast)?;
                let loss = cross_entropy(&starved.forward(&batch.0, &mut Mode::eval())?, &batch.1)?;
                part = 1;
                let grads = loss.backward()?;
                part = 2;
                optimizer.step(&mut starved, &grads)
            });
            let Err(error) = outcome else { break };
            assert_eq!(error.kind(), ErrorKind::OutOfMemory);
            assert!(room < LIMIT, "{error}");
            assert!(bits(&starved, &optimizer)? == before, "{error}");
            assert!(part == 2 || pool.stats().live_bytes() == live);
            failures_in[part] += 1;
            room += room / 4;
        }
        assert!(!failures_in.contains(&0), "{failures_in:?}");
        step(&mut calm, &mut calm_optimizer, &batch)?;
        assert!(bits(&starved, &optimizer)? == bits(&calm, &calm_optimizer)?);
    }
    Ok(())
}
