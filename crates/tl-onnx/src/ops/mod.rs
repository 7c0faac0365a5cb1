//! ONNX's operators, written in ordinary tensor ops.
//!
//! Each file has a table of [`Operator`]s. At load, an operator reads a node's [`Spec`] and returns a
//! [`Kernel`], which each run then gives a [`Call`].

mod activation;
mod arithmetic;
mod attention;
mod call;
mod conv;
mod create;
mod einsum;
mod index;
mod logic;
mod matmul;
mod ml;
mod norm;
mod operator;
mod pool;
mod random;
mod recurrent;
mod reduce;
mod resize;
mod shape;
mod slice;
mod spec;
mod stft;
mod window;

pub(crate) use activation::{SoftmaxAxis, is_hard_sigmoid};
pub(crate) use call::{Call, Input, InputSet};
pub(crate) use matmul::affine;
pub(crate) use norm::Norm;
pub(crate) use operator::{Kernel, Operator};
pub(crate) use spec::{Attribute, Attributes, Spec};

const DEFAULT_DOMAIN: &[&[Operator]] = &[
    activation::OPERATORS,
    arithmetic::OPERATORS,
    attention::OPERATORS,
    conv::OPERATORS,
    create::OPERATORS,
    einsum::OPERATORS,
    index::OPERATORS,
    logic::OPERATORS,
    matmul::OPERATORS,
    norm::OPERATORS,
    pool::OPERATORS,
    random::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    resize::OPERATORS,
    shape::OPERATORS,
    slice::OPERATORS,
    stft::OPERATORS,
];

pub(crate) fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

pub(crate) fn find(domain: &str, name: &str) -> Option<&'static Operator> {
    let tables = match domain {
        "ai.onnx.ml" => &[ml::OPERATORS],
        _ if is_default_domain(domain) => DEFAULT_DOMAIN,
        _ => return None,
    };
    tables
        .iter()
        .copied()
        .flatten()
        .find(|operator| operator.name == name)
}

/// The names of the operators of all domains.
pub fn operator_names() -> impl Iterator<Item = &'static str> {
    let operators = DEFAULT_DOMAIN
        .iter()
        .copied()
        .flatten()
        .chain(ml::OPERATORS);
    operators.map(|operator| operator.name)
}
