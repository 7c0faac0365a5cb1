//! The backward pass.

use std::borrow::Cow;
use std::fmt::{self, Debug};
use std::sync::PoisonError;

use tl_mem::internal::{PoolArc, PoolVec};

use super::gradients::{Gradients, add_gradients};
use super::graph::{Link, Node, Source};
use super::no_grad;
use super::table::Table;
use crate::create::filled;
use crate::dtype::Value;
use crate::error::{Result, bail, error};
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
    let source = Source::always(root);
    check_gradient(&source, &grad).map_err(|error| error.within("backward"))?;

    let mut pass = Pass {
        grads: Table::default(),
        queue: Queue(PoolVec::new()),
        given: PoolVec::new(),
    };
    pass.send(&source, grad)?;
    no_grad(|| {
        while let Some(node) = pass.queue.pop() {
            pass.visit(&node, retain)?;
        }
        Ok(Gradients(pass.grads))
    })
}

fn check_gradient(source: &Source, grad: &Tensor) -> Result<()> {
    if !same(&source.shape, grad.shape()) {
        bail!(
            Shape,
            "expected a gradient of shape {:?}, got {:?}",
            source.shape,
            grad.shape()
        );
    }
    if source.dtype != grad.dtype() {
        bail!(
            DType,
            "expected a gradient of dtype {}, got {}",
            source.dtype,
            grad.dtype()
        );
    }
    Ok(())
}

/// The state of one backward pass.
struct Pass {
    /// The sums so far, for leaves and for the nodes in `queue`.
    grads: Table,
    queue: Queue,
    /// Which inputs of the node being visited have had their gradient.
    given: PoolVec<bool>,
}

impl Pass {
    fn send(&mut self, source: &Source, mut grad: Tensor) -> Result<()> {
        grad.link = Link::None;
        self.update(source, |sum| match sum {
            Some(sum) => add_gradients(sum, Cow::Owned(grad)),
            None => Ok(grad),
        })
    }

    /// Replaces the gradient that `source` has had so far, if any, with `change` of it.
    #[inline]
    fn update(
        &mut self,
        source: &Source,
        change: impl FnOnce(Option<Tensor>) -> Result<Tensor>,
    ) -> Result<()> {
        let id = match &source.link {
            Link::None => return Ok(()),
            Link::Leaf(leaf) => leaf.0,
            Link::Node(node) => node.id,
        };
        let sum = self.grads.remove(id);
        if let (None, Link::Node(node)) = (&sum, &source.link) {
            self.queue.push(node.clone())?;
        }
        self.grads.insert(id, change(sum)?)
    }

    fn visit(&mut self, node: &Node, retain: bool) -> Result<()> {
        let (name, inputs) = (node.name, node.inputs.as_slice());
        let grad = self
            .grads
            .remove(node.id)
            .expect("a queued node has a gradient");
        self.given.clear();
        inputs.iter().try_for_each(|_| self.given.push(false))?;

        let (kept, taken);
        let op = if retain {
            kept = node.op.read().unwrap_or_else(PoisonError::into_inner);
            &*kept
        } else {
            taken = node
                .op
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .take();
            &taken
        };
        let Some(op) = op else {
            bail!(
                Autograd,
                "backward: an earlier pass released the graph at `{name}`; use `backward_retain_graph` for all but the last"
            );
        };
        op.backward(
            &mut BackwardContext {
                inputs,
                saved: &[],
                pass: self,
            },
            grad,
        )
        .map_err(|error| error.within(format_args!("backward of `{name}`")))?;

        match inputs
            .iter()
            .zip(self.given.iter())
            .position(|(input, given)| input.is_some() && !given)
        {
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

/// What [`CustomOp::backward`](crate::CustomOp::backward) reads from and writes to.
pub struct BackwardContext<'a> {
    inputs: &'a [Source],
    saved: &'a [Tensor],
    pass: &'a mut Pass,
}

impl<'a> BackwardContext<'a> {
    /// Whether input `index` exists and needs a gradient.
    #[inline]
    pub fn needs_grad(&self, index: usize) -> bool {
        self.inputs.get(index).is_some_and(Source::is_some)
    }

    /// A tensor given to [`ForwardContext::save`](crate::ForwardContext::save), counted from 0.
    pub fn saved(&self, index: usize) -> Result<&'a Tensor> {
        let count = self.saved.len();
        self.saved.get(index).ok_or_else(|| {
            error!(
                InvalidArgument,
                "asked for saved tensor {index}, but forward saved {count}"
            )
        })
    }

    /// Gives input `index` its gradient, which must have that input's shape and dtype.
    ///
    /// It is ignored if the input needs none, and added if the input has had one.
    pub fn set_grad(&mut self, index: usize, grad: Tensor) -> Result<()> {
        let Some(input) = self.inputs.get(index) else {
            bail!(
                InvalidArgument,
                "got a gradient for input {index}, but the op has {} inputs",
                self.inputs.len()
            );
        };
        if input.is_some() {
            check_gradient(input, &grad)
                .map_err(|error| error.within(format_args!("input {index}")))?;
            self.pass.send(input, grad)?;
            self.pass.given[index] = true;
        }
        Ok(())
    }

    /// For an op that read part of an input: `add` adds to the gradient which that has had so far,
    /// or to zeros. Many such ops on one tensor then cost no more than their parts.
    pub(crate) fn add_to_grad(
        &mut self,
        index: usize,
        add: impl FnOnce(Tensor) -> Result<Tensor>,
    ) -> Result<()> {
        let input = &self.inputs[index];
        self.pass.given[index] = true;
        self.pass.update(input, |sum| match sum {
            Some(sum) => add(sum),
            None => add(Tensor::zeros(input.shape, input.dtype)?),
        })
    }

    /// Sets the gradient of a broadcast input, if it needs one, from the `full` one.
    pub(crate) fn set_broadcast_grad(
        &mut self,
        index: usize,
        full: impl FnOnce() -> Result<Tensor>,
    ) -> Result<()> {
        if !self.needs_grad(index) {
            return Ok(());
        }
        self.set_grad(index, sum_to_shape(full()?, self.input_shape(index))?)
    }

    /// The shape of an input that needs a gradient.
    pub(crate) fn input_shape(&self, index: usize) -> &'a [usize] {
        &self.inputs[index].shape
    }

    /// The dtype of an input that needs a gradient.
    pub(crate) fn input_dtype(&self, index: usize) -> crate::DType {
        self.inputs[index].dtype
    }

    pub(super) fn with_saved<'b>(&'b mut self, saved: &'b [Tensor]) -> BackwardContext<'b> {
        BackwardContext {
            inputs: self.inputs,
            saved,
            pass: self.pass,
        }
    }
}

impl Debug for BackwardContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackwardContext").finish_non_exhaustive()
    }
}
