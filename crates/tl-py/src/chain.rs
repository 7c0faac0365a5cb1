//! Running steps one after another, with or without a graph.

use tl_kernels::internal::{CHANNELS_LAST, Op};
use tl_nn::internal::BoundOp;
use tl_nn::prelude::*;
use tl_tensor::internal::{bytes_mut, in_order};

use crate::lenient;
use crate::steps::{Operands, Step};

/// The first tensor is the input. The others are the steps' operands, in order.
fn run(mut steps: &[Step], tensors: &[Tensor]) -> Result<Tensor> {
    let mut operands = Operands(tensors.iter());
    let mut x = operands.next()?.clone();
    while let [step, rest @ ..] = steps {
        let following = rest.iter().map_while(|step| match step {
            Step::Fusable { op, .. } => Some(*op),
            _ => None,
        });
        let fused;
        (x, fused) = match *step {
            Step::Fusable {
                op: op @ (Op::Linear { .. } | Op::Conv { .. }),
                bias,
            } => {
                let (weight, bias) = operands.parameters(&x, bias)?;
                if matches!(op, Op::Linear { .. }) && lenient::broadcasts(&weight, bias.as_ref()) {
                    (lenient::linear(&x, &weight, bias)?, 0)
                } else {
                    BoundOp {
                        op,
                        params: [Some(&weight), bias.as_ref()],
                    }
                    .run_fused(&x, following)?
                }
            }
            Step::Fusable { op, .. } if x.dtype().is_floating_point() => {
                BoundOp::new(op).run_fused(&x, following)?
            }
            _ => (step.apply(&x, &mut operands)?, 0),
        };
        steps = &rest[fused..];
    }
    Ok(x)
}

/// `output` laid out as PyTorch would, so that `view` works where it did.
fn for_torch(output: &Tensor, steps: &[Step], tensors: &[Tensor]) -> Result<Tensor> {
    let is_channels_last = |x: &Tensor| {
        x.ndim() == 4
            && !x.is_contiguous()
            && x.detach()
                .permute(CHANNELS_LAST)
                .is_ok_and(|x| x.is_contiguous())
    };
    let of_images =
        output.ndim() == 4 && steps.iter().rev().find_map(Step::keeps_memory_format) == Some(true);
    match of_images && tensors.iter().any(is_channels_last) {
        true => in_order(output, &CHANNELS_LAST),
        false => output.detach().contiguous(),
    }
}

fn owned(mut tensor: Tensor) -> Result<Tensor> {
    // Asking to write copies whatever is shared or lent.
    bytes_mut(&mut tensor)?;
    Ok(tensor)
}

pub fn evaluate(steps: &[Step], tensors: &[Tensor]) -> Result<Tensor> {
    let output = for_torch(&run(steps, tensors)?, steps, tensors)?;
    owned(output)
}

/// A forward pass with its graph.
pub struct Recording {
    inputs: Vec<Tensor>,
    output: Tensor,
}

impl Recording {
    pub fn new(steps: &[Step], tensors: &[Tensor], needed: &[bool]) -> Result<Self> {
        let input = |(tensor, &needed): (&Tensor, &bool)| {
            if needed {
                tensor.clone().requires_grad()
            } else {
                Ok(tensor.clone())
            }
        };
        let inputs = tensors
            .iter()
            .zip(needed)
            .map(input)
            .collect::<Result<Vec<_>>>()?;
        Ok(Self {
            output: run(steps, &inputs)?,
            inputs,
        })
    }

    /// A copy, since PyTorch may write to it.
    pub fn output(&self, steps: &[Step]) -> Result<Tensor> {
        owned(for_torch(&self.output, steps, &self.inputs)?)
    }

    pub fn gradients(self, grad: &Tensor) -> Result<Vec<Option<Tensor>>> {
        let grads = self.output.backward_with(grad)?;
        let found: Vec<_> = self
            .inputs
            .iter()
            .map(|input| grads.get(input).cloned())
            .collect();
        // Then they are no longer shared.
        drop(grads);
        found
            .into_iter()
            .map(|grad| grad.map(owned).transpose())
            .collect()
    }
}
