//! The layer that resizes.

use tl_tensor::{Result, Tensor};

use crate::setters::option_setters;
use crate::{InterpolateMode, InterpolateOptions, Layer, Mode, Size2, impl_module, interpolate};

/// [`interpolate`] as a layer.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let double = Upsample::scale_factor(2.0).mode(InterpolateMode::Bilinear);
/// assert_eq!(double.predict(&Tensor::ones([2, 3, 5, 7], DType::F32)?)?.shape(), [2, 3, 10, 14]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Upsample {
    options: InterpolateOptions,
}

impl_module!(Upsample {} skip { options });

impl Upsample {
    /// Resizes to this length, or this height and width.
    pub fn size(size: impl Into<Size2>) -> Self {
        Self {
            options: InterpolateOptions::size(size),
        }
    }

    /// Resizes to each size times `factor`, rounded down.
    pub fn scale_factor(factor: f64) -> Self {
        Self::scale_factors([factor; 2])
    }

    /// As [`scale_factor`](Self::scale_factor), with one for the height and one for the width.
    pub fn scale_factors(factors: [f64; 2]) -> Self {
        Self {
            options: InterpolateOptions::scale_factors(factors),
        }
    }

    option_setters! {
        /// How values are found. Default: [`Nearest`](InterpolateMode::Nearest).
        mode: InterpolateMode;
        /// Whether the centres of the corner pixels stay in place, rather than their outer edges. Default: no.
        align_corners: bool;
    }

    /// The settings, as [`interpolate`] takes them.
    pub fn options(&self) -> InterpolateOptions {
        self.options
    }
}

impl Layer for Upsample {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        interpolate(x, self.options)
    }
}
