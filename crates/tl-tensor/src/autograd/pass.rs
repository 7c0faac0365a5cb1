//! One walk back through the graph.

use std::borrow::Cow;
use std::sync::PoisonError;

use tl_kernels::internal::Op;
use tl_mem::internal::{PoolArc, PoolVec};

use super::context::Backward;
use super::gradients::{Gradients, add_gradients};
use super::graph::{Edge, Link, Node, Role};
use super::queue::Queue;
use crate::error::{Result, bail};
use crate::shape::same;
use crate::tensor::Tensor;

/// What a pass does to the graph.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Graph {
    /// It frees what each node saved.
    Release,
    Retain,
    /// It keeps the graph, and adds the ops that compute the gradients.
    Extend,
}

/// The state of one backward pass.
pub(super) struct Pass {
    pub graph: Graph,
    /// The sums so far, for leaves and for the outputs of the nodes in `queue`.
    pub grads: Gradients,
    pub queue: Queue,
    /// The sorted ids of the tensors whose gradients matter, unless all do.
    pub wanted: Option<PoolVec<u64>>,
    /// Which inputs of the node being visited have had their gradient.
    pub given: PoolVec<bool>,
}

impl Pass {
    pub fn new(graph: Graph, wanted: Option<PoolVec<u64>>) -> Result<Self> {
        let mut grads = Gradients::new();
        // Room for the gradients of a net of five layers.
        grads.reserve(12)?;
        Ok(Self {
            graph,
            grads,
            queue: Queue::new(),
            wanted,
            given: PoolVec::new(),
        })
    }

    #[inline]
    pub fn wants(&self, edge: &Edge) -> bool {
        match &self.wanted {
            None => edge.needs_grad(),
            Some(wanted) => edge
                .link
                .id()
                .is_some_and(|id| wanted.binary_search(&id).is_ok()),
        }
    }

    /// Adds `grad` to what `edge` has had so far.
    pub fn send(&mut self, edge: &Edge, mut grad: Tensor) -> Result<()> {
        check_gradient(edge, &grad)?;
        let is_recorded = self.graph == Graph::Extend;
        if !is_recorded {
            grad.link = Link::None;
        }
        self.update(edge, |sum| match sum {
            Some(sum) if is_recorded => sum.try_add(grad),
            Some(sum) => add_gradients(sum, Cow::Owned(grad)),
            None => Ok(grad),
        })
    }

    /// Replaces the gradient that `edge` has had so far, if any, with `change` of it.
    #[inline]
    pub fn update(
        &mut self,
        edge: &Edge,
        change: impl FnOnce(Option<Tensor>) -> Result<Tensor>,
    ) -> Result<()> {
        let Some(id) = edge.link.id() else {
            return Ok(());
        };
        let sum = self.grads.remove(id);
        if let (None, Link::Output(node, _)) = (&sum, &edge.link) {
            self.queue.push(node.clone())?;
        }
        self.grads.insert(id, change(sum)?)
    }

    /// Turns the gradients of a node's outputs into those of its inputs.
    pub fn visit(&mut self, node: &PoolArc<Node>) -> Result<()> {
        let (name, inputs) = (node.op.name(), node.inputs.as_slice());
        self.given.clear();
        inputs.iter().try_for_each(|_| self.given.push(false))?;

        // A split saves nothing, and each of its parts may have a backward pass of its own.
        let (kept, taken);
        let saved = if self.graph != Graph::Release || matches!(node.op, Op::Split { .. }) {
            kept = node.saved.read().unwrap_or_else(PoisonError::into_inner);
            &*kept
        } else {
            taken = node
                .saved
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .take();
            &taken
        };
        let Some(saved) = saved else {
            bail!(
                Autograd,
                "backward: an earlier pass released the graph at `{name}`; use `backward_retain_graph` for all but the last"
            );
        };
        let linked;
        let (derivative, tensors) = if self.graph == Graph::Extend {
            linked = PoolVec::collect(saved.tensors.iter().map(|saved| relinked(node, saved)))?;
            (node.derivatives.recorded, &*linked)
        } else {
            (node.derivatives.fused, &*saved.tensors)
        };
        let custom = saved.custom.as_deref();
        derivative(
            &node.op,
            &mut Backward {
                node,
                tensors,
                custom,
                pass: self,
            },
        )
        .map_err(|error| error.within(format_args!("backward of `{name}`")))?;

        let mut pairs = inputs.iter().zip(self.given.iter());
        match pairs.position(|(input, given)| !given && self.wants(input)) {
            Some(index) => bail!(
                Autograd,
                "backward of `{name}`: no gradient was set for input {index}, which needs one"
            ),
            None => Ok(()),
        }
    }
}

/// A saved tensor, back in the place that it had in the graph.
fn relinked(node: &PoolArc<Node>, (role, tensor): &(Role, Tensor)) -> (Role, Tensor) {
    let mut tensor = tensor.clone();
    tensor.link = match *role {
        Role::Input(index) => node.inputs.as_slice()[index].link.clone(),
        Role::Output(index) if tensor.dtype().is_floating_point() => {
            Link::Output(node.clone(), index as u32)
        }
        _ => Link::None,
    };
    (*role, tensor)
}

fn check_gradient(edge: &Edge, grad: &Tensor) -> Result<()> {
    if !same(&edge.shape, grad.shape()) {
        bail!(
            Shape,
            "expected a gradient of shape {:?}, got {:?}",
            edge.shape,
            grad.shape()
        );
    }
    if edge.dtype != grad.dtype() {
        bail!(
            DType,
            "expected a gradient of dtype {}, got {}",
            edge.dtype,
            grad.dtype()
        );
    }
    Ok(())
}
