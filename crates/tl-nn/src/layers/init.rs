//! PyTorch's initial weights for linear and convolution layers.

use tl_tensor::{DType, Error, ErrorKind, Result, Rng, Tensor};

use crate::Param;

/// Draws a weight of `shape`, outputs first, and then its bias.
pub(super) fn weight_and_bias(
    layer: &'static str,
    shape: &[usize],
    has_bias: bool,
    dtype: DType,
    rng: &mut Rng,
) -> Result<(Param, Option<Param>)> {
    if !matches!(dtype, DType::F32 | DType::F64) {
        let message = format_args!("{layer}: dtype is {dtype}; expected f32 or f64");
        return Err(Error::new(ErrorKind::DType, message));
    }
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
    let bias = has_bias.then(|| draw(&shape[..1], 1.0 / fan_in.sqrt()));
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

/// The methods of a builder with the fields `bias: bool` and `dtype: DType`.
macro_rules! bias_and_dtype_setters {
    () => {
        /// Whether the layer adds a bias. Default: it does.
        pub fn bias(self, bias: bool) -> Self {
            Self { bias, ..self }
        }

        /// The type of the parameters, f32 or f64. Default: f32.
        pub fn dtype(self, dtype: DType) -> Self {
            Self { dtype, ..self }
        }
    };
}
pub(super) use bias_and_dtype_setters;
