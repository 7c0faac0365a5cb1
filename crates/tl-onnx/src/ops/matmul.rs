//! Matrix products.

use tl_nn::{Result, Tensor, linear};

use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[op("Gemm", 2..=3, gemm), op("MatMul", 2..=2, matmul)];

/// `x · rhs + bias`. With a static matrix that is a linear layer, whose weights can be packed ahead.
pub(crate) fn affine(
    x: &Tensor,
    rhs: &Tensor,
    is_static: bool,
    bias: Option<&Tensor>,
) -> Result<Tensor> {
    let product = match *rhs.shape() {
        [depth, cols]
            if is_static && x.shape().last() == Some(&depth) && x.dtype() == rhs.dtype() =>
        {
            let is_row =
                |bias: &&Tensor| bias.numel() == cols && bias.shape().last() == Some(&cols);
            let weight = rhs.transpose(0, 1)?;
            if let Some(bias) = bias.filter(is_row).filter(|bias| bias.ndim() <= x.ndim()) {
                return linear(x, &weight, Some(&bias.flatten(0)?));
            }
            linear(x, &weight, None)?
        }
        _ => x.matmul(rhs)?,
    };
    bias.map_or(Ok(product.clone()), |bias| product.try_add(bias))
}

fn matmul(_: &mut Spec) -> Kernel {
    kernel(|call| affine(call.input(0), call.input(1), call.is_static(1), None))
}

fn gemm(spec: &mut Spec) -> Kernel {
    let (alpha, beta) = (spec.get_or("alpha", 1.0), spec.get_or("beta", 1.0));
    let transposed = [spec.get_or("transA", false), spec.get_or("transB", false)];
    kernel(move |call| {
        let matrix = |i: usize| match call.input(i) {
            x if x.ndim() != 2 => bail!(
                Shape,
                "expected a matrix as input {i}, got shape {:?}",
                x.shape()
            ),
            x if transposed[i] => x.transpose(0, 1),
            x => Ok(x.clone()),
        };
        let scaled = |x: Tensor, factor: f64| {
            if factor == 1.0 {
                Ok(x)
            } else {
                x.try_mul(factor)
            }
        };
        let bias = call
            .optional(2)
            .filter(|_| beta != 0.0)
            .map(|bias| scaled(bias.clone(), beta));
        affine(
            &matrix(0)?,
            &scaled(matrix(1)?, alpha)?,
            call.is_static(1),
            bias.transpose()?.as_ref(),
        )
    })
}
