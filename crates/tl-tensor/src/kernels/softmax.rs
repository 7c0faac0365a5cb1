//! Softmax along any dimension of an f32 or f64 tensor.

use tl_simd::internal::{self as simd, Output};

use super::copy::in_order;
use crate::create::uninit_in_order;
use crate::error::Result;
use crate::internal::with_real;
use crate::shape::Shape;
use crate::tensor::{Tensor, data, data_mut};
use tl_kernels::internal::{GRAIN, for_each_part, task_count};

/// Fewer columns than this leave vectors too empty, so the dimension is moved to the inside.
const MIN_COLUMNS: usize = 8;

/// An order to compute in, and the length of `dim` and its stride in that order.
fn arrange(x: &Tensor, dim: usize) -> (Shape, [usize; 2]) {
    let mut order = x.layout.order();
    let Some(position) = order.iter().position(|&other| other == dim) else {
        return (order, [1, 1]);
    };
    let mut stride = order[position + 1..]
        .iter()
        .map(|&other| x.shape()[other])
        .product();
    if stride < MIN_COLUMNS || x.numel() == 0 {
        order[position..].rotate_left(1);
        stride = 1;
    }
    (order, [x.shape()[dim], stride])
}

/// Calls `f(start, part)` on parts of a stack of `len` × `cols` matrices that hold whole columns.
fn for_each_columns<T: Send>(
    values: &mut [T],
    [len, cols]: [usize; 2],
    f: impl Fn(usize, &mut Output<T>) + Sync,
) {
    let (rows, tasks) = (
        values.len() / cols,
        task_count(values.len().saturating_mul(4)),
    );
    let height = (rows / len).div_ceil(tasks) * len;
    let width = cols
        .div_ceil(tasks.div_ceil(rows / len))
        .next_multiple_of(GRAIN);
    let parts = Output::matrix(values, rows, cols, cols).grid(height, width);
    tl_par::for_each(parts, |([row, col], mut part)| {
        f(row * cols + col, &mut part)
    });
}

pub(crate) fn softmax(log: bool, x: &Tensor, dim: usize) -> Result<Tensor> {
    let (order, along @ [len, stride]) = arrange(x, dim);
    with_real!("softmax", x.dtype(), T => {
        let (x, mut output) = (in_order(x, &order)?, uninit_in_order(x.shape(), &order, x.dtype())?);
        let (x, y) = (data::<T>(&x)?, data_mut(&mut output)?);
        match stride {
            1 => for_each_part(y, len, 5, |start, part| simd::softmax(log, &x[start..], len, part)),
            _ => for_each_columns(y, along, |start, part| simd::softmax_columns(log, &x[start..], along, part)),
        }
        Ok(output)
    })
}

pub(crate) fn softmax_backward(
    log: bool,
    output: &Tensor,
    grad: &Tensor,
    dim: usize,
) -> Result<Tensor> {
    let (order, along @ [len, stride]) = arrange(output, dim);
    with_real!("softmax", output.dtype(), T => {
        let mut result = uninit_in_order(output.shape(), &order, output.dtype())?;
        let (output, grad) = (in_order(output, &order)?, in_order(grad, &order)?);
        let (output, grad) = (data::<T>(&output)?, data::<T>(&grad)?);
        match stride {
            1 => for_each_part(data_mut(&mut result)?, len, 3, |start, part| {
                simd::softmax_backward(log, &output[start..], &grad[start..], len, part);
            }),
            _ => for_each_columns(data_mut(&mut result)?, along, |start, part| {
                simd::softmax_columns_backward(log, &output[start..], &grad[start..], along, part);
            }),
        }
        Ok(result)
    })
}
