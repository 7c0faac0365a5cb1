//! An ONNX graph while it is built.

use std::cell::RefCell;

use tl_nn::{DType, Result, Tensor};

use crate::proto::AttributeProto;

/// It grows through `&self`, so that its [`Value`]s can be combined in formulas.
#[derive(Default)]
pub(super) struct Graph {
    pub steps: RefCell<Vec<Step>>,
    pub outputs: RefCell<Vec<Id>>,
}

#[derive(Clone)]
pub(super) enum Step {
    /// The input with this number.
    Input(usize),
    /// The parameter or buffer with this number.
    Parameter(usize),
    /// A failure to make it is reported when it is read.
    Constant(Result<Tensor>),
    Node(Node),
}

#[derive(Clone, PartialEq)]
pub(super) struct Node {
    pub op: &'static str,
    pub inputs: Vec<Option<Id>>,
    pub attributes: Vec<AttributeProto>,
    pub outputs: usize,
}

/// One of the results of a step.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Id {
    pub step: usize,
    pub output: usize,
}

impl Graph {
    pub fn push(&self, step: Step) -> Id {
        let mut steps = self.steps.borrow_mut();
        steps.push(step);
        Id {
            step: steps.len() - 1,
            output: 0,
        }
    }

    pub fn value(&self, step: Step, dtype: DType) -> Value<'_> {
        Value {
            graph: self,
            id: self.push(step),
            dtype,
        }
    }

    pub fn constant(&self, tensor: &Tensor) -> Value<'_> {
        self.value(Step::Constant(Ok(tensor.clone())), tensor.dtype())
    }

    /// A constant of `dtype`, converted from `tensor`.
    pub fn converted(&self, tensor: Result<Tensor>, dtype: DType) -> Value<'_> {
        self.value(
            Step::Constant(tensor.and_then(|tensor| tensor.to_dtype(dtype))),
            dtype,
        )
    }

    pub fn full(&self, shape: &[usize], number: f64, dtype: DType) -> Value<'_> {
        self.converted(Tensor::full(shape, number, DType::F64), dtype)
    }

    pub fn ints(&self, list: &[i64]) -> Value<'_> {
        self.converted(Tensor::from_slice(list, [list.len()]), DType::I64)
    }

    pub fn sizes(&self, list: &[usize]) -> Value<'_> {
        self.ints(&signed(list))
    }

    pub fn size(&self, size: usize) -> Value<'_> {
        self.full(&[], size as f64, DType::I64)
    }
}

fn signed(list: &[usize]) -> Vec<i64> {
    list.iter().map(|&size| size as i64).collect()
}

pub(super) fn int(name: &str, value: i64) -> AttributeProto {
    AttributeProto {
        i: Some(value),
        ..attribute(name, AttributeProto::INT)
    }
}

pub(super) fn ints(name: &str, list: &[usize]) -> AttributeProto {
    AttributeProto {
        ints: signed(list),
        ..attribute(name, AttributeProto::INTS)
    }
}

pub(super) fn float(name: &str, value: f64) -> AttributeProto {
    AttributeProto {
        f: Some(value as f32),
        ..attribute(name, AttributeProto::FLOAT)
    }
}

pub(super) fn string(name: &str, value: &str) -> AttributeProto {
    AttributeProto {
        s: Some(value.into()),
        ..attribute(name, AttributeProto::STRING)
    }
}

pub(super) fn axis(dim: usize) -> AttributeProto {
    int("axis", dim as i64)
}

pub(super) fn attribute(name: &str, r#type: i32) -> AttributeProto {
    AttributeProto {
        name: name.into(),
        r#type,
        ..AttributeProto::default()
    }
}

/// A tensor in a [`Graph`]. Each method adds the nodes that compute its result.
#[derive(Clone, Copy)]
pub(super) struct Value<'g> {
    pub graph: &'g Graph,
    pub id: Id,
    pub dtype: DType,
}
