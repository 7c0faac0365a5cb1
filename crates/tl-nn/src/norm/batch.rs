//! Batch norm.

use std::borrow::Cow;

use tl_simd::internal::{Binary, recenter, recenter_plus_product};
use tl_tensor::internal::{
    Real, binary, data, derivative, is_recording, record_from, with_real, zip,
};
use tl_tensor::{Error, ErrorKind, Result, Tensor, no_grad};

use super::channels::Channels;
use super::{Grads, checked};
use crate::check;
use crate::fusion::sources_of;
use crate::grad_write::{GradWrite, ParamGrads};
use crate::precision::with_wide;

const OP: &str = "batch_norm";

/// `(input − mean) / √(variance + eps) · weight + bias` for each channel, recorded for autograd.
///
/// `input` is `[batch, channels, ..]`, and the others are `[channels]`. The mean and the variance
/// are those in `running`, which can't have a gradient, or without it those of the batch. Only the
/// layers [`BatchNorm1d`](crate::BatchNorm1d) and [`BatchNorm2d`](crate::BatchNorm2d) update
/// running statistics.
pub fn batch_norm(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    batch_norm_and_statistics(input, running, weight, bias, eps, &mut |_, _| Ok(()))
}

/// [`batch_norm`] without a graph. Returns the output, and the mean and the biased variance that it used.
pub fn batch_norm_forward(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<(Tensor, Tensor, Tensor)> {
    let mut used = None;
    let mut keep = |mean: &Tensor, variance: &Tensor| {
        used = Some((mean.clone(), variance.clone()));
        Ok(())
    };
    let output =
        no_grad(|| batch_norm_and_statistics(input, running, weight, bias, eps, &mut keep))?;
    let (mean, variance) = used.expect("an output comes with its statistics");
    Ok((output, mean, variance))
}

/// All gradients of [`batch_norm_forward`], given that of its output: writes those of the weight
/// and the bias, and returns the input's. If it fails, nothing is written.
#[allow(clippy::too_many_arguments)]
pub fn batch_norm_backward(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: &Tensor,
    eps: f64,
    grad_output: &Tensor,
    grad_weight: &mut Tensor,
    grad_bias: Option<&mut Tensor>,
    write: GradWrite,
) -> Result<Tensor> {
    const OP: &str = "batch_norm_backward";
    check::norm_grads(
        OP,
        [input, grad_output],
        weight,
        grad_weight,
        grad_bias.as_deref(),
    )?;
    let (norm, _) = Norm::new(OP, input, running.unzip(), [Some(weight), None], eps)?;
    with_real!(OP, input.dtype(), T => norm.backward::<T>(grad_output, true))?.store(
        write,
        grad_weight,
        grad_bias,
    )
}

/// [`batch_norm`], which at the end shows `observe` the mean and the biased variance that it used.
pub(crate) fn batch_norm_and_statistics(
    input: &Tensor,
    running: Option<(&Tensor, &Tensor)>,
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
    observe: &mut dyn FnMut(&Tensor, &Tensor) -> Result<()>,
) -> Result<Tensor> {
    if running.is_some_and(|(mean, variance)| is_recording(&[mean, variance])) {
        let message =
            format_args!("{OP}: the running statistics have no derivative; call `detach` on them");
        return Err(Error::new(ErrorKind::Autograd, message));
    }
    let (mean, variance) = running.unzip();
    with_wide(
        OP,
        input,
        [mean, variance, weight, bias],
        |input, [mean, variance, weight, bias]| {
            let sources = sources_of([Some(input), weight, bias]);
            let (norm, bias) = Norm::new(OP, input, (mean, variance), [weight, bias], eps)?;
            let output = with_real!(OP, input.dtype(), T => norm.forward::<T>(bias.as_ref()))?;
            let (mean, variance) = (norm.mean.clone(), norm.variance.clone());
            let backward = derivative(OP, move |ctx, grad| {
                with_real!(OP, grad.dtype(), T => norm.backward::<T>(&grad, ctx.needs_grad(0)))?
                    .send(ctx)
            });
            let output = record_from(backward, &sources, output)?;
            observe(&mean, &variance).map(|()| output)
        },
    )
}

/// Checked arguments, with the statistics. All but the input have a contiguous value per channel.
struct Norm {
    input: Channels,
    mean: Tensor,
    variance: Tensor,
    weight: Option<Tensor>,
    eps: f64,
    /// Whether the statistics are the batch's, and so depend on the input.
    is_own: bool,
}

impl Norm {
    /// Also returns the checked bias.
    fn new(
        op: &str,
        input: &Tensor,
        (mean, variance): (Option<&Tensor>, Option<&Tensor>),
        [weight, bias]: [Option<&Tensor>; 2],
        eps: f64,
    ) -> Result<(Self, Option<Tensor>)> {
        let refuse = |expected: &str| {
            let message = format_args!(
                "{op}: expected {expected}, got an input of shape {:?}",
                input.shape()
            );
            Err(Error::new(ErrorKind::Shape, message))
        };
        let Some(&count) = input.shape().get(1) else {
            return refuse("[batch, channels, ..]");
        };
        let tensors = [
            ("a weight", weight),
            ("a bias", bias),
            ("a running mean", mean),
            ("a running variance", variance),
        ];
        let [weight, bias, mean, variance] = checked(op, eps, tensors, &[count], input.dtype())?;
        let (channels, is_own) = (Channels::new(input)?, mean.is_none());
        let (mean, variance) = match mean.zip(variance) {
            Some(running) => running,
            None if channels.samples() == 1 => {
                return refuse("more than one value per channel for a batch's statistics");
            }
            None => with_real!(op, input.dtype(), T => statistics::<T>(&channels))?,
        };
        Ok((
            Self {
                input: channels,
                mean,
                variance,
                weight,
                eps,
                is_own,
            },
            bias,
        ))
    }

    /// Each channel's mean, one over its deviation, and that times its weight.
    fn factors<T: Real>(&self) -> Result<[Tensor; 3]> {
        let (mean, variance) = (data::<T>(&self.mean)?, data::<T>(&self.variance)?);
        let inverse = self
            .input
            .tabulate::<T>(|c| 1.0 / (variance[c].widened() + self.eps).sqrt())?;
        let scale = match &self.weight {
            Some(weight) => binary(Binary::Mul, &inverse, &weight.reshape(inverse.shape())?)?,
            None => inverse.clone(),
        };
        Ok([
            self.input.tabulate::<T>(|c| mean[c].widened())?,
            inverse,
            scale,
        ])
    }

    fn forward<T: Real>(&self, bias: Option<&Tensor>) -> Result<Tensor> {
        let [mean, _, scale] = self.factors::<T>()?;
        let bias = bias.map(data::<T>).transpose()?;
        let shift = self
            .input
            .tabulate::<T>(|c| bias.map_or(0.0, |bias| bias[c].widened()))?;
        zip::<T, 4>(
            OP,
            [&self.input.values, &mean, &scale, &shift].map(Cow::Borrowed),
            1,
            &recenter,
        )
    }

    fn backward<T: Real>(&self, grad: &Tensor, for_input: bool) -> Result<Grads> {
        let (input, grad) = (&self.input, self.input.alike(grad)?);
        let [mean, inverse, scale] = self.factors::<T>()?;
        let sums = input.sums::<T>(Some(&grad), &mean)?;
        let (inverses, scales) = (data::<T>(&inverse)?, data::<T>(&scale)?);
        let samples = input.samples() as f64;
        let for_weight = |c: usize| {
            if samples == 0.0 {
                0.0
            } else {
                sums[c][1] * inverses[c].widened()
            }
        };
        let params = Some(ParamGrads {
            weight: input.tabulate::<T>(for_weight)?.flatten(0)?,
            bias: input.tabulate::<T>(|c| sums[c][0])?.flatten(0)?,
        });
        let input = match (for_input, self.is_own) {
            (false, _) => None,
            (true, false) => Some(binary(Binary::Mul, &grad, &scale)?),
            // What the mean and the variance pass back is taken off.
            (true, true) => {
                let share = |c: usize| -scales[c].widened() / samples;
                let slope =
                    input.tabulate::<T>(|c| share(c) * for_weight(c) * inverses[c].widened())?;
                let shift = input.tabulate::<T>(|c| share(c) * sums[c][0])?;
                let operands = [&input.values, &mean, &slope, &shift, &grad, &scale];
                Some(zip::<T, 6>(
                    OP,
                    operands.map(Cow::Borrowed),
                    2,
                    &recenter_plus_product,
                )?)
            }
        };
        Ok(Grads { input, params })
    }
}

/// Each channel's mean and biased variance. The second pass also corrects the first one's mean.
fn statistics<T: Real>(input: &Channels) -> Result<(Tensor, Tensor)> {
    let samples = input.samples() as f64;
    let sums = input.sums::<T>(None, &input.tabulate::<T>(|_| 0.0)?)?;
    let centers = input.tabulate::<T>(|c| sums[c][0] / samples)?;
    let (sums, centers) = (input.sums::<T>(None, &centers)?, data::<T>(&centers)?);
    let offset = |c: usize| sums[c][0] / samples;
    let mean = input.tabulate::<T>(|c| centers[c].widened() + offset(c))?;
    let variance = input.tabulate::<T>(|c| (sums[c][1] / samples - offset(c).powi(2)).abs())?;
    Ok((mean.flatten(0)?, variance.flatten(0)?))
}
