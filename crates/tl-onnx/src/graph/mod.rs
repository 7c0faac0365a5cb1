//! A checked graph, ready to run: nodes in order, over one table of numbered values.

mod build;
mod eval;
mod fusion;
mod order;
mod unsupported;
mod weights;

use std::collections::{BTreeMap, HashSet};
use std::iter;

use tl_nn::Tensor;

use crate::ops::{Attributes, InputSet, Kernel};
use crate::value_info::ValueInfo;

pub(crate) use build::build;
use fusion::Fused;

/// A value's place in [`Network::sources`]. Those of subgraphs are in the same table.
type Id = usize;

/// All of a model but its weights.
pub(crate) struct Network {
    pub inputs: Vec<ValueInfo>,
    pub outputs: Vec<ValueInfo>,
    pub opset: i64,
    /// How many nodes of each operator the file has.
    pub operators: BTreeMap<&'static str, usize>,
    sources: Vec<Source>,
    graph: Graph,
}

impl Network {
    pub fn node_names(&self) -> Vec<&'static str> {
        self.graph.nodes.iter().map(|node| node.op).collect()
    }
}

/// Where a value comes from.
enum Source {
    /// The model's input of this number.
    Input(usize),
    /// The model's parameter of this number.
    Weight(usize),
    Constant(Tensor),
    /// A node, whose result depends on the values of these inputs.
    Node(InputSet),
}

impl Source {
    /// A value that depends on none is static: it is the same in all calls with the same shapes.
    fn depends_on(&self) -> InputSet {
        match *self {
            Self::Input(number) => InputSet::of(number),
            Self::Node(inputs) => inputs,
            Self::Weight(_) | Self::Constant(_) => InputSet::default(),
        }
    }

    fn constant(&self) -> Option<&Tensor> {
        match self {
            Self::Constant(tensor) => Some(tensor),
            _ => None,
        }
    }
}

#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    outputs: Vec<Id>,
}

struct Node {
    op: &'static str,
    /// Names the node in errors.
    label: String,
    attributes: Attributes,
    inputs: Vec<Option<Id>>,
    outputs: Vec<Option<Id>>,
    action: Action,
    /// The values that nothing needs after this node.
    last_uses: Vec<Id>,
}

enum Action {
    Kernel(Kernel),
    /// What gives the condition, and the branches for true and for false.
    If(Kernel, [Graph; 2]),
    /// One op in place of several nodes.
    Fused(Fused),
}

impl Node {
    fn subgraphs(&self) -> &[Graph] {
        match &self.action {
            Action::If(_, branches) => branches,
            _ => &[],
        }
    }

    fn subgraphs_mut(&mut self) -> &mut [Graph] {
        match &mut self.action {
            Action::If(_, branches) => branches,
            _ => &mut [],
        }
    }

    /// This node, and those of its subgraphs.
    fn with_inner(&self) -> Box<dyn Iterator<Item = &Node> + '_> {
        Box::new(iter::once(self).chain(self.subgraphs().iter().flat_map(Graph::all_nodes)))
    }

    /// Each use of a value by this node or within its subgraphs.
    fn reads(&self) -> impl Iterator<Item = Id> {
        self.with_inner().flat_map(|node| {
            let results = node.subgraphs().iter().flat_map(|graph| &graph.outputs);
            node.inputs.iter().flatten().chain(results).copied()
        })
    }

    fn reads_only_shapes(&self) -> bool {
        matches!(self.op, "Shape" | "Size")
    }
}

impl Graph {
    fn all_nodes(&self) -> impl Iterator<Item = &Node> {
        self.nodes.iter().flat_map(Node::with_inner)
    }

    /// Drops the nodes that no output needs, and notes where each value can be freed.
    fn prune(&mut self) {
        let own: HashSet<Id> = self
            .all_nodes()
            .flat_map(|node| &node.outputs)
            .flatten()
            .copied()
            .collect();
        let mut needed: HashSet<Id> = self.outputs.iter().copied().collect();
        self.nodes.reverse();
        self.nodes.retain_mut(|node| {
            for output in &mut node.outputs {
                output.take_if(|id| !needed.contains(id));
            }
            if node.outputs.iter().all(Option::is_none) {
                return false;
            }
            node.subgraphs_mut().iter_mut().for_each(Graph::prune);
            node.last_uses = node
                .reads()
                .filter(|&id| needed.insert(id) && own.contains(&id))
                .collect();
            true
        });
        self.nodes.reverse();
    }
}
