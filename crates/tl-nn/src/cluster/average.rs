//! A model's gradients as one message: the weight, the caller's values, and for each parameter a
//! count of the ranks that have its gradient, followed by that gradient times the weight.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};

use tl_tensor::internal::{data_mut, set_gradient, uninit};
use tl_tensor::{DType, Gradients, Result};

use super::link::{Link, Wire};
use crate::{Module, Param, check};

/// All about the message that the ranks must agree on.
pub(super) struct Outline {
    pub dtype: DType,
    gradients: usize,
    params: usize,
    values: usize,
    /// A hash of the parameters' names, shapes and dtypes.
    form: u64,
}

impl Outline {
    pub fn of(model: &dyn Module, values: usize) -> Self {
        let (mut gradients, mut params, mut dtype) = (0, 0, DType::F32);
        let mut form = DefaultHasher::new();
        model.for_each_param(&mut |name, param| {
            if !param.is_frozen() {
                (name.fingerprint(), param.shape(), param.dtype()).hash(&mut form);
                gradients += param.numel();
                params += 1;
                if param.dtype() == DType::F64 {
                    dtype = DType::F64;
                }
            }
        });
        Self {
            dtype,
            gradients,
            params,
            values,
            form: form.finish(),
        }
    }

    pub fn run<T: Wire>(
        &self,
        link: &mut Link,
        model: &dyn Module,
        grads: &mut Gradients,
        weight: f64,
        values: &mut [f64],
    ) -> Result<()> {
        let (head, weight) = (1 + values.len(), T::narrowed(weight));
        let len = head + self.params + self.gradients;
        let body = link.body::<T>(len)?;
        body[0] = weight;
        for (slot, &value) in body[1..].iter_mut().zip(&*values) {
            *slot = T::narrowed(value);
        }
        for_each_place(model, head, |param, at| {
            let place = &mut body[at..][..1 + param.numel()];
            let Some(grad) = grads.get(param).filter(|_| weight > T::ZERO) else {
                place.fill(T::ZERO);
                return Ok(());
            };
            let names = (("the parameter", &**param), ("its gradient", grad));
            check::alike("Cluster::average", names.0, names.1)?;
            place[0] = T::ONE;
            let grad = grad.to_dtype(T::DTYPE)?.contiguous()?;
            for (slot, &value) in place[1..].iter_mut().zip(grad.as_slice::<T>()?) {
                *slot = value * weight;
            }
            Ok(())
        })?;

        let sums = link.sum::<T>(self, len)?;
        for (value, sum) in values.iter_mut().zip(&sums[1..]) {
            *value = sum.widened();
        }
        let share = T::ONE / sums[0];
        for_each_place(model, head, |param, at| {
            // Dropped first, so that its memory, which is in the cache, is used again.
            set_gradient(grads, param.id(), None)?;
            if sums[at] == T::ZERO {
                return Ok(());
            }
            let mut mean = uninit(param.shape(), T::DTYPE)?;
            for (slot, &sum) in data_mut::<T>(&mut mean)?.iter_mut().zip(&sums[at + 1..]) {
                *slot = sum * share;
            }
            set_gradient(grads, param.id(), Some(mean.to_dtype(param.dtype())?))
        })
    }
}

/// Calls `f` with each parameter that is trained and its place in the message, until it fails.
fn for_each_place(
    model: &dyn Module,
    mut at: usize,
    mut f: impl FnMut(&Param, usize) -> Result<()>,
) -> Result<()> {
    let mut outcome = Ok(());
    model.for_each_param(&mut |_, param| {
        if outcome.is_ok() && !param.is_frozen() {
            outcome = f(param, at);
            at += 1 + param.numel();
        }
    });
    outcome
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dtype, form) = (self.dtype, self.form as u32);
        let (params, gradients) = (self.params, self.gradients);
        write!(
            f,
            "averages {params} gradients ({gradients} {dtype} values) of model {form:08x}"
        )?;
        match self.values {
            0 => Ok(()),
            values => write!(f, " and sums {values} values"),
        }
    }
}
