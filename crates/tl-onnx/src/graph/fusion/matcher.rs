//! Questions that patterns ask about how a value is computed.

use std::collections::HashMap;

use tl_nn::DType;

use crate::graph::{Graph, Id, Node, Source};
use crate::ops::Spec;

pub(super) struct Matcher<'a> {
    pub nodes: &'a [Node],
    pub producers: &'a HashMap<Id, usize>,
    pub uses: &'a HashMap<Id, usize>,
    pub sources: &'a [Source],
    pub opset: i64,
}

/// The node of each value that is a first output, and how often each value's elements are used.
pub(super) fn index(graph: &Graph) -> (HashMap<Id, usize>, HashMap<Id, usize>) {
    let producers = graph
        .nodes
        .iter()
        .enumerate()
        .filter_map(|(i, node)| Some(((*node.outputs.first()?)?, i)));
    let readers = graph.nodes.iter().filter(|node| !node.reads_only_shapes());
    let mut uses = HashMap::new();
    for id in readers
        .flat_map(Node::reads)
        .chain(graph.outputs.iter().copied())
    {
        *uses.entry(id).or_default() += 1;
    }
    (producers.collect(), uses)
}

/// Whether a number in a file is `exact`, rounded to five digits or more.
pub(super) fn is_near(number: f64, exact: f64) -> bool {
    (number - exact).abs() <= 1e-5 * exact.abs()
}

impl<'a> Matcher<'a> {
    pub fn producer(&self, id: Id) -> Option<&'a Node> {
        Some(&self.nodes[*self.producers.get(&id)?])
    }

    pub fn uses(&self, id: Id) -> usize {
        self.uses.get(&id).copied().unwrap_or(0)
    }

    pub fn is_static(&self, id: Id) -> bool {
        self.sources[id].depends_on().is_empty()
    }

    /// The attributes of the node of `op` that gives `id`.
    pub fn spec(&self, id: Id, op: &str) -> Option<Spec<'a>> {
        let node = self.producer(id).filter(|node| node.op == op)?;
        Some(Spec::new(
            self.opset,
            &node.attributes,
            Vec::new(),
            Vec::new(),
        ))
    }

    /// The inputs of the node of `op` that gives `id`, if it has `N`.
    pub fn inputs<const N: usize>(&self, id: Id, op: &str) -> Option<[Id; N]> {
        let node = self
            .producer(id)
            .filter(|node| node.op == op && node.inputs.len() == N)?;
        node.inputs
            .iter()
            .copied()
            .collect::<Option<Vec<_>>>()?
            .try_into()
            .ok()
    }

    /// The operands of a commutative `op`, in both orders.
    pub fn either_way(&self, id: Id, op: &str) -> impl Iterator<Item = [Id; 2]> + use<> {
        self.inputs(id, op)
            .into_iter()
            .flat_map(|[a, b]| [[a, b], [b, a]])
    }

    /// The value of a constant floating-point scalar.
    pub fn number(&self, id: Id) -> Option<f64> {
        let constant = self.sources[id]
            .constant()
            .filter(|x| x.ndim() == 0 && x.dtype().is_floating_point())?;
        constant.to_dtype(DType::F64).ok()?.item().ok()
    }

    /// `x` and `c`, where `id` is `x + c`.
    pub fn shifted(&self, id: Id) -> Option<(Id, f64)> {
        self.either_way(id, "Add")
            .find_map(|[x, term]| Some((x, self.number(term)?)))
    }

    /// Each `x` and `c` for which `id` is `x · c`, beginning with `id` itself.
    pub fn scaled(&self, id: Id) -> impl Iterator<Item = (Id, f64)> + use<> {
        let product = self
            .either_way(id, "Mul")
            .find_map(|[x, factor]| Some((x, self.number(factor)?)));
        let quotient = self
            .inputs(id, "Div")
            .and_then(|[x, divisor]| Some((x, 1.0 / self.number(divisor)?)));
        [(id, 1.0)].into_iter().chain(product).chain(quotient)
    }

    /// `x`, where `id` is `x · factor`.
    pub fn unscaled(&self, id: Id, factor: f64) -> Option<Id> {
        self.scaled(id)
            .find(|&(_, found)| is_near(found, factor))
            .map(|(x, _)| x)
    }

    /// `x`, where `id` is `Pow(x, exponent)`.
    pub fn base(&self, id: Id, exponent: i32) -> Option<Id> {
        let [x, power] = self.inputs(id, "Pow")?;
        let power = self.sources[power]
            .constant()
            .filter(|power| power.ndim() == 0)?;
        (power.to_dtype(DType::F64).ok()?.item::<f64>().ok()? == f64::from(exponent)).then_some(x)
    }

    pub fn is_square(&self, id: Id, x: Id) -> bool {
        self.base(id, 2) == Some(x) || self.inputs(id, "Mul") == Some([x, x])
    }

    /// The input and the axis of a reduction over one axis, which it keeps.
    pub fn reduced(&self, id: Id, op: &str) -> Option<(Id, i64)> {
        let mut spec = self.spec(id, op)?;
        let (x, axes) = match (self.inputs(id, op), self.inputs(id, op)) {
            (Some([x]), _) => (x, spec.get::<Vec<i64>>("axes")?),
            (_, Some([x, axes])) => (x, vec![self.sources[axes].constant()?.item().ok()?]),
            _ => return None,
        };
        (axes.len() == 1 && spec.get_or("keepdims", true)).then(|| (x, axes[0]))
    }
}
