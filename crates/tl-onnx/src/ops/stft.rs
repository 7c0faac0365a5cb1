//! The short-time Fourier transform, as a product of the frames with a table of waves.

use std::f64::consts::TAU;

use tl_nn::{DType, Result, Tensor, linear};

use super::create::positions;
use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[op("STFT", 2..=4, stft)];

fn stft(spec: &mut Spec) -> Kernel {
    let is_onesided = spec.get_or("onesided", true);
    kernel(move |call| {
        let (signal, window) = (call.input(0), call.optional(2));
        let (&[batch, length] | &[batch, length, 1]) = signal.shape() else {
            bail!(
                Shape,
                "expected a real signal of [batch, length, 1], got shape {:?}",
                signal.shape()
            );
        };
        let (step, width): (i64, i64) = match (window, call.optional(3)) {
            (Some(window), None) => (call.number(1)?, window.numel() as i64),
            _ => (call.number(1)?, call.number(3)?),
        };
        if step < 1 || !(1..=length as i64).contains(&width) {
            bail!(
                Shape,
                "frames of {width} in steps of {step} don't fit a signal of {length}"
            );
        }
        let starts = Tensor::arange(0, length as i64 - width + 1, step, DType::I64)?;
        let (width, count) = (width as usize, starts.numel());
        let frames = signal
            .reshape([batch, length])?
            .index(1, &starts.unsqueeze(1)?.try_add(positions(width)?)?)?;
        let bins = if is_onesided { width / 2 + 1 } else { width };
        let mut waves = waves(bins, width)?.to_dtype(signal.dtype())?;
        if let Some(window) = window {
            waves = waves.try_mul(window.reshape([width])?)?;
        }
        linear(&frames, &waves, None)?.reshape([batch, count, bins, 2])
    })
}

/// A row with the real part of each frequency, and then one with its imaginary part.
fn waves(bins: usize, width: usize) -> Result<Tensor> {
    let phases = positions(bins)?
        .unsqueeze(1)?
        .try_mul(positions(width)?)?
        .remainder(width as i64)?;
    let angles = phases.to_dtype(DType::F64)?.try_mul(-TAU / width as f64)?;
    // A half turn leaves a rounding error, whose sign would flip a phase that is computed from the result.
    let sines = angles
        .sin()?
        .masked_fill(&phases.try_mul(2)?.eq(width as i64)?, 0)?;
    Tensor::stack(&[angles.cos()?, sines], 1)?.reshape([2 * bins, width])
}
