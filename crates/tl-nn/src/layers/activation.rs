//! Activations and dropout: the layers that have no parameters and keep the shape.

use tl_tensor::{Result, Tensor};

use crate::{Layer, Mode, dropout, impl_module};

macro_rules! without_settings {
    ($($(#[$doc:meta])+ $layer:ident = $method:ident;)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $layer;

        impl_module!($layer {});

        impl Layer for $layer {
            fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
                x.$method()
            }
        }
    )+};
}

without_settings! {
    /// `max(x, 0)`. NaN stays NaN.
    Relu = relu;
    /// The hyperbolic tangent.
    Tanh = tanh;
    /// [`Tensor::sigmoid`] as a layer.
    Sigmoid = sigmoid;
    /// [`Tensor::silu`] as a layer.
    Silu = silu;
    /// [`Tensor::gelu`] as a layer.
    Gelu = gelu;
    /// [`Tensor::gelu_tanh`] as a layer.
    GeluTanh = gelu_tanh;
}

macro_rules! with_settings {
    ($($(#[$doc:meta])+ $layer:ident($($field:ident: $type:ty = $default:expr),+) = $method:ident;)+) => {$(
        $(#[$doc])+
        #[derive(Clone, Copy, Debug)]
        pub struct $layer {
            $($field: $type),+
        }

        impl_module!($layer { $($field),+ });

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

        impl Layer for $layer {
            fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
                x.$method($(self.$field),+)
            }
        }
    )+};
}

with_settings! {
    /// [`Tensor::leaky_relu`] as a layer. The default slope is 0.01.
    LeakyRelu(negative_slope: f64 = 0.01) = leaky_relu;
    /// [`Tensor::elu`] as a layer. The default `alpha` is 1.
    Elu(alpha: f64 = 1.0) = elu;
    /// [`Tensor::softplus_with`] as a layer. The defaults are a `beta` of 1 and a `threshold` of 20.
    Softplus(beta: f64 = 1.0, threshold: f64 = 20.0) = softplus_with;
    /// [`Tensor::softmax`] as a layer. The default dimension is the last.
    Softmax(dim: isize = -1) = softmax;
    /// [`Tensor::log_softmax`] as a layer. The default dimension is the last.
    LogSoftmax(dim: isize = -1) = log_softmax;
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
