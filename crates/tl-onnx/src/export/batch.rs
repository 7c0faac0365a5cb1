//! One graph for any batch size, from the graphs of a few sizes.
//!
//! Every size that an op has is a constant input of its node. So the graphs must have the same nodes,
//! and only their constants need a formula.

use std::fmt::Display;

use tl_nn::{DType, Error, Mode, Result, Rng, Tensor, no_grad};

use super::constants::{Batch, Samples};
use super::graph::{Graph, Id, Node, Step, int};
use super::inputs::Inputs;
use crate::error::{Text, error};
use crate::model::Model;

pub(super) fn not_open(cause: impl Display) -> Error {
    error!(
        InvalidArgument,
        "the batch size can't be left open, since {cause}; give `Exporter::input_with_batch_dim` the dimension that is \
         each input's batch, or `None` to fix its sizes"
    )
}

pub(super) fn merge(graphs: Vec<Graph>, sizes: &[usize; 3], inputs: &Inputs) -> Result<Graph> {
    let outputs = graphs[0].outputs.take();
    let lists: Vec<_> = graphs
        .into_iter()
        .map(|graph| graph.steps.into_inner())
        .collect();
    if let Some(other) = (1..lists.len()).find(|&other| !have_same_nodes(&lists[0], &lists[other]))
    {
        let (first, other) = (sizes[0], sizes[other]);
        return Err(not_open(format_args!(
            "the model applies other ops to a batch of {other} than to one of {first}"
        )));
    }
    let merged = Graph::default();
    let (input, dim) = inputs.first_batch().expect("there is a batch");
    let bounds = [int("start", dim as i64), int("end", dim as i64 + 1)];
    let size = merged
        .value(Step::Input(input), DType::I64)
        .op("Shape", &[], &bounds)
        .squeeze(&[0]);
    let batch = Batch {
        size,
        traced: *sizes,
    };
    // Where each step has gone. Constants are merged for the node that reads them.
    let mut places = vec![0; lists[0].len()];
    for (index, step) in lists[0].iter().enumerate() {
        let step = match step {
            Step::Constant(_) => continue,
            Step::Node(node) => Step::Node(merged_node(node, &lists, &places, &batch)?),
            other => other.clone(),
        };
        places[index] = merged.push(step).step;
    }
    merged.outputs.replace(
        outputs
            .iter()
            .map(|id| Id {
                step: places[id.step],
                ..*id
            })
            .collect(),
    );
    Ok(merged)
}

fn have_same_nodes(a: &[Step], b: &[Step]) -> bool {
    let is_same = |pair: (&Step, &Step)| match pair {
        (Step::Input(a), Step::Input(b)) | (Step::Parameter(a), Step::Parameter(b)) => a == b,
        (Step::Constant(_), Step::Constant(_)) => true,
        (Step::Node(a), Step::Node(b)) => a == b,
        _ => false,
    };
    a.len() == b.len() && a.iter().zip(b).all(is_same)
}

fn merged_node(node: &Node, lists: &[Vec<Step>], places: &[usize], batch: &Batch) -> Result<Node> {
    let mut merged = node.clone();
    for (position, id) in merged.inputs.iter_mut().enumerate() {
        let Some(id) = id else { continue };
        let [Step::Constant(a), Step::Constant(b), Step::Constant(c)] =
            [0, 1, 2].map(|list| &lists[list][id.step])
        else {
            id.step = places[id.step];
            continue;
        };
        let samples: Samples = [a.clone()?, b.clone()?, c.clone()?];
        let formula = match (node.op, position) {
            ("Reshape", 1) => batch.new_shape(&samples)?,
            _ => batch.formula(&samples)?,
        };
        let refuse = || {
            let (op, shape, size) = (node.op, samples[0].shape(), batch.traced[0]);
            not_open(format_args!(
                "a constant of {op}, of shape {shape:?} in a batch of {size}, is random or follows that size by no simple rule"
            ))
        };
        *id = formula.ok_or_else(refuse)?.id;
    }
    Ok(merged)
}

/// Refuses a model whose outputs for a batch of `size` aren't the function's, if that takes such a batch.
pub(super) fn check(
    model: &Model,
    function: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    inputs: &Inputs,
    size: usize,
) -> Result<()> {
    let batch = inputs.resized(size)?;
    // Examples are often zeros, on which many wrong graphs are right.
    let rng = &mut Rng::new(0);
    let shake = |x: &Tensor| match x.dtype().is_floating_point() {
        true => x.try_add(Tensor::rand(x.shape(), x.dtype(), rng)?),
        false => Ok(x.clone()),
    };
    let shaken = batch.iter().map(shake).collect::<Result<Vec<_>>>()?;
    [batch, shaken]
        .iter()
        .try_for_each(|batch| compare(model, function, inputs, (batch, size)))
}

fn compare(
    model: &Model,
    function: &dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>,
    inputs: &Inputs,
    (batch, size): (&[Tensor], usize),
) -> Result<()> {
    let Ok(expected) = function(batch) else {
        return Ok(());
    };
    let named: Vec<_> = inputs.names().zip(batch).collect();
    let found = no_grad(|| model.forward_named(&named, &mut Mode::eval())).map_err(|error| {
        not_open(format_args!(
            "the graph fails on a batch of {size} ({error})"
        ))
    })?;
    for (number, (info, found)) in model.outputs().iter().zip(&found).enumerate() {
        if !expected
            .get(number)
            .map_or(Ok(false), |expected| is_near(found, &expected.detach()))?
        {
            let name = Text(info.name());
            return Err(not_open(format_args!(
                "the model computes \"{name}\" in another way for a batch of {size}"
            )));
        }
    }
    Ok(())
}

/// Whether rounding explains the difference.
fn is_near(found: &Tensor, expected: &Tensor) -> Result<bool> {
    if (found.shape(), found.dtype()) != (expected.shape(), expected.dtype()) {
        return Ok(false);
    }
    let tolerance = match found.dtype() {
        DType::F16 | DType::BF16 => 5e-2,
        DType::F32 | DType::F64 => 1e-3,
        _ => 0.0,
    };
    let [found, expected] = [found, expected].map(|x| x.to_dtype(DType::F64)?.to_vec::<f64>());
    let (found, expected) = (found?, expected?);
    let scale = expected
        .iter()
        .filter(|x| x.is_finite())
        .fold(1.0, |largest, x| x.abs().max(largest));
    // A NaN, as of the variance of one sample, may come out as a number in another formula.
    Ok(found
        .iter()
        .zip(&expected)
        .all(|(a, b)| a == b || b.is_nan() || (a - b).abs() <= tolerance * scale))
}
