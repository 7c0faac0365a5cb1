//! The steps of a program, where each finds its inputs, and when their results are dropped.

use tl_kernels::internal::{Op, Shape};
use tl_mem::internal::PoolVec;
use tl_tensor::internal::{Trace, TracedOp, uninit};
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor, strict_numerics};

use super::fusion::{Fused, fused};
use super::product::Product;
use super::weight_cache::WeightCache;
use crate::recurrent::pack_weights;

pub(super) struct Plan {
    /// Contiguous.
    pub examples: Vec<Tensor>,
    pub steps: Vec<Step>,
    pub outputs: Vec<Output>,
    /// The number of places for results.
    pub slots: usize,
    /// Whether it was planned with strict numerics.
    pub is_strict: bool,
}

pub(super) struct Step {
    pub kernel: Kernel,
    pub inputs: Vec<Option<Source>>,
    /// The slots of its results.
    pub outputs: Vec<usize>,
    /// The slots that no later step reads.
    pub frees: Vec<usize>,
    /// The ops that it stands for.
    pub names: Vec<&'static str>,
    /// That of its first result.
    pub shape: Shape,
}

#[allow(clippy::large_enum_variant, reason = "most steps are of the large one")]
pub(super) enum Kernel {
    /// As in eager mode.
    Op(TracedOp),
    /// Takes an input, and perhaps a residual.
    Product(Box<Product>),
}

/// Where a value is found.
pub(super) enum Source {
    Input(usize),
    Constant(Tensor),
    Slot(usize),
    /// A slot that is read for the last time, so that its storage can be reused for the result.
    LastUse(usize),
}

pub(super) struct Output {
    pub source: Source,
    pub shape: Shape,
    pub dtype: DType,
}

impl Output {
    pub fn allocate(&self) -> Result<Tensor> {
        uninit(&self.shape, self.dtype)
    }
}

impl Plan {
    pub fn new(trace: Trace, examples: &[&Tensor], cache: &WeightCache) -> Result<Self> {
        let source = |value: usize| match &trace.values[value].constant {
            _ if value < examples.len() => Source::Input(value),
            Some(constant) => Source::Constant(constant.clone()),
            None => Source::Slot(value),
        };
        let step = |node: &TracedOp, kernel, names| Step {
            kernel,
            inputs: node.inputs.iter().map(|input| input.map(source)).collect(),
            outputs: node.outputs.clone(),
            frees: Vec::new(),
            names,
            shape: trace.values[node.outputs[0]].shape,
        };
        let mut steps = Vec::new();
        for Fused {
            mut node,
            names,
            product,
            views,
        } in fused(&trace)?
        {
            let kernel = match product {
                Some(parameters) => {
                    let values = [
                        node.inputs[0].expect("a product has an input"),
                        node.outputs[0],
                    ];
                    node.inputs.push(parameters.residual);
                    Kernel::Product(Box::new(Product::new(
                        &node.op,
                        &parameters,
                        values.map(|value| &trace.values[value]),
                        cache,
                    )?))
                }
                None => Kernel::Op(node.clone()),
            };
            let mut main = step(&node, kernel, names);
            main.inputs.extend(
                recurrent_weights(&node, &trace)?.map(|packed| Some(Source::Constant(packed))),
            );
            steps.push(main);
            steps.extend(
                views
                    .iter()
                    .map(|view| step(view, Kernel::Op(view.clone()), vec![view.op.name()])),
            );
        }
        let output = |&value: &usize| Output {
            source: source(value),
            shape: trace.values[value].shape,
            dtype: trace.values[value].dtype,
        };
        let mut plan = Self {
            examples: examples
                .iter()
                .map(|example| example.detach().contiguous())
                .collect::<Result<_>>()?,
            steps,
            outputs: trace.outputs.iter().map(output).collect(),
            slots: trace.values.len(),
            is_strict: strict_numerics(),
        };
        plan.mark_last_uses();
        Ok(plan)
    }

    /// The inputs, contiguous, if they are like the examples.
    pub fn checked_inputs(&self, op: &str, inputs: &[&Tensor]) -> Result<PoolVec<Tensor>> {
        if inputs.len() != self.examples.len() {
            let message = format_args!(
                "{op}: expected {} inputs, got {}",
                self.examples.len(),
                inputs.len()
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let mut checked = PoolVec::with_capacity(inputs.len())?;
        for (index, (input, example)) in inputs.iter().zip(&self.examples).enumerate() {
            let (found, expected) = (
                (input.dtype(), input.shape()),
                (example.dtype(), example.shape()),
            );
            if found != expected {
                let kind = if found.0 == expected.0 {
                    ErrorKind::Shape
                } else {
                    ErrorKind::DType
                };
                let message = format_args!(
                    "{op}: input {index} is {} {:?}, but the program was compiled for {} {:?}; compile one for each shape and dtype",
                    found.0, found.1, expected.0, expected.1
                );
                return Err(Error::new(kind, message));
            }
            checked.push(input.detach().contiguous()?)?;
        }
        Ok(checked)
    }

    fn mark_last_uses(&mut self) {
        let mut is_read_later = vec![false; self.slots];
        self.outputs
            .iter()
            .filter_map(|output| output.source.slot())
            .for_each(|slot| is_read_later[slot] = true);
        for step in self.steps.iter_mut().rev() {
            step.frees
                .extend(step.outputs.iter().filter(|&&slot| !is_read_later[slot]));
            let read: Vec<_> = step
                .inputs
                .iter()
                .flatten()
                .filter_map(Source::slot)
                .collect();
            for source in step.inputs.iter_mut().flatten() {
                if let Some(slot) = source.slot().filter(|&slot| !is_read_later[slot]) {
                    is_read_later[slot] = true;
                    step.frees.push(slot);
                    if read.iter().filter(|&&other| other == slot).count() == 1 {
                        *source = Source::LastUse(slot);
                    }
                }
            }
        }
    }
}

/// A recurrent op's weights, packed, if they are constants.
fn recurrent_weights(node: &TracedOp, trace: &Trace) -> Result<Option<Tensor>> {
    let (Op::Recurrent { .. }, &[Some(input), Some(ih), Some(hh), ..]) =
        (&node.op, &node.inputs[..])
    else {
        return Ok(None);
    };
    let [ih, hh] = [ih, hh].map(|weight| trace.values[weight].constant.as_ref());
    let pack = |(ih, hh)| pack_weights(&node.op, &trace.values[input].shape, [ih, hh]);
    ih.zip(hh).map(pack).transpose()
}

impl Source {
    pub fn slot(&self) -> Option<usize> {
        match *self {
            Self::Slot(slot) | Self::LastUse(slot) => Some(slot),
            _ => None,
        }
    }
}
