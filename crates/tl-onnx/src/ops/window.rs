//! The attributes that convolution and pooling share.

use tl_nn::{PadMode, Result, Step, Tensor};

use super::spec::Spec;
use crate::error::bail;

/// Keeps products of settings and sizes far from overflowing.
const LARGEST_SETTING: i64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum AutoPad {
    Explicit,
    /// The output has the input's size over the stride, and an odd cell of padding goes at the end.
    SameUpper,
    SameLower,
}

/// Each list is empty, or has an entry for each spatial dimension.
pub(super) struct Window {
    pub kernel: Vec<i64>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    /// Those before, then those after.
    pads: Vec<i64>,
    pub auto_pad: AutoPad,
}

/// A window along one spatial dimension.
#[derive(Clone, Copy)]
pub(super) struct Axis {
    pub size: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pads: [i64; 2],
}

/// A list of settings that are at least `least`.
pub(super) fn settings(spec: &mut Spec, name: &str, least: i64) -> Vec<i64> {
    let list: Vec<i64> = spec.get(name).unwrap_or_default();
    if let Some(value) = list
        .iter()
        .find(|value| !(least..=LARGEST_SETTING).contains(value))
    {
        spec.refuse(format_args!("{value} in {name}"));
    }
    list
}

impl Window {
    pub fn new(spec: &mut Spec, most_dims: usize) -> Self {
        let modes = [
            ("NOTSET", AutoPad::Explicit),
            ("", AutoPad::Explicit),
            ("VALID", AutoPad::Explicit),
            ("SAME_UPPER", AutoPad::SameUpper),
            ("SAME_LOWER", AutoPad::SameLower),
        ];
        let window = Self {
            kernel: settings(spec, "kernel_shape", 1),
            strides: settings(spec, "strides", 1),
            dilations: settings(spec, "dilations", 1),
            pads: settings(spec, "pads", 0),
            auto_pad: spec.choice("auto_pad", &modes),
        };
        let is_automatic = !matches!(&*spec.get_or("auto_pad", String::new()), "" | "NOTSET");
        if is_automatic && window.pads.iter().any(|&pad| pad != 0) {
            spec.refuse("both auto_pad and pads");
        }
        if window.kernel.len().max(window.strides.len()) > most_dims {
            spec.refuse(format_args!("more than {most_dims} spatial dimensions"));
        }
        window
    }

    /// The window on `x`, with the pads as they are given. `weight` has the kernel's shape.
    pub fn given_axes(&self, x: &Tensor, weight: Option<&Tensor>) -> Result<Vec<Axis>> {
        let spatial = |x: &Tensor| {
            x.shape()
                .iter()
                .skip(2)
                .map(|&size| size as i64)
                .collect::<Vec<_>>()
        };
        let (sizes, kernel) = (
            spatial(x),
            weight.map_or_else(|| self.kernel.clone(), spatial),
        );
        let count = kernel.len();
        let fits = |list: &[i64], len| list.is_empty() || list.len() == len;
        if !(fits(&self.strides, count)
            && fits(&self.dilations, count)
            && fits(&self.pads, 2 * count))
            || !(self.kernel.is_empty() || self.kernel == kernel)
            || kernel
                .iter()
                .any(|size| !(1..=LARGEST_SETTING).contains(size))
        {
            bail!(
                Shape,
                "its kernel_shape, strides, dilations or pads don't fit a kernel of {kernel:?}"
            );
        }
        if count == 0 || sizes.len() != count || sizes.iter().any(|&size| size > i32::MAX.into()) {
            bail!(
                Shape,
                "a kernel of {kernel:?} doesn't fit an input of shape {:?}",
                x.shape()
            );
        }
        let entry = |list: &[i64], i: usize, default| list.get(i).copied().unwrap_or(default);
        let axis = |i| Axis {
            size: sizes[i],
            kernel: kernel[i],
            stride: entry(&self.strides, i, 1),
            dilation: entry(&self.dilations, i, 1),
            pads: [i, count + i].map(|i| entry(&self.pads, i, 0)),
        };
        Ok((0..count).map(axis).collect())
    }

    /// As [`given_axes`](Self::given_axes), with automatic padding worked out.
    pub fn axes(&self, x: &Tensor, weight: Option<&Tensor>) -> Result<Vec<Axis>> {
        let mut axes = self.given_axes(x, weight)?;
        for axis in axes
            .iter_mut()
            .filter(|_| self.auto_pad != AutoPad::Explicit)
        {
            let last_start = (axis.size - 1) / axis.stride * axis.stride;
            axis.pads = self
                .auto_pad
                .split((last_start + axis.extent() - axis.size).max(0));
        }
        Ok(axes)
    }
}

impl AutoPad {
    pub fn split(self, total: i64) -> [i64; 2] {
        let before = if self == Self::SameUpper {
            total / 2
        } else {
            total - total / 2
        };
        [before, total - before]
    }
}

impl Axis {
    /// How many cells the dilated kernel spans.
    pub fn extent(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    pub fn padded_size(&self) -> i64 {
        self.size + self.pads[0] + self.pads[1]
    }

    /// The number of the window's positions.
    pub fn output_size(&self, ceil_mode: bool) -> Result<i64> {
        let padded = self.padded_size();
        let room = padded - self.extent() + if ceil_mode { self.stride - 1 } else { 0 };
        if room < 0 {
            bail!(
                Shape,
                "the kernel covers {} cells, more than the {padded} of the padded input",
                self.extent()
            );
        }
        // No window starts beyond the input.
        let starts_outside =
            ceil_mode && room / self.stride * self.stride >= self.size + self.pads[0];
        Ok(room / self.stride + i64::from(!starts_outside))
    }

    /// The cells along `dim` of a padded `x` that one cell of the kernel meets in `count` positions.
    pub fn tap(&self, x: &Tensor, dim: usize, cell: i64, count: i64) -> Result<Tensor> {
        let start = cell * self.dilation;
        x.select(
            dim,
            Step(start..start + count * self.stride, self.stride as usize),
        )
    }
}

/// A setting for the height and the width. A signal counts as an image of one row.
pub(super) fn pair(axes: &[Axis], default: usize, setting: impl Fn(&Axis) -> i64) -> [usize; 2] {
    [1, 0].map(|i| {
        axes.iter()
            .nth_back(i)
            .map_or(default, |axis| setting(axis) as usize)
    })
}

/// Pads, or crops, the last dimensions by these amounts before and after each.
pub(super) fn padded(
    x: &Tensor,
    widths: impl DoubleEndedIterator<Item = [i64; 2]>,
    value: f64,
) -> Result<Tensor> {
    let widths: Vec<_> = widths.rev().flatten().collect();
    if widths.iter().all(|&width| width == 0) {
        Ok(x.clone())
    } else {
        x.pad_with(widths, PadMode::Constant(value))
    }
}
