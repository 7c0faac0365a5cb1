//! The fully connected layer.

use tl_kernels::internal::Op;
use tl_tensor::{DType, Result, Rng, Tensor};

use super::init::{bias_and_dtype_setters, weight_and_bias, weight_and_bias_accessors};
use crate::fusion::BoundOp;
use crate::{Layer, Mode, Param, impl_module, linear};

/// `x · weightᵀ + bias` over the last dimension of `x`, with any leading dimensions.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let layer = Linear::builder(3, 2).bias(false).dtype(DType::F64).build(&mut Rng::new(0))?;
/// assert_eq!(layer.predict(&Tensor::ones([4, 5, 3], DType::F64)?)?.shape(), [4, 5, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Linear {
    weight: Param,
    bias: Option<Param>,
}

impl_module!(Linear { weight, bias });

impl Linear {
    /// An f32 layer with a bias, initialised as PyTorch's is.
    pub fn new(in_features: usize, out_features: usize, rng: &mut Rng) -> Result<Self> {
        Self::builder(in_features, out_features).build(rng)
    }

    /// Starts a layer with other settings than the defaults.
    pub fn builder(in_features: usize, out_features: usize) -> LinearBuilder {
        LinearBuilder {
            weight_shape: [out_features, in_features],
            bias: true,
            dtype: DType::F32,
        }
    }

    /// The size of the input's last dimension.
    pub fn in_features(&self) -> usize {
        self.weight.shape()[1]
    }

    /// The size of the output's last dimension.
    pub fn out_features(&self) -> usize {
        self.weight.shape()[0]
    }

    weight_and_bias_accessors!("[out_features, in_features]");
}

impl Layer for Linear {
    fn forward(&self, x: &Tensor, _: &mut Mode<'_>) -> Result<Tensor> {
        linear(x, &self.weight, self.bias.as_deref())
    }

    fn as_bound_op(&self) -> Option<BoundOp<'_>> {
        Some(BoundOp {
            op: Op::Linear { activation: None },
            params: [Some(&self.weight), self.bias.as_deref()],
        })
    }
}

/// The settings of a [`Linear`] layer.
#[derive(Clone, Debug)]
#[must_use]
pub struct LinearBuilder {
    weight_shape: [usize; 2],
    bias: bool,
    dtype: DType,
}

impl LinearBuilder {
    bias_and_dtype_setters!();

    /// Draws the weight and then the bias, both uniform within ±1/√`in_features`.
    pub fn build(self, rng: &mut Rng) -> Result<Linear> {
        let (weight, bias) =
            weight_and_bias("Linear", &self.weight_shape, self.bias, self.dtype, rng)?;
        Ok(Linear { weight, bias })
    }
}
