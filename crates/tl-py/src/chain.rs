//! Running steps one after another, with or without a graph.

use tl_nn::internal::conv2d_then;
use tl_nn::prelude::*;
use tl_tensor::internal::{in_order, make_writable};

use crate::lenient;
use crate::steps::{Operands, Step};

const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// The first tensor is the input. The others are the steps' operands, in order.
fn run(mut steps: &[Step], tensors: &[Tensor]) -> Result<Tensor> {
    let mut operands = Operands(tensors.iter());
    let mut x = operands.next()?.clone();
    while let [step, rest @ ..] = steps {
        steps = rest;
        // Neighbours merge as they do in a `Sequential`.
        x = match *step {
            Step::Conv2d { bias, options } => {
                let (weight, bias) = operands.parameters(&x, bias)?;
                let relu_first = take_relu(&mut steps);
                let pool = take(&mut steps, |step| match step {
                    Step::MaxPool2d(options) => Some(*options),
                    _ => None,
                });
                let relu = relu_first || take_relu(&mut steps);
                conv2d_then(&x, &weight, bias.as_ref(), options, relu, pool)?
            }
            Step::Linear { bias } => {
                let (weight, bias) = operands.parameters(&x, bias)?;
                lenient::linear(&x, &weight, bias, take_relu(&mut steps))?
            }
            _ => step.apply(&x, &mut operands)?,
        };
    }
    Ok(x)
}

fn take<T>(steps: &mut &[Step], matches: impl Fn(&Step) -> Option<T>) -> Option<T> {
    let found = matches(steps.first()?)?;
    *steps = &steps[1..];
    Some(found)
}

fn take_relu(steps: &mut &[Step]) -> bool {
    take(steps, |step| matches!(step, Step::Relu).then_some(())).is_some()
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
    make_writable(&mut tensor).map(|()| tensor)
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
