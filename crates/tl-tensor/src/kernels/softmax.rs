//! Softmax along any dimension of an f32 or f64 tensor, which is first made the innermost.

use tl_simd::internal as simd;

use super::copy::in_order;
use super::for_each_part;
use crate::create::uninit_in_order;
use crate::error::Result;
use crate::internal::with_real;
use crate::shape::Shape;
use crate::tensor::{Tensor, data, data_mut};

pub(crate) fn softmax_name(log: bool) -> &'static str {
    if log { "log_softmax" } else { "softmax" }
}

/// The length of `dim`, and the order of `x` with that moved to the inside.
fn rows_along(x: &Tensor, dim: usize) -> (usize, Shape) {
    let mut order = x.layout.order();
    if let Some(position) = order.iter().position(|&other| other == dim) {
        order[position..].rotate_left(1);
    }
    (x.shape().get(dim).copied().unwrap_or(1), order)
}

pub(crate) fn softmax(log: bool, x: &Tensor, dim: usize) -> Result<Tensor> {
    let (len, order) = rows_along(x, dim);
    with_real!(softmax_name(log), x.dtype(), T => {
        let rows = in_order(x, &order)?;
        let (input, mut output) = (data::<T>(&rows)?, uninit_in_order(x.shape(), &order, x.dtype())?);
        for_each_part(data_mut(&mut output)?, len, 5, |start, part| {
            simd::softmax(log, &input[start..], len, part);
        });
        Ok(output)
    })
}

pub(crate) fn softmax_backward(
    log: bool,
    output: &Tensor,
    grad: &Tensor,
    dim: usize,
) -> Result<Tensor> {
    let (len, order) = rows_along(output, dim);
    with_real!(softmax_name(log), output.dtype(), T => {
        let mut result = uninit_in_order(output.shape(), &order, output.dtype())?;
        let (output, grad) = (in_order(output, &order)?, in_order(grad, &order)?);
        let (output, grad) = (data::<T>(&output)?, data::<T>(&grad)?);
        for_each_part(data_mut(&mut result)?, len, 3, |start, part| {
            simd::softmax_backward(log, &output[start..], &grad[start..], len, part);
        });
        Ok(result)
    })
}
