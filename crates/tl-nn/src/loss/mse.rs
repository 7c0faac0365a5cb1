//! The squared error.

use tl_mem::Block;
use tl_simd::internal::{Binary, Unary};
use tl_tensor::internal::{
    Backward, BackwardContext, Real, binary, data_mut, record, unary, with_real,
};
use tl_tensor::{Result, Tensor};

use super::{Reduction, scalar_value};
use crate::check;
use crate::precision::{widen, with_wide};

const OP: &str = "mse_loss";

/// Elements in one thread's piece of a sum. It is fixed, so that the bits are.
const PIECE: usize = 1 << 16;

/// The mean of `(input - target)²`.
///
/// The shapes must be equal. PyTorch broadcasts them with a warning, which turns `[n, 1]` against
/// `[n]` into a loss over all n² pairs.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let input = Tensor::from_slice(&[1.0f32, 5.0], [2])?;
/// let target = Tensor::from_slice(&[2.0f32, 2.0], [2])?;
/// assert_eq!(mse_loss(&input, &target)?.item::<f32>()?, 5.0);
/// # Ok::<(), Error>(())
/// ```
pub fn mse_loss(input: &Tensor, target: &Tensor) -> Result<Tensor> {
    mse_loss_with(input, target, Reduction::Mean)
}

/// [`mse_loss`] with any reduction.
pub fn mse_loss_with(input: &Tensor, target: &Tensor, reduction: Reduction) -> Result<Tensor> {
    check::alike(OP, ("the input", input), ("the target", target))?;
    with_wide(OP, input, [], |input, []| {
        let target = widen(target)?;
        let (loss, backward) = forward(input, &target, reduction)?;
        record(backward, &[input, &target], loss)
    })
}

/// The loss of [`mse_loss`] and its gradient with respect to `input`, with no graph.
pub fn mse_loss_and_grad(input: &Tensor, target: &Tensor) -> Result<(Tensor, Tensor)> {
    check::alike(OP, ("the input", input), ("the target", target))?;
    let (loss, backward) = forward(input, target, Reduction::Mean)?;
    Ok((loss, backward.scaled(1.0)?))
}

fn forward(input: &Tensor, target: &Tensor, reduction: Reduction) -> Result<(Tensor, MseBackward)> {
    let divisor = reduction.divisor(input.numel());
    with_real!(OP, input.dtype(), T => {
        let mut difference = binary(Binary::Sub, input, target)?;
        let loss = match reduction {
            Reduction::None => binary(Binary::Mul, &difference, &difference)?,
            _ => Tensor::full([], sum_of_squares(data_mut::<T>(&mut difference)?)? / divisor, input.dtype())?,
        };
        Ok((loss, MseBackward { difference, divisor }))
    })
}

fn sum_of_squares<T: Real>(values: &[T]) -> Result<f64> {
    let mut sums = Block::<f64>::new(values.len().div_ceil(PIECE))?;
    tl_par::for_each(values.chunks(PIECE).zip(sums.iter_mut()), |(piece, sum)| {
        *sum = tl_simd::dot(piece, piece).map_or(f64::NAN, T::widened);
    });
    Ok(tl_simd::sum(&sums))
}

struct MseBackward {
    difference: Tensor,
    divisor: f64,
}

impl MseBackward {
    /// The input's gradient, when every squared error's is `upstream`.
    fn scaled(&self, upstream: f64) -> Result<Tensor> {
        self.difference.try_mul(2.0 * upstream / self.divisor)
    }
}

impl Backward for MseBackward {
    fn name(&self) -> &'static str {
        OP
    }

    fn backward(&self, ctx: &mut BackwardContext, upstream: Tensor) -> Result<()> {
        let grad = match upstream.shape() {
            [] => self.scaled(scalar_value(&upstream)?)?,
            _ => binary(Binary::Mul, &self.scaled(1.0)?, &upstream)?,
        };
        if ctx.needs_grad(1) {
            ctx.set_grad(1, unary(Unary::Neg, &grad)?)?;
        }
        ctx.set_grad(0, grad)
    }
}
