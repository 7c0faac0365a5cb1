//! The layers that normalise the channels of each sample by itself.

use std::marker::PhantomData;

use tl_kernels::internal::Op;
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

use super::init::{affine_accessors, ones_and_zeros};
use crate::check::{self, Allowed};
use crate::fusion::BoundOp;
use crate::norm::check_groups;
use crate::setters::setters;
use crate::{Layer, Mode, Param, group_norm, impl_module, instance_norm};

/// Normalises groups of channels in each sample of `[batch, channels, ..]`, and then scales and
/// shifts each channel. Unlike batch norm, it does the same in training and in evaluation.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let x = Tensor::from_slice(&[1.0f32, 3.0, 50.0, 10.0], [1, 4])?;
/// assert_eq!(GroupNorm::new(2, 4)?.predict(&x)?.to_string(), "[[-1.0000,  1.0000,  1.0000, -1.0000]]");
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct GroupNorm {
    weight: Option<Param>,
    bias: Option<Param>,
    num_groups: usize,
    eps: f64,
}

impl_module!(GroupNorm { weight, bias } skip { num_groups, eps });

impl GroupNorm {
    /// An f32 layer for `num_channels` channels, which must be a multiple of `num_groups`.
    pub fn new(num_groups: usize, num_channels: usize) -> Result<Self> {
        Self::builder(num_groups, num_channels).build()
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(num_groups: usize, num_channels: usize) -> GroupNormBuilder {
        GroupNormBuilder {
            num_groups,
            num_channels,
            eps: 1e-5,
            affine: true,
            dtype: DType::F32,
        }
    }

    affine_accessors!();
}

impl Layer for GroupNorm {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        group_norm(
            x,
            self.num_groups,
            self.weight.as_deref(),
            self.bias.as_deref(),
            self.eps,
        )
    }

    fn as_bound_op(&self) -> Option<BoundOp<'_>> {
        Some(BoundOp {
            op: Op::GroupNorm {
                groups: self.num_groups,
                eps: self.eps,
                activation: None,
            },
            params: [self.weight.as_deref(), self.bias.as_deref()],
        })
    }
}

/// The settings of a [`GroupNorm`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct GroupNormBuilder {
    num_groups: usize,
    num_channels: usize,
    eps: f64,
    affine: bool,
    dtype: DType,
}

impl GroupNormBuilder {
    setters! {
        /// What is added to the variance. Default: 1e-5.
        eps: f64;
        /// Whether the layer has a weight and a bias. Default: it does.
        affine: bool;
        /// The floating-point type of the parameters. Default: f32.
        dtype: DType;
    }

    /// Checks the settings. The weight starts as ones and the bias as zeros.
    pub fn build(self) -> Result<GroupNorm> {
        let Self {
            num_groups,
            num_channels,
            eps,
            ..
        } = self;
        check::settings("GroupNorm", &[("eps", eps, Allowed::NonNegative)])?;
        check_groups("GroupNorm", num_groups, num_channels)?;
        let params = ones_and_zeros("GroupNorm", &[num_channels], self.dtype)?;
        let (weight, bias) = self.affine.then_some(params).unzip();
        Ok(GroupNorm {
            weight,
            bias,
            num_groups,
            eps,
        })
    }
}

/// The settings of an [`InstanceNorm1d`] or [`InstanceNorm2d`] layer, `L`.
#[derive(Clone, Debug)]
#[must_use]
pub struct InstanceNormBuilder<L> {
    num_features: usize,
    eps: f64,
    affine: bool,
    dtype: DType,
    layer: PhantomData<L>,
}

impl<L> InstanceNormBuilder<L> {
    setters! {
        /// What is added to the variance. Default: 1e-5.
        eps: f64;
        /// Whether the layer has a weight and a bias. Default: it doesn't.
        affine: bool;
        /// The floating-point type of the parameters. Default: f32.
        dtype: DType;
    }
}

macro_rules! instance_norm_layer {
    ($(#[$doc:meta])+ pub struct $layer:ident, $sample_rank:literal, $dims:literal) => {
        $(#[$doc])+
        #[derive(Clone, Debug)]
        pub struct $layer {
            weight: Option<Param>,
            bias: Option<Param>,
            num_features: usize,
            eps: f64,
        }

        impl_module!($layer { weight, bias } skip { num_features, eps });

        impl $layer {
            /// A layer for `num_features` channels, which as in PyTorch has no parameters.
            pub fn new(num_features: usize) -> Result<Self> {
                Self::builder(num_features).build()
            }

            /// Starts a layer with other settings than the defaults.
            pub fn builder(num_features: usize) -> InstanceNormBuilder<Self> {
                InstanceNormBuilder { num_features, eps: 1e-5, affine: false, dtype: DType::F32, layer: PhantomData }
            }

            affine_accessors!();
        }

        impl InstanceNormBuilder<$layer> {
            /// Checks the settings and makes the layer.
            pub fn build(self) -> Result<$layer> {
                let (name, num_features, eps) = (stringify!($layer), self.num_features, self.eps);
                check::settings(name, &[("eps", eps, Allowed::NonNegative)])?;
                let params = ones_and_zeros(name, &[num_features], self.dtype)?;
                let (weight, bias) = self.affine.then_some(params).unzip();
                Ok($layer { weight, bias, num_features, eps })
            }
        }

        impl Layer for $layer {
            fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
                let (weight, bias) = (self.weight.as_deref(), self.bias.as_deref());
                match is_batch(stringify!($layer), x.shape(), self.num_features, $sample_rank, $dims)? {
                    true => instance_norm(x, weight, bias, self.eps),
                    false => instance_norm(&x.unsqueeze(0)?, weight, bias, self.eps)?.squeeze(0),
                }
            }
        }
    };
}

instance_norm_layer! {
    /// Normalises each channel of each signal in `[batch, channels, length]`, or of one signal.
    /// It keeps no running statistics.
    pub struct InstanceNorm1d, 2, "a length"
}

instance_norm_layer! {
    /// [`InstanceNorm1d`] for images of shape `[batch, channels, height, width]`.
    pub struct InstanceNorm2d, 3, "a height and a width"
}

/// Whether `shape` is that of a batch, rather than of one sample. Anything else is an error.
fn is_batch(
    layer: &str,
    shape: &[usize],
    channels: usize,
    sample_rank: usize,
    dims: &str,
) -> Result<bool> {
    match shape.len().checked_sub(sample_rank) {
        Some(dim @ (0 | 1)) if shape[dim] == channels => Ok(dim == 1),
        _ => {
            let message = format_args!(
                "{layer}: expected an input of an optional batch, {channels} channels and {dims}, got shape {shape:?}"
            );
            Err(Error::new(ErrorKind::Shape, message))
        }
    }
}
