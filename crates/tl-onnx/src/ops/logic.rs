//! Comparisons, logic and choices.

use tl_nn::Tensor;

use super::operator::{Kernel, Operator, binary, kernel, op, unary};
use super::spec::{Branch, Spec};

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    op("And", 2..=2, |_| binary(Tensor::logical_and)),
    op("Equal", 2..=2, |_| binary(|a, b| a.eq(b))),
    op("Greater", 2..=2, |_| binary(|a, b| a.gt(b))),
    op("GreaterOrEqual", 2..=2, |_| binary(|a, b| a.ge(b))),
    op("If", 1..=1, condition),
    op("IsInf", 1..=1, is_inf),
    op("IsNaN", 1..=1, |_| unary(Tensor::isnan)),
    op("Less", 2..=2, |_| binary(|a, b| a.lt(b))),
    op("LessOrEqual", 2..=2, |_| binary(|a, b| a.le(b))),
    op("Not", 1..=1, |_| unary(Tensor::logical_not)),
    op("Or", 2..=2, |_| binary(Tensor::logical_or)),
    op("Where", 3..=3, |_| kernel(|call| call.input(0).where_cond(call.input(1), call.input(2)))),
    op("Xor", 2..=2, |_| binary(|a, b| a.ne(b))),
];

/// Gives If's condition as one bool. The graph then runs the branch.
fn condition(spec: &mut Spec) -> Kernel {
    spec.required::<Branch>("then_branch");
    spec.required::<Branch>("else_branch");
    spec.gives_outputs(spec.outputs.len());
    kernel(|call| Tensor::from_slice(&[call.number::<bool>(0)?], []))
}

fn is_inf(spec: &mut Spec) -> Kernel {
    match (
        spec.get_or("detect_negative", true),
        spec.get_or("detect_positive", true),
    ) {
        (true, true) => unary(Tensor::isinf),
        (true, false) => unary(|x| x.eq(f64::NEG_INFINITY)),
        (false, true) => unary(|x| x.eq(f64::INFINITY)),
        (false, false) => unary(|x| x.lt(x)),
    }
}
