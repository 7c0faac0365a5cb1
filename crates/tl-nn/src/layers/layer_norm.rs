//! The layer-norm layer.

use tl_tensor::{DType, Result, Tensor};

use super::init::{affine_accessors, ones_and_zeros};
use crate::check::{self, Allowed};
use crate::setters::setters;
use crate::{Layer, Mode, Param, impl_module, layer_norm};

/// Normalises each sample over its last dimensions, and then scales and shifts each element.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let x = Tensor::from_slice(&[10.0f32, 30.0], [1, 2])?;
/// assert_eq!(LayerNorm::new([2])?.predict(&x)?.to_string(), "[[-1.0000,  1.0000]]");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct LayerNorm {
    weight: Option<Param>,
    bias: Option<Param>,
    normalized_shape: Vec<usize>,
    eps: f64,
}

impl_module!(LayerNorm { weight, bias } skip { normalized_shape, eps });

impl LayerNorm {
    /// An f32 layer for inputs whose shape ends in `normalized_shape`.
    pub fn new(normalized_shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::builder(normalized_shape).build()
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(normalized_shape: impl AsRef<[usize]>) -> LayerNormBuilder {
        LayerNormBuilder {
            normalized_shape: normalized_shape.as_ref().to_vec(),
            eps: 1e-5,
            elementwise_affine: true,
            bias: true,
            dtype: DType::F32,
        }
    }

    affine_accessors!();
}

impl Layer for LayerNorm {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        layer_norm(
            x,
            &self.normalized_shape,
            self.weight.as_deref(),
            self.bias.as_deref(),
            self.eps,
        )
    }
}

/// The settings of a [`LayerNorm`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct LayerNormBuilder {
    normalized_shape: Vec<usize>,
    eps: f64,
    elementwise_affine: bool,
    bias: bool,
    dtype: DType,
}

impl LayerNormBuilder {
    setters! {
        /// What is added to the variance. Default: 1e-5.
        eps: f64;
        /// Whether the layer has a weight and a bias. Default: it does.
        elementwise_affine: bool;
        /// Whether a layer with a weight also has a bias. Default: it does.
        bias: bool;
        /// The floating-point type of the parameters. Default: f32.
        dtype: DType;
    }

    /// Checks the settings. The weight starts as ones and the bias as zeros.
    pub fn build(self) -> Result<LayerNorm> {
        let Self {
            normalized_shape,
            eps,
            elementwise_affine: affine,
            ..
        } = self;
        check::settings("LayerNorm", &[("eps", eps, Allowed::NonNegative)])?;
        let (weight, bias) = ones_and_zeros("LayerNorm", &normalized_shape, self.dtype)?;
        Ok(LayerNorm {
            weight: affine.then_some(weight),
            bias: (affine && self.bias).then_some(bias),
            normalized_shape,
            eps,
        })
    }
}
