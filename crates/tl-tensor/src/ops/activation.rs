//! Activation functions, on any floating-point dtype.

use tl_kernels::internal::{Binary, Op, Unary};

use super::apply;
use super::cast::in_f32;
use super::operand::IntoSide;
use super::unary::apply_unary;
use crate::error::{Result, bail};
use crate::kernels::cast::{cast, widened};
use crate::kernels::softmax;
use crate::shape::{Dim, Shape};
use crate::tensor::Tensor;

impl Tensor {
    /// `max(x, 0)` of each element. NaN stays NaN.
    pub fn relu(&self) -> Result<Tensor> {
        apply_unary(Unary::Relu, self)
    }

    /// `min(max(x, 0), 6)` of each element.
    pub fn relu6(&self) -> Result<Tensor> {
        in_f32("relu6", self, |x| x.clamp(0, 6))
    }

    /// `x` where it is positive, and `negative_slope * x` elsewhere. PyTorch's default slope is 0.01.
    pub fn leaky_relu(&self, negative_slope: f64) -> Result<Tensor> {
        apply_unary(Unary::LeakyRelu(negative_slope), self)
    }

    /// [`leaky_relu`](Self::leaky_relu) with slopes that can be learned. `weight` has one for all
    /// elements, or one for each channel, which is dimension 1.
    pub fn prelu(&self, weight: &Tensor) -> Result<Tensor> {
        let (channels, slopes) = (self.shape().get(1).copied().unwrap_or(1), weight.numel());
        if weight.ndim() > 1 || (slopes != 1 && slopes != channels) {
            bail!(
                Shape,
                "prelu: expected a weight of one slope, or one for each channel (dimension 1) of shape {:?}, got shape {:?}",
                self.shape(),
                weight.shape()
            );
        }
        let shape = Shape::from_fn(self.ndim(), |dim| if dim == 1 { slopes } else { 1 });
        self.with(Binary::Prelu, weight.reshape(&*shape)?.into_side())
    }

    /// `x` where it is positive, and `alpha * (eˣ − 1)` elsewhere. PyTorch's default `alpha` is 1.
    pub fn elu(&self, alpha: f64) -> Result<Tensor> {
        apply_unary(Unary::Elu(alpha), self)
    }

    /// `x Φ(x)`, where Φ is the standard normal distribution function.
    pub fn gelu(&self) -> Result<Tensor> {
        apply_unary(Unary::Gelu, self)
    }

    /// [`gelu`](Self::gelu) with PyTorch's `approximate="tanh"`.
    pub fn gelu_tanh(&self) -> Result<Tensor> {
        apply_unary(Unary::GeluTanh, self)
    }

    /// `1 / (1 + e⁻ˣ)` of each element.
    pub fn sigmoid(&self) -> Result<Tensor> {
        apply_unary(Unary::Sigmoid, self)
    }

    /// Each element times its [`sigmoid`](Self::sigmoid).
    #[doc(alias = "swish")]
    pub fn silu(&self) -> Result<Tensor> {
        apply_unary(Unary::Silu, self)
    }

    /// `x / 6 + 1 / 2` of each element, limited to the range from 0 to 1.
    pub fn hardsigmoid(&self) -> Result<Tensor> {
        apply_unary(Unary::Hardsigmoid, self)
    }

    /// Each element times its [`hardsigmoid`](Self::hardsigmoid).
    pub fn hardswish(&self) -> Result<Tensor> {
        apply_unary(Unary::Hardswish, self)
    }

    /// `ln(1 + eˣ)` of each element, or `x` itself above 20.
    pub fn softplus(&self) -> Result<Tensor> {
        self.softplus_with(1.0, 20.0)
    }

    /// `ln(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` is above `threshold`.
    pub fn softplus_with(&self, beta: f64, threshold: f64) -> Result<Tensor> {
        if beta == 0.0 || !beta.is_finite() {
            bail!(
                InvalidArgument,
                "softplus: beta is {beta}; expected a finite number other than 0"
            );
        }
        apply_unary(Unary::Softplus(beta, threshold), self)
    }

    /// The hyperbolic tangent of each element.
    pub fn tanh(&self) -> Result<Tensor> {
        apply_unary(Unary::Tanh, self)
    }

    /// `eˣ`, scaled to sum to 1 along `dim`. Large values don't overflow, and −∞ gives 0.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let logits = Tensor::from_slice(&[1000.0f32, f32::NEG_INFINITY, 1000.0], [1, 3])?;
    /// assert_eq!(logits.softmax(-1)?.to_vec::<f32>()?, [0.5, 0.0, 0.5]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn softmax(&self, dim: impl Dim) -> Result<Tensor> {
        normalized(false, self, dim.signed())
    }

    /// The logarithm of [`softmax`](Self::softmax), which stays accurate where that is almost 0.
    pub fn log_softmax(&self, dim: impl Dim) -> Result<Tensor> {
        normalized(true, self, dim.signed())
    }
}

fn softmax_name(log: bool) -> &'static str {
    Op::Softmax { dim: 0, log }.name()
}

fn normalized(log: bool, x: &Tensor, dim: i128) -> Result<Tensor> {
    let (name, dim) = (softmax_name(log), x.dim(softmax_name(log), dim)?);
    in_f32(name, x, |x| apply(Op::Softmax { dim, log }, [x]))
}

/// The gradient of the input of a softmax or its `log`, from its `output` and the gradient of that.
pub fn softmax_backward(
    log: bool,
    output: &Tensor,
    grad: &Tensor,
    dim: impl Dim,
) -> Result<Tensor> {
    let dim = output.dim(softmax_name(log), dim.signed())?;
    cast(
        &softmax::softmax_backward(log, &widened(output)?, &widened(grad)?, dim)?,
        output.dtype(),
    )
}
