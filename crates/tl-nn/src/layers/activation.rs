//! Element-wise activations, as layers and as plain functions.

use tl_simd::internal::Binary;
use tl_tensor::internal::binary;
use tl_tensor::{Result, Tensor};

use crate::{Layer, Mode, check, impl_module};

/// `max(x, 0)`. NaN stays NaN.
#[derive(Clone, Copy, Debug, Default)]
pub struct Relu;

impl_module!(Relu {});

impl Layer for Relu {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        x.relu()
    }
}

/// The hyperbolic tangent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tanh;

impl_module!(Tanh {});

impl Layer for Tanh {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        x.tanh()
    }
}

/// ReLU, with no graph recorded.
pub fn relu_forward(x: &Tensor) -> Result<Tensor> {
    x.detach().relu()
}

/// The gradient of ReLU's input, from its `output` and that output's gradient.
pub fn relu_backward(output: &Tensor, grad_out: &Tensor) -> Result<Tensor> {
    backward("relu_backward", Binary::ReluBackward, output, grad_out)
}

/// The hyperbolic tangent, with no graph recorded.
pub fn tanh_forward(x: &Tensor) -> Result<Tensor> {
    x.detach().tanh()
}

/// The gradient of tanh's input, from its `output` (not its input) and that output's gradient.
pub fn tanh_backward(output: &Tensor, grad_out: &Tensor) -> Result<Tensor> {
    backward("tanh_backward", Binary::TanhBackward, output, grad_out)
}

fn backward(
    op: &'static str,
    kernel: Binary,
    output: &Tensor,
    grad_out: &Tensor,
) -> Result<Tensor> {
    check::alike(op, ("the output", output), ("its gradient", grad_out))?;
    check::real(op, output.dtype())?;
    binary(kernel, grad_out, output)
}
