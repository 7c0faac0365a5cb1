//! The gradients of chosen tensors, which can be differentiated in turn.

use tl_mem::internal::PoolVec;

use super::RECORDING;
use super::backward::seed;
use super::graph::{Edge, Link};
use super::pass::{Graph, Pass};
use super::queue::Queue;
use crate::error::{Result, bail};
use crate::ops::split::TensorList;
use crate::tensor::Tensor;

/// The gradient of the one-element `output` with respect to `input`, as a tensor that can be
/// differentiated in turn: PyTorch's `autograd.grad` with `create_graph=True`.
///
/// `input` is a leaf, or a tensor computed from one. No other gradient is computed, and the graph is
/// kept. Inside [`no_grad`](crate::no_grad), the result is a plain value.
///
/// ```
/// use tl_tensor::{Tensor, grad};
///
/// let x = Tensor::from_slice(&[2.0f64], [])?.requires_grad()?;
/// let slope = grad(&(&x * &x * &x), &x)?;
/// assert_eq!(slope.item::<f64>()?, 12.0);
/// assert_eq!(grad(&grad(&slope, &x)?, &x)?.item::<f64>()?, 6.0);
/// # Ok::<(), tl_tensor::Error>(())
/// ```
///
/// # Errors
///
/// If `output` wasn't computed from `input`.
pub fn grad(output: &Tensor, input: &Tensor) -> Result<Tensor> {
    Ok(grad_with(output, &[input], None)?[0].clone())
}

/// [`grad`] with respect to each of `inputs`. With `grad_output`, its own gradient, `output` may have any shape.
pub fn grad_with(
    output: &Tensor,
    inputs: &[&Tensor],
    grad_output: Option<&Tensor>,
) -> Result<TensorList> {
    let seeds = [(output, seed("grad", output, grad_output)?)];
    if let Some(index) = inputs.iter().position(|input| !input.tracks_grad()) {
        bail!(
            Autograd,
            "grad: input {index} tracks no gradient; call `requires_grad` on it before computing the output"
        );
    }
    let mut list = PoolVec::new();
    for (index, grad) in gradients_of(&seeds, inputs)
        .map_err(|error| error.within("grad"))?
        .iter()
        .enumerate()
    {
        let Some(grad) = grad else {
            bail!(
                Autograd,
                "grad: the output wasn't computed from input {index}"
            );
        };
        list.push(grad.clone())?;
    }
    Ok(TensorList(list))
}

/// Some outputs, each with its gradient.
type Seeds<'a> = [(&'a Tensor, Tensor)];

/// The gradient of each target that the outputs depend on.
pub(super) fn gradients_of(
    seeds: &Seeds<'_>,
    targets: &[&Tensor],
) -> Result<PoolVec<Option<Tensor>>> {
    let graph = if RECORDING.get() {
        Graph::Extend
    } else {
        Graph::Retain
    };
    let mut pass = Pass::new(graph, Some(between(seeds, targets)?))?;
    for (output, grad) in seeds {
        pass.send(&Edge::to(Some(output)), grad.clone())?;
    }
    let mut results = PoolVec::collect(targets.iter().map(|_| None))?;
    loop {
        // A gradient is complete once all later nodes have been visited, and its own node then takes it.
        let next = pass.queue.pop();
        for (target, result) in targets.iter().zip(results.iter_mut()) {
            let is_complete = match (&target.link, &next) {
                (Link::Output(node, _), Some(next)) => node.id == next.id,
                (Link::Leaf(_), None) => true,
                _ => false,
            };
            if is_complete {
                *result = target.link.id().and_then(|id| pass.grads.find(id)).cloned();
            }
        }
        match next {
            Some(node) if node.inputs.as_slice().iter().any(|input| pass.wants(input)) => {
                pass.visit(&node)?
            }
            Some(_) => {}
            None => return Ok(results),
        }
    }
}

/// The sorted ids of the targets, and of all that lies between them and the outputs.
fn between(seeds: &Seeds<'_>, targets: &[&Tensor]) -> Result<PoolVec<u64>> {
    let mut target_ids = PoolVec::collect(
        targets
            .iter()
            .map(|target| target.link.id().unwrap_or(u64::MAX)),
    )?;
    target_ids.sort_unstable();
    let is_target = |id: u64| target_ids.binary_search(&id).is_ok();

    // Nothing that is older than every target can depend on one.
    let oldest = target_ids.first().copied().unwrap_or(u64::MAX);
    let (mut queue, mut nodes) = (Queue::new(), PoolVec::new());
    let reach = |queue: &mut Queue, link: &Link| match link {
        Link::Output(node, _) if node.id > oldest => queue.push(node.clone()),
        _ => Ok(()),
    };
    seeds
        .iter()
        .try_for_each(|(output, _)| reach(&mut queue, &output.link))?;
    while let Some(node) = queue.pop() {
        if node.bypassed.iter().flatten().any(|&id| is_target(id)) {
            bail!(
                Autograd,
                "max pooling has merged with the op that made an input, so its gradient is never formed; pool `&input * 1.0` instead"
            );
        }
        node.inputs
            .as_slice()
            .iter()
            .try_for_each(|input| reach(&mut queue, &input.link))?;
        nodes.push(node)?;
    }

    let mut wanted = PoolVec::new();
    for node in nodes.iter().rev() {
        let mut inputs = node
            .inputs
            .as_slice()
            .iter()
            .filter_map(|input| input.link.id());
        if inputs.any(|id| is_target(id) || wanted.binary_search(&id).is_ok()) {
            (node.id..)
                .take(node.outputs)
                .try_for_each(|id| wanted.push(id))?;
        }
    }
    target_ids.iter().try_for_each(|&id| wanted.push(id))?;
    wanted.sort_unstable();
    Ok(wanted)
}
