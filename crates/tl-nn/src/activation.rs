//! The activations as plain functions, which record no graph.
//!
//! A backward function takes the forward one's `input` or its `output`, as its argument's name says.

use tl_kernels::internal::Unary;
use tl_tensor::internal::{self, not_float, unary_backward};
use tl_tensor::{Dim, Result, Tensor};

use crate::check;

macro_rules! plain {
    ($($method:ident($($arg:ident),*): $forward:ident, $backward:ident($saved:ident) = $op:expr;)+) => {$(
        #[doc = concat!("[`Tensor::", stringify!($method), "`], with no graph recorded.")]
        pub fn $forward(x: &Tensor, $($arg: f64),*) -> Result<Tensor> {
            x.detach().$method($($arg),*)
        }

        #[doc = concat!("The gradient of the input of [`", stringify!($forward), "`], from its `", stringify!($saved), "` and its output's gradient.")]
        pub fn $backward($saved: &Tensor, grad_out: &Tensor, $($arg: f64),*) -> Result<Tensor> {
            check_grad(stringify!($backward), concat!("the ", stringify!($saved)), $saved, grad_out)?;
            unary_backward($op, grad_out.detach(), &$saved.detach())
        }
    )+};
}

plain! {
    relu(): relu_forward, relu_backward(output) = Unary::Relu;
    tanh(): tanh_forward, tanh_backward(output) = Unary::Tanh;
    sigmoid(): sigmoid_forward, sigmoid_backward(output) = Unary::Sigmoid;
    silu(): silu_forward, silu_backward(input) = Unary::Silu;
    gelu(): gelu_forward, gelu_backward(input) = Unary::Gelu;
    gelu_tanh(): gelu_tanh_forward, gelu_tanh_backward(input) = Unary::GeluTanh;
    leaky_relu(negative_slope): leaky_relu_forward, leaky_relu_backward(input) = Unary::LeakyRelu(negative_slope);
    elu(alpha): elu_forward, elu_backward(input) = Unary::Elu(alpha);
    softplus_with(beta, threshold): softplus_forward, softplus_backward(input) = Unary::Softplus(beta, threshold);
}

/// [`Tensor::softmax`], with no graph recorded.
pub fn softmax_forward(x: &Tensor, dim: impl Dim) -> Result<Tensor> {
    x.detach().softmax(dim)
}

/// The gradient of the input of [`softmax_forward`], from its `output` and that output's gradient.
pub fn softmax_backward(output: &Tensor, grad_out: &Tensor, dim: impl Dim) -> Result<Tensor> {
    check_grad("softmax_backward", "the output", output, grad_out)?;
    internal::softmax_backward(false, output, grad_out, dim)
}

/// [`Tensor::log_softmax`], with no graph recorded.
pub fn log_softmax_forward(x: &Tensor, dim: impl Dim) -> Result<Tensor> {
    x.detach().log_softmax(dim)
}

/// The gradient of the input of [`log_softmax_forward`], from its `output` and that output's gradient.
pub fn log_softmax_backward(output: &Tensor, grad_out: &Tensor, dim: impl Dim) -> Result<Tensor> {
    check_grad("log_softmax_backward", "the output", output, grad_out)?;
    internal::softmax_backward(true, output, grad_out, dim)
}

fn check_grad(op: &str, name: &str, saved: &Tensor, grad_out: &Tensor) -> Result<()> {
    check::alike(op, (name, saved), ("the gradient", grad_out))?;
    match saved.dtype().is_floating_point() {
        true => Ok(()),
        false => Err(not_float(op, saved.dtype())),
    }
}
