//! Ops as data: what an op computes, apart from the tensors that it is applied to.

use tl_simd::internal::{Binary, Cell, Unary};

use crate::attention::AttentionSettings;
use crate::dtype::DType;
use crate::layout::Region;
use crate::resample::Interpolation;
use crate::shape::{MAX_RANK, Reduced, Shape};
use crate::window::Window;

/// An op with its attributes. Each names its inputs, of which those in brackets may be absent.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "a variant's comment covers its fields")]
pub enum Op {
    /// `x`
    Unary(Unary),
    /// `grad, saved`, to `grad` times the function's slope at its saved input or output.
    UnaryBackward(Unary),
    /// `a, b`, which broadcast.
    Binary(Binary),
    /// `a, b, c`, which broadcast, to `a * b + c`.
    MulAdd,
    /// `if_true, if_false, mask`, which broadcast.
    Where,
    /// `x`
    Cast(DType),
    /// `a, b`, which broadcast, to bools.
    Compare(Comparison),
    /// `labels`
    OneHot { classes: usize },

    /// `x`
    Reshape(Shape),
    /// `x`, in row-major order.
    Contiguous,
    /// `x`, whose dimensions come in this order.
    Permute(Shape),
    /// `x`
    Expand(Shape),
    /// `x`
    Slice(Region),
    /// `x, values`, to `x` with the values in this region.
    SliceAssign(Region),
    /// `x`, to an output for each `size` positions.
    Split { dim: usize, size: usize },
    /// Any number of inputs.
    Cat { dim: usize },
    /// `x`, with these widths before and after each dimension.
    Pad {
        widths: [[usize; 2]; MAX_RANK],
        mode: PadMode,
    },
    /// `x`, reversed along the dimensions whose bits are set.
    Flip { dims: u8 },

    /// `x, index`
    IndexSelect { dim: usize },
    /// `x, index, source`
    IndexAdd { dim: usize },
    /// `x, index`
    Gather { dim: usize },
    /// `x, index, source`
    ScatterAdd { dim: usize },
    /// `weight, index`. The padding row gets no gradient.
    Embedding { padding_row: Option<usize> },

    /// `x`
    Reduce(Fold, Reduced),
    /// `x`
    Mean(Reduced),
    /// `x`, to its variance, or with `root` its standard deviation.
    Var {
        axes: Reduced,
        correction: usize,
        root: bool,
    },
    /// `x`
    LogSumExp(Reduced),
    /// `x`, to the position of the largest or smallest element along its last dimension, which stays as 1.
    ArgExtreme { largest: bool },
    /// `x`, to the positions of the `k` largest or smallest elements along its last dimension, in order.
    ArgTop { k: usize, largest: bool },
    /// `x`
    Cumsum { dim: usize },
    /// `x`, to its softmax or the logarithm of that.
    Softmax { dim: usize, log: bool },

    /// `lhs, rhs`: batches of matrices, which broadcast.
    Matmul,
    /// `query, key, value, (mask)`, whose leading dimensions are the same but for grouped heads.
    Attention(AttentionSettings),
    /// `input, weight, (bias)`
    Linear { activation: Option<Unary> },
    /// `input, weight_ih, weight_hh, (bias_ih), (bias_hh), (hidden), (cell), (lengths)`, to every
    /// step's hidden state, the last of them, and an LSTM's last cell state.
    Recurrent { cell: Cell, reverse: bool },
    /// `images, weight, (bias)`. With max pooling, the activation can only be ReLU.
    Conv {
        options: ConvOptions,
        activation: Option<Unary>,
        pool: Option<Window>,
    },
    /// `images, weight, (bias)`, as the input gradient of a convolution with these options.
    ConvTranspose {
        options: ConvOptions,
        output_padding: [usize; 2],
    },
    /// `images`
    Interpolate(Interpolation),
    /// `images`, which with `relu` go through ReLU too.
    MaxPool { window: Window, relu: bool },
    /// `images`
    AvgPool {
        window: Window,
        count_padding: bool,
        divisor: Option<usize>,
    },
    /// `images`
    AdaptiveAvgPool { output: [usize; 2] },
    /// `input, (weight), (bias), (mean, variance)`, to the result, and the mean and variance that it used.
    BatchNorm { eps: f64, activation: Option<Unary> },
    /// `input, (weight), (bias)`, over the last `dims` dimensions.
    LayerNorm { dims: usize, eps: f64 },
    /// `input, (weight)`, over the last `dims` dimensions.
    RmsNorm { dims: usize, eps: f64 },
    /// `input, (weight), (bias)`
    GroupNorm {
        groups: usize,
        eps: f64,
        activation: Option<Unary>,
    },

    /// `logits, labels`
    CrossEntropy {
        smoothing: f64,
        ignore_index: i64,
        reduction: Reduction,
    },
    /// `log_probs, labels, (class weights)`
    NllLoss {
        ignore_index: i64,
        reduction: Reduction,
    },
    /// `input, target`
    MseLoss(Reduction),
    /// `logits, targets, (pos_weight)`, to a loss for each element.
    BceWithLogits,

    /// A user's own op or function, by its name.
    Custom(&'static str),
}

impl Op {
    /// Whether its outputs after the first have gradients too. Otherwise they are by-products.
    #[inline]
    pub fn differentiates_every_output(&self) -> bool {
        matches!(self, Self::Split { .. } | Self::Recurrent { .. })
    }

    /// The name that error messages give it.
    pub fn name(&self) -> &'static str {
        match *self {
            Self::Unary(op) | Self::UnaryBackward(op) => op.name(),
            Self::Binary(op) => op.name(),
            Self::MulAdd => "mul_add",
            Self::Where => "where",
            Self::Cast(_) => "to_dtype",
            Self::Compare(_) => "compare",
            Self::OneHot { .. } => "one_hot",
            Self::Reshape(_) => "reshape",
            Self::Contiguous => "contiguous",
            Self::Permute(_) => "permute",
            Self::Expand(_) => "expand",
            Self::Slice(_) => "slice",
            Self::SliceAssign(_) => "slice_assign",
            Self::Split { .. } => "split",
            Self::Cat { .. } => "cat",
            Self::Pad { .. } => "pad",
            Self::Flip { .. } => "flip",
            Self::IndexSelect { .. } => "index_select",
            Self::IndexAdd { .. } => "index_add",
            Self::Gather { .. } => "gather",
            Self::ScatterAdd { .. } => "scatter_add",
            Self::Embedding { .. } => "embedding",
            Self::Reduce(Fold::Sum, _) => "sum",
            Self::Reduce(Fold::Max, _) => "amax",
            Self::Reduce(Fold::Min, _) => "amin",
            Self::Mean(_) => "mean",
            Self::Var { root: false, .. } => "var",
            Self::Var { root: true, .. } => "std",
            Self::LogSumExp(_) => "logsumexp",
            Self::ArgExtreme { largest: true } => "argmax",
            Self::ArgExtreme { largest: false } => "argmin",
            Self::ArgTop { .. } => "topk",
            Self::Cumsum { .. } => "cumsum",
            Self::Softmax { log: false, .. } => "softmax",
            Self::Softmax { log: true, .. } => "log_softmax",
            Self::Matmul => "matmul",
            Self::Attention(_) => "scaled_dot_product_attention",
            Self::Linear { .. } => "linear",
            Self::Recurrent { cell, .. } => cell.name(),
            Self::Conv { .. } => "conv2d",
            Self::ConvTranspose { .. } => "conv_transpose2d",
            Self::Interpolate(_) => "interpolate",
            Self::MaxPool { .. } => "max_pool2d",
            Self::AvgPool { .. } => "avg_pool2d",
            Self::AdaptiveAvgPool { .. } => "adaptive_avg_pool2d",
            Self::BatchNorm { .. } => "batch_norm",
            Self::LayerNorm { .. } => "layer_norm",
            Self::RmsNorm { .. } => "rms_norm",
            Self::GroupNorm { .. } => "group_norm",
            Self::CrossEntropy { .. } => "cross_entropy",
            Self::NllLoss { .. } => "nll_loss",
            Self::MseLoss(_) => "mse_loss",
            Self::BceWithLogits => "binary_cross_entropy_with_logits",
            Self::Custom(name) => name,
        }
    }
}

/// How a convolution's kernel moves. Each pair is for the height, then the width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConvOptions {
    /// The distance between positions of the kernel.
    pub stride: [usize; 2],
    /// The zeros on each side of the image, or `None` for as many as keep its size.
    pub padding: Option<[usize; 2]>,
    /// The distance between the kernel's cells.
    pub dilation: [usize; 2],
    /// The number of independent convolutions that the channels are split into.
    pub groups: usize,
}

/// A test of two values. The other two swap the operands.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs)]
pub enum Comparison {
    Equal,
    Unequal,
    Less,
    LessOrEqual,
}

/// How a reduction combines elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    /// Their sum.
    Sum,
    /// The largest, or NaN if there is one.
    Max,
    /// The smallest, or NaN if there is one.
    Min,
}

/// What `Tensor::pad_with` fills the border with.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode {
    /// This value.
    Constant(f64),
    /// The mirror image, without the edge itself: `2 1 | 0 1 2`.
    Reflect,
    /// Copies of the edge: `0 0 | 0 1 2`.
    Replicate,
    /// The other end: `1 2 | 0 1 2`.
    Circular,
}

/// How a loss combines the losses of its samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean, which is NaN if there are none.
    #[default]
    Mean,
    /// Their sum.
    Sum,
    /// Not at all: the result has one loss per sample.
    None,
}
