//! `softmax(query · keyᵀ) · value`, with scales and masks between the products.

use tl_nn::{
    AttentionOptions, DType, ErrorKind, Mode, Result, Tensor, scaled_dot_product_attention,
};

use super::matcher::Matcher;
use super::{Fused, Match};
use crate::graph::{Action, Id};
use crate::ops::{Call, SoftmaxAxis};

/// The most steps between two of the pattern's products and its softmax.
const MAX_STEPS: usize = 6;
/// Adding a number this low absorbs any score, so it is the same as replacing the score.
const ABSORBS: f64 = -1e20;

/// Each `usize` is the place of one of the fused node's inputs.
#[derive(Clone, Copy)]
enum Step {
    Mul(usize),
    Div(usize),
    Add(usize),
    /// Keeps the values where the condition is `keeps_if`, and has the next input elsewhere.
    Where {
        condition: usize,
        keeps_if: bool,
    },
    Cast(DType),
    /// Zeroes the rows in which every key is hidden.
    ZeroNan,
}

/// The steps that each of these goes through, in order.
pub(in crate::graph) struct Attention {
    query: Vec<Step>,
    key: Vec<Step>,
    scores: Vec<Step>,
    softmax: SoftmaxAxis,
    weights: Vec<Step>,
}

pub(super) fn attention(graph: &Matcher, output: Id) -> Option<Match> {
    let [weights, value] = graph.inputs(output, "MatMul")?;
    let mut walk = Walk {
        graph,
        inputs: vec![value; 3],
    };
    let (probabilities, weights) = walk.back(weights, Walk::after_softmax);
    let node = graph.producer(probabilities)?;
    let softmax = match node.action {
        Action::Fused(Fused::Softmax(axis)) => SoftmaxAxis {
            axis,
            flattens: false,
        },
        _ => SoftmaxAxis::new(&mut graph.spec(probabilities, "Softmax")?),
    };
    let (product, scores) = walk.back(node.inputs[0]?, Walk::before_softmax);
    let [query, key] = graph.inputs(product, "MatMul")?;
    let (query_input, query) = walk.back(query, Walk::scale);
    let (key_input, key) = walk.back(key, Walk::scale);
    walk.inputs[..2].copy_from_slice(&[query_input, key_input]);
    let own_uses = if matches!(weights.first(), Some(Step::ZeroNan)) {
        2
    } else {
        1
    };
    let is_private = graph.uses(product) == 1 && graph.uses(probabilities) == own_uses;
    let attention = Attention {
        query,
        key,
        scores,
        softmax,
        weights,
    };
    is_private.then_some(Match("attention", Fused::Attention(attention), walk.inputs))
}

/// Follows values back through steps, and collects the inputs of those.
struct Walk<'a> {
    graph: &'a Matcher<'a>,
    inputs: Vec<Id>,
}

impl Walk<'_> {
    /// Where a chain of steps that ends in `id` begins, and those steps.
    fn back(
        &mut self,
        mut id: Id,
        step: fn(&mut Self, Id) -> Option<(Id, Step)>,
    ) -> (Id, Vec<Step>) {
        let mut steps = Vec::new();
        while steps.len() < MAX_STEPS && self.graph.uses(id) == 1 {
            let Some((earlier, step)) = step(self, id) else {
                break;
            };
            steps.insert(0, step);
            id = earlier;
        }
        (id, steps)
    }

    fn input(&mut self, id: Id) -> usize {
        self.inputs.push(id);
        self.inputs.len() - 1
    }

    fn scale(&mut self, id: Id) -> Option<(Id, Step)> {
        let graph = self.graph;
        // A scale may be computed from shapes, so its value is known only in a call.
        let is_scale = |&[x, factor]: &[Id; 2]| graph.is_static(factor) && !graph.is_static(x);
        match graph.either_way(id, "Mul").find(is_scale) {
            Some([x, factor]) => Some((x, Step::Mul(self.input(factor)))),
            None => graph
                .inputs(id, "Div")
                .filter(is_scale)
                .map(|[x, divisor]| (x, Step::Div(self.input(divisor)))),
        }
    }

    fn cast(&mut self, id: Id) -> Option<(Id, Step)> {
        let [x] = self.graph.inputs(id, "Cast")?;
        Some((x, Step::Cast(self.graph.spec(id, "Cast")?.dtype("to")?)))
    }

    fn before_softmax(&mut self, id: Id) -> Option<(Id, Step)> {
        let graph = self.graph;
        if let Some([scores, mask]) = graph
            .either_way(id, "Add")
            .find(|&[x, _]| follows_product(graph, x, MAX_STEPS))
        {
            return Some((scores, Step::Add(self.input(mask))));
        }
        if let Some([condition, if_true, if_false]) = graph.inputs(id, "Where") {
            let keeps_if = graph.is_static(if_false);
            let (scores, fill) = if keeps_if {
                (if_true, if_false)
            } else {
                (if_false, if_true)
            };
            let condition = self.input(condition);
            self.input(fill);
            return Some((
                scores,
                Step::Where {
                    condition,
                    keeps_if,
                },
            ));
        }
        self.scale(id).or_else(|| self.cast(id))
    }

    fn after_softmax(&mut self, id: Id) -> Option<(Id, Step)> {
        let Some([is_nan, zero, x]) = self.graph.inputs(id, "Where") else {
            return self.cast(id);
        };
        (self.graph.inputs(is_nan, "IsNaN")? == [x] && self.graph.number(zero)? == 0.0)
            .then_some((x, Step::ZeroNan))
    }
}

/// Tells the scores from a mask.
fn follows_product(graph: &Matcher, id: Id, steps: usize) -> bool {
    let Some(node) = graph
        .producer(id)
        .filter(|_| steps > 0 && graph.uses(id) == 1)
    else {
        return false;
    };
    let is_step = matches!(node.op, "Add" | "Mul" | "Div" | "Where" | "Cast");
    node.op == "MatMul"
        || is_step
            && node
                .inputs
                .iter()
                .flatten()
                .any(|&id| follows_product(graph, id, steps - 1))
}

impl Step {
    fn apply(self, x: Tensor, call: &Call) -> Result<Tensor> {
        match self {
            Self::Mul(factor) => x.try_mul(call.input(factor)),
            Self::Div(divisor) => x.try_div(call.input(divisor)),
            Self::Add(term) => x.try_add(call.input(term)),
            Self::Where {
                condition,
                keeps_if: true,
            } => call
                .input(condition)
                .where_cond(x, call.input(condition + 1)),
            Self::Where {
                condition,
                keeps_if: false,
            } => call
                .input(condition)
                .where_cond(call.input(condition + 1), x),
            Self::Cast(dtype) => x.to_dtype(dtype),
            Self::ZeroNan => x.masked_fill(&x.isnan()?, 0),
        }
    }
}

impl Attention {
    pub fn run(&self, call: &Call) -> Result<Tensor> {
        if let Some(result) = self.in_one_op(call)? {
            return Ok(result);
        }
        let through = |x: &Tensor, steps: &[Step]| {
            steps
                .iter()
                .try_fold(x.clone(), |x, step| step.apply(x, call))
        };
        let product =
            through(call.input(0), &self.query)?.matmul(&through(call.input(1), &self.key)?)?;
        let weights = self
            .softmax
            .apply(&through(&product, &self.scores)?, |x, dim| x.softmax(dim))?;
        through(&weights, &self.weights)?.matmul(call.input(2))
    }

    /// None unless the steps come down to one scale and one additive mask.
    fn in_one_op(&self, call: &Call) -> Result<Option<Tensor>> {
        let [query, key, value] = [0, 1, 2].map(|i| call.input(i));
        let rank = query.ndim();
        let is_last = self.softmax.axis == -1 || self.softmax.axis == rank as i64 - 1;
        if !is_last || rank < 2 || key.ndim() != rank || value.ndim() != rank {
            return Ok(None);
        }
        let number = |index: usize| {
            Ok::<_, tl_nn::Error>(
                call.static_number(index)?
                    .filter(|_| call.input(index).ndim() <= rank),
            )
        };
        let (mut scale, mut mask) = (1.0, None::<Tensor>);
        for &step in [&self.query, &self.key, &self.scores, &self.weights]
            .into_iter()
            .flatten()
        {
            match step {
                Step::Mul(index) | Step::Div(index) => match (number(index)?, &mask) {
                    (Some(x), None) => {
                        scale *= if matches!(step, Step::Mul(_)) {
                            x
                        } else {
                            1.0 / x
                        }
                    }
                    _ => return Ok(None),
                },
                Step::Add(term) if mask.is_none() => mask = Some(call.input(term).clone()),
                Step::Where { condition, .. }
                    if !number(condition + 1)?.is_some_and(|fill| fill <= ABSORBS) =>
                {
                    return Ok(None);
                }
                Step::Add(_) | Step::Where { .. } => {
                    let so_far = mask.map_or_else(|| Tensor::zeros([], query.dtype()), Ok)?;
                    mask = Some(step.apply(so_far, call)?);
                }
                Step::Cast(dtype) if dtype != query.dtype() => return Ok(None),
                Step::Cast(_) | Step::ZeroNan => {}
            }
        }
        let options = AttentionOptions::new()
            .scale(scale)
            .attn_mask(mask.as_ref());
        match scaled_dot_product_attention(
            query,
            &key.transpose(-1, -2)?,
            value,
            options,
            &mut Mode::eval(),
        ) {
            // For one, the mask may be larger than the scores.
            Err(error) if error.kind() != ErrorKind::OutOfMemory => Ok(None),
            result => result.map(Some),
        }
    }
}
