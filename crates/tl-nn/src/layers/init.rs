//! PyTorch's initial weights for the layers, and the methods that lend them out.

use tl_tensor::{DType, Error, ErrorKind, Result, Rng, Tensor};

use crate::Param;

pub(super) fn check_dtype(layer: &str, dtype: DType) -> Result<()> {
    if !dtype.is_floating_point() {
        let message = format_args!("{layer}: dtype is {dtype}; expected a floating-point type");
        return Err(Error::new(ErrorKind::DType, message));
    }
    Ok(())
}

/// The weight and the bias of a norm.
pub(super) fn ones_and_zeros(layer: &str, shape: &[usize], dtype: DType) -> Result<(Param, Param)> {
    check_dtype(layer, dtype)?;
    Ok((
        Param::new(Tensor::ones(shape, dtype)?)?,
        Param::new(Tensor::zeros(shape, dtype)?)?,
    ))
}

/// Draws a weight of `shape`, outputs first, and then its bias.
pub(super) fn weight_and_bias(
    layer: &'static str,
    shape: &[usize],
    has_bias: bool,
    dtype: DType,
    rng: &mut Rng,
) -> Result<(Param, Option<Param>)> {
    weight_and_bias_for(layer, shape, has_bias.then_some(shape[0]), dtype, rng)
}

/// Draws a weight of `shape`, and then a bias if that has a length.
pub(super) fn weight_and_bias_for(
    layer: &'static str,
    shape: &[usize],
    bias_len: Option<usize>,
    dtype: DType,
    rng: &mut Rng,
) -> Result<(Param, Option<Param>)> {
    check_dtype(layer, dtype)?;
    let fan_in: f64 = shape[1..].iter().map(|&size| size as f64).product();
    let mut draw = |shape: &[usize], bound: f64| {
        let bound = if fan_in == 0.0 { 0.0 } else { bound };
        Param::new(Tensor::uniform(shape, -bound, bound, dtype, rng)?)
    };
    // Both bounds are 1/√fan_in. PyTorch reaches the weight's by way of Kaiming's formula, which
    // rounds differently.
    let slope = 5f64.sqrt();
    let gain = (2.0 / (1.0 + slope * slope)).sqrt();
    let weight = draw(shape, 3f64.sqrt() * (gain / fan_in.sqrt()))?;
    let bias = bias_len.map(|len| draw(&[len], 1.0 / fan_in.sqrt()));
    Ok((weight, bias.transpose()?))
}

/// The accessors of a layer with the fields `weight: Param` and `bias: Option<Param>`.
macro_rules! weight_and_bias_accessors {
    ($weight_shape:literal) => {
        #[doc = concat!("The weight, of shape `", $weight_shape, "`.")]
        pub fn weight(&self) -> &Param {
            &self.weight
        }

        /// The weight, to be changed with [`Param::set`].
        pub fn weight_mut(&mut self) -> &mut Param {
            &mut self.weight
        }

        /// The bias, with one element per output, unless the layer was built without.
        pub fn bias(&self) -> Option<&Param> {
            self.bias.as_ref()
        }

        /// The bias, to be changed with [`Param::set`].
        pub fn bias_mut(&mut self) -> Option<&mut Param> {
            self.bias.as_mut()
        }
    };
}
pub(super) use weight_and_bias_accessors;

/// The accessors of a norm, whose fields `weight` and `bias` are both `Option<Param>`.
macro_rules! affine_accessors {
    () => {
        /// The factor, unless the layer was built without.
        pub fn weight(&self) -> Option<&Param> {
            self.weight.as_ref()
        }

        /// The factor, to be changed with [`Param::set`].
        pub fn weight_mut(&mut self) -> Option<&mut Param> {
            self.weight.as_mut()
        }

        /// The shift, unless the layer was built without.
        pub fn bias(&self) -> Option<&Param> {
            self.bias.as_ref()
        }

        /// The shift, to be changed with [`Param::set`].
        pub fn bias_mut(&mut self) -> Option<&mut Param> {
            self.bias.as_mut()
        }
    };
}
pub(super) use affine_accessors;

/// The methods of a builder with the fields `bias: bool` and `dtype: DType`.
macro_rules! bias_and_dtype_setters {
    () => {
        /// Whether the layer adds a bias. Default: it does.
        pub fn bias(self, bias: bool) -> Self {
            Self { bias, ..self }
        }

        /// The floating-point type of the parameters. Default: f32.
        pub fn dtype(self, dtype: DType) -> Self {
            Self { dtype, ..self }
        }
    };
}
pub(super) use bias_and_dtype_setters;
