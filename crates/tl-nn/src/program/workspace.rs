//! Running a plan's steps, in memory that belongs to one caller at a time.

use std::borrow::Cow;

use tl_mem::internal::{Arena, PoolVec};
use tl_tensor::internal::{Input, copy_to};
use tl_tensor::{Error, ErrorKind, Result, Tensor, no_grad, num_threads, strict_numerics};

use super::plan::{Kernel, Plan, Source, Step};

/// Is told the index of each step that has finished.
pub(super) type Observer<'a> = Option<&'a mut dyn FnMut(usize)>;

#[derive(Default)]
pub(super) struct Workspace {
    /// The results that later steps need. All are empty between runs.
    slots: Vec<Option<Tensor>>,
    /// With the number of threads and the strictness that it was planned for.
    arena: Option<(Arena, (usize, bool))>,
}

impl Workspace {
    /// Writes the contiguous `outputs`. The first run plans the arena that later ones take their memory from.
    pub fn run(
        &mut self,
        plan: &Plan,
        inputs: &[Tensor],
        outputs: &mut [Tensor],
        observer: Observer<'_>,
    ) -> Result<()> {
        let (slots, settings) = (&mut self.slots, (num_threads(), strict_numerics()));
        if settings.1 && !plan.is_strict {
            let message = "the program was compiled without strict numerics; compile it again";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        slots.resize(plan.slots, None);
        let run = || {
            no_grad(|| {
                run_steps(plan, inputs, slots, outputs, observer).inspect_err(|_| slots.fill(None))
            })
        };
        match &mut self.arena {
            Some((arena, planned)) if *planned == settings => arena.scope(run),
            arena => {
                *arena = None;
                *arena = Some((Arena::rehearse(run)?, settings));
                Ok(())
            }
        }
    }

    /// The bytes of the arena.
    pub fn bytes(&mut self) -> usize {
        self.arena.as_mut().map_or(0, |(arena, _)| arena.bytes())
    }
}

fn run_steps(
    plan: &Plan,
    inputs: &[Tensor],
    slots: &mut [Option<Tensor>],
    outputs: &mut [Tensor],
    mut observer: Observer<'_>,
) -> Result<()> {
    for (index, step) in plan.steps.iter().enumerate() {
        run_step(step, inputs, slots)?;
        step.frees.iter().for_each(|&slot| slots[slot] = None);
        observer.iter_mut().for_each(|observe| observe(index));
    }
    for (output, target) in plan.outputs.iter().zip(outputs) {
        copy_to(find(&output.source, inputs, slots), target);
    }
    plan.outputs
        .iter()
        .filter_map(|output| output.source.slot())
        .for_each(|slot| slots[slot] = None);
    Ok(())
}

fn run_step(step: &Step, inputs: &[Tensor], slots: &mut [Option<Tensor>]) -> Result<()> {
    let first = match &step.kernel {
        Kernel::Product(product) => {
            let [input, residual] = [0, 1].map(|index| {
                step.inputs[index]
                    .as_ref()
                    .map(|source| find(source, inputs, slots))
            });
            product.run(input.expect("a product has an input"), residual)?
        }
        Kernel::Op(op) => {
            let (mut operands, mut rest) = (
                PoolVec::<Input<'_>>::with_capacity(step.inputs.len())?,
                PoolVec::new(),
            );
            for source in &step.inputs {
                operands.push(match source {
                    Some(Source::LastUse(slot)) => slots[*slot].take().map(Cow::Owned),
                    _ => None,
                })?;
            }
            for (operand, source) in operands
                .iter_mut()
                .zip(&step.inputs)
                .filter(|(operand, _)| operand.is_none())
            {
                *operand = source
                    .as_ref()
                    .map(|source| Cow::Borrowed(find(source, inputs, slots)));
            }
            let first = op.run(&mut operands, &mut rest)?;
            drop(operands);
            step.outputs[1..]
                .iter()
                .zip(rest)
                .for_each(|(&slot, output)| slots[slot] = Some(output));
            first
        }
    };
    slots[step.outputs[0]] = Some(first);
    Ok(())
}

#[inline]
fn find<'a>(source: &'a Source, inputs: &'a [Tensor], slots: &'a [Option<Tensor>]) -> &'a Tensor {
    match source {
        Source::Input(index) => &inputs[*index],
        Source::Constant(constant) => constant,
        Source::Slot(slot) | Source::LastUse(slot) => slots[*slot]
            .as_ref()
            .expect("an earlier step filled the slot"),
    }
}
