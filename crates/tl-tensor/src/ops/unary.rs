//! Functions of one element.

use tl_simd::internal::{Binary, Unary};

use crate::autograd::{Backward, BackwardContext, Source, record, record_from};
use crate::error::Result;
use crate::kernels::elementwise::{binary_owned, unary, unary_owned};
use crate::tensor::Tensor;

impl Tensor {
    /// Negates each element. The operator `-` does the same, but panics on an error.
    pub fn try_neg(&self) -> Result<Tensor> {
        negate(self.clone())
    }

    /// `max(x, 0)` of each element. NaN stays NaN.
    pub fn relu(&self) -> Result<Tensor> {
        let output = unary(Unary::Relu, self)?;
        record(ReluBackward::new(&output), &[self], output)
    }

    /// The hyperbolic tangent of each element.
    pub fn tanh(&self) -> Result<Tensor> {
        let output = unary(Unary::Tanh, self)?;
        record(TanhBackward::new(&output), &[self], output)
    }
}

pub(super) fn negate(x: Tensor) -> Result<Tensor> {
    let source = Source::of(&x);
    record_from(NegBackward, &[source], unary_owned(Unary::Neg, x)?)
}

struct NegBackward;

impl Backward for NegBackward {
    fn name(&self) -> &'static str {
        "neg"
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        ctx.set_grad(0, unary_owned(Unary::Neg, grad)?)
    }
}

/// Defines a derivative that is a function of the output, and shares its name with a [`Binary`].
macro_rules! backward_from_output {
    ($type:ident, $name:literal) => {
        #[doc = concat!("The derivative of `", $name, "`, for fused kernels to recognise and record.")]
        #[derive(Clone)]
        pub struct $type {
            /// The op's result, detached.
            pub output: Tensor,
        }

        impl $type {
            /// Saves the op's result.
            #[inline]
            pub fn new(output: &Tensor) -> Self {
                Self {
                    output: output.detach(),
                }
            }
        }

        impl Backward for $type {
            fn name(&self) -> &'static str {
                $name
            }

            fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
                ctx.set_grad(0, binary_owned(Binary::$type, grad, &self.output)?)
            }
        }
    };
}

backward_from_output!(ReluBackward, "relu");
backward_from_output!(TanhBackward, "tanh");
