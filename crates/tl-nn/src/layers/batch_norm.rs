//! The batch-norm layers, which keep running statistics.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

use super::init::{affine_accessors, ones_and_zeros};
use crate::check::{self, Allowed};
use crate::norm::batch::activated_batch_norm;
use crate::setters::setters;
use crate::{Buffer, Layer, Mode, Param, batch_norm, impl_module};

/// The settings of a [`BatchNorm1d`] or [`BatchNorm2d`] layer, `L`.
#[derive(Clone, Debug)]
#[must_use]
pub struct BatchNormBuilder<L> {
    settings: Settings,
    affine: bool,
    track_running_stats: bool,
    dtype: DType,
    layer: PhantomData<L>,
}

#[derive(Clone, Copy, Debug)]
struct Settings {
    num_features: usize,
    eps: f64,
    momentum: Option<f64>,
}

impl<L> BatchNormBuilder<L> {
    /// What is added to the variance. Default: 1e-5.
    pub fn eps(mut self, eps: f64) -> Self {
        self.settings.eps = eps;
        self
    }

    /// Each batch's share in the running statistics, or `None` to weigh all batches alike. Default: 0.1.
    pub fn momentum(mut self, momentum: impl Into<Option<f64>>) -> Self {
        self.settings.momentum = momentum.into();
        self
    }

    setters! {
        /// Whether the layer has a weight and a bias. Default: it does.
        affine: bool;
        /// Whether evaluation uses running statistics, rather than each batch's own. Default: it does.
        track_running_stats: bool;
        /// The floating-point type of the parameters and statistics. Default: f32.
        dtype: DType;
    }
}

macro_rules! batch_norm_layer {
    ($(#[$doc:meta])+ $layer:ident, $ranks:expr, $dims:literal) => {
        $(#[$doc])+
        #[derive(Clone, Debug)]
        pub struct $layer {
            weight: Option<Param>,
            bias: Option<Param>,
            running_mean: Option<Buffer>,
            running_var: Option<Buffer>,
            num_batches_tracked: Option<Buffer>,
            settings: Settings,
        }

        impl_module!($layer { weight, bias, running_mean, running_var, num_batches_tracked } skip { settings });

        impl $layer {
            /// An f32 layer for `num_features` channels, with PyTorch's defaults.
            pub fn new(num_features: usize) -> Result<Self> {
                Self::builder(num_features).build()
            }

            /// Starts a layer with other settings than the defaults.
            pub fn builder(num_features: usize) -> BatchNormBuilder<Self> {
                BatchNormBuilder {
                    settings: Settings { num_features, eps: 1e-5, momentum: Some(0.1) },
                    affine: true,
                    track_running_stats: true,
                    dtype: DType::F32,
                    layer: PhantomData,
                }
            }

            affine_accessors!();

            /// Each channel's running mean, if the layer tracks one.
            pub fn running_mean(&self) -> Option<&Buffer> {
                self.running_mean.as_ref()
            }

            /// Each channel's running variance, if the layer tracks one.
            pub fn running_var(&self) -> Option<&Buffer> {
                self.running_var.as_ref()
            }
        }

        impl BatchNormBuilder<$layer> {
            /// Checks the settings and makes the layer.
            pub fn build(self) -> Result<$layer> {
                let (name, settings) = (stringify!($layer), self.settings);
                let momentum = ("momentum", settings.momentum.unwrap_or(0.0), Allowed::Fraction);
                check::settings(name, &[("eps", settings.eps, Allowed::NonNegative), momentum])?;
                let (ones, zeros) = ones_and_zeros(name, &[settings.num_features], self.dtype)?;
                let buffer = |value: &Tensor| self.track_running_stats.then(|| Buffer::new(value.clone()));
                Ok($layer {
                    running_mean: buffer(&zeros),
                    running_var: buffer(&ones),
                    num_batches_tracked: buffer(&Tensor::zeros([], DType::I64)?).map(Buffer::optional),
                    weight: self.affine.then_some(ones),
                    bias: self.affine.then_some(zeros),
                    settings,
                })
            }
        }

        impl Layer for $layer {
            fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
                self.settings.check_input(stringify!($layer), x, $ranks, $dims)?;
                let running = [&self.running_mean, &self.running_var, &self.num_batches_tracked];
                let params = [self.weight.as_deref(), self.bias.as_deref()];
                self.settings.forward(x, params, running, mode.is_training())
            }
        }
    };
}

batch_norm_layer! {
    /// Normalises each channel of `[batch, channels]` or `[batch, channels, length]`.
    ///
    /// [Training](Mode::train) uses the batch's mean and variance, and updates the running ones,
    /// which evaluation uses.
    ///
    /// ```
    /// use tl_nn::prelude::*;
    ///
    /// let norm = BatchNorm1d::new(1)?;
    /// let x = Tensor::from_slice(&[1.0f32, 3.0], [2, 1])?;
    /// let y = norm.forward(&x, &mut Mode::train(&mut Rng::new(0)))?;
    /// assert_eq!(y.flatten(0)?.to_string(), "[-1.0000,  1.0000]");
    /// assert_eq!(norm.running_mean().unwrap().get().to_vec::<f32>()?, [0.2]);
    /// # Ok::<(), Error>(())
    /// ```
    BatchNorm1d, 2..=3, "an optional length"
}

batch_norm_layer! {
    /// [`BatchNorm1d`] for images of shape `[batch, channels, height, width]`.
    BatchNorm2d, 4..=4, "a height and a width"
}

impl Settings {
    fn check_input(
        &self,
        layer: &str,
        x: &Tensor,
        ranks: RangeInclusive<usize>,
        rest: &str,
    ) -> Result<()> {
        let (shape, channels) = (x.shape(), self.num_features);
        if !ranks.contains(&shape.len()) || shape[1] != channels {
            let message = format_args!(
                "{layer}: expected an input of a batch, {channels} channels and {rest}, got shape {shape:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(())
    }

    fn forward(
        &self,
        x: &Tensor,
        [weight, bias]: [Option<&Tensor>; 2],
        running: [&Option<Buffer>; 3],
        training: bool,
    ) -> Result<Tensor> {
        let [Some(mean), Some(variance), Some(batches)] = running else {
            return batch_norm(x, None, weight, bias, self.eps);
        };
        if !training {
            return batch_norm(
                x,
                Some((&mean.get(), &variance.get())),
                weight,
                bias,
                self.eps,
            );
        }
        let (output, batch_mean, batch_variance) =
            activated_batch_norm(x, None, [weight, bias], self.eps, None)?;
        let count = batches.get().try_add(1)?;
        if x.numel() > 0 {
            let share = self.momentum.unwrap_or(1.0 / count.item::<i64>()? as f64);
            let blend = |old: &Buffer, new: &Tensor, factor: f64| {
                let old = old.get();
                let kept = old.to_dtype(new.dtype())?.try_mul(1.0 - share)?;
                new.mul_add(share * factor, kept)?.to_dtype(old.dtype())
            };
            // The running variance is the unbiased one.
            let samples = (x.numel() / self.num_features) as f64;
            let new_variance = blend(variance, &batch_variance, samples / (samples - 1.0))?;
            mean.set(&blend(mean, &batch_mean, 1.0)?)?;
            variance.set(&new_variance)?;
        }
        batches.set(&count).map(|()| output)
    }
}
