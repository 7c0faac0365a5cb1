//! Checking that a convolution's settings and tensors fit together.

use tl_kernels::internal::{Conv, ConvOptions, Machine, Window, Windows};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use super::same::check_same;
use crate::geometry::{check_window, image_batch, slide};

/// The convolution of a batch of shape `input`. Any "same" padding has been resolved.
pub(crate) fn checked_conv(
    op: &str,
    input: &[usize],
    weight: &Tensor,
    options: &ConvOptions,
) -> Result<Conv> {
    let [batch, in_channels, height, width] = image_batch(op, input)?;
    let (value_bytes, weight, groups) = (
        weight.dtype().size_in_bytes(),
        weight.shape(),
        options.groups,
    );
    let &[out_channels, group_inputs, kernel_height, kernel_width] = weight else {
        return Err(Error::new(
            ErrorKind::Shape,
            format_args!(
                "{op}: expected a weight of [out_channels, in_channels / groups, height, \
                     width], got {weight:?}"
            ),
        ));
    };
    let expected = group_inputs.saturating_mul(groups);
    if groups > 0 && in_channels != expected {
        return Err(Error::new(
            ErrorKind::Shape,
            format_args!(
                "{op}: an input of {input:?} has {in_channels} channels, but a weight of \
                     {weight:?} with groups = {groups} expects {expected}"
            ),
        ));
    }
    let window = check_settings(
        op,
        options,
        [in_channels, out_channels],
        [kernel_height, kernel_width],
    )?;
    let conv = Conv {
        batch,
        in_channels,
        out_channels,
        groups,
        windows: slide(op, &window, [height, width])?,
        value_bytes,
        machine: Machine::current(),
    };
    check_addressable(op, &conv).map(|()| conv)
}

pub(super) fn check_settings(
    op: &str,
    options: &ConvOptions,
    [in_channels, out_channels]: [usize; 2],
    kernel: [usize; 2],
) -> Result<Window> {
    let ConvOptions {
        stride,
        padding,
        dilation,
        groups,
    } = *options;
    let divides = |channels: usize| channels > 0 && channels.is_multiple_of(groups);
    if !(divides(in_channels) && divides(out_channels)) {
        return Err(Error::new(
            ErrorKind::InvalidArgument,
            format_args!(
                "{op}: the channels ({in_channels} in, {out_channels} out) must be positive \
                     multiples of the number of groups ({groups})"
            ),
        ));
    }
    check_same(op, options)?;
    let window = Window {
        kernel,
        stride,
        padding: padding.unwrap_or_default(),
        dilation,
        ceil_mode: false,
    };
    check_window(op, &window).map(|()| window)
}

/// Lets the kernels multiply sizes without checking for overflow.
fn check_addressable(op: &str, conv: &Conv) -> Result<()> {
    let Windows { input, padding, .. } = conv.windows;
    let [height, width] = [0, 1].map(|axis| input[axis].saturating_add(2 * padding[axis]));
    // Pixels are padded by up to two vectors, of 8-byte values at the most.
    let pixel_bytes = conv
        .in_channels
        .max(conv.out_channels)
        .saturating_add(32)
        .saturating_mul(8);
    let bytes = [conv.batch.max(1), height, width]
        .into_iter()
        .try_fold(pixel_bytes, usize::checked_mul);
    if bytes.is_some() {
        return Ok(());
    }
    let message = format_args!("{op}: images padded to [{height}, {width}] can't fit in memory");
    Err(Error::new(ErrorKind::OutOfMemory, message))
}
