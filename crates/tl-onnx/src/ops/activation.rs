//! Activations, and softmax.

use tl_nn::{KeepDim, Result, Tensor};

use super::call::dim;
use super::operator::{Kernel, Operator, binary, kernel, op, unary};
use super::spec::Spec;

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    op("Celu", 1..=1, |spec| with_alpha(spec, 1.0, |x, alpha| x.try_div(alpha)?.elu(1.0)?.try_mul(alpha))),
    op("Elu", 1..=1, |spec| with_alpha(spec, 1.0, Tensor::elu)),
    op("Gelu", 1..=1, gelu),
    op("HardSigmoid", 1..=1, hard_sigmoid),
    op("HardSwish", 1..=1, |_| unary(Tensor::hardswish)),
    op("Hardmax", 1..=1, |spec| along_axis(spec, hardmax)),
    op("LeakyRelu", 1..=1, |spec| with_alpha(spec, 0.01, Tensor::leaky_relu)),
    op("LogSoftmax", 1..=1, |spec| along_axis(spec, |x, dim| x.log_softmax(dim))),
    op("Mish", 1..=1, |_| unary(|x| x.softplus()?.tanh()?.try_mul(x))),
    op("PRelu", 2..=2, |_| binary(prelu)),
    op("Relu", 1..=1, |_| unary(relu)),
    op("Selu", 1..=1, selu),
    op("Shrink", 1..=1, shrink),
    op("Sigmoid", 1..=1, |_| unary(Tensor::sigmoid)),
    op("Softmax", 1..=1, |spec| along_axis(spec, |x, dim| x.softmax(dim))),
    op("Softplus", 1..=1, |_| unary(Tensor::softplus)),
    op("Softsign", 1..=1, |_| unary(|x| x.try_div(x.abs()?.try_add(1)?))),
    op("Swish", 1..=1, |spec| with_alpha(spec, 1.0, swish)),
    op("Tanh", 1..=1, |_| unary(Tensor::tanh)),
    op("ThresholdedRelu", 1..=1, |spec| with_alpha(spec, 1.0, |x, alpha| x.gt(alpha)?.where_cond(x, 0))),
];

fn with_alpha(spec: &mut Spec, default: f64, f: fn(&Tensor, f64) -> Result<Tensor>) -> Kernel {
    let alpha = spec.get_or("alpha", default);
    kernel(move |call| f(call.input(0), alpha))
}

fn relu(x: &Tensor) -> Result<Tensor> {
    if x.dtype().is_floating_point() {
        x.relu()
    } else {
        x.clamp_min(0)
    }
}

fn prelu(x: &Tensor, slope: &Tensor) -> Result<Tensor> {
    let per_channel = match slope.shape() {
        [1, channels, rest @ ..] if slope.ndim() == x.ndim() => Some((channels, rest)),
        [channels, rest @ ..] if slope.ndim() + 1 == x.ndim() => Some((channels, rest)),
        _ => None,
    };
    match per_channel {
        Some((&channels, rest))
            if channels == x.shape()[1] && rest.iter().all(|&size| size == 1) =>
        {
            x.prelu(&slope.flatten(0)?)
        }
        _ => x.gt(0)?.where_cond(x, x.try_mul(slope)?),
    }
}

fn swish(x: &Tensor, alpha: f64) -> Result<Tensor> {
    if alpha == 1.0 {
        x.silu()
    } else {
        x.try_mul(alpha)?.sigmoid()?.try_mul(x)
    }
}

fn gelu(spec: &mut Spec) -> Kernel {
    let is_tanh = spec.choice("approximate", &[("none", false), ("tanh", true)]);
    unary(if is_tanh {
        Tensor::gelu_tanh
    } else {
        Tensor::gelu
    })
}

fn slope_and_offset(spec: &mut Spec) -> (f64, f64) {
    (spec.get_or("alpha", 0.2), spec.get_or("beta", 0.5))
}

/// Whether a HardSigmoid node is PyTorch's function of that name.
pub(crate) fn is_hard_sigmoid(spec: &mut Spec) -> bool {
    let (slope, offset) = slope_and_offset(spec);
    (slope * 6.0 - 1.0).abs() < 1e-5 && offset == 0.5
}

fn hard_sigmoid(spec: &mut Spec) -> Kernel {
    if is_hard_sigmoid(spec) {
        return unary(Tensor::hardsigmoid);
    }
    let (slope, offset) = slope_and_offset(spec);
    kernel(move |call| call.input(0).mul_add(slope, offset)?.clamp(0, 1))
}

fn selu(spec: &mut Spec) -> Kernel {
    let alpha = spec.get_or("alpha", 1.673_263_242_354_377_2);
    let gamma = spec.get_or("gamma", 1.050_700_987_355_480_5);
    kernel(move |call| call.input(0).elu(alpha)?.try_mul(gamma))
}

fn shrink(spec: &mut Spec) -> Kernel {
    let (bias, threshold) = (spec.get_or("bias", 0.0), spec.get_or("lambd", 0.5));
    kernel(move |call| {
        let x = call.input(0);
        let above = x.gt(threshold)?.where_cond(x.try_sub(bias)?, 0)?;
        x.lt(-threshold)?.where_cond(x.try_add(bias)?, above)
    })
}

/// What Softmax and its like work along.
#[derive(Clone, Copy)]
pub(crate) struct SoftmaxAxis {
    pub axis: i64,
    /// Before opset 13, the dimensions from the axis on count as one.
    pub flattens: bool,
}

impl SoftmaxAxis {
    pub fn new(spec: &mut Spec) -> Self {
        let flattens = spec.opset < 13;
        Self {
            axis: spec.get_or("axis", if flattens { 1 } else { -1 }),
            flattens,
        }
    }

    pub fn apply(self, x: &Tensor, f: fn(&Tensor, usize) -> Result<Tensor>) -> Result<Tensor> {
        let dim = dim(self.axis, x.ndim())?;
        if self.flattens {
            f(&x.flatten(dim)?, dim)?.reshape(x.shape())
        } else {
            f(x, dim)
        }
    }
}

fn along_axis(spec: &mut Spec, f: fn(&Tensor, usize) -> Result<Tensor>) -> Kernel {
    let axis = SoftmaxAxis::new(spec);
    kernel(move |call| axis.apply(call.input(0), f))
}

fn hardmax(x: &Tensor, dim: usize) -> Result<Tensor> {
    let largest = x.argmax(KeepDim(dim))?;
    x.zeros_like()?
        .scatter_add(dim, &largest, &Tensor::ones(largest.shape(), x.dtype())?)
}
