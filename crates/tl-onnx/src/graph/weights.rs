//! Tells the initializers that are weights from those that training must leave alone.

use std::collections::HashSet;

use tl_nn::{Param, Result, Tensor};

use super::{Graph, Id, Source};
use crate::ops::is_default_domain;
use crate::proto::{AttributeProto, GraphProto, TensorProto};

/// Additive masks hold minus this or less, and of trained values only a bias might.
const MASK_MAGNITUDE: f64 = 1e4;

/// Makes initializers of a graph's Constant nodes if it has none, as PaddlePaddle's hold their weights in those.
pub(super) fn lift_constants(graph: &mut GraphProto) {
    if !graph.initializer.is_empty() {
        return;
    }
    let inputs: HashSet<_> = graph.input.iter().map(|input| &input.name).collect();
    graph.node.retain_mut(|node| {
        let is_constant =
            node.op_type == "Constant" && is_default_domain(&node.domain) && node.input.is_empty();
        let ([name], [attribute], true) = (&node.output[..], &mut node.attribute[..], is_constant)
        else {
            return true;
        };
        let is_plain = attribute.name == "value" && attribute.r#type == AttributeProto::TENSOR;
        let Some(tensor) = attribute
            .t
            .take_if(|tensor| is_plain && !tensor.dims.is_empty() && !inputs.contains(name))
        else {
            return true;
        };
        graph.initializer.push(TensorProto {
            name: name.clone(),
            ..*tensor
        });
        false
    });
}

/// Turns the weights among `initializers` from constants into parameters.
pub(super) fn extract<'a>(
    graph: &Graph,
    initializers: impl Iterator<Item = (&'a str, Id)>,
    sources: &mut [Source],
) -> Result<Vec<(String, Param)>> {
    let products: HashSet<_> = graph
        .all_nodes()
        .filter(|node| node.op == "MatMul")
        .flat_map(|node| &node.outputs)
        .collect();
    let (mut used, mut in_layer, mut settings) = (HashSet::new(), HashSet::new(), HashSet::new());
    for node in graph.all_nodes() {
        let is_bias = node.op == "Add" && node.inputs.iter().any(|input| products.contains(input));
        for (position, &id) in node.inputs.iter().enumerate() {
            used.insert(id);
            if is_setting(node.op, position) {
                settings.insert(id);
            } else if is_bias || is_layer(node.op) {
                in_layer.insert(id);
            }
        }
    }
    let mut weights = Vec::new();
    for (name, id) in initializers {
        let (Some(value), key) = (sources[id].constant(), Some(id)) else {
            continue;
        };
        let is_weight = value.dtype().is_floating_point()
            && used.contains(&key)
            && !settings.contains(&key)
            && value.ndim() > 0
            && (in_layer.contains(&key) || value.numel() > 1)
            && (in_layer.contains(&key) && value.ndim() == 1 || !is_mask(value)?);
        if is_weight {
            weights.push((name.into(), Param::new(value.clone())?));
            sources[id] = Source::Weight(weights.len() - 1);
        }
    }
    Ok(weights)
}

fn is_layer(op: &str) -> bool {
    op.ends_with("Normalization")
        || ["Conv", "ConvTranspose", "Gemm", "MatMul", "PRelu"].contains(&op)
}

/// Whether this input of an operator is a statistic, a bound, a scale, a mask or the like.
fn is_setting(op: &str, position: usize) -> bool {
    match op {
        "BatchNormalization" => position >= 3,
        "Attention" => position == 3,
        // The initial state.
        "RNN" | "GRU" | "LSTM" => position == 5 || position == 6,
        // The mean and the deviation that inputs are normalised by.
        "Sub" | "Div" => position == 1,
        "Clip" | "Dropout" | "OneHot" | "Pad" | "Pow" | "Resize" | "RotaryEmbedding"
        | "Upsample" => position >= 1,
        "Equal" | "Greater" | "GreaterOrEqual" | "Less" | "LessOrEqual" | "Range" | "Where" => true,
        _ => false,
    }
}

fn is_mask(value: &Tensor) -> Result<bool> {
    if value.numel() == 0 {
        return Ok(false);
    }
    value.amin(..)?.le(-MASK_MAGNITUDE)?.item()
}
