//! Merging the ops of a trace into fewer steps.
//!
//! The table in `tl-kernels` has the rules for any two ops. The ones here need constant weights: a
//! linear layer or convolution takes in a batch norm, or any other scale and shift of its channels, and a residual.

use std::mem::discriminant;

use tl_kernels::internal::{Binary, Op, fuse};
use tl_tensor::internal::{Trace, TracedOp};
use tl_tensor::{DType, Result, Tensor};

/// One or more ops that run as one step.
pub(super) struct Fused {
    pub node: TracedOp,
    /// The ops that it stands for.
    pub names: Vec<&'static str>,
    /// If it is a linear layer or a convolution with constant parameters.
    pub product: Option<Parameters>,
    /// Reshapes and permutes that run after this step. An activation that follows them is applied before them.
    pub views: Vec<TracedOp>,
}

/// `(input * weight) * scale + bias + residual`
pub(super) struct Parameters {
    pub weight: Tensor,
    /// A factor for each output channel, in f64.
    pub scale: Option<Tensor>,
    /// Likewise a term.
    pub bias: Option<Tensor>,
    /// A value of the output's shape.
    pub residual: Option<usize>,
}

/// The steps of `trace`, in an order in which they can run.
pub(super) fn fused(trace: &Trace) -> Result<Vec<Fused>> {
    let mut uses = vec![0; trace.values.len()];
    let inputs = trace
        .nodes
        .iter()
        .flat_map(|node| node.inputs.iter().flatten());
    inputs
        .chain(&trace.outputs)
        .for_each(|&value| uses[value] += 1);

    let (mut steps, mut producers) = (Vec::<Option<Fused>>::new(), vec![None; uses.len()]);
    for node in &trace.nodes {
        let has_one_result = node.outputs[1..].iter().all(|&value| uses[value] == 0);
        let mut merged = None;
        for (position, &input) in node.inputs.iter().enumerate() {
            let producer = input
                .filter(|&value| uses[value] == 1 && has_one_result)
                .and_then(|value| producers[value]);
            let Some(slot) = producer.map(|index: usize| &mut steps[index]) else {
                continue;
            };
            // The step moves to this op's place, where its residual is sure to be ready.
            if slot
                .as_mut()
                .map_or(Ok(false), |step| step.absorb(trace, node, position))?
            {
                merged = slot.take();
                break;
            }
        }
        if merged.is_some() || node.outputs.len() == 1 {
            producers[node.outputs[0]] = Some(steps.len());
        }
        steps.push(Some(merged.map_or_else(|| Fused::new(trace, node), Ok)?));
    }
    Ok(steps.into_iter().flatten().collect())
}

impl Fused {
    fn new(trace: &Trace, node: &TracedOp) -> Result<Self> {
        let mut step = Self {
            node: node.clone(),
            names: names(&node.op),
            product: None,
            views: Vec::new(),
        };
        let (constant, output) = (
            |index| constant(trace, node, index),
            &trace.values[node.outputs[0]],
        );
        let has_open_bias = matches!(node.inputs.get(2), Some(Some(_))) && constant(2).is_none();
        if has_open_bias
            || !matches!(output.dtype, DType::F32 | DType::F64)
            || output.shape.contains(&0)
        {
            return Ok(step);
        }
        let weight = match (node.op, constant(1).filter(|weight| weight.numel() > 0)) {
            (Op::Linear { .. } | Op::Conv { .. }, Some(weight)) => weight.clone(),
            (Op::Matmul, Some(rhs)) if rhs.ndim() == 2 => {
                step.node.op = Op::Linear { activation: None };
                rhs.transpose(0, 1)?
            }
            _ => return Ok(step),
        };
        let bias = constant(2)
            .map(|bias| bias.to_dtype(DType::F64))
            .transpose()?;
        step.node.inputs.truncate(1);
        step.product = Some(Parameters {
            weight,
            scale: None,
            bias,
            residual: None,
        });
        Ok(step)
    }

    /// Takes in `next`, whose input at `position` is this step's result, if there is a rule for that.
    fn absorb(&mut self, trace: &Trace, next: &TracedOp, position: usize) -> Result<bool> {
        if self.product.is_some() && matches!(next.op, Op::Reshape(_) | Op::Permute(_)) {
            self.views.push(next.clone());
            return Ok(true);
        }
        let is_absorbed = self.absorb_into_product(trace, next, position)?
            || (position == 0 && self.absorb_by_rule(next));
        if is_absorbed {
            self.names.extend(names(&next.op));
            self.views.last_mut().unwrap_or(&mut self.node).outputs = vec![next.outputs[0]];
        }
        Ok(is_absorbed)
    }

    fn absorb_by_rule(&mut self, next: &TracedOp) -> bool {
        let has_residual = self
            .product
            .as_ref()
            .is_some_and(|product| product.residual.is_some());
        let may_follow =
            matches!(next.op, Op::Unary(_)) || (!has_residual && self.views.is_empty());
        let Some(op) = fuse(&self.node.op, &next.op).filter(|_| may_follow) else {
            return false;
        };
        if discriminant(&op) != discriminant(&self.node.op) {
            let inputs = self.node.inputs.clone();
            self.node = next.clone();
            self.node.inputs = inputs;
        }
        self.node.op = op;
        true
    }

    fn absorb_into_product(
        &mut self,
        trace: &Trace,
        next: &TracedOp,
        position: usize,
    ) -> Result<bool> {
        let shape = &trace.values[self.node.outputs[0]].shape;
        let channel_dim = match self.node.op {
            Op::Linear { activation: None } => shape.len() - 1,
            Op::Conv {
                activation: None,
                pool: None,
                ..
            } => 1,
            _ => return Ok(false),
        };
        let keeps_shape = self.views.is_empty() && **shape == *trace.values[next.outputs[0]].shape;
        let Some(product) = self
            .product
            .as_mut()
            .filter(|product| keeps_shape && product.residual.is_none())
        else {
            return Ok(false);
        };
        if let Some([scale, shift]) = scale_and_shift(trace, next, position, shape, channel_dim)? {
            let scaled =
                |old: &Option<Tensor>| old.as_ref().map(|old| old.try_mul(&scale)).transpose();
            product.bias = Some(
                scaled(&product.bias)?.map_or(Ok(shift.clone()), |bias| bias.try_add(&shift))?,
            );
            product.scale = Some(scaled(&product.scale)?.unwrap_or(scale));
        } else if matches!(next.op, Op::Binary(Binary::Add)) {
            product.residual =
                next.inputs[1 - position].filter(|&other| *trace.values[other].shape == **shape);
            return Ok(product.residual.is_some());
        } else {
            return Ok(false);
        }
        Ok(true)
    }
}

/// If `node` is `x * scale + shift` with moderate constants for each channel of its input at `position`, those in f64.
fn scale_and_shift(
    trace: &Trace,
    node: &TracedOp,
    position: usize,
    shape: &[usize],
    channel_dim: usize,
) -> Result<Option<[Tensor; 2]>> {
    let filled = |value| Tensor::full([shape[channel_dim]], value, DType::F64);
    let per_channel = |values: &Tensor| {
        values
            .to_dtype(DType::F64)?
            .reshape([values.numel()])?
            .expand([shape[channel_dim]])
    };
    let constant = |index| constant(trace, node, index);
    let [scale, shift] = match node.op {
        Op::BatchNorm {
            eps,
            activation: None,
        } if position == 0 && channel_dim == 1 => {
            let are_constant =
                (1..3).all(|index| node.inputs[index].is_some() == constant(index).is_some());
            let (true, Some(mean), Some(variance)) = (are_constant, constant(3), constant(4))
            else {
                return Ok(None);
            };
            let scale = constant(1)
                .map_or_else(|| filled(1.0), per_channel)?
                .try_div(per_channel(variance)?.try_add(eps)?.sqrt()?)?;
            let shift = constant(2)
                .map_or_else(|| filled(0.0), per_channel)?
                .try_sub(per_channel(mean)?.try_mul(&scale)?)?;
            [scale, shift]
        }
        Op::Binary(op) => {
            let is_per_channel = |other: &&Tensor| {
                let mut dims = (shape.len() - other.ndim()..).zip(other.shape());
                dims.all(|(dim, &size)| size == 1 || dim == channel_dim)
            };
            let Some(other) = constant(1 - position).filter(is_per_channel) else {
                return Ok(None);
            };
            match (op, position, per_channel(other)?) {
                (Binary::Add, _, other) => [filled(1.0)?, other],
                (Binary::Sub, 0, other) => [filled(1.0)?, other.try_neg()?],
                (Binary::Mul, _, other) => [other, filled(0.0)?],
                (Binary::Div, 0, other) => [filled(1.0)?.try_div(other)?, filled(0.0)?],
                _ => return Ok(None),
            }
        }
        _ => return Ok(None),
    };
    // Moved into the weights, a larger factor could overflow where the two steps wouldn't. NaN fails too.
    let is_moderate = |values: &Tensor| {
        values
            .abs()?
            .amax(..)?
            .item::<f64>()
            .map(|largest| largest < 1e9)
    };
    Ok((is_moderate(&scale)? && is_moderate(&shift)?).then_some([scale, shift]))
}

fn constant<'a>(trace: &'a Trace, node: &TracedOp, index: usize) -> Option<&'a Tensor> {
    trace.values[(*node.inputs.get(index)?)?].constant.as_ref()
}

/// The op's name, and those of the ops that had joined it when it was traced.
fn names(op: &Op) -> Vec<&'static str> {
    let (activation, pools) = match *op {
        Op::Linear { activation } => (activation.map(|f| f.name()), false),
        Op::Conv {
            activation, pool, ..
        } => (activation.map(|f| f.name()), pool.is_some()),
        Op::MaxPool { relu, .. } => (relu.then_some("relu"), false),
        _ => (None, false),
    };
    [Some(op.name()), activation, pools.then_some("max_pool2d")]
        .into_iter()
        .flatten()
        .collect()
}
