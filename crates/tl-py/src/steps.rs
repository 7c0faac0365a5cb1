//! The ops that Python can ask for. It writes each as a tuple: its name, its operands, then its settings.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use tl_kernels::internal::{Binary, Cell, ConvOptions, Op, Unary, Window};
use tl_nn::prelude::*;

use crate::recurrent::Stack;

/// An op on earlier values. The inputs are numbered first, and then the result of each step.
pub struct Step {
    pub kind: Kind,
    pub operands: Vec<usize>,
}

/// What a step computes. Its operands are those of PyTorch's function, with `None` for absent ones.
pub enum Kind {
    /// An op that the fusion rules know.
    Fusable(Op),
    MaxPool2dIndices(MaxPool2dOptions),
    /// With whether the divisor is negative.
    AvgPool2d(AvgPool2dOptions, bool),
    AdaptiveAvgPool2d([usize; 2]),
    Pad([i64; 4], PadMode),
    Along(fn(&Tensor, i64) -> Result<Tensor>, i64),
    /// With whether the dimensions are kept.
    Mean(Vec<i64>, bool),
    LayerNorm(Vec<usize>, f64),
    RmsNorm(Vec<usize>, Option<f64>),
    /// With whether PyTorch would write the result to the first operand.
    Arithmetic(Binary, bool),
    Cat(i64),
    Matmul,
    Attention(AttentionOptions<'static>),
    Recurrent(Stack),
    CrossEntropy(CrossEntropyOptions),
    IndexSelect(i64),
    Gather(i64),
    IndexAdd(i64),
    ScatterAdd(i64),
    View(View),
}

/// A step that computes no new elements.
pub enum View {
    Flatten(i64),
    /// The sizes are operands.
    Reshape,
    Permute(Vec<i64>),
    Transpose(i64, i64),
    Contiguous,
    /// With the size of a part, and the dimension.
    Split(usize, i64),
    /// With the number of parts, and the dimension.
    Chunk(usize, i64),
    /// Of a tuple, or along a tensor's first dimension.
    Item(i64),
    /// Of one dimension, or of all.
    Size(Option<i64>),
    /// Of two sizes.
    FloorDivide,
    /// Fails unless the input has one of these numbers of dimensions.
    CheckRank(Vec<usize>),
}

impl<'py> FromPyObject<'_, 'py> for Step {
    type Error = PyErr;

    fn extract(step: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let step = step.cast::<PyTuple>()?;
        Ok(Self {
            kind: kind(&step)?,
            operands: step.get_borrowed_item(1)?.extract()?,
        })
    }
}

fn kind(step: &Bound<'_, PyTuple>) -> PyResult<Kind> {
    macro_rules! setting {
        ($index:literal $(as $type:ty)?) => {
            step.get_borrowed_item(2 + $index)?.extract$(::<$type>)?()?
        };
    }
    macro_rules! pair {
        ($index:literal) => {
            <[usize; 2]>::from(setting!($index as (usize, usize)))
        };
    }
    let unary = |f| Kind::Fusable(Op::Unary(f));
    let recurrent = |cell| {
        PyResult::Ok(Kind::Recurrent(Stack {
            cell,
            bidirectional: setting!(0),
        }))
    };
    let name = step.get_item(0)?.cast_into::<PyString>()?;
    Ok(match name.to_str()? {
        "linear" => Kind::Fusable(Op::Linear { activation: None }),
        "conv2d" => Kind::Fusable(Op::Conv {
            options: ConvOptions {
                stride: pair!(0),
                padding: setting!(1 as Option<(usize, usize)>).map(Into::into),
                dilation: pair!(2),
                groups: setting!(3),
            },
            activation: None,
            pool: None,
        }),
        "max_pool2d" => Kind::Fusable(Op::MaxPool {
            window: Window {
                kernel: pair!(0),
                stride: pair!(1),
                padding: pair!(2),
                dilation: pair!(3),
                ceil_mode: setting!(4),
            },
            relu: false,
        }),
        "max_pool2d_indices" => {
            let options = MaxPool2dOptions::new(pair!(0))
                .stride(pair!(1))
                .padding(pair!(2));
            Kind::MaxPool2dIndices(options.dilation(pair!(3)).ceil_mode(setting!(4)))
        }
        "avg_pool2d" => {
            let mut options = AvgPool2dOptions::new(pair!(0))
                .stride(pair!(1))
                .padding(pair!(2))
                .ceil_mode(setting!(3))
                .count_include_pad(setting!(4));
            let divisor = setting!(5 as Option<isize>);
            if let Some(divisor) = divisor {
                options = options.divisor_override(divisor.unsigned_abs());
            }
            Kind::AvgPool2d(options, divisor.is_some_and(isize::is_negative))
        }
        "adaptive_avg_pool2d" => Kind::AdaptiveAvgPool2d(pair!(0)),
        "reflect" => Kind::Pad(setting!(0), PadMode::Reflect),
        "replicate" => Kind::Pad(setting!(0), PadMode::Replicate),
        "circular" => Kind::Pad(setting!(0), PadMode::Circular),

        "relu" => unary(Unary::Relu),
        "tanh" => unary(Unary::Tanh),
        "sigmoid" => unary(Unary::Sigmoid),
        "silu" => unary(Unary::Silu),
        "gelu" => unary(Unary::Gelu),
        "gelu_tanh" => unary(Unary::GeluTanh),
        "hardsigmoid" => unary(Unary::Hardsigmoid),
        "hardswish" => unary(Unary::Hardswish),
        "hardtanh" => unary(Unary::Clamp(setting!(0), setting!(1))),
        "leaky_relu" => unary(Unary::LeakyRelu(setting!(0))),
        "elu" => unary(Unary::Elu(setting!(0))),
        "softmax" => Kind::Along(Tensor::softmax, setting!(0)),
        "log_softmax" => Kind::Along(Tensor::log_softmax, setting!(0)),

        "batch_norm" => Kind::Fusable(Op::BatchNorm {
            eps: setting!(0),
            activation: None,
        }),
        "group_norm" => Kind::Fusable(Op::GroupNorm {
            groups: setting!(0),
            eps: setting!(1),
            activation: None,
        }),
        "layer_norm" => Kind::LayerNorm(setting!(0), setting!(1)),
        "rms_norm" => Kind::RmsNorm(setting!(0), setting!(1)),

        "add" => Kind::Arithmetic(Binary::Add, setting!(0)),
        "sub" => Kind::Arithmetic(Binary::Sub, setting!(0)),
        "mul" => Kind::Arithmetic(Binary::Mul, setting!(0)),
        "div" => Kind::Arithmetic(Binary::Div, setting!(0)),
        "cat" => Kind::Cat(setting!(0)),
        "mean" => Kind::Mean(setting!(0), setting!(1)),
        "matmul" => Kind::Matmul,
        "attention" => {
            let options = AttentionOptions::new()
                .is_causal(setting!(0))
                .enable_gqa(setting!(2));
            let scale = setting!(1 as Option<f64>);
            Kind::Attention(scale.map_or(options, |scale| options.scale(scale)))
        }
        "lstm" => recurrent(Cell::Lstm)?,
        "gru" => recurrent(Cell::Gru)?,
        "rnn_tanh" => recurrent(Cell::Tanh)?,
        "rnn_relu" => recurrent(Cell::Relu)?,

        "cross_entropy" => {
            let options = CrossEntropyOptions::new()
                .ignore_index(setting!(0))
                .reduction(reduction(&setting!(1 as String))?);
            Kind::CrossEntropy(options.label_smoothing(setting!(2)))
        }
        "index_select" => Kind::IndexSelect(setting!(0)),
        "gather" => Kind::Gather(setting!(0)),
        "index_add" => Kind::IndexAdd(setting!(0)),
        "scatter_add" => Kind::ScatterAdd(setting!(0)),

        "flatten" => Kind::View(View::Flatten(setting!(0))),
        "reshape" => Kind::View(View::Reshape),
        "permute" => Kind::View(View::Permute(setting!(0))),
        "transpose" => Kind::View(View::Transpose(setting!(0), setting!(1))),
        "contiguous" => Kind::View(View::Contiguous),
        "split" => Kind::View(View::Split(setting!(0), setting!(1))),
        "chunk" => Kind::View(View::Chunk(setting!(0), setting!(1))),
        "getitem" => Kind::View(View::Item(setting!(0))),
        "size" => Kind::View(View::Size(setting!(0))),
        "floordiv" => Kind::View(View::FloorDivide),
        "check_rank" => Kind::View(View::CheckRank(setting!(0))),
        other => {
            return Err(PyValueError::new_err(format!(
                "no step is called {other:?}"
            )));
        }
    })
}

fn reduction(name: &str) -> PyResult<Reduction> {
    match name {
        "none" => Ok(Reduction::None),
        "mean" => Ok(Reduction::Mean),
        "sum" => Ok(Reduction::Sum),
        other => Err(PyValueError::new_err(format!(
            "{other} is not a valid value for reduction"
        ))),
    }
}
