//! Second and third derivatives, against PyTorch's and against finite differences.
//!
//! The first objective is a weighted sum of the output's squares. Each further one is the slope of the
//! last along a fixed direction.

use tl_nn::prelude::*;

use crate::answers::Answers;
use crate::inputs::{Op, Sizes, UPSTREAM, reals};
use crate::run::{Verdict, close, forward, values};
use crate::table::Run;

const ORDERS: usize = 3;
/// The number of the input that serves as the direction for the first leaf.
const DIRECTION: usize = 10;

/// One objective, and its gradient for each leaf.
struct Order {
    objective: f64,
    grads: Vec<Vec<f64>>,
}

pub fn check(op: &Op, run: Run, sizes: &Sizes, answers: &mut Answers) -> Result<Verdict> {
    let inputs = op.inputs(sizes, DType::F64)?;
    let expected = answers.higher(inputs.iter().filter(|x| x.tracks_grad()).count());
    if !forward(run, &inputs).is_ok_and(|output| output.tracks_grad()) {
        return Ok(Ok(()));
    }
    let at = |step| orders(run, &inputs, step);
    let ours = match at(0.0) {
        Ok(ours) => ours,
        Err(error) => return Ok(Err(error.to_string())),
    };
    for (order, (ours, expected)) in (2..).zip(ours[1..].iter().zip(&expected)) {
        for (leaf, (grad, digests)) in ours.grads.iter().zip(expected).enumerate() {
            if let Err(why) = crate::answers::check_digests(grad, digests) {
                return Ok(Err(format!("derivative {order} of leaf {leaf}: {why}")));
            }
        }
    }

    // The padding row changes the output, but is given no gradient. The loss has inputs right on its bend.
    if matches!(&*op.name, "embedding padding" | "huber_loss sum") {
        return Ok(Ok(()));
    }
    const STEP: f64 = 1e-7;
    let (above, below) = (at(STEP)?, at(-STEP)?);
    let slopes = above
        .iter()
        .zip(&below)
        .map(|(a, b)| (a.objective - b.objective) / (2.0 * STEP));
    let (slopes, objectives): (Vec<_>, Vec<_>) = slopes
        .zip(ours[1..].iter().map(|order| order.objective))
        .unzip();
    Ok(close(&objectives, &slopes, 1e-5).map_err(|why| format!("finite differences: {why}")))
}

/// Every order, with the leaves moved by `step` along the direction.
fn orders(run: Run, inputs: &[Tensor], step: f64) -> Result<Vec<Order>> {
    let (mut inputs, mut directions) = (inputs.to_vec(), Vec::new());
    for leaf in inputs.iter_mut().filter(|x| x.tracks_grad()) {
        let direction = reals(DIRECTION + directions.len(), leaf.shape(), true)?;
        *leaf = direction.mul_add(step, leaf.detach())?.requires_grad()?;
        directions.push(direction);
    }
    let leaves: Vec<&Tensor> = inputs.iter().filter(|x| x.tracks_grad()).collect();
    let output = forward(run, &inputs)?.to_dtype(DType::F64)?;
    let mut objective = (output.square()? * reals(UPSTREAM, output.shape(), true)?).sum_all()?;
    let mut orders = Vec::new();
    for _ in 0..ORDERS {
        let grads = grad_with(&objective, &leaves, None)?;
        let order = Order {
            objective: objective.item()?,
            grads: grads.iter().map(values).collect::<Result<_>>()?,
        };
        // The fused pass has to agree with the recorded one.
        let fused = objective.backward_retain_graph(None)?;
        for (leaf, recorded) in leaves.iter().zip(&order.grads) {
            close(
                &values(fused.get(leaf).expect("each leaf has a gradient"))?,
                recorded,
                1e-9,
            )
            .map_err(|why| {
                Error::new(
                    ErrorKind::Autograd,
                    format_args!("`backward` differs from `grad`: {why}"),
                )
            })?;
        }
        orders.push(order);
        objective = Tensor::zeros([], DType::F64)?;
        for ((grad, direction), leaf) in grads.iter().zip(&directions).zip(&leaves) {
            // The zeros keep a leaf in the graph once its gradient is constant.
            objective += (grad * direction + leaf.square()? * 0.0).sum_all()?;
        }
    }
    Ok(orders)
}
