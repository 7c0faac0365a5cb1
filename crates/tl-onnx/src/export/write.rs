//! A graph as the messages of a file.

use std::collections::{BTreeMap, HashMap};

use prost::Message;
use tl_nn::{Result, Tensor};
use tl_tensor::internal::Trace;

use super::graph::{Graph, Id, Step, attribute};
use crate::file::{code_of, encode_tensor};
use crate::proto::{
    AttributeProto, DimensionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto,
    StringStringEntryProto, TensorShapeProto, TensorTypeProto, TypeProto, ValueInfoProto,
};

const OPSET: i64 = 18;
/// The oldest that has the opset.
const IR_VERSION: i64 = 8;

/// What a file has beside the graph.
pub(super) struct File<'a> {
    pub inputs: Vec<&'a str>,
    pub outputs: Vec<String>,
    pub parameters: &'a [(String, Tensor)],
    pub metadata: &'a BTreeMap<String, String>,
}

impl File<'_> {
    /// The `traces`, each with its batch size, tell the shapes of the inputs and outputs.
    pub fn proto(&self, graph: &Graph, traces: &[(usize, &Trace)]) -> Result<ModelProto> {
        let mut proto = self.nodes(graph)?;
        for (number, name) in self.inputs.iter().enumerate() {
            proto.input.push(declared(name, traces, &|_| number)?);
        }
        for (number, name) in self.outputs.iter().enumerate() {
            proto
                .output
                .push(declared(name, traces, &|trace| trace.outputs[number])?);
        }
        let entry = |(key, value): (&String, &String)| StringStringEntryProto {
            key: key.clone(),
            value: value.clone(),
        };
        Ok(ModelProto {
            ir_version: IR_VERSION,
            producer_name: "torch-lite".into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph: Some(proto),
            opset_import: vec![OperatorSetIdProto {
                domain: String::new(),
                version: OPSET,
            }],
            metadata_props: self.metadata.iter().map(entry).collect(),
            ..ModelProto::default()
        })
    }

    /// Leaves out the steps that are unused, or that repeat an earlier one.
    fn nodes(&self, graph: &Graph) -> Result<GraphProto> {
        let (steps, outputs) = (graph.steps.borrow(), graph.outputs.borrow());
        let mut proto = GraphProto {
            name: "model".into(),
            ..GraphProto::default()
        };
        let (mut names, mut written) = (Vec::<Vec<String>>::new(), HashMap::new());
        for (index, (step, is_used)) in steps.iter().zip(used_steps(&steps, &outputs)).enumerate() {
            let mut add = |mut node: NodeProto, count: usize| {
                let output = outputs.iter().position(|id| id.step == index);
                let results = written
                    .entry((node.encode_to_vec(), count, output))
                    .or_insert_with(|| {
                        node.name = format!("/{}_{}", node.op_type, proto.node.len());
                        node.output = match output {
                            Some(number) => vec![self.outputs[number].clone()],
                            None => (0..count)
                                .map(|number| format!("{}:{number}", node.name))
                                .collect(),
                        };
                        let results = node.output.clone();
                        proto.node.push(node);
                        results
                    });
                results.clone()
            };
            names.push(match step {
                _ if !is_used => Vec::new(),
                Step::Input(number) => vec![self.inputs[*number].into()],
                Step::Parameter(number) => {
                    let (name, value) = &self.parameters[*number];
                    proto.initializer.push(encode_tensor(name, value)?);
                    vec![name.clone()]
                }
                // An initializer would be taken for a weight.
                Step::Constant(value) => add(constant(&value.clone()?)?, 1),
                Step::Node(node) => {
                    let name = |id: &Option<Id>| {
                        id.map_or(String::new(), |id| names[id.step][id.output].clone())
                    };
                    let (input, attribute) = (
                        node.inputs.iter().map(name).collect(),
                        node.attributes.clone(),
                    );
                    add(
                        NodeProto {
                            op_type: node.op.into(),
                            input,
                            attribute,
                            ..NodeProto::default()
                        },
                        node.outputs,
                    )
                }
            });
        }
        Ok(proto)
    }
}

fn used_steps(steps: &[Step], outputs: &[Id]) -> Vec<bool> {
    let mut is_used = vec![false; steps.len()];
    outputs.iter().for_each(|id| is_used[id.step] = true);
    for (index, step) in steps.iter().enumerate().rev() {
        if let (Step::Node(node), true) = (step, is_used[index]) {
            node.inputs
                .iter()
                .flatten()
                .for_each(|id| is_used[id.step] = true);
        }
    }
    is_used
}

fn constant(value: &Tensor) -> Result<NodeProto> {
    let t = Some(Box::new(encode_tensor("", value)?));
    let value = AttributeProto {
        t,
        ..attribute("value", AttributeProto::TENSOR)
    };
    Ok(NodeProto {
        op_type: "Constant".into(),
        attribute: vec![value],
        ..NodeProto::default()
    })
}

/// The dtype and shape of the value that `find` picks from each trace.
fn declared(
    name: &str,
    traces: &[(usize, &Trace)],
    find: &dyn Fn(&Trace) -> usize,
) -> Result<ValueInfoProto> {
    let values: Vec<_> = traces
        .iter()
        .map(|&(batch, trace)| (batch, &trace.values[find(trace)]))
        .collect();
    let first = values[0].1;
    let size = |dim: usize| {
        let is_fixed = values
            .iter()
            .all(|(_, value)| value.shape.get(dim) == first.shape.get(dim));
        let is_batch = values
            .iter()
            .all(|(batch, value)| value.shape.get(dim) == Some(batch));
        DimensionProto {
            dim_value: is_fixed.then_some(first.shape[dim] as i64),
            dim_param: (is_batch && !is_fixed).then(|| "batch".into()),
        }
    };
    let shape = Some(TensorShapeProto {
        dim: (0..first.shape.len()).map(size).collect(),
    });
    let tensor_type = Some(TensorTypeProto {
        elem_type: code_of(first.dtype)?,
        shape,
    });
    Ok(ValueInfoProto {
        name: name.into(),
        r#type: Some(TypeProto {
            tensor_type,
            ..TypeProto::default()
        }),
    })
}
