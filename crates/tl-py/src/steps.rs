//! The ops that Python can ask for. `_steps.py` writes each as a tuple: its name, then its settings.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use tl_kernels::internal::{ConvOptions, Op, Unary, Window};
use tl_nn::internal::BoundOp;
use tl_nn::prelude::*;
use tl_tensor::internal::widened;

use crate::lenient::{self, as_floats};

/// An op on the result of the step before.
pub enum Step {
    /// An op that the fusion rules know, and whether it takes a bias.
    Fusable {
        op: Op,
        bias: bool,
    },
    MaxPool2dIndices(MaxPool2dOptions),
    AvgPool2d(AvgPool2dOptions),
    AdaptiveAvgPool2d([usize; 2]),
    Pad([i64; 4], PadMode),
    Neg,
    Along(fn(&Tensor, i64) -> Result<Tensor>, i64),
    Flatten(i64),
    Reshape(Vec<i64>),
    CrossEntropy {
        weight: bool,
        options: CrossEntropyOptions,
    },
    IndexSelect(i64),
    Gather(i64),
    /// With whether there is a factor for the source.
    IndexAdd(i64, bool),
    ScatterAdd(i64),
}

impl<'py> FromPyObject<'_, 'py> for Step {
    type Error = PyErr;

    fn extract(step: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let step = step.cast::<PyTuple>()?;
        macro_rules! setting {
            ($position:literal $(as $type:ty)?) => {
                step.get_borrowed_item($position)?.extract$(::<$type>)?()?
            };
        }
        let pair = |position| {
            step.get_borrowed_item(position)?
                .extract::<(usize, usize)>()
                .map(<[usize; 2]>::from)
        };
        let plain = |op| Self::Fusable { op, bias: false };
        let name = step.get_item(0)?.cast_into::<PyString>()?;
        Ok(match name.to_str()? {
            "linear" => Self::Fusable {
                op: Op::Linear { activation: None },
                bias: setting!(1),
            },
            "conv2d" => {
                let is_same = step.get_borrowed_item(3)?.is_none();
                let options = ConvOptions {
                    stride: pair(2)?,
                    padding: (!is_same).then(|| pair(3)).transpose()?,
                    dilation: pair(4)?,
                    groups: setting!(5),
                };
                Self::Fusable {
                    op: Op::Conv {
                        options,
                        activation: None,
                        pool: None,
                    },
                    bias: setting!(1),
                }
            }
            "max_pool2d" => {
                let window = Window {
                    kernel: pair(1)?,
                    stride: pair(2)?,
                    padding: pair(3)?,
                    dilation: pair(4)?,
                    ceil_mode: setting!(5),
                };
                plain(Op::MaxPool {
                    window,
                    relu: false,
                })
            }
            "max_pool2d_indices" => {
                let options = MaxPool2dOptions::new(pair(1)?)
                    .stride(pair(2)?)
                    .padding(pair(3)?);
                Self::MaxPool2dIndices(options.dilation(pair(4)?).ceil_mode(setting!(5)))
            }
            "avg_pool2d" => {
                let options = AvgPool2dOptions::new(pair(1)?)
                    .stride(pair(2)?)
                    .padding(pair(3)?);
                let options = options
                    .ceil_mode(setting!(4))
                    .count_include_pad(setting!(5));
                Self::AvgPool2d(
                    setting!(6 as Option<usize>)
                        .map_or(options, |divisor| options.divisor_override(divisor)),
                )
            }
            "adaptive_avg_pool2d" => Self::AdaptiveAvgPool2d(pair(1)?),
            "reflect" => Self::Pad(setting!(1), PadMode::Reflect),
            "replicate" => Self::Pad(setting!(1), PadMode::Replicate),
            "circular" => Self::Pad(setting!(1), PadMode::Circular),
            "neg" => Self::Neg,
            "relu" => plain(Op::Unary(Unary::Relu)),
            "tanh" => plain(Op::Unary(Unary::Tanh)),
            "sigmoid" => plain(Op::Unary(Unary::Sigmoid)),
            "silu" => plain(Op::Unary(Unary::Silu)),
            "gelu" => plain(Op::Unary(Unary::Gelu)),
            "gelu_tanh" => plain(Op::Unary(Unary::GeluTanh)),
            "leaky_relu" => plain(Op::Unary(Unary::LeakyRelu(setting!(1)))),
            "elu" => plain(Op::Unary(Unary::Elu(setting!(1)))),
            "softmax" => Self::Along(Tensor::softmax, setting!(1)),
            "log_softmax" => Self::Along(Tensor::log_softmax, setting!(1)),
            "flatten" => Self::Flatten(setting!(1)),
            "reshape" => Self::Reshape(setting!(1)),
            "cross_entropy" => {
                let reduction = match setting!(3 as String).as_str() {
                    "none" => Reduction::None,
                    "mean" => Reduction::Mean,
                    "sum" => Reduction::Sum,
                    other => {
                        return Err(PyValueError::new_err(format!(
                            "{other} is not a valid value for reduction"
                        )));
                    }
                };
                let options = CrossEntropyOptions::new()
                    .ignore_index(setting!(2))
                    .reduction(reduction);
                Self::CrossEntropy {
                    weight: setting!(1),
                    options: options.label_smoothing(setting!(4)),
                }
            }
            "index_select" => Self::IndexSelect(setting!(1)),
            "gather" => Self::Gather(setting!(1)),
            "index_add" => Self::IndexAdd(setting!(1), setting!(2)),
            "scatter_add" => Self::ScatterAdd(setting!(1)),
            other => {
                return Err(PyValueError::new_err(format!(
                    "no step is called {other:?}"
                )));
            }
        })
    }
}

impl Step {
    /// Whether PyTorch's result is channels-last if an operand is. `None` if it has its input's layout.
    pub fn keeps_memory_format(&self) -> Option<bool> {
        use Step::*;
        match self {
            Neg
            | Fusable {
                op: Op::Unary(_), ..
            } => None,
            Fusable {
                op: Op::Conv { .. } | Op::MaxPool { .. },
                ..
            }
            | MaxPool2dIndices(_)
            | AvgPool2d(_)
            | AdaptiveAvgPool2d(_) => Some(true),
            _ => Some(false),
        }
    }

    /// The step alone. `chain` runs those that have parameters.
    pub fn apply(&self, x: &Tensor, operands: &mut Operands) -> Result<Tensor> {
        match *self {
            Self::Fusable { op, .. } => {
                let floats = if let Op::MaxPool { .. } = op {
                    as_floats(x)?
                } else {
                    x.clone()
                };
                BoundOp::new(op)
                    .run_fused(&floats, std::iter::empty())?
                    .0
                    .to_dtype(x.dtype())
            }
            Self::MaxPool2dIndices(options) => {
                let x = widened(&as_floats(x)?)?;
                match x.ndim() {
                    3 => max_pool2d_forward(&x.unsqueeze(0)?, options)?.1.squeeze(0),
                    _ => Ok(max_pool2d_forward(&x, options)?.1),
                }
            }
            Self::AvgPool2d(options) => avg_pool2d(&as_floats(x)?, options)?.to_dtype(x.dtype()),
            Self::AdaptiveAvgPool2d(size) => adaptive_avg_pool2d(x, size),
            Self::Pad(widths, mode) => x.pad_with(widths, mode),
            Self::Neg => x.try_neg(),
            Self::Along(op, dim) => op(x, dim),
            Self::Flatten(_) if x.ndim() == 0 => x.unsqueeze(0),
            Self::Flatten(start) => x.flatten(start),
            Self::Reshape(ref shape) => x.reshape(with_batch_size(shape, x)),
            Self::CrossEntropy {
                weight,
                ref options,
            } => {
                let target = operands.next()?;
                lenient::cross_entropy(
                    x,
                    target,
                    weight.then(|| operands.next()).transpose()?,
                    options,
                )
            }
            Self::IndexSelect(dim) => x.index_select(dim, operands.next()?),
            Self::Gather(dim) => lenient::gather(x, dim, operands.next()?),
            Self::IndexAdd(dim, scaled) => {
                let (index, mut source) = (operands.next()?, operands.next()?.clone());
                if scaled {
                    let alpha = operands.next()?;
                    source = if x.dtype() == DType::Bool {
                        source.logical_and(alpha)?
                    } else {
                        source.try_mul(alpha)?
                    };
                }
                x.index_add(dim, index, &source)
            }
            Self::ScatterAdd(dim) => {
                lenient::scatter_add(x, dim, operands.next()?, operands.next()?)
            }
        }
    }
}

/// In a shape from Python, this stands for the input's first size.
const BATCH_SIZE: i64 = -2;

fn with_batch_size(shape: &[i64], x: &Tensor) -> Vec<i64> {
    let size = |&size: &i64| match x.shape().first() {
        Some(&first) if size == BATCH_SIZE => first as i64,
        _ => size,
    };
    shape.iter().map(size).collect()
}

/// The tensors that the steps haven't taken yet.
pub struct Operands<'a>(pub std::slice::Iter<'a, Tensor>);

impl<'a> Operands<'a> {
    pub fn next(&mut self) -> Result<&'a Tensor> {
        self.0
            .next()
            .ok_or_else(|| Error::new(ErrorKind::InvalidArgument, "a step has too few tensors"))
    }

    /// A weight and perhaps a bias, in f64 if `input` is, and otherwise in no more than f32.
    pub fn parameters(
        &mut self,
        input: &Tensor,
        has_bias: bool,
    ) -> Result<(Tensor, Option<Tensor>)> {
        let mut next = || {
            let parameter = self.next()?;
            match (input.dtype(), parameter.dtype()) {
                (DType::F64, dtype) if dtype.is_floating_point() => parameter.to_dtype(DType::F64),
                (_, DType::F64) => parameter.to_dtype(DType::F32),
                _ => Ok(parameter.clone()),
            }
        };
        Ok((next()?, has_bias.then(next).transpose()?))
    }
}
