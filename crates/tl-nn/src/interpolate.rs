//! Resizing signals and images, and the gradient of that.

use tl_kernels::internal::{CHANNELS_LAST, Interpolation, Op, Resample, Sampling};
use tl_tensor::internal::{
    Backward, OpTable, adjoint, data, data_mut, in_f32, in_order, uninit_in_order, with_real,
};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use crate::check::{self, Allowed};
use crate::geometry::Size2;
use crate::setters::setters;

const OP: &str = "interpolate";
const INTERPOLATE: OpTable = OpTable {
    forward: |op, ctx| resampled(op, ctx.input(0).shape(), ctx.input(0), false),
    backward,
    recorded_backward: backward,
};

/// How [`interpolate`] finds the values between pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum InterpolateMode {
    /// The pixel under each output pixel's top left corner.
    #[default]
    Nearest,
    /// The pixel under each output pixel's centre.
    NearestExact,
    /// A blend of two neighbours, for signals.
    Linear,
    /// A blend of four neighbours, for images.
    Bilinear,
}

/// The size of the result of [`interpolate`], and how it is filled.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct InterpolateOptions {
    target: Target,
    mode: InterpolateMode,
    align_corners: bool,
}

/// For the height and the width. A signal needs both to be the same.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Target {
    Size([usize; 2]),
    Factors([f64; 2]),
}

impl InterpolateOptions {
    /// To this length, or this height and width.
    pub fn size(size: impl Into<Size2>) -> Self {
        Self::new(Target::Size(size.into().get()))
    }

    /// To each size times `factor`, rounded down.
    pub fn scale_factor(factor: f64) -> Self {
        Self::scale_factors([factor; 2])
    }

    /// As [`scale_factor`](Self::scale_factor), with one for the height and one for the width.
    pub fn scale_factors(factors: [f64; 2]) -> Self {
        Self::new(Target::Factors(factors))
    }

    setters! {
        /// How values are found. Default: [`Nearest`](InterpolateMode::Nearest).
        mode: InterpolateMode;
        /// Whether the centres of the corner pixels stay in place, rather than their outer edges.
        /// Only the modes that blend have this choice. Default: no.
        align_corners: bool;
    }

    fn new(target: Target) -> Self {
        Self {
            target,
            mode: InterpolateMode::Nearest,
            align_corners: false,
        }
    }

    fn sampling(&self, is_signal: bool) -> Result<Sampling> {
        use InterpolateMode::*;
        let refuse = |why| {
            Err(Error::new(
                ErrorKind::InvalidArgument,
                format_args!("{OP}: {why}"),
            ))
        };
        match (self.mode, self.align_corners) {
            (Nearest | NearestExact, true) => {
                refuse("align_corners needs the mode Linear or Bilinear")
            }
            (Linear, _) if !is_signal => {
                refuse("the mode Linear is for signals; images take Bilinear")
            }
            (Bilinear, _) if is_signal => refuse(
                "the mode Bilinear is for a batch of images, but the input has three dimensions; signals take Linear",
            ),
            (Nearest, _) => Ok(Sampling::Nearest),
            (NearestExact, _) => Ok(Sampling::NearestExact),
            (_, false) => Ok(Sampling::Linear),
            (_, true) => Ok(Sampling::LinearCorners),
        }
    }

    /// The output's size along `axis`, and the distance in the input between its pixels.
    fn along(&self, axis: usize, input: usize) -> Result<(usize, f64)> {
        let (output, step) = match self.target {
            Target::Size(size) => (size[axis], input as f64 / size[axis] as f64),
            Target::Factors(factors) => {
                check::settings(
                    OP,
                    &[("the scale factor", factors[axis], Allowed::Positive)],
                )?;
                ((input as f64 * factors[axis]) as usize, 1.0 / factors[axis])
            }
        };
        if output == 0 {
            let message =
                format_args!("{OP}: a size of {input} would become 0; expected at least 1");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        Ok(match self.align_corners {
            true => (output, (input - 1) as f64 / (output - 1).max(1) as f64),
            false => (output, step),
        })
    }

    fn fits_signals(&self) -> bool {
        match self.target {
            Target::Size([height, width]) => height == width,
            Target::Factors([height, width]) => height.total_cmp(&width).is_eq(),
        }
    }
}

/// Resizes signals of shape `[batch, channels, length]`, or images of shape
/// `[batch, channels, height, width]`. Recorded for autograd.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let signal = Tensor::from_slice(&[0.0f32, 4.0], [1, 1, 2])?;
/// let twice = InterpolateOptions::scale_factor(2.0);
/// assert_eq!(interpolate(&signal, twice)?.to_vec::<f32>()?, [0.0, 0.0, 4.0, 4.0]);
/// let smooth = interpolate(&signal, twice.mode(InterpolateMode::Linear))?;
/// assert_eq!(smooth.to_vec::<f32>()?, [0.0, 1.0, 3.0, 4.0]);
/// # Ok::<(), Error>(())
/// ```
#[doc(alias = "resize")]
pub fn interpolate(input: &Tensor, options: InterpolateOptions) -> Result<Tensor> {
    let shape = input.shape();
    let refuse = |expected| {
        let message = format_args!("{OP}: expected {expected}, got an input of shape {shape:?}");
        Err(Error::new(ErrorKind::Shape, message))
    };
    let ((height, down), (width, across)) = match *shape {
        [_, _, _] | [_, _, _, _] if shape[1..].contains(&0) => {
            return refuse("samples that aren't empty");
        }
        [_, _, _] if !options.fits_signals() => {
            return refuse("a batch of images for a height and a width");
        }
        [_, _, length] => ((1, 1.0), options.along(1, length)?),
        [_, _, height, width] => (options.along(0, height)?, options.along(1, width)?),
        _ => return refuse("[batch, channels, length] or [batch, channels, height, width]"),
    };
    let is_signal = shape.len() == 3;
    let op = Op::Interpolate(Interpolation {
        output: [height, width],
        step: [down, across],
        sampling: options.sampling(is_signal)?,
    });
    in_f32(OP, input, |input| match is_signal {
        true => INTERPOLATE
            .apply(op, [Some(&input.unsqueeze(2)?)])?
            .squeeze(2),
        false => INTERPOLATE.apply(op, [Some(input)]),
    })
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let grad = ctx.grad();
    let result = adjoint(
        op,
        [&grad],
        resampled(op, ctx.input_shape(0), &grad, true)?,
        |op, ctx| {
            let grad = INTERPOLATE.apply(*op, [Some(&ctx.grad())])?;
            ctx.set_grad(0, grad)
        },
    )?;
    ctx.set_grad(0, result)
}

/// Applies the interpolation of a batch of shape `input` to `images`, or else its transpose.
fn resampled(op: &Op, input: &[usize], images: &Tensor, transpose: bool) -> Result<Tensor> {
    let (Op::Interpolate(how), &[batch, channels, height, width]) = (op, input) else {
        unreachable!()
    };
    // Each plane of contiguous images counts as an image of one channel.
    let (order, sizes) = match images.is_contiguous() {
        true => ([0, 1, 2, 3], [batch * channels, 1]),
        false => (CHANNELS_LAST, [batch, channels]),
    };
    let [rows, cols] = if transpose {
        [height, width]
    } else {
        how.output
    };
    let mut output = uninit_in_order(&[batch, channels, rows, cols], &order, images.dtype())?;
    with_real!(OP, images.dtype(), T => {
        let mut resample = Resample::<T>::new([height, width], how)?;
        if transpose {
            resample = resample.transposed()?;
        }
        resample.run(sizes, data(&in_order(images, &order)?)?, data_mut(&mut output)?)?;
        Ok(output)
    })
}
