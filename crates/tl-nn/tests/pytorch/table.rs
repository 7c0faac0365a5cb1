//! Every op, as `benches/peers/op_table.py` has it in PyTorch. The benchmarks time these lines too.

use std::sync::LazyLock;

use tl_nn::TensorList;
use tl_nn::prelude::*;

/// An op on the inputs that the fixtures describe.
pub type Run = fn(&[Tensor], &mut Mode) -> Result<Tensor>;

macro_rules! table {
    ($mode:ident; $($name:literal $inputs:pat => $result:expr,)+) => {
        /// Each op's name and its call.
        pub const OPS: &[(&str, Run)] = &[$(($name, |inputs, #[allow(unused_variables)] $mode| match inputs {
            $inputs => $result,
            _ => panic!("{} got {} inputs", $name, inputs.len()),
        })),+];
    };
}

fn size(x: &Tensor, dim: usize) -> usize {
    x.shape()[dim]
}

fn last(parts: TensorList) -> Result<Tensor> {
    Ok(parts[parts.len() - 1].clone())
}

/// A copy of `x` after a change in place.
fn changed(x: &Tensor, change: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<Tensor> {
    let mut copy = x.try_mul(1)?;
    change(&mut copy).map(|()| copy)
}

fn map(x: &Tensor) -> Result<Tensor> {
    match x.dtype() {
        DType::F32 => x.map(|x: f32| x * 2.0 + 1.0),
        other => x
            .to_dtype(DType::F64)?
            .map(|x: f64| x * 2.0 + 1.0)?
            .to_dtype(other),
    }
}

fn rng<'a>(mode: &'a mut Mode) -> &'a mut Rng {
    mode.rng().expect("the ops run in training mode")
}

/// A recurrent weight of `[gates, units, columns]` as a matrix, too small to saturate the gates.
fn gates(weight: &Tensor) -> Result<Tensor> {
    weight
        .reshape([size(weight, 0) * size(weight, 1), size(weight, 2)])?
        .try_div(16)
}

/// A recurrent layer's output, with its last state as one more step.
fn with_state((output, state): (Tensor, Tensor)) -> Result<Tensor> {
    Tensor::cat(&[output, state.unsqueeze(0)?], 0)
}

fn with_states((output, (h, c)): (Tensor, (Tensor, Tensor))) -> Result<Tensor> {
    with_state((with_state((output, h))?, c))
}

/// Made once, since making it allocates.
static NORM_AND_SILU: LazyLock<Sequential> = LazyLock::new(|| {
    let norm = GroupNorm::builder(2, 4).eps(0.1).affine(false).build();
    Sequential::new()
        .then(norm.expect("the settings are valid"))
        .then(Silu)
});

table! { mode;

    // Creation and conversion
    "zeros_like" [x] => x.zeros_like(),
    "ones_like" [x] => x.ones_like(),
    "full_like" [x] => x.full_like(2.5),
    "arange" [x] => Tensor::arange(-1.5, x.numel() as f64 / 4.0, 0.25, x.dtype()),
    "arange integers" [x] => Tensor::arange(x.numel() as i64, -3, -2, DType::I64),
    "linspace" [x] => Tensor::linspace(-1.0, 2.3, x.numel(), x.dtype()),
    "eye" [x] => Tensor::eye(x.numel() * 4, x.dtype()),
    "one_hot" [x, y] => x.one_hot(y.numel() + 1),
    "to f64" [x] => x.to_dtype(DType::F64)?.try_mul(1),
    "to f16" [x] => x.to_dtype(DType::F16),
    "to bf16" [x] => x.to_dtype(DType::BF16),
    "via f16" [x] => x.to_dtype(DType::F16)?.to_dtype(x.dtype()),
    "to i32" [x] => x.to_dtype(DType::I32),
    "to i64" [x] => x.to_dtype(DType::I64),
    "to u8" [x] => x.to_dtype(DType::U8),
    "to bool" [x] => x.to_dtype(DType::Bool),
    "from i64" [x, y] => x.to_dtype(y.dtype()),
    "from bool" [x, y] => x.to_dtype(y.dtype()),
    "map" [x] => map(x),

    // Views and copies
    "reshape" [x] => x.reshape([size(x, 2), size(x, 0) * size(x, 1)]),
    "flatten" [x] => x.flatten(1),
    "reshape tuple" [x] => x.reshape((x.size(-1)?, -1)),
    "unflatten" [x] => x.unflatten(1, [2, -1]),
    "transpose" [x] => x.transpose(0, -1),
    "permute" [x] => x.permute([1, 2, 0]),
    "contiguous" [x] => x.permute([2, 0, 1])?.contiguous(),
    "squeeze" [x] => x.squeeze(1)?.unsqueeze(-1),
    "expand" [x] => x.expand([2, -1, 7, -1]),
    "narrow" [x] => x.narrow(2, 1, 3),
    "slice" [x] => x.slice((1.., ..-1, Step(1.., 2))),
    "slice positions" [x] => x.slice((-1, 1..=99, 0)),
    "select" [x] => x.select(-1, -2),
    "split" [x] => last(x.split(2, -1)?),
    "split_with_sizes" [x] => last(x.split_with_sizes([2, 0, 3], 1)?),
    "chunk and cat" [x] => Tensor::cat(&x.chunk(4, 1)?, 1),
    "chunks as array" [x] => x.chunk(3, 1)?.into_array().map(|[_, middle, _]| middle),
    "cat first" [x, y] => Tensor::cat(&[x, y, x], 0),
    "cat last" [x, y] => Tensor::cat(&[x, y], -1),
    "cat narrow" [x, y] => Tensor::cat(&[x, y], -1),
    "cat integers" [x, y] => Tensor::cat(&[x, y], 1),
    "stack" [x, y] => Tensor::stack(&[x, y], 1),
    "stack last" [x, y] => Tensor::stack(&[x, y], -1),
    "pad" [x] => x.pad([1, 2, 0, 3]),
    "pad and crop" [x] => x.pad_with([-1, 2, 1, -1], PadMode::Constant(1.5)),
    "pad reflect" [x] => x.pad_with([2, 1, 0, 2], PadMode::Reflect),
    "pad replicate" [x] => x.pad_with([4, 1, 2, 0], PadMode::Replicate),
    "pad circular" [x] => x.pad_with([1, 3], PadMode::Circular),
    "flip last" [x] => x.flip([-1]),
    "flip outer" [x] => x.flip([0, 1]),
    "flip ends" [x] => x.flip([0, 2]),
    "repeat" [x] => x.repeat([2, 1, 3, 2]),
    "repeat_interleave" [x] => x.repeat_interleave(3, 1),
    "roll" [x] => x.roll(-7, 1)?.roll(2, -1),
    "tril" [x] => x.tril(0),
    "triu" [x] => x.triu(-1),
    "triu bools" [x] => x.triu(2),
    "slice_assign" [x, y] => changed(x, |x| x.slice_assign((1.., .., Step(.., 2)), y)),
    "slice_assign number" [x] => changed(x, |x| x.slice_assign((.., -1), 2.5)),

    // Indexing
    "index_select first" [x, y] => x.index_select(0, y),
    "index_select middle" [x, y] => x.index_select(1, y),
    "index_select last" [x, y] => x.index_select(2, y),
    "index_select i32" [x, y] => x.index_select(0, &y.to_dtype(DType::I32)?),
    "index by matrix" [x, y] => x.index(1, &(y - y.remainder(2)? * x.size(1)? as i64)),
    "index_add first" [x, y, z] => x.index_add(0, y, z),
    "index_add middle" [x, y, z] => x.index_add(1, y, z),
    "index_add last" [x, y, z] => x.index_add(2, y, z),
    "index_add integers" [x, y, z] => x.index_add(1, y, z),
    "gather first" [x, y] => x.gather(0, y),
    "gather middle" [x, y] => x.gather(1, y),
    "gather last" [x, y] => x.gather(2, y),
    "scatter_add first" [x, y, z] => x.scatter_add(0, y, z),
    "scatter_add middle" [x, y, z] => x.scatter_add(1, y, z),
    "scatter_add last" [x, y, z] => x.scatter_add(2, y, z),
    "scatter_add list" [x, y, z] => x.scatter_add(0, y, z),
    "scatter_add larger source" [x, y, z] => x.scatter_add(1, y, z),

    // Arithmetic
    "add" [x, y] => x.try_add(y),
    "add row" [x, y] => x.try_add(y),
    "add short row" [x, y] => x.try_add(y),
    "sub outer" [x, y] => x.try_sub(y),
    "mul column" [x, y] => x.try_mul(y),
    "mul number" [x] => x.try_mul(0.1),
    "div" [x, y] => x.try_div(y),
    "number over" [x] => Ok(2.0 / x),
    "remainder" [x, y] => x.remainder(y),
    "fmod" [x, y] => x.fmod(y),
    "remainder of specials" [x, y] => x.remainder(y),
    "add_" [x, y] => changed(x, |x| x.add_(y)),
    "sub_" [x, y] => changed(x, |x| x.sub_(y)),
    "mul_" [x, y] => changed(x, |x| x.mul_(y)),
    "div_" [x] => changed(x, |x| x.div_(3)),
    "mul_add" [x, y, z] => x.mul_add(y, z),
    "maximum" [x, y] => x.maximum(y),
    "minimum" [x, y] => x.minimum(y),
    "pow" [x, y] => x.pow(y),
    "pow of any sign" [x, y] => x.pow(y),
    "pow 0" [x] => x.pow(0),
    "pow 2" [x] => x.pow(2),
    "pow 3" [x] => x.pow(3),
    "pow -1" [x] => x.pow(-1),
    "pow -0.5" [x] => x.pow(-0.5),
    "pow 1.7" [x] => x.pow(1.7),
    "square" [x] => x.square(),
    "neg" [x] => x.try_neg(),
    "abs" [x] => x.abs(),
    "sign" [x] => x.sign(),
    "floor" [x] => x.floor(),
    "ceil" [x] => x.ceil(),
    "round" [x] => x.round(),
    "trunc" [x] => x.trunc(),
    "reciprocal" [x] => x.reciprocal(),
    "rsqrt" [x] => x.rsqrt(),
    "sqrt" [x] => x.sqrt(),
    "exp" [x] => x.exp(),
    "log" [x] => x.log(),
    "expm1" [x] => x.expm1(),
    "log1p" [x] => x.log1p(),
    "erf" [x] => x.erf(),
    "sin" [x] => x.sin(),
    "cos" [x] => x.cos(),
    "clamp" [x] => x.clamp(-1, 2.5),
    "clamp_min" [x] => x.clamp_min(0.5),
    "clamp_max" [x] => x.clamp_max(1),
    "integer add" [x, y] => x.try_add(y),
    "integer mul" [x, y] => x.try_mul(y)?.try_sub(2),
    "integer abs" [x] => x.abs(),
    "integer sign" [x] => x.sign()?.floor(),
    "integer remainder" [x, y] => x.remainder(y * 2 + 1),
    "integer fmod" [x] => x.fmod(-3),
    "integer clamp" [x] => x.clamp(-2, 3),
    "matmul" [x, y] => x.matmul(y),
    "matmul stacks" [x, y] => x.matmul(y),
    "matmul small stacks" [x, y] => x.matmul(y),
    "matmul broadcast" [x, y] => x.matmul(y),
    "matmul by matrix" [x, y] => x.matmul(y),
    "matmul by vector" [x, y] => x.matmul(y),
    "matmul of vector" [x, y] => x.matmul(y),

    // Comparisons
    "eq" [x, y] => x.eq(y),
    "ne" [x] => x.ne(1),
    "lt" [x, y] => x.lt(y),
    "le" [x, y] => x.le(y),
    "gt" [x] => x.gt(0),
    "ge" [x, y] => x.ge(y),
    "integer gt fraction" [x] => x.gt(0.5),
    "isnan" [x] => x.isnan(),
    "isinf" [x] => x.isinf(),
    "isfinite" [x] => x.isfinite(),
    "logical_and" [x, y] => x.logical_and(y),
    "logical_or" [x, y] => x.logical_or(y),
    "logical_not" [x] => x.logical_not(),
    "where" [x, y, z] => x.where_cond(y, z),
    "masked_fill" [x, y] => x.masked_fill(y, -2),

    // Reductions
    "sum all" [x] => x.sum(..),
    "sum first" [x] => x.sum(0),
    "sum last" [x] => x.sum(-1),
    "sum ends" [x] => x.sum(KeepDim([0, 2])),
    "sum short rows" [x] => x.sum(-1),
    "sum integers" [x] => x.sum(1),
    "sum bools" [x] => x.sum_all(),
    "cumsum last" [x] => x.cumsum(-1),
    "cumsum first" [x] => x.cumsum(0),
    "cumsum bools" [x] => x.cumsum(1),
    "prod" [x] => x.prod(1),
    "prod keep" [x] => x.prod(KeepDim(0)),
    "prod integers" [x] => x.prod(-1),
    "any" [x] => x.any(-1),
    "all" [x] => x.all([0, 1]),
    "norm" [x] => x.norm(-1),
    "norm 1" [x] => x.norm_with(.., 1.0),
    "norm 0" [x] => x.norm_with(1, 0.0),
    "norm 3" [x] => x.norm_with(KeepDim([0, 2]), 3.0),
    "norm infinity" [x] => x.norm_with(1, f64::INFINITY),
    "normalize" [x] => x.normalize(1),
    "normalize 1" [x] => x.normalize_with(-1, 1.0, 9.5),
    "mean all" [x] => x.mean_all(),
    "mean middle" [x] => x.mean(1),
    "var last" [x] => x.var(-1),
    "var outer" [x] => x.var_with([0, 1], 0),
    "std all" [x] => x.std(..),
    "std middle" [x] => x.std(KeepDim(1)),
    "logsumexp last" [x] => x.logsumexp(-1),
    "logsumexp outer" [x] => x.logsumexp([0, 1]),
    "amax all" [x] => x.amax(..),
    "amax first" [x] => x.amax(0),
    "amin last" [x] => x.amin(KeepDim(-1)),
    "amin outer" [x] => x.amin([0, 1]),
    "amax integers" [x] => x.amax(1),
    "max last" [x] => Ok(x.max(-1)?.0),
    "max first" [x] => Ok(x.max(0)?.0),
    "min middle" [x] => Ok(x.min(KeepDim(1))?.0),
    "min indices" [x] => Ok(x.min(1)?.1),
    "argmax all" [x] => x.argmax(..),
    "argmax last" [x] => x.argmax(-1),
    "argmax short rows" [x] => x.argmax(-1),
    "argmin first" [x] => x.argmin(0),
    "topk" [x] => Ok(x.topk(3, -1)?.0),
    "topk of specials" [x] => Ok(x.topk(4, -1)?.0),
    "topk indices" [x] => Ok(x.topk_with(size(x, 1), 1, false)?.1),
    "sort" [x] => Ok(x.sort(-1)?.0),
    "argsort" [x] => x.argsort_with(1, true),
    "argsort integers" [x] => x.argsort(0),

    // Activations
    "relu" [x] => x.relu(),
    "tanh" [x] => x.tanh(),
    "leaky_relu" [x] => LeakyRelu::new(0.2).forward(x, mode),
    "prelu" [x, y] => x.prelu(y),
    "prelu shared" [x, y] => x.prelu(y),
    "relu6" [x] => Relu6.forward(&(x * 2), mode),
    "elu" [x] => Elu::new(0.7).forward(x, mode),
    "gelu" [x] => Gelu.forward(x, mode),
    "gelu_tanh" [x] => GeluTanh.forward(x, mode),
    "silu" [x] => Silu.forward(x, mode),
    "hardsigmoid" [x] => Hardsigmoid.forward(x, mode),
    "hardswish" [x] => Hardswish.forward(x, mode),
    "sigmoid" [x] => Sigmoid.forward(x, mode),
    "softplus" [x] => Softplus::default().forward(x, mode),
    "softplus steep" [x] => x.softplus_with(2.0, 5.0),
    "softmax last" [x] => Softmax::default().forward(x, mode),
    "softmax middle" [x] => x.softmax(1),
    "softmax short rows" [x] => x.softmax(-1),
    "log_softmax last" [x] => x.log_softmax(-1),
    "log_softmax first" [x] => LogSoftmax::new(0).forward(x, mode),
    "log_softmax short rows" [x] => x.log_softmax(-1),
    "dropout" [x] => Dropout::new(0.3).forward(x, mode),

    // Layers
    "linear" [x, y, z] => linear(x, y, Some(z)),
    "conv1d" [x, y, z] => conv1d(x, y, Some(z), Conv1dOptions::new().padding(1)),
    "conv1d options" [x, y] => conv1d(x, y, None, Conv1dOptions::new().stride(2).padding(3).dilation(2).groups(2)),
    "conv2d" [x, y, z] => conv2d(x, y, Some(z), Conv2dOptions::new().stride(2).padding(1)),
    "conv_transpose1d" [x, y, z] => conv_transpose1d(x, y, Some(z), ConvTranspose1dOptions::new().stride(2).padding(1).output_padding(1)),
    "conv_transpose1d dilated" [x, y] => conv_transpose1d(x, y, None, ConvTranspose1dOptions::new().padding(2).output_padding(2).groups(2).dilation(3)),
    "conv_transpose2d" [x, y, z] => conv_transpose2d(x, y, Some(z), ConvTranspose2dOptions::new().stride(2).padding(1)),
    "conv_transpose2d depthwise" [x, y] => conv_transpose2d(x, y, None, ConvTranspose2dOptions::new().stride([3, 1]).padding([0, 1]).output_padding([2, 0]).groups(4)),
    "interpolate nearest" [x] => Upsample::scale_factor(2.0).forward(x, mode),
    "interpolate nearest to a size" [x] => Upsample::size(14).forward(x, mode),
    "interpolate nearest exact" [x] => Upsample::size([4, 11]).mode(InterpolateMode::NearestExact).forward(x, mode),
    "interpolate linear" [x] => Upsample::scale_factor(1.7).mode(InterpolateMode::Linear).forward(x, mode),
    "interpolate bilinear" [x] => Upsample::scale_factors([0.7, 2.5]).mode(InterpolateMode::Bilinear).forward(x, mode),
    "interpolate corners" [x] => Upsample::size([8, 2]).mode(InterpolateMode::Bilinear).align_corners(true).forward(x, mode),
    "max_pool1d" [x] => MaxPool1d::new(2).forward(x, mode),
    "max_pool1d options" [x] => MaxPool1d::new(3).stride(2).padding(1).dilation(2).ceil_mode(true).forward(x, mode),
    "max_pool2d" [x] => MaxPool2d::new(3).stride(2).padding(1).forward(x, mode),
    "avg_pool1d" [x] => AvgPool1d::new(2).forward(x, mode),
    "avg_pool1d options" [x] => AvgPool1d::new(4).stride(3).padding(2).ceil_mode(true).count_include_pad(false).forward(x, mode),
    "avg_pool2d" [x] => AvgPool2d::new(2).forward(x, mode),
    "avg_pool2d ceil" [x] => AvgPool2d::new([3, 2]).stride([2, 3]).padding(1).ceil_mode(true).forward(x, mode),
    "avg_pool2d inside" [x] => AvgPool2d::new(3).stride(1).padding(1).count_include_pad(false).forward(x, mode),
    "avg_pool2d divisor" [x] => AvgPool2d::new(2).divisor_override(3).forward(x, mode),
    "adaptive_avg_pool1d" [x] => AdaptiveAvgPool1d::new(4).forward(x, mode),
    "adaptive_avg_pool2d" [x] => AdaptiveAvgPool2d::new([4, 3]).forward(x, mode),
    "global average" [x] => AdaptiveAvgPool2d::new(1).forward(x, mode),
    "batch_norm rows" [x, y, z] => batch_norm(x, None, Some(y), Some(z), 1e-5),
    "batch_norm images" [x, y, z] => batch_norm(x, None, Some(y), Some(z), 1e-5),
    "batch_norm channels last" [x] => batch_norm(&x.permute([0, 3, 1, 2])?, None, None, None, 1e-5),
    "batch_norm running" [x, y, z, v] => batch_norm(x, Some((y, z)), Some(v), None, 0.1),
    "layer_norm" [x, y, z] => layer_norm(x, y.shape(), Some(y), Some(z), 1e-5),
    "layer_norm plain" [x] => layer_norm(x, &x.shape()[1..], None, None, 0.1),
    "layer_norm short rows" [x, y] => layer_norm(x, &[8], Some(y), None, 1e-5),
    "rms_norm" [x, y] => rms_norm(x, y.shape(), Some(y), None),
    "rms_norm plain" [x] => rms_norm(x, &x.shape()[1..], None, Some(0.1)),
    "group_norm" [x, y, z] => group_norm(x, 2, Some(y), Some(z), 1e-5),
    "group_norm channels last" [x] => group_norm(&x.permute([0, 3, 1, 2])?, 3, None, None, 0.1),
    "group_norm and silu" [x] => NORM_AND_SILU.forward(x, mode),
    "instance_norm" [x, y, z] => instance_norm(x, Some(y), Some(z), 0.1),
    "embedding" [x, y] => embedding(x, y, None),
    "embedding padding" [x, y] => embedding(x, y, Some(2)),

    // Attention
    "attention" [x, y, z] => scaled_dot_product_attention(x, y, z, AttentionOptions::new(), mode),
    "attention causal" [x, y, z] => scaled_dot_product_attention(x, y, z, AttentionOptions::new().is_causal(true), mode),
    "attention bool mask" [x, y, z, v] => scaled_dot_product_attention(x, y, z, AttentionOptions::new().attn_mask(v).scale(0.1), mode),
    "attention additive mask" [x, y, z, v] => scaled_dot_product_attention(x, y, z, AttentionOptions::new().attn_mask(v).enable_gqa(true), mode),
    "attention dropout" [x, y, z] => scaled_dot_product_attention(x, y, z, AttentionOptions::new().dropout_p(0.3), mode),
    "attention packed" [x] => x.transpose(1, 2)?.chunk(3, 1).and_then(|x| scaled_dot_product_attention(&x[0], &x[1], &x[2], AttentionOptions::new().is_causal(true), mode)),

    // Recurrent layers
    "lstm" [x, y, z, a, b] => with_states(lstm(x, None, &gates(y)?, &gates(z)?, RecurrentOptions::new().bias_ih(&a.flatten(0)?).bias_hh(&b.flatten(0)?))?),
    "lstm lengths" [x, y, z, h, c, n] => with_states(lstm(x, Some(&(h.clone(), c.clone())), &gates(y)?, &gates(z)?, RecurrentOptions::new().lengths(&n.try_add(1)?).reverse(true))?),
    "gru" [x, y, z, a, b, h] => with_state(gru(x, Some(h), &gates(y)?, &gates(z)?, RecurrentOptions::new().bias_ih(&a.flatten(0)?).bias_hh(&b.flatten(0)?))?),
    "rnn" [x, y, z, n] => with_state(rnn(x, None, &gates(y)?, &gates(z)?, Nonlinearity::Tanh, RecurrentOptions::new().lengths(&n.try_add(1)?))?),
    "rnn relu" [x, y, z, h] => with_state(rnn(x, Some(h), &gates(y)?, &gates(z)?, Nonlinearity::Relu, RecurrentOptions::new().reverse(true))?),

    // Losses
    "cross_entropy" [x, y] => cross_entropy(x, y),
    "cross_entropy smooth" [x, y] => cross_entropy_with(x, y, &CrossEntropyOptions::new().ignore_index(1).label_smoothing(0.1)),
    "cross_entropy weights" [x, y, z] => cross_entropy_with(x, y, &CrossEntropyOptions::new().weight(z.clone()).ignore_index(2)),
    "cross_entropy all" [x, y, z] => cross_entropy_with(x, y, &CrossEntropyOptions::new().weight(z.clone()).ignore_index(0).label_smoothing(0.2).reduction(Reduction::None)),
    "cross_entropy smooth weights" [x, y, z] => cross_entropy_with(x, y, &CrossEntropyOptions::new().weight(z.clone()).label_smoothing(0.3)),
    "cross_entropy soft" [x, y] => cross_entropy(x, y),
    "cross_entropy soft all" [x, y, z] => cross_entropy_with(x, y, &CrossEntropyOptions::new().weight(z.clone()).label_smoothing(0.2).reduction(Reduction::Sum)),
    "nll_loss" [x, y] => nll_loss(x, y),
    "nll_loss weights" [x, y, z] => nll_loss_with(x, y, &NllLossOptions::new().weight(z.clone()).ignore_index(1)),
    "nll_loss one sample" [x, y] => nll_loss_with(x, y, &NllLossOptions::new().reduction(Reduction::None)),
    "mse_loss" [x, y] => mse_loss(x, y),
    "l1_loss" [x, y] => l1_loss(x, y),
    "l1_loss each" [x, y] => l1_loss_with(x, y, Reduction::None),
    "huber_loss" [x, y] => huber_loss(x, y),
    "huber_loss sum" [x, y] => huber_loss_with(x, y, 2.5, Reduction::Sum),
    "binary cross-entropy" [x, y] => binary_cross_entropy_with_logits(x, y),
    "binary cross-entropy weights" [x, y, z, v] => binary_cross_entropy_with_logits_with(x, y, &BceWithLogitsOptions::new().weight(z.clone()).pos_weight(v.clone()).reduction(Reduction::None)),

    // Random draws, whose numbers have tests of their own
    "rand" [x] => x.rand_like(rng(mode)),
    "randn" [x] => x.randn_like(rng(mode)),
    "randint" [x] => Tensor::randint(x.shape(), -5, 1000, DType::I64, rng(mode)),
    "multinomial" [x] => x.multinomial(1, false, rng(mode)),
    "multinomial replaced" [x] => x.multinomial(16, true, rng(mode)),
    "orthogonal" [x] => Tensor::orthogonal(x.shape(), 1.0, x.dtype(), rng(mode)),
}
