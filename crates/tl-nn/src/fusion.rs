//! Running a layer as an op, so that it can fuse with those that follow.

use tl_kernels::internal::{Op, fuse};
use tl_tensor::internal::{TENSOR_OPS, is_recording, not_float};
use tl_tensor::{Result, Tensor};

use crate::{conv, linear, norm, pool};

/// A linear layer, a convolution, group norm, max pooling or an activation, with its parameters.
#[derive(Clone, Copy)]
pub struct BoundOp<'a> {
    /// What it computes.
    pub op: Op,
    /// Its weight and its bias, as far as it has them.
    pub params: [Option<&'a Tensor>; 2],
}

impl BoundOp<'_> {
    /// An op without parameters.
    pub fn new(op: Op) -> Self {
        Self {
            op,
            params: [None; 2],
        }
    }

    /// Runs this on `x`, fused with as many of the ops that follow as the rules allow. Returns the
    /// result, and how many of those it has run.
    pub fn run_fused(
        mut self,
        x: &Tensor,
        following: impl Iterator<Item = Op>,
    ) -> Result<(Tensor, usize)> {
        let [weight, bias] = self.params;
        let is_recorded = is_recording(&[x, weight.unwrap_or(x), bias.unwrap_or(x)]);
        let keeps_no_input = is_recorded && !matches!(self.op, Op::GroupNorm { .. });
        let mut count = 0;
        for next in following {
            // A fused activation's input is never stored, and only a norm can compute it again.
            let needs_input =
                matches!(next, Op::Unary(f) if keeps_no_input && !f.derivative_reads_output());
            match fuse(&self.op, &next).filter(|_| !needs_input) {
                Some(fused) => (self.op, count) = (fused, count + 1),
                None => break,
            }
        }
        let output = match (self.op, weight) {
            (Op::Linear { activation }, Some(weight)) => {
                linear::apply(x, weight, bias, activation)?
            }
            (
                Op::Conv {
                    options,
                    activation,
                    pool,
                },
                Some(weight),
            ) => conv::apply(x, weight, bias, options, activation, pool)?,
            (
                Op::GroupNorm {
                    groups,
                    eps,
                    activation,
                },
                _,
            ) => norm::activated_group_norm(x, groups, self.params, eps, activation)?,
            (Op::MaxPool { window, relu }, _) => pool::apply_max(x, window, relu)?,
            (op, _) if !x.dtype().is_floating_point() => {
                return Err(not_float(op.name(), x.dtype()));
            }
            (op, _) => TENSOR_OPS.apply(op, [Some(x)])?,
        };
        Ok((output, count))
    }
}
