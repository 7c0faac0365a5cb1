//! Padding and flipping.

use super::slice::Region;
use crate::autograd::{derivative, record};
use crate::axes::dim_set;
use crate::create::uninit_in_order;
use crate::dtype::{DType, Value};
use crate::error::{Result, bail};
use crate::kernels::border::{Border, add_borders, fold_borders};
use crate::kernels::place::flip;
use crate::shape::{Dims, MAX_RANK, Shape, with_dims};
use crate::tensor::Tensor;

/// What [`Tensor::pad_with`] fills the border with.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum PadMode {
    /// This value.
    Constant(f64),
    /// The mirror image, without the edge itself: `2 1 | 0 1 2`.
    Reflect,
    /// Copies of the edge: `0 0 | 0 1 2`.
    Replicate,
    /// The other end: `1 2 | 0 1 2`.
    Circular,
}

impl Tensor {
    /// Adds a border of zeros. As in PyTorch, `widths` has the amounts before and after the *last*
    /// dimension, then those for the one before it, and so on. A negative amount crops.
    ///
    /// ```
    /// # use tl_tensor::{PadMode, Tensor};
    /// let x = Tensor::from_slice(&[1i32, 2, 3], [3])?;
    /// assert_eq!(x.pad([2, -1])?.to_vec::<i32>()?, [0, 0, 1, 2]);
    /// assert_eq!(x.pad_with([2, 0], PadMode::Reflect)?.to_vec::<i32>()?, [3, 2, 1, 2, 3]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn pad(&self, widths: impl Dims) -> Result<Tensor> {
        self.pad_with(widths, PadMode::Constant(0.0))
    }

    /// [`pad`](Self::pad) with any border. Only a constant one can be negative.
    pub fn pad_with(&self, widths: impl Dims, mode: PadMode) -> Result<Tensor> {
        let (values, shape) = (widths.signed_values(), self.shape());
        let count = values.len();
        if !count.is_multiple_of(2) || count > 2 * shape.len() {
            bail!(
                Shape,
                "pad: expected two widths each for some of the dimensions of shape {shape:?}, got {count} widths"
            );
        }
        let mut widths = [[0; 2]; MAX_RANK];
        for (i, width) in values.enumerate() {
            widths[shape.len() - 1 - i / 2][i % 2] = width;
        }
        match mode {
            PadMode::Constant(value) => with_constant(self, &widths, value),
            _ => with_copies(self, &widths, mode),
        }
    }

    /// A copy with the order of the elements reversed along each of `dims`.
    pub fn flip(&self, dims: impl Dims) -> Result<Tensor> {
        self.flipped(with_dims("flip", dims, |dims| {
            dim_set("flip", dims, self.shape())
        })?)
    }

    fn flipped(&self, dims: u8) -> Result<Tensor> {
        let backward = derivative("flip", move |ctx, grad| ctx.set_grad(0, flip(&grad, dims)?));
        record(backward, &[self], flip(self, dims)?)
    }
}

fn with_constant(x: &Tensor, widths: &[[i128; 2]], value: f64) -> Result<Tensor> {
    let mut shape = Shape::of(x.shape());
    let (mut kept, mut inside) = (Region::whole(&shape), Region::whole(&shape));
    let saturated = |value: i128| usize::try_from(value.max(0)).unwrap_or(usize::MAX);
    for (dim, (size, &[before, after])) in shape.iter_mut().zip(widths).enumerate() {
        let len = *size as i128 + before.min(0) + after.min(0);
        if len < 0 {
            bail!(
                Shape,
                "pad: widths of {before} and {after} crop more than dimension {dim} of shape {:?} has",
                x.shape()
            );
        }
        kept = kept.narrowed(dim, saturated(-before), len as usize);
        inside = inside.narrowed(dim, saturated(before), len as usize);
        *size = saturated(*size as i128 + before + after);
    }
    let kept = x.region("pad", kept)?;
    let mut output = uninit_in_order(&shape, &x.layout.order(), x.dtype())
        .map_err(|error| error.within("pad"))?;
    // No f64 is the padding index of i64, so the nearest stands for it.
    let is_padding_index = x.dtype() == DType::I64 && value == i64::MAX as f64;
    output.fill_value(
        "pad",
        if is_padding_index {
            Value::Int(i64::MAX)
        } else {
            Value::Float(value)
        },
    )?;
    inside.write(&mut output, &kept)?;
    let backward = derivative("pad", move |ctx, grad| ctx.set_grad(0, inside.of(&grad)));
    record(backward, &[&kept], output)
}

fn with_copies(x: &Tensor, widths: &[[i128; 2]], mode: PadMode) -> Result<Tensor> {
    let mut borders = [Border {
        mode,
        before: 0,
        size: 0,
        after: 0,
    }; MAX_RANK];
    for dim in (0..x.ndim()).rev() {
        borders[dim] = checked_border(x, dim, widths[dim], mode)?;
    }
    let output = add_borders(x, &borders).map_err(|error| error.within("pad"))?;
    let backward = derivative("pad", move |ctx, grad| {
        ctx.set_grad(0, fold_borders(grad, &borders)?)
    });
    record(backward, &[x], output)
}

fn checked_border(x: &Tensor, dim: usize, widths: [i128; 2], mode: PadMode) -> Result<Border> {
    let size = x.shape()[dim];
    let most = match mode {
        PadMode::Reflect => size.saturating_sub(1),
        PadMode::Replicate if size > 0 => isize::MAX as usize,
        _ => size,
    };
    if widths
        .iter()
        .any(|width| !(0..=most as i128).contains(width))
    {
        let shape = x.shape();
        bail!(
            Shape,
            "pad: {mode:?} takes widths from 0 to {most} for dimension {dim} of shape {shape:?}, got {widths:?}"
        );
    }
    let [before, after] = widths.map(|width| width as usize);
    Ok(Border {
        mode,
        before,
        size,
        after,
    })
}
