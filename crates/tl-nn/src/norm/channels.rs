//! What batch norm and group norm share: checking and allocating tensors, and calling the kernel.

use tl_kernels::internal::{ChannelNorm, Shape, Unary};
use tl_tensor::internal::{
    Real, data, data_mut, dim_order, in_order, is_writable, uninit, uninit_in_order, with_real,
};
use tl_tensor::{Error, ErrorKind, Result, Tensor};

use super::{Grads, checked};
use crate::grad_write::ParamGrads;

/// Which values share a mean and a variance, and what is done with them.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    /// The groups in each sample, or `None` for each channel of the whole batch.
    pub groups: Option<usize>,
    pub eps: f64,
    pub activation: Option<Unary>,
}

/// Checked arguments. The input is dense, and the parameters have a contiguous value per channel.
pub(super) struct Norm<'a> {
    op: &'a str,
    input: Tensor,
    /// The input's dimensions in memory order.
    order: Shape,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    settings: Settings,
}

/// The number of channels of `[batch, channels, ..]`.
pub(super) fn channels(op: &str, input: &Tensor) -> Result<usize> {
    input.shape().get(1).copied().ok_or_else(|| {
        let shape = input.shape();
        let message =
            format_args!("{op}: expected [batch, channels, ..], got an input of shape {shape:?}");
        Error::new(ErrorKind::Shape, message)
    })
}

impl<'a> Norm<'a> {
    pub fn new(
        op: &'a str,
        input: &Tensor,
        [weight, bias]: [Option<&Tensor>; 2],
        settings: Settings,
    ) -> Result<Self> {
        let params = [("a weight", weight), ("a bias", bias)];
        let [weight, bias] = checked(
            op,
            settings.eps,
            params,
            &[channels(op, input)?],
            input.dtype(),
        )?;
        let mut order = dim_order(input);
        if settings.groups.is_some() {
            // Each sample has to lie in one piece.
            let batch = order.iter().position(|&dim| dim == 0).unwrap_or(0);
            order[..=batch].rotate_right(1);
        }
        Ok(Self {
            op,
            input: in_order(input, &order)?,
            order,
            weight,
            bias,
            settings,
        })
    }

    /// The input's own mean and biased variance.
    pub fn statistics(&self) -> Result<[Tensor; 2]> {
        let shape = self.input.shape();
        let [mut mean, mut variance] = self.pair(
            self.settings
                .groups
                .map_or(shape[1], |groups| shape[0].saturating_mul(groups)),
        )?;
        with_real!(self.op, self.input.dtype(), T => {
            self.kernel::<T>()?.statistics([data_mut(&mut mean)?, data_mut(&mut variance)?])?;
            Ok([mean, variance])
        })
    }

    /// The statistics must be contiguous.
    pub fn forward(&self, [mean, variance]: [&Tensor; 2]) -> Result<Tensor> {
        let mut output = self.like_input()?;
        with_real!(self.op, output.dtype(), T => {
            self.kernel::<T>()?.forward([data(mean)?, data(variance)?], data_mut(&mut output)?)?;
            Ok(output)
        })
    }

    /// With `is_own`, the statistics are the input's own.
    pub fn backward(
        &self,
        [mean, variance]: [&Tensor; 2],
        is_own: bool,
        grad: Tensor,
        for_input: bool,
    ) -> Result<Grads> {
        let mut dense = in_order(&grad, &self.order)?;
        drop(grad);
        let (grad, mut input) = match (self.settings.activation, for_input, is_writable(&mut dense))
        {
            (None, false, _) => (Some(dense), None),
            // Overwriting the gradient saves bringing another tensor into the cache.
            (None, true, true) => (None, Some(dense)),
            _ => (Some(dense), Some(self.like_input()?)),
        };
        let [mut weight, mut bias] = self.pair(self.input.shape()[1])?;
        with_real!(self.op, self.input.dtype(), T => {
            self.kernel::<T>()?.backward(
                ([data(mean)?, data(variance)?], is_own),
                grad.as_ref().map(data).transpose()?,
                [data_mut(&mut weight)?, data_mut(&mut bias)?],
                input.as_mut().map(data_mut).transpose()?.unwrap_or_default(),
            )?;
            Ok(Grads { input, params: Some(ParamGrads { weight, bias }) })
        })
    }

    /// A group norm's output, if that is quicker to compute without separate [`statistics`](Self::statistics).
    pub fn forward_as_layer_norm(&self) -> Result<Option<Tensor>> {
        with_real!(self.op, self.input.dtype(), T => {
            let kernel = self.kernel::<T>()?;
            if !kernel.suits_layer_norm() {
                return Ok(None);
            }
            let mut output = self.like_input()?;
            kernel.forward_as_layer_norm(data_mut(&mut output)?)?;
            Ok(Some(output))
        })
    }

    /// The gradients, after [`forward_as_layer_norm`](Self::forward_as_layer_norm).
    pub fn backward_as_layer_norm(&self, grad: &Tensor) -> Result<Grads> {
        let (grad, mut input) = (in_order(grad, &self.order)?, self.like_input()?);
        let [mut weight, mut bias] = self.pair(self.input.shape()[1])?;
        with_real!(self.op, self.input.dtype(), T => {
            let params = [data_mut(&mut weight)?, data_mut(&mut bias)?];
            self.kernel::<T>()?.backward_as_layer_norm(data(&grad)?, params, data_mut(&mut input)?)?;
            Ok(Grads { input: Some(input), params: Some(ParamGrads { weight, bias }) })
        })
    }

    fn kernel<T: Real>(&self) -> Result<ChannelNorm<'_, T>> {
        let (
            Settings {
                groups,
                eps,
                activation,
            },
            shape,
        ) = (self.settings, self.input.shape());
        let size = |dims: &[usize]| dims.iter().map(|&dim| shape[dim]).product();
        let (sets, within) = self.order.split_at(usize::from(groups.is_some()));
        let channel = within.iter().position(|&dim| dim == 1).unwrap_or(0);
        Ok(ChannelNorm {
            input: data(&self.input)?,
            shape: [
                size(sets),
                size(&within[..channel]),
                shape[1],
                size(&within[channel + 1..]),
            ],
            group_len: groups.map_or(1, |groups| shape[1] / groups),
            weight: self.weight.as_ref().map(data).transpose()?,
            bias: self.bias.as_ref().map(data).transpose()?,
            eps,
            activation,
        })
    }

    fn like_input(&self) -> Result<Tensor> {
        uninit_in_order(self.input.shape(), &self.order, self.input.dtype())
    }

    /// Two vectors with unspecified values.
    fn pair(&self, len: usize) -> Result<[Tensor; 2]> {
        Ok([
            uninit(&[len], self.input.dtype())?,
            uninit(&[len], self.input.dtype())?,
        ])
    }
}
