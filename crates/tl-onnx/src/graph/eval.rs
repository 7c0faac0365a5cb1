//! Runs a graph node by node, with ordinary tensor ops.

use std::cell::Cell;

use tl_nn::{Mode, Param, Result, Tensor};

use super::{Action, Graph, Id, Network, Node, Source};
use crate::error::{bail, within};
use crate::ops::{Call, Input, InputSet};

/// A view takes no memory, so without this limit a small file could ask for a sum that never ends.
const MAX_ELEMENTS: u64 = 1 << 32;

impl Network {
    /// The outputs for `inputs`, which have been checked and are in the model's order.
    ///
    /// `steering` collects the inputs whose values decided which ops ran.
    pub fn eval(
        &self,
        inputs: &[&Tensor],
        weights: &[(String, Param)],
        mode: &mut Mode<'_>,
        steering: &Cell<InputSet>,
    ) -> Result<Vec<Tensor>> {
        let computed = vec![None; self.sources.len()];
        let outputs = Values {
            sources: &self.sources,
            inputs,
            weights,
            computed,
            steering,
        }
        .run(&self.graph, mode)?;
        for (output, info) in outputs.iter().zip(&self.outputs) {
            if output.dtype() != info.dtype() {
                bail!(
                    DType,
                    "the model declares the output {info}, but computes {}",
                    output.dtype()
                );
            }
        }
        outputs.iter().map(Tensor::contiguous).collect()
    }
}

struct Values<'a> {
    sources: &'a [Source],
    inputs: &'a [&'a Tensor],
    weights: &'a [(String, Param)],
    computed: Vec<Option<Tensor>>,
    steering: &'a Cell<InputSet>,
}

impl Values<'_> {
    fn get(&self, id: Id) -> &Tensor {
        match &self.sources[id] {
            Source::Input(number) => self.inputs[*number],
            Source::Weight(number) => &self.weights[*number].1,
            Source::Constant(tensor) => tensor,
            Source::Node(_) => self.computed[id].as_ref().expect("nodes are in order"),
        }
    }

    fn run(&mut self, graph: &Graph, mode: &mut Mode<'_>) -> Result<Vec<Tensor>> {
        for node in &graph.nodes {
            let results = self.run_node(node, mode)?;
            for (output, result) in node.outputs.iter().zip(results) {
                check_size(&result).map_err(within(&node.label))?;
                if let Some(id) = *output {
                    self.computed[id] = Some(result);
                }
            }
            for &id in &node.last_uses {
                self.computed[id] = None;
            }
        }
        Ok(graph
            .outputs
            .iter()
            .map(|&id| self.get(id).clone())
            .collect())
    }

    fn run_node(&mut self, node: &Node, mode: &mut Mode<'_>) -> Result<Vec<Tensor>> {
        let input = |id: Id| Input {
            tensor: self.get(id),
            depends_on: self.sources[id].depends_on(),
        };
        let inputs: Vec<_> = node.inputs.iter().map(|id| id.map(input)).collect();
        let mut call = Call {
            inputs: &inputs,
            rng: mode.rng(),
            steering: self.steering,
        };
        let results = match &node.action {
            Action::Kernel(kernel) | Action::If(kernel, _) => kernel(&mut call),
            Action::Fused(fused) => fused.run(&call).map(|result| vec![result]),
        };
        let results = results.map_err(within(&node.label))?;
        match node.subgraphs() {
            [if_true, if_false] => self.run(
                if results[0].item()? {
                    if_true
                } else {
                    if_false
                },
                mode,
            ),
            _ => Ok(results),
        }
    }
}

fn check_size(value: &Tensor) -> Result<()> {
    let span: u64 = value
        .shape()
        .iter()
        .map(|&size| size.max(1) as u64)
        .product();
    if span > MAX_ELEMENTS {
        bail!(
            OutOfMemory,
            "its result has the shape {:?}, and a value may have {MAX_ELEMENTS} elements",
            value.shape()
        );
    }
    Ok(())
}
