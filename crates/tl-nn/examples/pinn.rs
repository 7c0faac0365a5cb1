//! Solves the heat equation with a physics-informed net, and compares that with the exact solution.
//! Takes an optional seed.
//!
//! The net never sees the solution. Its loss is how badly its own derivatives miss the equation,
//!
//!     u_t = k u_xx on 0 < x < 1,   u(0, x) = sin(πx),   u(t, 0) = u(t, 1) = 0,
//!
//! so training differentiates a second derivative once more.

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use tl_nn::prelude::*;

const DIFFUSIVITY: f64 = 0.2;
const HIDDEN: usize = 20;
const STEPS: usize = 1000;
const POINTS: usize = 128;

/// The temperature at each `(t, x)`. Whatever the net gives, this has the right start and the right ends.
fn temperature(net: &Sequential, t: &Tensor, x: &Tensor) -> Result<Tensor> {
    let free = net.forward(&Tensor::cat(&[t, x], 1)?, &mut Mode::eval())?;
    Ok((PI * x).sin()? + t * x * (1.0 - x) * free)
}

fn exact(t: &Tensor, x: &Tensor) -> Result<Tensor> {
    Ok((PI * x).sin()? * (-DIFFUSIVITY * PI * PI * t).exp()?)
}

/// How far the net is from obeying the equation, at random points.
fn residual(net: &Sequential, rng: &mut Rng) -> Result<Tensor> {
    let t = Tensor::rand([POINTS, 1], DType::F32, rng)?.requires_grad()?;
    let x = Tensor::rand([POINTS, 1], DType::F32, rng)?.requires_grad()?;
    // Each temperature depends on its own point alone, so the gradient of the sum holds every slope.
    let total = temperature(net, &t, &x)?.sum_all()?;
    let (u_t, u_x) = (grad(&total, &t)?, grad(&total, &x)?);
    let u_xx = grad(&u_x.sum_all()?, &x)?;
    Ok(u_t - DIFFUSIVITY * u_xx)
}

fn main() -> Result<()> {
    let rng = &mut Rng::new(std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    // ReLU won't do here: its second derivative is zero.
    let mut net = Sequential::new()
        .then(Linear::new(2, HIDDEN, rng)?)
        .then(Tanh)
        .then(Linear::new(HIDDEN, HIDDEN, rng)?)
        .then(Tanh)
        .then(Linear::new(HIDDEN, 1, rng)?);

    let (mut optimizer, schedule) = (Adam::new(0.0), OneCycle::new(0.03, STEPS)?);
    for step in 0..STEPS {
        let loss = residual(&net, rng)?.square()?.mean_all()?;
        optimizer.set_lr(schedule.lr(step));
        optimizer.step(&mut net, &loss.backward()?)?;
        if step % (STEPS / 5) == 0 {
            println!(
                "step {step:4}  mean squared residual {:.1e}",
                loss.item::<f32>()?
            );
        }
    }

    println!("\n   t   middle of the rod   exact    largest error");
    let (x, mut worst) = (
        Tensor::linspace(0.0, 1.0, 101, DType::F32)?.unsqueeze(1)?,
        0.0f32,
    );
    for time in [0.0, 0.25, 0.5, 0.75, 1.0] {
        let t = x.full_like(time)?;
        let (found, exact) = (temperature(&net, &t, &x)?, exact(&t, &x)?);
        let error: f32 = (&found - &exact).abs()?.amax(..)?.item()?;
        let (found, exact): (f32, f32) = (found.get([50, 0])?, exact.get([50, 0])?);
        println!("{time:4.2}   {found:17.4}   {exact:.4}   {error:.4}");
        worst = worst.max(error);
    }
    ensure!(worst < 0.01, "the net is off by {worst}");
    Ok(())
}
