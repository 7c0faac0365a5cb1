//! Formulas in the values of a graph.

use std::iter;
use std::ops::{Add, Div, Mul, Sub};

use tl_nn::DType;

use super::graph::{Id, Node, Step, Value, axis, int, ints};
use crate::file::code_of;
use crate::proto::AttributeProto;

/// A value, or a number that becomes a constant of another value's dtype.
pub(super) trait Operand<'g> {
    fn beside(self, other: Value<'g>) -> Value<'g>;
}

impl<'g> Operand<'g> for Value<'g> {
    fn beside(self, _: Value<'g>) -> Value<'g> {
        self
    }
}

impl<'g> Operand<'g> for f64 {
    fn beside(self, other: Value<'g>) -> Value<'g> {
        other.graph.full(&[], self, other.dtype)
    }
}

impl<'g> Value<'g> {
    /// The results of a node with this first input. They are taken to have its dtype.
    pub fn node(
        self,
        op: &'static str,
        others: &[Option<Self>],
        attributes: &[AttributeProto],
        outputs: usize,
    ) -> Vec<Self> {
        let mut inputs: Vec<_> = iter::once(&Some(self))
            .chain(others)
            .map(|input| input.map(|input| input.id))
            .collect();
        while inputs.last() == Some(&None) {
            inputs.pop();
        }
        let Id { step, .. } = self.graph.push(Step::Node(Node {
            op,
            inputs,
            attributes: attributes.to_vec(),
            outputs,
        }));
        (0..outputs)
            .map(|output| Self {
                id: Id { step, output },
                ..self
            })
            .collect()
    }

    /// As [`node`](Self::node), with no input absent and one result.
    pub fn op(self, op: &'static str, others: &[Self], attributes: &[AttributeProto]) -> Self {
        self.node(
            op,
            &others.iter().copied().map(Some).collect::<Vec<_>>(),
            attributes,
            1,
        )[0]
    }

    pub fn unary(self, op: &'static str) -> Self {
        self.op(op, &[], &[])
    }

    pub fn binary(self, op: &'static str, other: impl Operand<'g>) -> Self {
        self.op(op, &[other.beside(self)], &[])
    }

    /// Corrects the dtype of a result.
    pub fn typed(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    pub fn cast(self, dtype: DType) -> Self {
        if dtype == self.dtype {
            return self;
        }
        let code = code_of(dtype).expect("ONNX has every dtype");
        self.op("Cast", &[], &[int("to", code.into())]).typed(dtype)
    }

    /// In a dtype that runtimes have arithmetic for.
    pub fn wide(self) -> Self {
        match self.dtype {
            DType::F64 => self,
            dtype if dtype.is_floating_point() => self.cast(DType::F32),
            _ => self.cast(DType::I64),
        }
    }

    pub fn equal(self, other: impl Operand<'g>) -> Self {
        self.binary("Equal", other).typed(DType::Bool)
    }

    pub fn less(self, other: impl Operand<'g>) -> Self {
        self.binary("Less", other).typed(DType::Bool)
    }

    pub fn greater(self, other: impl Operand<'g>) -> Self {
        self.binary("Greater", other).typed(DType::Bool)
    }

    /// `self` where `mask` is true, and `other` elsewhere.
    pub fn only_if(self, mask: Self, other: impl Operand<'g>) -> Self {
        mask.op("Where", &[self, other.beside(self)], &[])
            .typed(self.dtype)
    }

    /// `other` where `mask` is true, and `self` elsewhere.
    pub fn unless(self, mask: Self, other: impl Operand<'g>) -> Self {
        other.beside(self).only_if(mask, self)
    }

    pub fn clamp(self, low: f64, high: f64) -> Self {
        self.op("Clip", &[low.beside(self), high.beside(self)], &[])
    }

    pub fn shape(self) -> Self {
        self.unary("Shape").typed(DType::I64)
    }

    pub fn reshape(self, shape: &[usize]) -> Self {
        self.reshape_as(self.graph.sizes(shape))
    }

    pub fn reshape_as(self, shape: Self) -> Self {
        self.op("Reshape", &[shape], &[int("allowzero", 1)])
    }

    pub fn flatten(self) -> Self {
        self.reshape_as(self.graph.ints(&[-1]))
    }

    /// Turns a list into dimension `dim` of `rank`, for it to broadcast along the others.
    pub fn along(self, dim: usize, rank: usize) -> Self {
        self.unsqueeze(&Vec::from_iter((0..rank).filter(|&other| other != dim)))
    }

    pub fn unsqueeze(self, dims: &[usize]) -> Self {
        if dims.is_empty() {
            self
        } else {
            self.binary("Unsqueeze", self.graph.sizes(dims))
        }
    }

    pub fn squeeze(self, dims: &[usize]) -> Self {
        if dims.is_empty() {
            self
        } else {
            self.binary("Squeeze", self.graph.sizes(dims))
        }
    }

    pub fn permute(self, order: &[usize]) -> Self {
        if order.is_sorted() {
            self
        } else {
            self.op("Transpose", &[], &[ints("perm", order)])
        }
    }

    pub fn expand(self, shape: &[usize]) -> Self {
        self.binary("Expand", self.graph.sizes(shape))
    }

    pub fn gather(self, dim: usize, indices: Self) -> Self {
        self.op("Gather", &[indices], &[axis(dim)])
    }

    pub fn reduce(self, op: &'static str, dims: &[usize], keep: bool) -> Self {
        if dims.is_empty() {
            self
        } else {
            self.op(
                op,
                &[self.graph.sizes(dims)],
                &[int("keepdims", keep.into())],
            )
        }
    }

    /// The integers from 0 up to this scalar.
    pub fn positions(self) -> Self {
        0.0.beside(self).op("Range", &[self, 1.0.beside(self)], &[])
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident),+) => {$(
        impl<'g, T: Operand<'g>> $operator<T> for Value<'g> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.binary(stringify!($operator), other)
            }
        }

        impl<'g> $operator<Value<'g>> for f64 {
            type Output = Value<'g>;

            fn $method(self, other: Value<'g>) -> Value<'g> {
                self.beside(other).$method(other)
            }
        }
    )+};
}

operators!(Add add, Sub sub, Mul mul, Div div);
