//! The backward pass.

use std::borrow::Cow;
use std::sync::PoisonError;

use tl_kernels::internal::Op;
use tl_mem::internal::{PoolArc, PoolVec};

use super::gradients::{Gradients, add_gradients};
use super::graph::{Edge, Link, Node, Role, Saved};
use super::no_grad;
use crate::create::filled;
use crate::dtype::{DType, Value};
use crate::error::{Result, bail};
use crate::kernels::reduce::sum_to_shape;
use crate::shape::same;
use crate::tensor::Tensor;

impl Tensor {
    /// The gradient of this one-element tensor with respect to every leaf that it depends on.
    ///
    /// What the graph saved is released on the way, so it can't be differentiated again; see
    /// [`backward_retain_graph`](Self::backward_retain_graph).
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[1.0f64, 2.0], [2])?.requires_grad()?;
    /// let grads = (&x * &x).sum_all()?.backward()?;
    /// assert_eq!(grads.get(&x).unwrap().to_vec::<f64>()?, [2.0, 4.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn backward(&self) -> Result<Gradients> {
        differentiate(self, None, false)
    }

    /// As [`backward`](Self::backward), for a tensor of any shape whose own gradient is `grad`.
    pub fn backward_with(&self, grad: &Tensor) -> Result<Gradients> {
        differentiate(self, Some(grad), false)
    }

    /// As [`backward`](Self::backward), or [`backward_with`](Self::backward_with) if given a `grad`,
    /// but keeps the graph for another pass.
    pub fn backward_retain_graph(&self, grad: Option<&Tensor>) -> Result<Gradients> {
        differentiate(self, grad, true)
    }
}

fn differentiate(root: &Tensor, grad: Option<&Tensor>, retain: bool) -> Result<Gradients> {
    if !root.tracks_grad() {
        bail!(
            Autograd,
            "backward: the tensor depends on no leaf; call `requires_grad` on an input, and compute outside `no_grad`"
        );
    }
    let (shape, dtype) = (root.shape(), root.dtype());
    let grad = match grad {
        Some(grad) => grad.detach(),
        None if root.numel() == 1 => filled("backward", shape, Value::Int(1), dtype)?,
        None => bail!(
            Shape,
            "backward: expected one element, got shape {shape:?}; reduce it, or use `backward_with`"
        ),
    };
    let edge = Edge::to(Some(root));
    check_gradient(&edge, &grad).map_err(|error| error.within("backward"))?;

    let mut pass = Pass {
        grads: Gradients::new(),
        queue: Queue(PoolVec::new()),
        given: PoolVec::new(),
    };
    // Room for the gradients of a net of five layers.
    pass.grads.reserve(12)?;
    pass.send(&edge, grad)?;
    no_grad(|| {
        let mut last = None;
        while let Some(node) = pass.queue.pop() {
            // A node is queued once for each of its outputs that has a gradient.
            if last.replace(node.id) != Some(node.id) {
                pass.visit(&node, retain)?;
            }
        }
        Ok(pass.grads)
    })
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

/// The state of one backward pass.
struct Pass {
    /// The sums so far, for leaves and for the nodes in `queue`.
    grads: Gradients,
    queue: Queue,
    /// Which inputs of the node being visited have had their gradient.
    given: PoolVec<bool>,
}

impl Pass {
    fn send(&mut self, edge: &Edge, mut grad: Tensor) -> Result<()> {
        grad.link = Link::None;
        self.update(edge, |sum| match sum {
            Some(sum) => add_gradients(sum, Cow::Owned(grad)),
            None => Ok(grad),
        })
    }

    /// Replaces the gradient that `edge` has had so far, if any, with `change` of it.
    #[inline]
    fn update(
        &mut self,
        edge: &Edge,
        change: impl FnOnce(Option<Tensor>) -> Result<Tensor>,
    ) -> Result<()> {
        let id = match &edge.link {
            Link::None => return Ok(()),
            Link::Leaf(leaf) => leaf.0,
            Link::Output(node, index) => node.id + u64::from(*index),
        };
        let sum = self.grads.remove(id);
        if let (None, Link::Output(node, _)) = (&sum, &edge.link) {
            self.queue.push(node.clone())?;
        }
        self.grads.insert(id, change(sum)?)
    }

    fn visit(&mut self, node: &Node, retain: bool) -> Result<()> {
        let (name, inputs) = (node.op.name(), node.inputs.as_slice());
        self.given.clear();
        inputs.iter().try_for_each(|_| self.given.push(false))?;

        // A split saves nothing, and each of its parts may have a backward pass of its own.
        let (kept, taken);
        let saved = if retain || matches!(node.op, Op::Split { .. }) {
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
        (node.derivative)(
            &node.op,
            &mut Backward {
                node,
                saved,
                pass: self,
            },
        )
        .map_err(|error| error.within(format_args!("backward of `{name}`")))?;

        let mut pairs = inputs.iter().zip(self.given.iter());
        match pairs.position(|(input, given)| input.needs_grad() && !given) {
            Some(index) => bail!(
                Autograd,
                "backward of `{name}`: no gradient was set for input {index}, which needs one"
            ),
            None => Ok(()),
        }
    }
}

/// A binary max-heap of nodes by id.
struct Queue(PoolVec<PoolArc<Node>>);

impl Queue {
    fn push(&mut self, node: PoolArc<Node>) -> Result<()> {
        let heap = &mut self.0;
        let mut at = heap.len();
        heap.push(node)?;
        while at > 0 && heap[(at - 1) / 2].id < heap[at].id {
            heap.swap(at, (at - 1) / 2);
            at = (at - 1) / 2;
        }
        Ok(())
    }

    fn pop(&mut self) -> Option<PoolArc<Node>> {
        let heap = &mut self.0;
        let last = heap.len().checked_sub(1)?;
        heap.swap(0, last);
        let mut at = 0;
        while let Some(child) = (2 * at + 1..last)
            .take(2)
            .max_by_key(|&child| heap[child].id)
            && heap[child].id > heap[at].id
        {
            heap.swap(at, child);
            at = child;
        }
        heap.pop()
    }
}

/// What an op's derivative reads its outputs' gradients and saved tensors from, and gives its inputs'
/// gradients to.
pub struct Backward<'a> {
    node: &'a Node,
    pub(super) saved: &'a Saved,
    pass: &'a mut Pass,
}

impl<'a> Backward<'a> {
    /// Takes the gradient of an op's only differentiable output. It may be any view.
    #[inline]
    pub fn grad(&mut self) -> Tensor {
        self.grad_of(0).expect("a queued node has a gradient")
    }

    /// Takes the gradient of output `index`, unless the result doesn't depend on that.
    #[inline]
    pub fn grad_of(&mut self, index: usize) -> Option<Tensor> {
        self.pass.grads.remove(self.node.id + index as u64)
    }

    /// Whether input `index` exists and needs a gradient.
    #[inline]
    pub fn needs_grad(&self, index: usize) -> bool {
        self.node
            .inputs
            .as_slice()
            .get(index)
            .is_some_and(Edge::needs_grad)
    }

    /// The shape of an input, saved or not.
    #[inline]
    pub fn input_shape(&self, index: usize) -> &'a [usize] {
        &self.node.inputs.as_slice()[index].shape
    }

    /// The dtype of an input, saved or not.
    pub fn input_dtype(&self, index: usize) -> DType {
        self.node.inputs.as_slice()[index].dtype
    }

    /// The number of inputs, absent ones included.
    pub fn input_count(&self) -> usize {
        self.node.inputs.as_slice().len()
    }

    /// A saved input.
    #[inline]
    pub fn input(&self, index: usize) -> &'a Tensor {
        self.optional(index).expect("forward saved this input")
    }

    /// A saved input that may be absent.
    #[inline]
    pub fn optional(&self, index: usize) -> Option<&'a Tensor> {
        self.with_role(Role::Input(index)).next()
    }

    /// A saved output.
    #[inline]
    pub fn output(&self, index: usize) -> &'a Tensor {
        self.with_role(Role::Output(index))
            .next()
            .expect("forward saved this output")
    }

    /// One of the other saved tensors.
    #[inline]
    pub fn extra(&self, index: usize) -> &'a Tensor {
        self.with_role(Role::Extra)
            .nth(index)
            .expect("forward saved this tensor")
    }

    /// Gives input `index` its gradient. See [`BackwardContext::set_grad`](crate::BackwardContext::set_grad).
    pub fn set_grad(&mut self, index: usize, grad: Tensor) -> Result<()> {
        let Some(input) = self.node.inputs.as_slice().get(index) else {
            bail!(
                InvalidArgument,
                "got a gradient for input {index}, but the op has {} inputs",
                self.input_count()
            );
        };
        if input.needs_grad() {
            check_gradient(input, &grad)
                .map_err(|error| error.within(format_args!("input {index}")))?;
            self.pass.send(input, grad)?;
            self.pass.given[index] = true;
        }
        Ok(())
    }

    /// Computes and sets the gradient of an input, if it needs one. It is summed over the dimensions
    /// along which the input was broadcast.
    #[inline]
    pub fn set_grad_with(
        &mut self,
        index: usize,
        grad: impl FnOnce() -> Result<Tensor>,
    ) -> Result<()> {
        if !self.needs_grad(index) {
            return Ok(());
        }
        self.set_grad(index, sum_to_shape(grad()?, self.input_shape(index))?)
    }

    /// For an op that read part of its first input: `add` adds to the gradient which that has had so
    /// far, or to zeros. Many such ops on one tensor then cost no more than their parts.
    pub(crate) fn add_to_grad(&mut self, add: impl FnOnce(Tensor) -> Result<Tensor>) -> Result<()> {
        let input = &self.node.inputs.as_slice()[0];
        self.pass.given[0] = true;
        self.pass.update(input, |sum| match sum {
            Some(sum) => add(sum),
            None => add(Tensor::zeros(input.shape, input.dtype)?),
        })
    }

    pub(super) fn reborrow(&mut self) -> Backward<'_> {
        Backward {
            node: self.node,
            saved: self.saved,
            pass: self.pass,
        }
    }

    #[inline]
    fn with_role(&self, role: Role) -> impl Iterator<Item = &'a Tensor> + use<'a> {
        let tensors = self.saved.tensors.iter();
        tensors.filter_map(move |(other, tensor)| (*other == role).then_some(tensor))
    }
}
