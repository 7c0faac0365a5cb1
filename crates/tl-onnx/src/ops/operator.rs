//! An entry of the operator tables, and the kernel that it builds.

use std::ops::RangeInclusive;

use tl_nn::{Result, Tensor};

use super::call::Call;
use super::spec::Spec;
use crate::error::bail;

/// Computes a node's outputs.
pub(crate) type Kernel = Box<dyn Fn(&mut Call) -> Result<Vec<Tensor>> + Send + Sync>;

/// The most inputs of an operator that takes any number, of which none may be absent.
pub(super) const MANY: usize = usize::MAX;

pub(crate) struct Operator {
    pub name: &'static str,
    /// From the number of inputs that are required to the number that are supported.
    inputs: RangeInclusive<usize>,
    pub build: fn(&mut Spec) -> Kernel,
}

pub(super) const fn op(
    name: &'static str,
    inputs: RangeInclusive<usize>,
    build: fn(&mut Spec) -> Kernel,
) -> Operator {
    Operator {
        name,
        inputs,
        build,
    }
}

impl Operator {
    /// After this, a kernel can count on its required inputs.
    pub fn check_inputs(&self, spec: &mut Spec) -> Result<()> {
        let (least, most) = self.inputs.clone().into_inner();
        let count = spec.inputs.len();
        let required = if most == MANY {
            count.max(least)
        } else {
            least
        };
        if let Some(absent) = (0..required).find(|&i| !spec.has_input(i)) {
            bail!(Format, "it lacks its input {absent}");
        }
        if (most..count).any(|i| spec.has_input(i)) {
            spec.refuse(format_args!("more than {most} inputs"));
        }
        Ok(())
    }
}

/// A kernel with one output.
pub(super) fn kernel(f: impl Fn(&mut Call) -> Result<Tensor> + Send + Sync + 'static) -> Kernel {
    Box::new(move |call| Ok(vec![f(call)?]))
}

pub(super) fn unary(f: fn(&Tensor) -> Result<Tensor>) -> Kernel {
    kernel(move |call| f(call.input(0)))
}

pub(super) fn binary(f: fn(&Tensor, &Tensor) -> Result<Tensor>) -> Kernel {
    kernel(move |call| f(call.input(0), call.input(1)))
}

/// Stands in for the kernel of a node that has been refused.
pub(super) fn refused() -> Kernel {
    kernel(|_| bail!(Format, "it isn't supported"))
}
