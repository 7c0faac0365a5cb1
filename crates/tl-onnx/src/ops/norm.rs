//! Normalisations.

use tl_nn::{DType, KeepDim, Result, Tensor, batch_norm, group_norm, layer_norm, rms_norm};

use super::call::dim;
use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;
use crate::error::bail;

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    op("BatchNormalization", 5..=5, batch),
    op("GroupNormalization", 3..=3, group),
    op("InstanceNormalization", 3..=3, instance),
    op("LRN", 1..=1, local_response),
    op("LayerNormalization", 2..=3, layer),
    op("LpNormalization", 1..=1, lp),
    op("RMSNormalization", 2..=2, rms),
];

fn epsilon(spec: &mut Spec) -> f64 {
    spec.get_or("epsilon", 1e-5)
}

/// Statistics are computed in f32, or in f64 for an f64 input.
fn stash_in_f32(spec: &mut Spec) {
    spec.only("stash_type", 1i64);
}

fn channels(x: &Tensor) -> Result<usize> {
    match x.shape() {
        [_, channels, ..] => Ok(*channels),
        shape => bail!(Shape, "expected [batch, channels, ..], got shape {shape:?}"),
    }
}

fn batch(spec: &mut Spec) -> Kernel {
    let eps = epsilon(spec);
    spec.only("training_mode", 0i64);
    spec.only("spatial", 1i64);
    // It only affects training, which more outputs ask for in older opsets.
    spec.allow("momentum");
    if spec.outputs.len() > 1 {
        spec.refuse("outputs for training");
    }
    kernel(move |call| {
        let [x, weight, bias, mean, variance] = [0, 1, 2, 3, 4].map(|i| call.input(i));
        batch_norm(x, Some((mean, variance)), Some(weight), Some(bias), eps)
    })
}

fn instance(spec: &mut Spec) -> Kernel {
    let eps = epsilon(spec);
    kernel(move |call| {
        group_norm(
            call.input(0),
            channels(call.input(0))?,
            call.optional(1),
            call.optional(2),
            eps,
        )
    })
}

fn group(spec: &mut Spec) -> Kernel {
    let (eps, groups) = (epsilon(spec), spec.required::<usize>("num_groups"));
    stash_in_f32(spec);
    kernel(move |call| {
        let channels = channels(call.input(0))?;
        // Before opset 21, there is a weight and a bias for each group.
        let per_channel = |x: &Tensor| match x.shape() {
            [len @ (1..)] if *len == groups => x.repeat_interleave(channels / groups, 0),
            _ => Ok(x.clone()),
        };
        let (weight, bias) = (per_channel(call.input(1))?, per_channel(call.input(2))?);
        group_norm(call.input(0), groups, Some(&weight), Some(&bias), eps)
    })
}

/// Layer norm, or unless it is centered, RMS norm.
#[derive(Clone, Copy)]
pub(crate) struct Norm {
    pub eps: f64,
    pub is_centered: bool,
}

impl Norm {
    /// Normalises over the dimensions from `first` on. The weight and the bias broadcast.
    pub fn apply(
        self,
        x: &Tensor,
        first: usize,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        let shape = &x.shape()[first..];
        let fits = |param: Option<&Tensor>| {
            param.is_none_or(|param| param.shape() == shape && param.dtype() == x.dtype())
        };
        match self.is_centered {
            true if fits(weight) && fits(bias) => layer_norm(x, shape, weight, bias, self.eps),
            false if fits(weight) && bias.is_none() => rms_norm(x, shape, weight, Some(self.eps)),
            _ => Self::scale_and_shift(self.apply(x, first, None, None)?, weight, bias),
        }
    }

    pub fn scale_and_shift(
        mut x: Tensor,
        weight: Option<&Tensor>,
        bias: Option<&Tensor>,
    ) -> Result<Tensor> {
        if let Some(weight) = weight {
            x = x.to_dtype(weight.dtype())?.try_mul(weight)?;
        }
        bias.map_or(Ok(x.clone()), |bias| x.try_add(bias))
    }
}

fn layer(spec: &mut Spec) -> Kernel {
    let (axis, norm) = (
        spec.get_or("axis", -1),
        Norm {
            eps: epsilon(spec),
            is_centered: true,
        },
    );
    let wants_statistics = spec.wants_output(1) || spec.wants_output(2);
    stash_in_f32(spec);
    spec.gives_outputs(3);
    Box::new(move |call| {
        let (x, first) = (call.input(0), dim(axis, call.input(0).ndim())?);
        let mut outputs = vec![norm.apply(x, first, call.optional(1), call.optional(2))?];
        if wants_statistics {
            let (x, dims) = (x.to_dtype(DType::F32)?, Vec::from_iter(first..x.ndim()));
            outputs.push(x.mean(KeepDim(&dims))?);
            outputs.push(x.var_with(KeepDim(&dims), 0)?.try_add(norm.eps)?.rsqrt()?);
        }
        Ok(outputs)
    })
}

fn rms(spec: &mut Spec) -> Kernel {
    let (axis, norm) = (
        spec.get_or("axis", -1),
        Norm {
            eps: epsilon(spec),
            is_centered: false,
        },
    );
    stash_in_f32(spec);
    kernel(move |call| {
        norm.apply(
            call.input(0),
            dim(axis, call.input(0).ndim())?,
            call.optional(1),
            None,
        )
    })
}

fn lp(spec: &mut Spec) -> Kernel {
    let (axis, p) = (spec.get_or("axis", -1i64), spec.get_or("p", 2i64));
    if !matches!(p, 1 | 2) {
        spec.refuse(format_args!("p = {p}"));
    }
    kernel(move |call| {
        let norm = call.input(0).norm_with(KeepDim(axis), p as f64)?;
        call.input(0).try_div(norm.masked_fill(&norm.eq(0)?, 1)?)
    })
}

fn local_response(spec: &mut Spec) -> Kernel {
    let (alpha, beta, bias) = (
        spec.get_or("alpha", 1e-4),
        spec.get_or("beta", 0.75),
        spec.get_or("bias", 1.0),
    );
    let size: usize = spec.required("size");
    if !(1..=1024).contains(&size) {
        spec.refuse(format_args!("size = {size}"));
    }
    kernel(move |call| {
        let (x, channels) = (call.input(0), channels(call.input(0))?);
        let squares = x
            .square()?
            .transpose(1, -1)?
            .pad([(size - 1) / 2, size / 2])?
            .transpose(1, -1)?;
        let neighbour = |offset| squares.narrow(1, offset, channels);
        let sum =
            (1..size).try_fold(neighbour(0)?, |sum, offset| sum.try_add(neighbour(offset)?))?;
        sum.mul_add(alpha / size as f64, bias)?
            .pow(-beta)?
            .try_mul(x)
    })
}
