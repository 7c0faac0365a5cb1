//! Running steps one after another, with or without a graph.

use std::mem;

use tl_kernels::internal::Op;
use tl_nn::prelude::*;
use tl_tensor::internal::{bytes_mut, in_order};

use crate::steps::{Kind, Step};
use crate::value::{Value, unsupported};
use crate::{compute, fused, torch_layout, views};

/// What a forward pass hands to PyTorch, in memory of its own.
pub struct Outcome {
    /// The last step's result. Only a recurrent layer has several.
    pub outputs: Vec<Tensor>,
    /// The mean and the unbiased variance of each batch norm that computed its own.
    pub statistics: Vec<Tensor>,
}

/// The last step's result, and the statistics.
fn run(steps: &[Step], mut values: Vec<Value>) -> Result<(Value, Vec<Tensor>)> {
    let (inputs, mut statistics) = (values.len(), Vec::new());
    let mut uses = vec![0; inputs + steps.len()];
    for &operand in steps.iter().flat_map(|step| &step.operands) {
        uses[operand] += 1;
    }
    while let [step, rest @ ..] = &steps[values.len() - inputs..] {
        // A value's last user gets it whole, and so may overwrite it.
        let take = |&operand: &usize| {
            uses[operand] -= 1;
            match uses[operand] {
                0 => mem::take(&mut values[operand]),
                _ => values[operand].clone(),
            }
        };
        let operands: Vec<_> = step.operands.iter().map(take).collect();
        let layouts: Vec<_> = operands.iter().filter_map(Value::torch_layout).collect();
        let mut kind = &step.kind;
        let mut result = match *kind {
            Kind::View(ref view) => {
                values.push(views::apply(view, &operands)?);
                continue;
            }
            Kind::Fusable(op) => {
                let following = fusable(rest, values.len(), &uses);
                let (result, count) = fused::run(op, operands, &following, &mut statistics)?;
                values.resize(values.len() + count, Value::None);
                if matches!(op, Op::Unary(_)) && count > 0 {
                    // The activation has joined max pooling, which decides the layout.
                    kind = &rest[0].kind;
                }
                result.into()
            }
            Kind::Arithmetic(op, _) => compute::arithmetic(op, operands)?,
            Kind::Recurrent(ref stack) => stack.run(&operands)?,
            _ => compute::tensor(kind, &operands)?.into(),
        };
        if let Value::Tensor(tensor, layout) = &mut result {
            *layout = torch_layout::of(kind, &layouts, tensor.shape());
        }
        values.push(result);
    }
    Ok((values.pop().unwrap_or_default(), statistics))
}

/// The first ops of `steps`, for as long as each takes only the value before it, which has no other use.
fn fusable(steps: &[Step], first: usize, uses: &[usize]) -> Vec<Op> {
    let op = |(step, value): (&Step, usize)| match step.kind {
        Kind::Fusable(op) if step.operands == [value] && uses[value] == 1 => Some(op),
        _ => None,
    };
    steps.iter().zip(first..).map_while(op).collect()
}

/// A result in PyTorch's layout.
fn for_torch(value: &Value) -> Result<Tensor> {
    match value {
        Value::Tensor(tensor, layout) => in_order(tensor, &torch_layout::order(layout)),
        _ => Err(unsupported("a result that is no tensor")),
    }
}

fn owned(mut tensor: Tensor) -> Result<Tensor> {
    // Asking to write copies whatever is shared or lent.
    bytes_mut(&mut tensor)?;
    Ok(tensor)
}

fn all_owned(tensors: Vec<Tensor>) -> Result<Vec<Tensor>> {
    tensors.into_iter().map(owned).collect()
}

pub fn evaluate(steps: &[Step], inputs: Vec<Value>) -> Result<Outcome> {
    let (result, statistics) = run(steps, inputs)?;
    let outputs = result.items().iter().map(for_torch);
    let outputs = outputs.collect::<Result<_>>()?;
    // Then they are no longer shared.
    drop(result);
    Ok(Outcome {
        outputs: all_owned(outputs)?,
        statistics: all_owned(statistics)?,
    })
}

/// A forward pass with its graph.
pub struct Recording {
    /// The inputs whose gradients are needed.
    leaves: Vec<Option<Tensor>>,
    result: Value,
}

impl Recording {
    /// The outcome is a copy, since PyTorch may write to it.
    pub fn new(steps: &[Step], mut inputs: Vec<Value>, needed: &[bool]) -> Result<(Outcome, Self)> {
        let mut leaves = vec![None; inputs.len()];
        for ((input, leaf), &needed) in inputs.iter_mut().zip(&mut leaves).zip(needed) {
            if let (Value::Tensor(tensor, _), true) = (input, needed) {
                *tensor = tensor.clone().requires_grad()?;
                *leaf = Some(tensor.clone());
            }
        }
        let (result, statistics) = run(steps, inputs)?;
        let outputs = result.items().iter().map(for_torch);
        let outcome = Outcome {
            outputs: all_owned(outputs.collect::<Result<_>>()?)?,
            statistics: all_owned(statistics)?,
        };
        Ok((outcome, Self { leaves, result }))
    }

    /// Takes the gradient of each output, or `None` if it has had no use.
    pub fn gradients(self, output_grads: &[Value]) -> Result<Vec<Option<Tensor>>> {
        let mut seeds = Vec::new();
        for (output, grad) in self.result.items().iter().zip(output_grads) {
            if let Some(grad) = grad.optional()? {
                seeds.push((output.tensor()?, grad));
            }
        }
        let grads = match seeds[..] {
            [] => Gradients::new(),
            [(output, grad)] => output.backward_with(grad)?,
            // A pass has one root.
            _ => {
                let terms = seeds.iter().map(|&(y, grad)| y.try_mul(grad)?.sum_all());
                let terms = terms.collect::<Result<Vec<_>>>()?;
                Tensor::stack(&terms, 0)?.sum_all()?.backward()?
            }
        };
        let found = |leaf: &Option<Tensor>| grads.get(leaf.as_ref()?).cloned();
        let found: Vec<_> = self.leaves.iter().map(found).collect();
        // Then they are no longer shared.
        drop(grads);
        found
            .into_iter()
            .map(|grad| grad.map(owned).transpose())
            .collect()
    }
}
