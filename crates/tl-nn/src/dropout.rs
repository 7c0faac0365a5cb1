//! Dropout, and its gradient.

use tl_tensor::internal::{dropout_mask, in_f32, is_half, not_float};
use tl_tensor::{DType, Result, Rng, Tensor};

use crate::Mode;
use crate::check::{self, Allowed};

const OP: &str = "dropout";

/// In training, zeroes each element with probability `p` and divides the others by `1 − p`. In
/// evaluation, changes nothing. Recorded for autograd.
pub fn dropout(input: &Tensor, p: f64, mode: &mut Mode<'_>) -> Result<Tensor> {
    check::settings(OP, &[("p", p, Allowed::Fraction)])?;
    match mode.rng() {
        Some(rng) if p > 0.0 => in_f32(OP, input, |input| input.try_mul(mask(input, p, rng)?)),
        _ => input.to_dtype(input.dtype()),
    }
}

/// [`dropout`] in training, without a graph. Returns the output, and the mask that it multiplied by.
pub fn dropout_forward(input: &Tensor, p: f64, rng: &mut Rng) -> Result<(Tensor, Tensor)> {
    check::settings(OP, &[("p", p, Allowed::Fraction)])?;
    let mask = mask(input, p, rng)?.to_dtype(input.dtype())?;
    Ok((input.detach().try_mul(&mask)?, mask))
}

/// The gradient of the input of [`dropout_forward`], from its `mask` and its output's gradient.
pub fn dropout_backward(mask: &Tensor, grad_output: &Tensor) -> Result<Tensor> {
    check::alike(
        "dropout_backward",
        ("the mask", mask),
        ("the output's gradient", grad_output),
    )?;
    grad_output.detach().try_mul(mask.detach())
}

fn mask(input: &Tensor, p: f64, rng: &mut Rng) -> Result<Tensor> {
    let dtype = match input.dtype() {
        half if is_half(half) => DType::F32,
        float if float.is_floating_point() => float,
        other => return Err(not_float(OP, other)),
    };
    // As in PyTorch, the certain cases draw no random numbers.
    if p == 0.0 || p == 1.0 {
        return Tensor::full(input.shape(), 1.0 - p, dtype);
    }
    dropout_mask(input.shape(), 1.0 - p, 1.0 / (1.0 - p), dtype, rng)
}
