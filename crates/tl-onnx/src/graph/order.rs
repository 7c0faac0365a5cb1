//! Puts each node after those that it depends on, which not every tool does.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::mem;

use tl_nn::Result;

use crate::error::{Text, bail};
use crate::proto::{GraphProto, NodeProto};

/// Sorts topologically. Nodes that are in order already stay as they are.
pub(super) fn sort(nodes: &mut Vec<NodeProto>) -> Result<()> {
    let producers: HashMap<&str, usize> = (nodes.iter().enumerate())
        .flat_map(|(i, node)| node.output.iter().map(move |name| (name.as_str(), i)))
        .filter(|(name, _)| !name.is_empty())
        .collect();
    let mut missing = vec![0usize; nodes.len()];
    let mut consumers = vec![Vec::new(); nodes.len()];
    for (i, node) in nodes.iter().enumerate() {
        for &producer in names_read(node)
            .iter()
            .filter_map(|name| producers.get(name))
        {
            missing[i] += 1;
            consumers[producer].push(i);
        }
    }
    let mut ready: BinaryHeap<_> = (0..nodes.len())
        .filter(|&i| missing[i] == 0)
        .map(Reverse)
        .collect();
    let mut order = Vec::new();
    while let Some(Reverse(i)) = ready.pop() {
        order.push(i);
        for &consumer in &consumers[i] {
            missing[consumer] -= 1;
            if missing[consumer] == 0 {
                ready.push(Reverse(consumer));
            }
        }
    }
    if let Some(stuck) = missing.iter().position(|&count| count > 0) {
        bail!(
            Format,
            "the graph has a cycle, on which {} depends",
            label(&nodes[stuck])
        );
    }
    *nodes = order
        .into_iter()
        .map(|i| mem::take(&mut nodes[i]))
        .collect();
    Ok(())
}

/// Names a node in messages, by its first output if it has no name.
pub(super) fn label(node: &NodeProto) -> String {
    let name = [&node.name]
        .into_iter()
        .chain(&node.output)
        .find(|name| !name.is_empty());
    format!(
        "{} node \"{}\"",
        Text(&node.op_type),
        Text(name.map_or("", |name| name))
    )
}

/// A node's inputs, and the names that its subgraphs take from outside.
pub(super) fn names_read(node: &NodeProto) -> Vec<&str> {
    let subgraphs = node
        .attribute
        .iter()
        .filter_map(|attribute| attribute.g.as_deref());
    node.input
        .iter()
        .map(String::as_str)
        .chain(subgraphs.flat_map(outer_names))
        .collect()
}

fn outer_names(graph: &GraphProto) -> Vec<&str> {
    let own: HashSet<&str> = (graph.node.iter().flat_map(|node| &node.output))
        .chain(graph.initializer.iter().map(|tensor| &tensor.name))
        .chain(graph.input.iter().map(|input| &input.name))
        .map(String::as_str)
        .collect();
    let outputs = graph.output.iter().map(|output| output.name.as_str());
    let read = graph.node.iter().flat_map(names_read).chain(outputs);
    read.filter(|name| !own.contains(name)).collect()
}
