//! The gradients of all leaves.

use super::gradients::Gradients;
use super::graph::Edge;
use super::no_grad;
use super::pass::{Graph, Pass};
use crate::create::filled;
use crate::dtype::Value;
use crate::error::{Result, bail};
use crate::tensor::Tensor;

impl Tensor {
    /// The gradient of this one-element tensor with respect to every leaf that it depends on.
    ///
    /// What the graph saved is released on the way, so it can't be differentiated again; see
    /// [`backward_retain_graph`](Self::backward_retain_graph). The gradients are plain values. For one
    /// that can be differentiated in turn, use [`grad`](crate::grad).
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let x = Tensor::from_slice(&[1.0f64, 2.0], [2])?.requires_grad()?;
    /// let grads = (&x * &x).sum_all()?.backward()?;
    /// assert_eq!(grads.get(&x).unwrap().to_vec::<f64>()?, [2.0, 4.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn backward(&self) -> Result<Gradients> {
        differentiate(self, None, Graph::Release)
    }

    /// As [`backward`](Self::backward), for a tensor of any shape whose own gradient is `grad`.
    pub fn backward_with(&self, grad: &Tensor) -> Result<Gradients> {
        differentiate(self, Some(grad), Graph::Release)
    }

    /// As [`backward`](Self::backward), or [`backward_with`](Self::backward_with) if given a `grad`,
    /// but keeps the graph for another pass.
    pub fn backward_retain_graph(&self, grad: Option<&Tensor>) -> Result<Gradients> {
        differentiate(self, grad, Graph::Retain)
    }
}

fn differentiate(root: &Tensor, grad: Option<&Tensor>, graph: Graph) -> Result<Gradients> {
    let (grad, mut pass) = (seed("backward", root, grad)?, Pass::new(graph, None)?);
    pass.send(&Edge::to(Some(root)), grad)
        .map_err(|error| error.within("backward"))?;
    no_grad(|| {
        while let Some(node) = pass.queue.pop() {
            pass.visit(&node)?;
        }
        Ok(pass.grads)
    })
}

/// The gradient that a pass starts from: `given`, or 1 for a single element.
pub(super) fn seed(op: &str, root: &Tensor, given: Option<&Tensor>) -> Result<Tensor> {
    if !root.tracks_grad() {
        bail!(
            Autograd,
            "{op}: the tensor depends on no leaf; call `requires_grad` on an input, and compute outside `no_grad`. \
             To differentiate a gradient, take it with `grad(&output, &input)`, not `backward`"
        );
    }
    match (given, root.shape()) {
        (Some(grad), _) => Ok(grad.clone()),
        (None, shape) if root.numel() == 1 => filled(op, shape, Value::Int(1), root.dtype()),
        (None, shape) => bail!(
            Shape,
            "{op}: expected one element, got shape {shape:?}; reduce it, or use `{op}_with`"
        ),
    }
}
