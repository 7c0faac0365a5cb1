//! The RMS-norm layer.

use tl_tensor::{DType, Result, Tensor};

use super::init::ones_and_zeros;
use crate::check::{self, Allowed};
use crate::setters::setters;
use crate::{Layer, Mode, Param, impl_module, rms_norm};

/// Divides each sample by its root mean square over its last dimensions, and then scales each element.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let x = Tensor::from_slice(&[1.0f32, 7.0], [1, 2])?;
/// assert_eq!(RmsNorm::new([2])?.predict(&x)?.to_string(), "[[0.2000, 1.4000]]");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[doc(alias = "RMSNorm")]
pub struct RmsNorm {
    weight: Option<Param>,
    normalized_shape: Vec<usize>,
    eps: Option<f64>,
}

impl_module!(RmsNorm { weight } skip { normalized_shape, eps });

impl RmsNorm {
    /// An f32 layer for inputs whose shape ends in `normalized_shape`.
    pub fn new(normalized_shape: impl AsRef<[usize]>) -> Result<Self> {
        Self::builder(normalized_shape).build()
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(normalized_shape: impl AsRef<[usize]>) -> RmsNormBuilder {
        RmsNormBuilder {
            normalized_shape: normalized_shape.as_ref().to_vec(),
            eps: None,
            elementwise_affine: true,
            dtype: DType::F32,
        }
    }

    /// The factor, unless the layer was built without.
    pub fn weight(&self) -> Option<&Param> {
        self.weight.as_ref()
    }

    /// The factor, to be changed with [`Param::set`].
    pub fn weight_mut(&mut self) -> Option<&mut Param> {
        self.weight.as_mut()
    }
}

impl Layer for RmsNorm {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        rms_norm(x, &self.normalized_shape, self.weight.as_deref(), self.eps)
    }
}

/// The settings of an [`RmsNorm`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct RmsNormBuilder {
    normalized_shape: Vec<usize>,
    eps: Option<f64>,
    elementwise_affine: bool,
    dtype: DType,
}

impl RmsNormBuilder {
    setters! {
        /// What is added to the mean square. Default: as for [`rms_norm`].
        eps: f64 = Some;
        /// Whether the layer has a weight. Default: it does.
        elementwise_affine: bool;
        /// The floating-point type of the weight. Default: f32.
        dtype: DType;
    }

    /// Checks the settings. The weight starts as ones.
    pub fn build(self) -> Result<RmsNorm> {
        let Self {
            normalized_shape,
            eps,
            ..
        } = self;
        check::settings(
            "RmsNorm",
            &[("eps", eps.unwrap_or(0.0), Allowed::NonNegative)],
        )?;
        let (weight, _) = ones_and_zeros("RmsNorm", &normalized_shape, self.dtype)?;
        Ok(RmsNorm {
            weight: self.elementwise_affine.then_some(weight),
            normalized_shape,
            eps,
        })
    }
}
