//! Activations and dropout: the layers that have no parameters and keep the shape.

use tl_kernels::internal::{Op, Unary};
use tl_tensor::{Result, Tensor};

use crate::fusion::BoundOp;
use crate::{Layer, Mode, dropout, impl_module};

/// `Module` and `Layer`, for an activation that can join the epilogue of the layer before it.
macro_rules! elementwise_layer {
    ($layer:ident, $method:ident($($field:ident),*) = $function:expr) => {
        impl_module!($layer { $($field),* });

        impl Layer for $layer {
            fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
                x.$method($(self.$field),*)
            }

            fn as_bound_op(&self) -> Option<BoundOp<'_>> {
                let Self { $($field),* } = *self;
                Some(BoundOp::new(Op::Unary($function)))
            }
        }
    };
}

/// `new` and `Default`, for a layer whose fields are the arguments of a tensor's method.
macro_rules! constructors {
    ($layer:ident, $method:ident($($field:ident: $type:ty = $default:expr),+)) => {
        impl $layer {
            #[doc = concat!("Takes the arguments of [`Tensor::", stringify!($method), "`].")]
            pub fn new($($field: $type),+) -> Self {
                Self { $($field),+ }
            }
        }

        impl Default for $layer {
            fn default() -> Self {
                Self::new($($default),+)
            }
        }
    };
}

/// `max(x, 0)`. NaN stays NaN.
#[derive(Clone, Copy, Debug, Default)]
pub struct Relu;

elementwise_layer!(Relu, relu() = Unary::Relu);

/// [`Tensor::relu6`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Relu6;

elementwise_layer!(Relu6, relu6() = Unary::Clamp(0.0, 6.0));

/// The hyperbolic tangent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tanh;

elementwise_layer!(Tanh, tanh() = Unary::Tanh);

/// [`Tensor::sigmoid`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sigmoid;

elementwise_layer!(Sigmoid, sigmoid() = Unary::Sigmoid);

/// [`Tensor::silu`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silu;

elementwise_layer!(Silu, silu() = Unary::Silu);

/// [`Tensor::hardsigmoid`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hardsigmoid;

elementwise_layer!(Hardsigmoid, hardsigmoid() = Unary::Hardsigmoid);

/// [`Tensor::hardswish`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Hardswish;

elementwise_layer!(Hardswish, hardswish() = Unary::Hardswish);

/// [`Tensor::gelu`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gelu;

elementwise_layer!(Gelu, gelu() = Unary::Gelu);

/// [`Tensor::gelu_tanh`] as a layer.
#[derive(Clone, Copy, Debug, Default)]
pub struct GeluTanh;

elementwise_layer!(GeluTanh, gelu_tanh() = Unary::GeluTanh);

/// [`Tensor::leaky_relu`] as a layer. The default slope is 0.01.
#[derive(Clone, Copy, Debug)]
pub struct LeakyRelu {
    negative_slope: f64,
}

constructors!(LeakyRelu, leaky_relu(negative_slope: f64 = 0.01));
elementwise_layer!(
    LeakyRelu,
    leaky_relu(negative_slope) = Unary::LeakyRelu(negative_slope)
);

/// [`Tensor::elu`] as a layer. The default `alpha` is 1.
#[derive(Clone, Copy, Debug)]
pub struct Elu {
    alpha: f64,
}

constructors!(Elu, elu(alpha: f64 = 1.0));
elementwise_layer!(Elu, elu(alpha) = Unary::Elu(alpha));

/// [`Tensor::softplus_with`] as a layer. The defaults are a `beta` of 1 and a `threshold` of 20.
#[derive(Clone, Copy, Debug)]
pub struct Softplus {
    beta: f64,
    threshold: f64,
}

constructors!(Softplus, softplus_with(beta: f64 = 1.0, threshold: f64 = 20.0));
impl_module!(Softplus { beta, threshold });

impl Layer for Softplus {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        x.softplus_with(self.beta, self.threshold)
    }
}

/// [`Tensor::softmax`] as a layer. The default dimension is the last.
#[derive(Clone, Copy, Debug)]
pub struct Softmax {
    dim: isize,
}

constructors!(Softmax, softmax(dim: isize = -1));
impl_module!(Softmax { dim });

impl Layer for Softmax {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        x.softmax(self.dim)
    }
}

/// [`Tensor::log_softmax`] as a layer. The default dimension is the last.
#[derive(Clone, Copy, Debug)]
pub struct LogSoftmax {
    dim: isize,
}

constructors!(LogSoftmax, log_softmax(dim: isize = -1));
impl_module!(LogSoftmax { dim });

impl Layer for LogSoftmax {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        x.log_softmax(self.dim)
    }
}

/// Zeroes random elements in [training](Mode::train), and scales the others to keep the mean.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let (layer, x) = (Dropout::new(0.5), Tensor::ones([8], DType::F32)?);
/// let thinned = layer.forward(&x, &mut Mode::train(&mut Rng::new(0)))?;
/// assert!(thinned.to_vec::<f32>()?.iter().all(|&y| y == 0.0 || y == 2.0));
/// assert_eq!(layer.predict(&x)?.to_vec::<f32>()?, [1.0; 8]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    p: f64,
}

impl_module!(Dropout { p });

impl Dropout {
    /// Drops each element with probability `p`, from 0 to 1. The default is 0.5.
    pub fn new(p: f64) -> Self {
        Self { p }
    }
}

impl Default for Dropout {
    fn default() -> Self {
        Self::new(0.5)
    }
}

impl Layer for Dropout {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        dropout(x, self.p, mode)
    }
}
