//! What every optimizer does around its arithmetic: keep state, reserve, and share out the work.

use std::collections::BTreeMap;
use std::fmt;

use tl_par::internal::task_count;
use tl_tensor::internal::{
    LeafId, Real, data, data_mut, dim_order, in_order, make_writable, with_real,
};
use tl_tensor::{Gradients, Result, Tensor};

use crate::{Module, Param, check};

/// The most tensors of state that a rule keeps per parameter.
const MAX_MOMENTS: usize = 2;

/// Shares are multiples of this many elements, so that no two threads write to one cache line.
const SHARE_STEP: usize = 64;

/// An element-wise update of a parameter.
pub(super) trait Rule: Sync {
    /// What errors call the update.
    fn name(&self) -> &'static str;
    /// Refuses settings that are out of range.
    fn check(&self) -> Result<()>;
    /// How many tensors of state it keeps per parameter. They start at zero.
    fn moments(&self) -> usize;
    /// Roughly the CPU cycles that 32 bytes of a parameter take.
    fn cycles(&self) -> usize;
    /// Takes step number `step`, from 1, on part of a parameter. Unused moments are empty.
    fn update<T: Real>(
        &self,
        step: u64,
        param: &mut [T],
        grad: &[T],
        moments: [&mut [T]; MAX_MOMENTS],
    );
}

/// An optimizer's memory of the parameters that it has updated.
#[derive(Clone, Default)]
pub(super) struct State(BTreeMap<LeafId, Slot>);

#[derive(Clone, Default)]
struct Slot {
    steps: u64,
    moments: Vec<Tensor>,
    /// The gradient, held between the two halves of a step.
    pending: Option<Tensor>,
}

impl State {
    /// First does all that can fail, for every parameter; only then changes any value.
    pub(super) fn step(
        &mut self,
        rule: &impl Rule,
        model: &mut dyn Module,
        grads: &Gradients,
    ) -> Result<()> {
        rule.check()?;
        let mut outcome = Ok(());
        model.for_each_param_mut(&mut |_, param| {
            if let (Ok(()), Some(grad)) = (&outcome, grads.get(param)) {
                outcome = self
                    .0
                    .entry(param.id())
                    .or_default()
                    .reserve(rule, param, grad);
            }
        });
        if outcome.is_err() {
            self.0.retain(|_, slot| {
                slot.pending = None;
                slot.steps > 0
            });
            return outcome;
        }
        model.for_each_param_mut(&mut |_, param| {
            if outcome.is_ok()
                && grads.get(param).is_some()
                && let Some(slot) = self.0.get_mut(&param.id())
            {
                outcome = slot.commit(rule, param);
            }
        });
        outcome
    }
}

impl Slot {
    fn reserve(&mut self, rule: &impl Rule, param: &mut Param, grad: &Tensor) -> Result<()> {
        while self.moments.len() < rule.moments() {
            self.moments
                .push(Tensor::zeros(param.shape(), param.dtype())?);
        }
        let moments = &mut self.moments[..rule.moments()];
        self.pending = Some(prepare(rule.name(), param.tensor_mut(), grad, moments)?);
        Ok(())
    }

    fn commit(&mut self, rule: &impl Rule, param: &mut Param) -> Result<()> {
        let Some(grad) = self.pending.take() else {
            return Ok(());
        };
        self.steps += 1;
        let moments = &mut self.moments[..rule.moments()];
        apply(rule, self.steps, param.tensor_mut(), &grad, moments)
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} parameters>", self.0.len())
    }
}

/// One update of a tensor whose state the caller keeps.
pub(super) fn step_tensor(
    rule: &impl Rule,
    param: &mut Tensor,
    grad: &Tensor,
    moments: &mut [Tensor],
) -> Result<()> {
    rule.check()?;
    let grad = prepare(rule.name(), param, grad, moments)?;
    apply(rule, 1, param, &grad, moments)
}

/// Makes `param` and `moments` writable and lays them out alike, without changing a value.
/// Returns the gradient in the same layout.
fn prepare(
    op: &'static str,
    param: &mut Tensor,
    grad: &Tensor,
    moments: &mut [Tensor],
) -> Result<Tensor> {
    check::alike(op, ("the parameter", param), ("its gradient", grad))?;
    check::real(op, param.dtype())?;
    make_writable(param)?;
    let order = dim_order(param);
    for moment in moments {
        *moment = in_order(moment, &order)?;
        make_writable(moment)?;
    }
    in_order(grad, &order)
}

/// Can't fail on what [`prepare`] has returned.
fn apply(
    rule: &impl Rule,
    step: u64,
    param: &mut Tensor,
    grad: &Tensor,
    moments: &mut [Tensor],
) -> Result<()> {
    with_real!(rule.name(), param.dtype(), T => {
        let param = data_mut::<T>(param)?;
        let grad = &data::<T>(grad)?[..param.len()];
        let mut slices: [&mut [T]; MAX_MOMENTS] = Default::default();
        for (slice, moment) in slices.iter_mut().zip(moments) {
            *slice = data_mut(moment)?;
        }
        let tasks = task_count(size_of_val(grad) / 32 * rule.cycles());
        let share = grad.len().div_ceil(tasks).max(1).next_multiple_of(SHARE_STEP);
        let mut moment_shares = slices.map(|slice| slice.chunks_mut(share));
        let shares = param.chunks_mut(share).zip(grad.chunks(share)).map(|(param, grad)| {
            let moments = moment_shares.each_mut().map(|shares| shares.next().unwrap_or_default());
            (param, grad, moments)
        });
        tl_par::for_each(shares, |(param, grad, moments)| rule.update(step, param, grad, moments));
        Ok(())
    })
}
