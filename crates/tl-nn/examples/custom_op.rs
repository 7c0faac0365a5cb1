//! An op of your own, with a hand-written derivative, and a check of that against finite differences.

use anyhow::ensure;
use tl_nn::prelude::*;

/// `ln(eᵃ + eᵇ)` of two f64 tensors of one shape, without overflow.
struct LogAddExp;

impl CustomOp for LogAddExp {
    fn name(&self) -> &'static str {
        "log_add_exp"
    }

    fn forward(&mut self, ctx: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor> {
        let (a, b) = match inputs {
            [a, b] if a.shape() == b.shape() => (a.contiguous()?, b.contiguous()?),
            _ => {
                return Err(Error::new(
                    ErrorKind::Shape,
                    "log_add_exp: expected two tensors of one shape",
                ));
            }
        };
        // Nothing in here is recorded, so plain Rust over slices will do.
        let mut output = a.zeros_like()?;
        let pairs = a.as_slice::<f64>()?.iter().zip(b.as_slice::<f64>()?);
        for (y, (a, b)) in output.as_mut_slice::<f64>()?.iter_mut().zip(pairs) {
            *y = a.max(*b) + (-(a - b).abs()).exp().ln_1p();
        }
        ctx.save(&(a - b))?;
        Ok(output)
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        // Each input gets its share of the sum. A gradient that nobody needs is ignored.
        let share_of_a = ctx.saved(0)?.sigmoid()?;
        ctx.set_grad(0, &grad * &share_of_a)?;
        ctx.set_grad(1, grad * (1.0 - share_of_a))
    }
}

/// The largest gap between the gradients that `backward` gives for a scalar function and those
/// found by moving each element of its inputs a little.
fn gradient_error(
    function: impl Fn(&[Tensor]) -> Result<Tensor>,
    leaves: &[Tensor],
) -> Result<f64> {
    const STEP: f64 = 1e-6;
    let grads = function(leaves)?.backward()?;
    let mut worst: f64 = 0.0;
    for (input, leaf) in leaves.iter().enumerate() {
        let claimed = grads
            .get(leaf)
            .expect("the function uses each input")
            .to_vec::<f64>()?;
        for (element, claimed) in claimed.into_iter().enumerate() {
            let moved = |by: f64| {
                // A write copies shared storage first, so `leaves` stay as they are.
                let mut inputs = leaves.to_vec();
                inputs[input].as_mut_slice::<f64>()?[element] += by;
                function(&inputs)?.item::<f64>()
            };
            let gap = ((moved(STEP)? - moved(-STEP)?) / (2.0 * STEP) - claimed).abs();
            worst = if gap.is_nan() {
                f64::INFINITY
            } else {
                worst.max(gap)
            };
        }
    }
    Ok(worst)
}

fn main() -> anyhow::Result<()> {
    let large = Tensor::full([], 1000.0, DType::F64)?;
    let sum = LogAddExp.apply(&[&large, &large])?.item::<f64>()?;
    println!("ln(e^1000 + e^1000) = {sum:.6}");
    ensure!(
        (sum - 1000.0 - 2f64.ln()).abs() < 1e-12,
        "the op's value is wrong"
    );

    let mut rng = Rng::new(0);
    let mut draw = || Tensor::randn([3, 4], DType::F64, &mut rng);
    let (leaves, weights) = (
        [draw()?.requires_grad()?, draw()?.requires_grad()?],
        draw()?,
    );
    // Among built-in ops, and with a different weight on each output, so that no mistake cancels.
    let function = |x: &[Tensor]| (LogAddExp.apply(&[&x[0].sin()?, &x[1]])? * &weights).sum(..);
    let error = gradient_error(function, &leaves)?;
    println!("largest gap to finite differences: {error:.1e}");
    ensure!(error < 1e-7, "the op's gradient is wrong");
    Ok(())
}
