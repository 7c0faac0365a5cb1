//! Softmax, layer norm and RMS norm.

use tl_nn::{Result, Tensor};

use super::matcher::Matcher;
use super::{Fused, Match};
use crate::graph::{Action, Id};
use crate::ops::Norm;

/// A norm over one axis, which needn't be the last.
#[derive(Clone, Copy)]
pub(in crate::graph) struct AxisNorm {
    norm: Norm,
    axis: i64,
}

impl AxisNorm {
    fn matched(self, inputs: Vec<Id>) -> Match {
        Match(
            if self.norm.is_centered {
                "layer_norm"
            } else {
                "rms_norm"
            },
            Fused::Norm(self),
            inputs,
        )
    }

    pub fn run(
        &self,
        x: &Tensor,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let last = x.ndim().saturating_sub(1);
        if self.axis == -1 || self.axis == last as i64 {
            return self.norm.apply(x, last, weight, bias);
        }
        let normalised = self
            .norm
            .apply(&x.transpose(self.axis, last)?, last, None, None)?;
        Norm::scale_and_shift(normalised.transpose(self.axis, last)?, weight, bias)
    }
}

/// `x`, where `id` is `x` less its reduction along `axis`.
fn less_reduction(graph: &Matcher, id: Id, op: &str, axis: i64) -> Option<Id> {
    let [x, reduced] = graph.inputs(id, "Sub")?;
    (graph.reduced(reduced, op)? == (x, axis)).then_some(x)
}

/// `exp(x) / Σ exp(x)`, where the largest may have been subtracted from `x`.
pub(super) fn softmax(graph: &Matcher, output: Id) -> Option<Match> {
    let [powers, total] = graph.inputs(output, "Div")?;
    let (_, axis) = graph
        .reduced(total, "ReduceSum")
        .filter(|&(summed, _)| summed == powers)?;
    let [shifted] = graph.inputs(powers, "Exp")?;
    let x = less_reduction(graph, shifted, "ReduceMax", axis).unwrap_or(shifted);
    Some(Match("softmax", Fused::Softmax(axis), vec![x]))
}

/// `x` and `y`, where `id` is `x / y`.
fn quotient(graph: &Matcher, id: Id) -> Option<[Id; 2]> {
    let inverted = |id| match graph.inputs(id, "Div") {
        Some([one, y]) => (graph.number(one)? == 1.0).then_some(y),
        None => graph.inputs(id, "Reciprocal").map(|[y]| y),
    };
    let product = || {
        graph
            .either_way(id, "Mul")
            .find_map(|[x, inverse]| Some([x, inverted(inverse)?]))
    };
    graph.inputs(id, "Div").or_else(product)
}

/// `d / √(mean(d²) + eps)`, where `d` may be `x − mean(x)`.
pub(super) fn normalised(graph: &Matcher, output: Id) -> Option<Match> {
    let [deviation, root] = quotient(graph, output)?;
    let (mean_square, eps) = graph.shifted(graph.inputs::<1>(root, "Sqrt")?[0])?;
    let (square, axis) = graph.reduced(mean_square, "ReduceMean")?;
    let centered = less_reduction(graph, deviation, "ReduceMean", axis);
    // Some exporters subtract the mean twice.
    let squared = graph.base(square, 2).unwrap_or(deviation);
    let is_same = squared == deviation
        || centered.is_some() && less_reduction(graph, squared, "ReduceMean", axis) == centered;
    let norm = AxisNorm {
        norm: Norm {
            eps,
            is_centered: centered.is_some(),
        },
        axis,
    };
    (is_same && graph.is_square(square, squared) && eps >= 0.0)
        .then(|| norm.matched(vec![centered.unwrap_or(deviation)]))
}

/// A fused norm times its weight, or that plus its bias.
pub(super) fn weighted(graph: &Matcher, output: Id) -> Option<Match> {
    [("Mul", 1), ("Add", 2)]
        .into_iter()
        .find_map(|(op, count)| {
            graph
                .either_way(output, op)
                .find_map(|[normalised, param]| {
                    let node = graph.producer(normalised)?;
                    let Action::Fused(Fused::Norm(norm)) = node.action else {
                        return None;
                    };
                    let inputs = node.inputs.iter().flatten().copied().chain([param]);
                    let joins = node.inputs.len() == count
                        && graph.is_static(param)
                        && graph.uses(normalised) == 1;
                    joins.then(|| norm.matched(inputs.collect()))
                })
        })
}
