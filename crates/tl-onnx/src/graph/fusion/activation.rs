//! GELU, SiLU and hard swish, which are each `x` times a gate.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use tl_nn::{Result, Tensor};

use super::matcher::{Matcher, is_near};
use super::{Fused, Match};
use crate::graph::Id;
use crate::ops::is_hard_sigmoid;

struct Gated {
    name: &'static str,
    function: fn(&Tensor) -> Result<Tensor>,
    /// The constant factor, which may be applied anywhere in the product.
    factor: f64,
    /// The input of the gate that gives a value, if it is this one.
    gate: fn(&Matcher, Id) -> Option<Id>,
}

#[rustfmt::skip]
const ACTIVATIONS: [Gated; 5] = [
    Gated { name: "gelu", function: Tensor::gelu, factor: 0.5, gate: erf_gate },
    Gated { name: "gelu_tanh", function: Tensor::gelu_tanh, factor: 0.5, gate: tanh_gate },
    Gated { name: "silu", function: Tensor::silu, factor: 1.0, gate: sigmoid_gate },
    Gated { name: "hardswish", function: Tensor::hardswish, factor: 1.0, gate: hard_sigmoid_gate },
    Gated { name: "hardswish", function: Tensor::hardswish, factor: 1.0 / 6.0, gate: relu6_gate },
];

pub(super) fn gated(graph: &Matcher, output: Id) -> Option<Match> {
    for (product, outer) in graph.scaled(output) {
        for [left, right] in graph.either_way(product, "Mul") {
            for (x, first) in graph.scaled(left) {
                for (gate, second) in graph.scaled(right) {
                    let matches = |known: &&Gated| {
                        is_near(outer * first * second, known.factor)
                            && (known.gate)(graph, gate) == Some(x)
                    };
                    if let Some(found) = ACTIVATIONS.iter().find(matches) {
                        return Some(Match(
                            found.name,
                            Fused::Activation(found.function),
                            vec![x],
                        ));
                    }
                }
            }
        }
    }
    None
}

/// `x`, where `id` is `1 + op(x)`.
fn one_plus(graph: &Matcher, id: Id, op: &str) -> Option<Id> {
    let (result, _) = graph.shifted(id).filter(|&(_, term)| term == 1.0)?;
    graph.inputs(result, op).map(|[x]| x)
}

/// `1 + erf(x / √2)`
fn erf_gate(graph: &Matcher, gate: Id) -> Option<Id> {
    graph.unscaled(one_plus(graph, gate, "Erf")?, FRAC_1_SQRT_2)
}

/// `1 + tanh(√(2/π) · (x + 0.044715 x³))`
fn tanh_gate(graph: &Matcher, gate: Id) -> Option<Id> {
    let sum = graph.unscaled(
        one_plus(graph, gate, "Tanh")?,
        FRAC_2_SQRT_PI * FRAC_1_SQRT_2,
    )?;
    graph.either_way(sum, "Add").find_map(|[x, term]| {
        let cube = graph.unscaled(term, 0.044715)?;
        let is_product = graph
            .either_way(cube, "Mul")
            .any(|[one, square]| one == x && graph.is_square(square, x));
        (is_product || graph.base(cube, 3) == Some(x)).then_some(x)
    })
}

fn sigmoid_gate(graph: &Matcher, gate: Id) -> Option<Id> {
    graph.inputs(gate, "Sigmoid").map(|[x]| x)
}

fn hard_sigmoid_gate(graph: &Matcher, gate: Id) -> Option<Id> {
    let [x] = graph.inputs(gate, "HardSigmoid")?;
    is_hard_sigmoid(&mut graph.spec(gate, "HardSigmoid")?).then_some(x)
}

/// `clip(x + 3, 0, 6)`
fn relu6_gate(graph: &Matcher, gate: Id) -> Option<Id> {
    let [sum, low, high] = graph.inputs(gate, "Clip")?;
    let (x, term) = graph.shifted(sum)?;
    ([term, graph.number(low)?, graph.number(high)?] == [3.0, 0.0, 6.0]).then_some(x)
}
