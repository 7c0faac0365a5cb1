//! Layer norm.

use tl_par::internal::task_count;
use tl_simd::internal::{self as simd, LayerNorm};
use tl_tensor::internal::{
    Real, Shape, data, data_mut, derivative, for_each_part, record_from, uninit, with_real,
};
use tl_tensor::{Error, ErrorKind, Result, Tensor, no_grad};

use super::{Grads, checked};
use crate::check;
use crate::fusion::sources_of;
use crate::grad_write::{GradWrite, ParamGrads};
use crate::precision::with_wide;

const OP: &str = "layer_norm";

/// Gives each sample a mean of 0 and a variance of 1 over its last dimensions, which must be
/// `normalized_shape`, and then applies a `weight` and a `bias` of that shape. Recorded for autograd.
pub fn layer_norm(
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    with_wide(OP, input, [weight, bias], |input, [weight, bias]| {
        let sources = sources_of([Some(input), weight, bias]);
        let (norm, bias) = Norm::new(OP, input, normalized_shape, [weight, bias], eps)?;
        let output = with_real!(OP, input.dtype(), T => norm.forward::<T>(bias.as_ref()))?;
        let backward = derivative(OP, move |ctx, grad| {
            let for_params = ctx.needs_grad(1) || ctx.needs_grad(2);
            with_real!(OP, grad.dtype(), T => norm.backward::<T>(&grad, for_params))?.send(ctx)
        });
        record_from(backward, &sources, output)
    })
}

/// [`layer_norm`] without a graph.
pub fn layer_norm_forward(
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    bias: Option<&Tensor>,
    eps: f64,
) -> Result<Tensor> {
    no_grad(|| layer_norm(input, normalized_shape, weight, bias, eps))
}

/// All gradients of [`layer_norm_forward`] over the shape of `weight`, given that of its output:
/// writes those of the weight and the bias, and returns the input's. If it fails, nothing is written.
pub fn layer_norm_backward(
    input: &Tensor,
    weight: &Tensor,
    eps: f64,
    grad_output: &Tensor,
    grad_weight: &mut Tensor,
    grad_bias: Option<&mut Tensor>,
    write: GradWrite,
) -> Result<Tensor> {
    const OP: &str = "layer_norm_backward";
    check::norm_grads(
        OP,
        [input, grad_output],
        weight,
        grad_weight,
        grad_bias.as_deref(),
    )?;
    let (norm, _) = Norm::new(OP, input, weight.shape(), [Some(weight), None], eps)?;
    with_real!(OP, input.dtype(), T => norm.backward::<T>(grad_output, true))?.store(
        write,
        grad_weight,
        grad_bias,
    )
}

/// Checked and contiguous arguments.
struct Norm {
    input: Tensor,
    shape: Shape,
    weight: Option<Tensor>,
    eps: f64,
}

impl Norm {
    /// Also returns the checked bias.
    fn new(
        op: &str,
        input: &Tensor,
        shape: &[usize],
        [weight, bias]: [Option<&Tensor>; 2],
        eps: f64,
    ) -> Result<(Self, Option<Tensor>)> {
        if shape.is_empty() || !input.shape().ends_with(shape) {
            let found = input.shape();
            let message = format_args!(
                "{op}: expected an input whose last one or more dimensions are {shape:?}, got {found:?}"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let [weight, bias] = checked(
            op,
            eps,
            [("a weight", weight), ("a bias", bias)],
            shape,
            input.dtype(),
        )?;
        let (input, shape) = (input.detach().contiguous()?, Shape::new(shape)?);
        Ok((
            Self {
                input,
                shape,
                weight,
                eps,
            },
            bias,
        ))
    }

    fn job<T: Real>(&self) -> Result<LayerNorm<'_, T>> {
        Ok(LayerNorm {
            input: data(&self.input)?,
            len: self.shape.iter().product(),
            weight: self.weight.as_ref().map(data).transpose()?,
            eps: self.eps,
        })
    }

    fn forward<T: Real>(&self, bias: Option<&Tensor>) -> Result<Tensor> {
        let (job, bias) = (self.job::<T>()?, bias.map(data).transpose()?);
        let mut output = uninit(self.input.shape(), T::DTYPE)?;
        for_each_part(data_mut(&mut output)?, job.len, 2, |start, part| {
            simd::layer_norm(
                &LayerNorm {
                    input: &job.input[start..],
                    ..job
                },
                bias,
                part,
            );
        });
        Ok(output)
    }

    fn backward<T: Real>(&self, grad: &Tensor, for_params: bool) -> Result<Grads> {
        let (job, grad) = (self.job::<T>()?, grad.detach().contiguous()?);
        let (grad, len, numel) = (data::<T>(&grad)?, job.len, self.input.numel());
        let rows = numel / len.max(1);
        // The parameters' gradients are summed in blocks of rows that depend on the shape alone.
        let block = (rows / 16).clamp(8, 128);
        let (blocks, sums_each) = (rows.div_ceil(block), if for_params { 2 * len } else { 0 });
        let mut input = uninit(self.input.shape(), T::DTYPE)?;
        let mut partials = uninit(&[blocks, sums_each], T::DTYPE)?;

        let share = blocks.div_ceil(task_count(numel.saturating_mul(3))).max(1);
        let mut all_sums = data_mut::<T>(&mut partials)?.chunks_mut((share * sums_each).max(1));
        let parts = data_mut::<T>(&mut input)?.chunks_mut((share * block * len).max(1));
        let parts = parts
            .enumerate()
            .map(|(task, part)| (task, part, all_sums.next().unwrap_or_default()));
        tl_par::for_each(parts, |(task, part, sums)| {
            for (i, result) in part.chunks_mut(block * len).enumerate() {
                let start = (task * share + i) * block * len;
                let job = LayerNorm {
                    input: &job.input[start..],
                    ..job
                };
                simd::layer_norm_backward(
                    &job,
                    &grad[start..],
                    result,
                    &mut sums[i * sums_each..][..sums_each],
                );
            }
        });
        let params = for_params.then(|| -> Result<_> {
            let sums = partials.sum(0)?;
            let half = |first: usize| sums.narrow(0, first, len)?.reshape(&*self.shape);
            Ok(ParamGrads {
                weight: half(0)?,
                bias: half(len)?,
            })
        });
        Ok(Grads {
            input: Some(input),
            params: params.transpose()?,
        })
    }
}
