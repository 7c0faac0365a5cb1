//! Finds the ops that exporters spell out in smaller ones.
//!
//! A match replaces its last node with one that reads the pattern's inputs, and the nodes between are
//! then pruned. Shapes are unknown at load, so each fused op can also compute the general case.

mod activation;
mod attention;
mod matcher;
mod norm;

use tl_nn::{Result, Tensor};

use super::{Action, Graph, Id, Source};
use crate::ops::{Call, affine};
use attention::Attention;
use matcher::Matcher;
use norm::AxisNorm;

pub(super) enum Fused {
    /// `x`
    Activation(fn(&Tensor) -> Result<Tensor>),
    /// `x`, along this axis.
    Softmax(i64),
    /// `x, (weight), (bias)`
    Norm(AxisNorm),
    /// `x, rhs, bias`
    Linear,
    /// `query, transposed key, value`, and then what the steps need.
    Attention(Attention),
}

/// What computes a value in one op, with a name for it, and from which inputs.
struct Match(&'static str, Fused, Vec<Id>);

type Pattern = fn(&Matcher, Id) -> Option<Match>;

/// The second round counts the uses of values anew, to be sure that no product is computed twice.
const ROUNDS: [&[Pattern]; 2] = [
    &[
        activation::gated,
        norm::softmax,
        norm::normalised,
        norm::weighted,
    ],
    &[attention::attention, linear],
];

pub(super) fn fuse(graph: &mut Graph, sources: &[Source], opset: i64) {
    for branch in graph.nodes.iter_mut().flat_map(|node| node.subgraphs_mut()) {
        fuse(branch, sources, opset);
    }
    for patterns in ROUNDS {
        let (producers, uses) = matcher::index(graph);
        for i in 0..graph.nodes.len() {
            let [Some(output)] = graph.nodes[i].outputs[..] else {
                continue;
            };
            let matcher = Matcher {
                nodes: &graph.nodes,
                producers: &producers,
                uses: &uses,
                sources,
                opset,
            };
            if let Some(Match(name, fused, inputs)) = patterns
                .iter()
                .find_map(|pattern| pattern(&matcher, output))
            {
                let node = &mut graph.nodes[i];
                (node.op, node.action) = (name, Action::Fused(fused));
                node.inputs = inputs.into_iter().map(Some).collect();
            }
        }
        graph.prune();
    }
}

fn linear(graph: &Matcher, output: Id) -> Option<Match> {
    graph.either_way(output, "Add").find_map(|[product, bias]| {
        let [x, rhs] = graph.inputs(product, "MatMul")?;
        let is_layer = graph.is_static(rhs) && graph.is_static(bias) && graph.uses(product) == 1;
        is_layer.then(|| Match("linear", Fused::Linear, vec![x, rhs, bias]))
    })
}

impl Fused {
    pub fn run(&self, call: &Call) -> Result<Tensor> {
        let x = call.input(0);
        match self {
            Self::Activation(f) => f(x),
            Self::Softmax(axis) => x.softmax(*axis),
            Self::Norm(norm) => norm.run(x, call.optional(1), call.optional(2)),
            Self::Linear => affine(x, call.input(1), true, call.optional(2)),
            Self::Attention(attention) => attention.run(call),
        }
    }
}
