//! Trains a two-layer f64 network with no graph: every forward, backward and update is a plain
//! function call, and all memory comes from one capped pool.
//!
//! The task is to tell apart the three arms of a spiral, which no straight line can do.

use std::f64::consts::TAU;

use tl_nn::prelude::*;

const ARMS: usize = 3;
const HIDDEN: usize = 64;
const STEPS: usize = 1000;
const LR: f64 = 0.2;
const MOMENTUM: f64 = 0.9;

/// A tensor to learn, with the room that its update needs.
struct Learned {
    value: Tensor,
    grad: Tensor,
    velocity: Tensor,
}

impl Learned {
    fn new(shape: &[usize], fan_in: usize, rng: &mut Rng) -> Result<Self> {
        let bound = 1.0 / (fan_in as f64).sqrt();
        Ok(Self {
            value: Tensor::uniform(shape, -bound, bound, DType::F64, rng)?,
            grad: Tensor::zeros(shape, DType::F64)?,
            velocity: Tensor::zeros(shape, DType::F64)?,
        })
    }
}

struct Mlp {
    w1: Learned,
    b1: Learned,
    w2: Learned,
    b2: Learned,
}

impl Mlp {
    fn new(rng: &mut Rng) -> Result<Self> {
        Ok(Self {
            w1: Learned::new(&[HIDDEN, 2], 2, rng)?,
            b1: Learned::new(&[HIDDEN], 2, rng)?,
            w2: Learned::new(&[ARMS, HIDDEN], HIDDEN, rng)?,
            b2: Learned::new(&[ARMS], HIDDEN, rng)?,
        })
    }

    /// Returns the hidden activations, which backward needs, and the logits.
    fn forward(&self, x: &Tensor) -> Result<(Tensor, Tensor)> {
        let hidden = relu_forward(&linear_forward(x, &self.w1.value, Some(&self.b1.value))?)?;
        let logits = linear_forward(&hidden, &self.w2.value, Some(&self.b2.value))?;
        Ok((hidden, logits))
    }

    /// Takes one step of descent, and returns the loss before it.
    fn step(&mut self, x: &Tensor, labels: &Tensor) -> Result<f64> {
        let (hidden, logits) = self.forward(x)?;
        let (loss, grad) = softmax_cross_entropy(&logits, labels)?;

        let Self { w1, b1, w2, b2 } = self;
        let write = GradWrite::Overwrite;
        let grad = linear_backward(
            &hidden,
            &w2.value,
            &grad,
            &mut w2.grad,
            Some(&mut b2.grad),
            write,
        )?;
        let grad = relu_backward(&hidden, &grad)?;
        // Nothing needs the gradient of the data, so the first layer computes only its own.
        linear_backward_weight(x, &grad, &mut w1.grad, Some(&mut b1.grad), write)?;

        for Learned {
            value,
            grad,
            velocity,
        } in [w1, b1, w2, b2]
        {
            sgd_step_momentum(value, grad, velocity, LR, MOMENTUM)?;
        }
        loss.item()
    }

    fn accuracy(&self, x: &Tensor, labels: &Tensor) -> Result<f64> {
        let guesses = self.forward(x)?.1.argmax(-1)?.to_vec::<i64>()?;
        let labels = labels.to_vec::<i64>()?;
        let right = guesses.iter().zip(&labels).filter(|(a, b)| a == b).count();
        Ok(right as f64 / labels.len() as f64)
    }
}

/// `count` points of the plane, and the arm that each lies on.
fn spiral(count: usize, rng: &mut Rng) -> Result<(Tensor, Tensor)> {
    let draws = Tensor::rand([count, 2], DType::F64, rng)?.to_vec::<f64>()?;
    let (mut points, mut arms) = (Vec::new(), Vec::new());
    for (i, draw) in draws.chunks(2).enumerate() {
        let (arm, radius) = (i % ARMS, 0.1 + draw[0]);
        let angle = TAU * arm as f64 / ARMS as f64 + 5.0 * radius + draw[1];
        points.extend([radius * angle.cos(), radius * angle.sin()]);
        arms.push(arm as i64);
    }
    Ok((
        Tensor::from_slice(&points, [count, 2])?,
        Tensor::from_slice(&arms, [count])?,
    ))
}

fn main() -> Result<()> {
    let pool = Pool::with_limit(16 << 20);
    pool.scope(|| {
        let mut rng = Rng::new(0);
        let (train_x, train_labels) = spiral(600, &mut rng)?;
        let (test_x, test_labels) = spiral(600, &mut rng)?;
        let mut model = Mlp::new(&mut rng)?;

        let live_before = pool.stats().live_bytes();
        for step in 0..=STEPS {
            let loss = model.step(&train_x, &train_labels)?;
            if step % 200 == 0 {
                println!("step {step:4}: loss {loss:.4}");
            }
        }
        assert_eq!(pool.stats().live_bytes(), live_before, "a step kept memory");

        let accuracy = model.accuracy(&test_x, &test_labels)?;
        println!("held-out accuracy: {:.1}%", 100.0 * accuracy);
        println!("peak memory: {} KiB", pool.stats().peak_bytes() >> 10);
        assert!(accuracy >= 0.98, "expected at least 98%");
        Ok(())
    })
}
