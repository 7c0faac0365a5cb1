//! Running sums along a dimension.

use std::num::Wrapping;
use std::ops::AddAssign;

use tl_kernels::internal::for_each_part;

use crate::dtype::DType;
use crate::error::Result;
use crate::tensor::{Tensor, data, data_mut};

/// The columns whose sums are carried down together.
const STRIP: usize = 64;

/// The running sums of an i64, f32 or f64 tensor. As in PyTorch, f32 values are added up in f64.
pub(crate) fn cumsum(x: &Tensor, dim: usize) -> Result<Tensor> {
    let x = x.dense()?;
    let mut output = x.uninit_like(x.dtype())?;
    let len = x.shape().get(dim).copied().unwrap_or(1);
    let sizes = [len, if len > 1 { x.strides()[dim] } else { 1 }];
    match x.dtype() {
        DType::F32 => {
            scan::<f32, f64>(data(&x)?, sizes, data_mut(&mut output)?, f64::from, |sum| {
                sum as f32
            })
        }
        DType::F64 => scan::<f64, f64>(data(&x)?, sizes, data_mut(&mut output)?, |x| x, |sum| sum),
        _ => scan::<i64, _>(data(&x)?, sizes, data_mut(&mut output)?, Wrapping, |sum| {
            sum.0
        }),
    }
    Ok(output)
}

/// Sums down the columns of each matrix of `rows` by `cols`.
fn scan<T: Copy + Send + Sync, Sum: Copy + Default + AddAssign>(
    input: &[T],
    [rows, cols]: [usize; 2],
    output: &mut [T],
    widen: impl Fn(T) -> Sum + Sync,
    narrow: impl Fn(Sum) -> T + Sync,
) {
    let step = |sum: &mut Sum, x: T| {
        *sum += widen(x);
        narrow(*sum)
    };
    for_each_part(output, rows * cols, 3, |start, part| {
        for (output, input) in part
            .chunks_exact_mut(rows * cols)
            .zip(input[start..].chunks_exact(rows * cols))
        {
            if cols == 1 {
                let mut sum = Sum::default();
                output
                    .iter_mut()
                    .zip(input)
                    .for_each(|(y, &x)| *y = step(&mut sum, x));
                continue;
            }
            for first in (0..cols).step_by(STRIP) {
                let mut sums = [Sum::default(); STRIP];
                for (output, input) in output.chunks_mut(cols).zip(input.chunks(cols)) {
                    for ((y, &x), sum) in output[first..]
                        .iter_mut()
                        .zip(&input[first..])
                        .zip(&mut sums)
                    {
                        *y = step(sum, x);
                    }
                }
            }
        }
    });
}
