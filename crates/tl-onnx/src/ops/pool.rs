//! Pooling.

use tl_nn::{
    AvgPool2dOptions, KeepDim, MaxPool2dOptions, Result, Tensor, adaptive_avg_pool2d, avg_pool2d,
    max_pool2d,
};

use super::operator::{Kernel, Operator, kernel, op, unary};
use super::spec::Spec;
use super::window::{AutoPad, Axis, Window, padded, pair};
use crate::error::bail;

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    op("AveragePool", 1..=1, average_pool),
    op("GlobalAveragePool", 1..=1, |_| unary(global_average_pool)),
    op("GlobalMaxPool", 1..=1, |_| unary(|x| x.amax(spatial_dims(x)?))),
    op("MaxPool", 1..=1, max_pool),
];

fn spatial_dims(x: &Tensor) -> Result<KeepDim<Vec<usize>>> {
    if x.ndim() < 3 {
        bail!(
            Shape,
            "expected [batch, channels, ..] with at least one more dimension, got shape {:?}",
            x.shape()
        );
    }
    Ok(KeepDim((2..x.ndim()).collect()))
}

fn global_average_pool(x: &Tensor) -> Result<Tensor> {
    if x.ndim() == 4 {
        adaptive_avg_pool2d(x, 1)
    } else {
        x.mean(spatial_dims(x)?)
    }
}

fn window_and_ceil_mode(spec: &mut Spec) -> (Window, bool) {
    spec.required::<Vec<i64>>("kernel_shape");
    let window = Window::new(spec, 4);
    let ceil_mode = spec.get_or("ceil_mode", false) && window.auto_pad == AutoPad::Explicit;
    (window, ceil_mode)
}

/// Whether PyTorch's pooling can pad like this.
fn pads_natively(axes: &[Axis]) -> bool {
    axes.iter()
        .all(|axis| axis.pads[0] == axis.pads[1] && axis.pads[0] <= axis.kernel / 2)
}

/// Pools a signal as an image of one row.
fn as_image(x: &Tensor, pool: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Tensor> {
    if x.ndim() == 3 {
        pool(&x.unsqueeze(2)?)?.squeeze(2)
    } else {
        pool(x)
    }
}

/// Pads `x` up to the end of the last window, and returns the axes over the result.
fn covered(x: &Tensor, axes: &[Axis], ceil_mode: bool, value: f64) -> Result<(Tensor, Vec<Axis>)> {
    let (mut widths, mut unpadded) = (Vec::new(), Vec::new());
    for axis in axes {
        let size = (axis.output_size(ceil_mode)? - 1) * axis.stride + axis.extent();
        widths.push([axis.pads[0], size - axis.size - axis.pads[0]]);
        unpadded.push(Axis {
            size,
            pads: [0; 2],
            ..*axis
        });
    }
    Ok((padded(x, widths.into_iter(), value)?, unpadded))
}

/// Pools any number of unpadded axes, one after another, by combining a slice for each cell of the kernel.
fn by_slices(
    x: &Tensor,
    axes: &[Axis],
    combine: fn(&Tensor, Tensor) -> Result<Tensor>,
) -> Result<Tensor> {
    (2..).zip(axes).try_fold(x.clone(), |x, (dim, axis)| {
        let count = axis.output_size(false)?;
        let tap = |cell| axis.tap(&x, dim, cell, count);
        (1..axis.kernel).try_fold(tap(0)?, |result, cell| combine(&result, tap(cell)?))
    })
}

fn max_pool(spec: &mut Spec) -> Kernel {
    let (window, ceil_mode) = window_and_ceil_mode(spec);
    // It only affects the indices.
    spec.allow("storage_order");
    kernel(move |call| {
        let (x, axes) = (call.input(0), window.axes(call.input(0), None)?);
        let is_float = x.dtype().is_floating_point();
        if is_float && axes.len() <= 2 && pads_natively(&axes) {
            return native_max(x, &axes, ceil_mode);
        }
        // The only integers that ONNX pools, and that tensors have, are u8.
        let (x, axes) = covered(
            x,
            &axes,
            ceil_mode,
            if is_float { f64::NEG_INFINITY } else { 0.0 },
        )?;
        if is_float && axes.len() <= 2 {
            native_max(&x, &axes, false)
        } else {
            by_slices(&x, &axes, |a, b| a.maximum(b))
        }
    })
}

fn native_max(x: &Tensor, axes: &[Axis], ceil_mode: bool) -> Result<Tensor> {
    let options = MaxPool2dOptions::new(pair(axes, 1, |axis| axis.kernel))
        .stride(pair(axes, 1, |axis| axis.stride))
        .padding(pair(axes, 0, |axis| axis.pads[0]))
        .dilation(pair(axes, 1, |axis| axis.dilation))
        .ceil_mode(ceil_mode);
    as_image(x, |x| max_pool2d(x, options))
}

fn average_pool(spec: &mut Spec) -> Kernel {
    let (window, ceil_mode) = window_and_ceil_mode(spec);
    let counts_pads = spec.get_or("count_include_pad", false);
    kernel(move |call| {
        let (x, axes) = (call.input(0), window.axes(call.input(0), None)?);
        let is_native = axes.len() <= 2 && axes.iter().all(|axis| axis.dilation == 1);
        if is_native && pads_natively(&axes) {
            return native_average(x, &axes, ceil_mode, counts_pads);
        }
        // Any constant factor cancels between the values and the counts.
        let sums = |x: &Tensor, axes: &[Axis]| match is_native {
            true => native_average(x, axes, false, true),
            false => by_slices(x, axes, |a, b| a.try_add(b)),
        };
        let (values, outer) = covered(x, &axes, ceil_mode, 0.0)?;
        let cells = Tensor::ones([&[1, 1], &x.shape()[2..]].concat(), x.dtype())?;
        let cells = padded(
            &cells,
            axes.iter().map(|axis| axis.pads),
            f64::from(counts_pads),
        )?;
        // What a window in ceiling mode covers beyond the padding never counts.
        let beyond = axes
            .iter()
            .zip(&outer)
            .map(|(axis, outer)| [0, outer.size - axis.padded_size()]);
        let cells = padded(&cells, beyond, 0.0)?;
        sums(&values, &outer)?.try_div(sums(&cells, &outer)?)
    })
}

fn native_average(x: &Tensor, axes: &[Axis], ceil_mode: bool, counts_pads: bool) -> Result<Tensor> {
    let options = AvgPool2dOptions::new(pair(axes, 1, |axis| axis.kernel))
        .stride(pair(axes, 1, |axis| axis.stride))
        .padding(pair(axes, 0, |axis| axis.pads[0]))
        .count_include_pad(counts_pads)
        .ceil_mode(ceil_mode);
    as_image(x, |x| avg_pool2d(x, options))
}
