//! The activation with learned slopes.

use tl_tensor::{DType, Result, Tensor};

use super::init::check_dtype;
use crate::setters::setters;
use crate::{Layer, Mode, Param, impl_module};

/// [`Tensor::prelu`] as a layer, which learns its slopes.
#[derive(Clone, Debug)]
pub struct Prelu {
    weight: Param,
}

impl_module!(Prelu { weight });

impl Prelu {
    /// An f32 layer with `num_parameters` slopes of 0.25: one for each channel, or one for all.
    pub fn new(num_parameters: usize) -> Result<Self> {
        Self::builder(num_parameters).build()
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(num_parameters: usize) -> PreluBuilder {
        PreluBuilder {
            num_parameters,
            init: 0.25,
            dtype: DType::F32,
        }
    }

    /// The slopes.
    pub fn weight(&self) -> &Param {
        &self.weight
    }

    /// The slopes, to be changed with [`Param::set`].
    pub fn weight_mut(&mut self) -> &mut Param {
        &mut self.weight
    }
}

impl Layer for Prelu {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        x.prelu(&self.weight)
    }
}

/// The settings of a [`Prelu`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct PreluBuilder {
    num_parameters: usize,
    init: f64,
    dtype: DType,
}

impl PreluBuilder {
    setters! {
        /// What the slopes start as. Default: 0.25.
        init: f64;
        /// The floating-point type of the slopes. Default: f32.
        dtype: DType;
    }

    /// Checks the settings and makes the layer.
    pub fn build(self) -> Result<Prelu> {
        check_dtype("Prelu", self.dtype)?;
        let weight = Param::new(Tensor::full([self.num_parameters], self.init, self.dtype)?)?;
        Ok(Prelu { weight })
    }
}
