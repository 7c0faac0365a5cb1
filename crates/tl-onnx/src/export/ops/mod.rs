//! Each traced op in ONNX's operators.
//!
//! A size that may follow the batch must go into a constant input, and never into an attribute.

mod attention;
mod call;
mod elementwise;
mod images;
mod index;
mod norm;
mod recurrent;
mod reduce;
mod view;

use tl_kernels::internal::{Fold, Op};
use tl_nn::Result;
use tl_tensor::internal::Trace;

use self::call::{Argument, Call};
use super::graph::{Graph, Step, Value, int};
use crate::error::bail;

/// The trace's values begin with this many `inputs`, and then this many `parameters`.
pub(super) fn translate(trace: &Trace, inputs: usize, parameters: usize) -> Result<Graph> {
    let graph = Graph::default();
    let known = |index: usize| {
        let traced = &trace.values[index];
        match index {
            _ if index < inputs => Some(graph.value(Step::Input(index), traced.dtype)),
            _ if index < inputs + parameters => {
                Some(graph.value(Step::Parameter(index - inputs), traced.dtype))
            }
            _ => None,
        }
    };
    let mut values: Vec<_> = (0..trace.values.len()).map(known).collect();
    let read = |values: &[Option<_>], index: usize| {
        let constant = || {
            trace.values[index]
                .constant
                .as_ref()
                .map(|tensor| graph.constant(tensor))
        };
        values[index]
            .or_else(constant)
            .expect("a trace is in order")
    };
    for node in &trace.nodes {
        let argument = |index: usize| Argument {
            value: read(&values, index),
            traced: &trace.values[index],
        };
        let call = Call {
            graph: &graph,
            inputs: node
                .inputs
                .iter()
                .map(|input| input.map(argument))
                .collect(),
            outputs: node
                .outputs
                .iter()
                .map(|&index| &*trace.values[index].shape)
                .collect(),
        };
        for (&index, result) in node.outputs.iter().zip(results(&node.op, &call)?) {
            values[index] = Some(result.cast(trace.values[index].dtype));
        }
    }
    // Each output needs a node of its own to bear its name.
    let outputs = trace
        .outputs
        .iter()
        .map(|&index| read(&values, index).unary("Identity").id)
        .collect();
    graph.outputs.replace(outputs);
    Ok(graph)
}

/// They may be of a wider dtype than the op's.
fn results<'g>(op: &Op, call: &Call<'g>) -> Result<Vec<Value<'g>>> {
    let result = match *op {
        Op::Unary(f) => elementwise::unary(f, call.wide(0))?,
        Op::UnaryBackward(f) => elementwise::unary_backward(f, call.wide(0), call.wide(1))?,
        Op::Binary(f) => elementwise::binary(f, call.input(0), call.input(1)),
        Op::MulAdd => call.wide(0) * call.wide(1) + call.wide(2),
        Op::Where => call.wide(0).only_if(call.input(2), call.wide(1)),
        Op::Cast(dtype) => call.input(0).cast(dtype),
        Op::Compare(comparison) => elementwise::compare(comparison, call.wide(0), call.wide(1)),
        Op::OneHot { classes } => index::one_hot(call, classes),

        Op::Reshape(shape) => call.input(0).reshape(&shape),
        Op::Contiguous => call.input(0),
        Op::Permute(order) => call.input(0).permute(&order),
        Op::Expand(shape) => call.wide(0).expand(&shape),
        Op::Slice(region) => view::slice(call.input(0), call.shape(0), &region),
        Op::SliceAssign(region) => view::slice_assign(call, &region),
        Op::Split { dim, .. } => return Ok(view::split(call, dim)),
        Op::Cat { dim } => view::cat(call, dim),
        Op::Pad { widths, mode } => view::pad(call, &widths[..call.rank(0)], mode)?,
        Op::Flip { dims } => view::flip(call, dims),

        Op::IndexSelect { dim } => index::select(call, dim)?,
        Op::Embedding { .. } => index::select(call, 0)?,
        Op::IndexAdd { dim } => index::add(call, dim)?,
        Op::Gather { dim } => index::gather(call, dim)?,
        Op::ScatterAdd { dim } => index::scatter_add(call, dim)?,

        Op::Reduce(Fold::Sum, axes) => reduce::over(call, "ReduceSum", &axes),
        Op::Reduce(Fold::Max, axes) => reduce::over(call, "ReduceMax", &axes),
        Op::Reduce(Fold::Min, axes) => reduce::over(call, "ReduceMin", &axes),
        Op::Mean(axes) => reduce::over(call, "ReduceMean", &axes),
        Op::LogSumExp(axes) => reduce::over(call, "ReduceLogSumExp", &axes),
        Op::Var {
            axes,
            correction,
            root,
        } => reduce::variance(call, &axes, correction, root),
        Op::ArgExtreme { largest } => reduce::arg_extreme(call, largest),
        Op::ArgTop { k, largest } => reduce::arg_top(call, k, largest),
        Op::Cumsum { dim } => reduce::cumsum(call, dim),
        Op::Softmax { dim, log } => reduce::softmax(call, dim, log),

        Op::Matmul => call.wide(0).binary("MatMul", call.wide(1)),
        Op::Linear { activation } => elementwise::activated(activation, linear(call))?,
        Op::Attention(settings) => attention::attention(call, &settings)?,
        Op::Recurrent { cell, reverse } => return Ok(recurrent::recurrent(call, cell, reverse)),
        Op::Conv {
            options,
            activation,
            pool,
        } => {
            let images = elementwise::activated(activation, images::conv(call, &options))?;
            pool.map_or(images, |window| {
                images::max_pool(images, images::conv_size(call, &options), &window)
            })
        }
        Op::ConvTranspose {
            options,
            output_padding,
        } => images::conv_transpose(call, &options, output_padding),
        Op::Interpolate(how) => images::interpolate(call, &how)?,
        Op::MaxPool { window, relu } => {
            let pooled = images::max_pool(call.wide(0), call.image_size(), &window);
            if relu { pooled.unary("Relu") } else { pooled }
        }
        Op::AvgPool {
            window,
            count_padding,
            divisor,
        } => images::avg_pool(call, &window, count_padding, divisor),
        Op::AdaptiveAvgPool { output } => images::adaptive_avg_pool(call, output),
        Op::BatchNorm { eps, activation } => {
            let mut outputs = norm::batch(call, eps);
            outputs[0] = elementwise::activated(activation, outputs[0])?;
            return Ok(outputs);
        }
        Op::LayerNorm { dims, eps } => norm::layer(call, dims, eps),
        Op::RmsNorm { dims, eps } => norm::rms(call, dims, eps),
        Op::GroupNorm {
            groups,
            eps,
            activation,
        } => elementwise::activated(activation, norm::group(call, groups, eps))?,

        Op::CrossEntropy { .. } | Op::NllLoss { .. } | Op::MseLoss(_) | Op::BceWithLogits => {
            bail!(
                InvalidArgument,
                "the loss {} can't be exported; return the prediction, or write the loss in tensor ops",
                op.name()
            )
        }
        Op::Custom(name) => bail!(
            InvalidArgument,
            "ONNX has no operator for {name}; write it in tensor ops"
        ),
    };
    Ok(vec![result])
}

fn linear<'g>(call: &Call<'g>) -> Value<'g> {
    let (x, weight, bias) = (call.wide(0), call.wide(1), call.optional(2));
    if call.rank(0) == 2 {
        return x.node("Gemm", &[Some(weight), bias], &[int("transB", 1)], 1)[0];
    }
    let product = x.binary("MatMul", weight.permute(&[1, 0]));
    bias.map_or(product, |bias| product + bias)
}
