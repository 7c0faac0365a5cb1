//! A linear layer or a convolution whose weights were packed when the program was compiled.

use std::borrow::Cow;
use std::sync::Arc;

use tl_kernels::internal::{
    Algorithm, CHANNELS_LAST, Conv, ConvPass, Epilogue, Gemm, Machine, Matrix, MaxPool, Op,
    PackedMatrix, PackedWeights, Shape, Unary,
};
use tl_tensor::internal::{Real, TracedValue, data, data_mut, in_order, uninit, view, with_real};
use tl_tensor::{DType, Result, Tensor};

use super::fusion::Parameters;
use super::weight_cache::{Form, Packed, WeightCache};
use crate::conv::checked_conv;
use crate::geometry::{max_pooling, new_images};

const OP: &str = "Program";

pub(super) struct Product {
    kind: Kind,
    pub form: Form,
    weights: Packed,
    bias: Option<Tensor>,
    activation: Option<Unary>,
}

#[allow(clippy::large_enum_variant, reason = "a product is boxed")]
enum Kind {
    /// The output's shape.
    Linear(Shape),
    Conv(Conv, Option<MaxPool>),
}

/// This CPU, for weights that are already packed.
fn machine() -> Machine {
    let mut machine = Machine::current();
    machine.packs_once = true;
    machine
}

impl Product {
    pub fn new(
        op: &Op,
        parameters: &Parameters,
        [input, output]: [&TracedValue; 2],
        cache: &WeightCache,
    ) -> Result<Self> {
        let Parameters {
            weight,
            scale,
            bias,
            ..
        } = parameters;
        let (kind, form, activation) = match *op {
            Op::Conv {
                options,
                activation,
                pool,
            } => {
                let conv = Conv {
                    machine: machine(),
                    ..checked_conv(OP, &input.shape, weight, &options)?
                };
                let pool = pool
                    .map(|window| {
                        max_pooling(OP, &conv.output_shape(), &window, activation.is_some())
                    })
                    .transpose()?;
                let algorithm = conv.plan(ConvPass::Forward);
                (
                    Kind::Conv(conv, pool),
                    Form::Conv(algorithm, conv.packing_key(algorithm)),
                    activation,
                )
            }
            Op::Linear { activation } => (
                Kind::Linear(output.shape),
                linear_form(input, weight),
                activation,
            ),
            _ => unreachable!("{} has no weights to pack", op.name()),
        };
        let weights = cache.get_or_pack(&[weight], scale.as_ref(), form, &|| {
            with_real!(OP, weight.dtype(), T => pack::<T>(&kind, form, &scaled(weight, scale.as_ref())?))
        })?;
        let bias = bias
            .as_ref()
            .map(|bias| bias.to_dtype(weight.dtype())?.contiguous())
            .transpose()?;
        Ok(Self {
            kind,
            form,
            weights,
            bias,
            activation,
        })
    }

    pub fn run(&self, input: &Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        with_real!(OP, input.dtype(), T => self.run_as::<T>(input, residual))
    }

    fn run_as<T: Real>(&self, input: &Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        let (order, channels) = match &self.kind {
            Kind::Linear(shape) => (Shape::row_major(shape.len()), shape[shape.len() - 1]),
            Kind::Conv(conv, _) => (Shape::of(&CHANNELS_LAST), conv.out_channels),
        };
        let (input, residual) = (
            dense::<T>(input, &order)?,
            residual
                .map(|residual| dense::<T>(residual, &order))
                .transpose()?,
        );
        let epilogue = Epilogue {
            bias: self.bias.as_ref().map(data::<T>).transpose()?,
            residual: residual
                .as_deref()
                .map(data)
                .transpose()?
                .map(|values| (values, channels)),
            activation: self.activation,
        };
        match &self.kind {
            Kind::Linear(shape) => {
                let (mut output, depth) =
                    (uninit(shape, T::DTYPE)?, input.shape()[input.ndim() - 1]);
                let lhs = Matrix::row_major(data(&input)?, input.numel() / depth, depth, depth);
                if self.form == Form::Panels {
                    self.weights::<PackedMatrix<T>>().multiply(
                        lhs,
                        epilogue,
                        data_mut(&mut output)?,
                    );
                } else {
                    let rhs = view(self.weights::<Tensor>())?.matrix().transposed();
                    Gemm::plan(lhs, rhs, machine()).run(
                        [lhs, rhs],
                        None,
                        epilogue,
                        data_mut(&mut output)?,
                    )?;
                }
                Ok(output)
            }
            Kind::Conv(conv, pool) => {
                let (conv, weights) = (
                    Conv {
                        machine: machine(),
                        ..*conv
                    },
                    self.weights::<PackedWeights<T>>(),
                );
                let mut output = new_images(
                    pool.map_or(conv.output_shape(), |pool| pool.output_shape()),
                    T::DTYPE,
                )?;
                match pool {
                    Some(pool) => conv.forward_pooled(
                        data(&input)?,
                        weights,
                        epilogue.bias,
                        pool,
                        (data_mut(&mut output)?, None),
                    )?,
                    None => {
                        conv.forward(data(&input)?, weights, epilogue, data_mut(&mut output)?)?
                    }
                }
                Ok(output)
            }
        }
    }

    fn weights<W: 'static>(&self) -> &W {
        self.weights
            .downcast_ref()
            .expect("the weights were packed for this form and dtype")
    }
}

/// Panels, unless the output is so thin that dot products or transposed tiles fill the lanes better.
fn linear_form(input: &TracedValue, weight: &Tensor) -> Form {
    let (cols, depth) = (weight.shape()[0], weight.shape()[1]);
    let rows = input.shape.iter().product::<usize>() / depth;
    let [lhs, rhs] = [rows, cols].map(|rows| Matrix::<f32>::row_major(&[], rows, depth, depth));
    let prefers_dots =
        rows < 4 && Gemm::plan(lhs, rhs.transposed(), machine()).algorithm == Algorithm::Dots;
    if cols < 8 || (prefers_dots && (depth > 64 || cols < 16)) {
        Form::Rows
    } else {
        Form::Panels
    }
}

/// `weight` with each output channel multiplied by its `scale`.
fn scaled(weight: &Tensor, scale: Option<&Tensor>) -> Result<Tensor> {
    let Some(scale) = scale else {
        return Ok(weight.clone());
    };
    let per_channel = Shape::from_fn(
        weight.ndim(),
        |dim| if dim == 0 { scale.numel() } else { 1 },
    );
    weight
        .to_dtype(DType::F64)?
        .try_mul(scale.reshape(&*per_channel)?)?
        .to_dtype(weight.dtype())
}

fn pack<T: Real>(kind: &Kind, form: Form, weight: &Tensor) -> Result<Packed> {
    Ok(match (kind, form) {
        (Kind::Conv(conv, _), Form::Conv(algorithm, _)) => {
            Arc::new(conv.pack::<T>(view(weight)?, algorithm)?)
        }
        (_, Form::Panels) => Arc::new(PackedMatrix::<T>::new(view(weight)?.matrix().transposed())?),
        _ => Arc::new(weight.contiguous()?),
    })
}

#[inline]
fn dense<'a, T: Real>(tensor: &'a Tensor, order: &[usize]) -> Result<Cow<'a, Tensor>> {
    Ok(match view::<T>(tensor)?.layout.is_dense_in(order) {
        true => Cow::Borrowed(tensor),
        false => Cow::Owned(in_order(tensor, order)?),
    })
}
