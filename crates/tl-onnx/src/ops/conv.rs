//! Convolutions.

use tl_nn::{
    Conv1dOptions, Conv2dOptions, ConvTranspose2dOptions, Result, Tensor, conv_transpose2d, conv1d,
    conv2d,
};

use super::call::along;
use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;
use super::window::{AutoPad, Axis, Window, padded, pair, settings};
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[
    op("Conv", 2..=3, conv),
    op("ConvTranspose", 2..=3, conv_transpose),
];

fn conv(spec: &mut Spec) -> Kernel {
    let (window, groups) = (Window::new(spec, 3), spec.get_or("group", 1));
    kernel(move |call| {
        let (x, weight) = (call.input(0), call.input(1));
        convolve(
            x,
            weight,
            call.optional(2),
            &window.axes(x, Some(weight))?,
            groups,
        )
    })
}

fn convolve(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    axes: &[Axis],
    groups: usize,
) -> Result<Tensor> {
    if axes.len() > 2 {
        return convolve_volumes(x, weight, bias, axes, groups);
    }
    // The kernels pad both sides alike, and the rest is written out.
    let even = |axis: &Axis| axis.pads[0].min(axis.pads[1]);
    let x = padded(
        x,
        axes.iter()
            .map(|axis| axis.pads.map(|pad| pad - even(axis))),
        0.0,
    )?;
    let (stride, dilation) = (
        pair(axes, 1, |axis| axis.stride),
        pair(axes, 1, |axis| axis.dilation),
    );
    let padding = pair(axes, 0, even);
    if axes.len() == 1 {
        let options = Conv1dOptions::new()
            .stride(stride[1])
            .padding(padding[1])
            .dilation(dilation[1]);
        return conv1d(&x, weight, bias, options.groups(groups));
    }
    let options = Conv2dOptions::new()
        .stride(stride)
        .padding(padding)
        .dilation(dilation);
    conv2d(&x, weight, bias, options.groups(groups))
}

/// A sum of convolutions with one dimension less, one for each layer of the kernel.
fn convolve_volumes(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    axes: &[Axis],
    groups: usize,
) -> Result<Tensor> {
    let (depth, batch) = (axes[0], x.shape()[0]);
    let widths = (0..axes.len()).map(|i| if i == 0 { depth.pads } else { [0; 2] });
    let (x, count) = (padded(x, widths, 0.0)?, depth.output_size(false)?);
    let layer = |cell: i64| {
        let slices = depth.tap(&x, 2, cell, count)?.transpose(1, 2)?;
        let slices = slices.reshape([&[batch * count as usize], &slices.shape()[2..]].concat())?;
        convolve(
            &slices,
            &weight.select(2, cell)?,
            bias.filter(|_| cell == 0),
            &axes[1..],
            groups,
        )
    };
    let sum = (1..depth.kernel).try_fold(layer(0)?, |sum, cell| sum.try_add(layer(cell)?))?;
    sum.reshape([&[batch, count as usize], &sum.shape()[1..]].concat())?
        .transpose(1, 2)
}

fn conv_transpose(spec: &mut Spec) -> Kernel {
    let (window, groups) = (Window::new(spec, 2), spec.get_or("group", 1));
    let (extras, sizes) = (
        settings(spec, "output_padding", 0),
        settings(spec, "output_shape", 1),
    );
    kernel(move |call| {
        let (x, weight) = (call.input(0), call.input(1));
        let mut axes = window.given_axes(x, Some(weight))?;
        let count = axes.len();
        if count > 2
            || ![0, count].contains(&extras.len())
            || ![0, count, count + 2].contains(&sizes.len())
        {
            bail!(
                Shape,
                "expected one or two spatial dimensions, as many as in output_padding and output_shape, got {count}"
            );
        }
        // From here on, the pads are what is cut from each end of the full result.
        for (i, axis) in axes.iter_mut().enumerate() {
            let extra = extras.get(i).copied().unwrap_or(0);
            let full = (axis.size - 1) * axis.stride + axis.extent() + extra;
            let same =
                (window.auto_pad != AutoPad::Explicit).then(|| full.min(axis.size * axis.stride));
            if let Some(size) = sizes.iter().nth_back(count - 1 - i).copied().or(same) {
                let [before, _] = window.auto_pad.split((full - size).max(0));
                axis.pads = [before, full - size - before];
            }
            axis.pads[1] -= extra;
        }
        transposed(x, weight, call.optional(2), &axes, groups)
    })
}

fn transposed(
    x: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
    axes: &[Axis],
    groups: usize,
) -> Result<Tensor> {
    if x.ndim() == 3 {
        return transposed(&x.unsqueeze(2)?, &weight.unsqueeze(2)?, bias, axes, groups)?.squeeze(2);
    }
    let options = ConvTranspose2dOptions::new()
        .stride(pair(axes, 1, |axis| axis.stride))
        .dilation(pair(axes, 1, |axis| axis.dilation))
        .groups(groups);
    let extra = |axis: &Axis| axis.pads[0] - axis.pads[1];
    if axes
        .iter()
        .all(|axis| (0..axis.stride).contains(&extra(axis)))
    {
        let options = options
            .padding(pair(axes, 0, |axis| axis.pads[0]))
            .output_padding(pair(axes, 0, extra));
        return conv_transpose2d(x, weight, bias, options);
    }
    let full = conv_transpose2d(x, weight, None, options)?;
    let cut = padded(
        &full,
        axes.iter().map(|axis| axis.pads.map(|pad| -pad)),
        0.0,
    )?;
    bias.map_or(Ok(cut.clone()), |bias| {
        cut.try_add(bias.reshape(along(1, cut.shape()[1], 4))?)
    })
}
