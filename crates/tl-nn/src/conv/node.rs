//! What a convolution leaves in the graph, alone and together with the pooling after it.

use tl_tensor::internal::{Backward, BackwardContext, Real, in_order, with_real};
use tl_tensor::{Result, Tensor};

use super::backward_pooled::{self, PooledGrad};
use super::canvas::Padded;
use super::{ConvShape, backward_input, backward_weight};
use crate::geometry::CHANNELS_LAST;
use crate::grad_write::ParamGrads;
use crate::pool::PoolShape;

/// Its inputs are the images, the weight and the bias.
#[derive(Clone)]
pub(crate) struct ConvBackward {
    shape: ConvShape,
    input: Padded,
    weight: Tensor,
}

impl ConvBackward {
    pub(super) fn new(shape: ConvShape, input: Padded, weight: &Tensor) -> Self {
        Self {
            shape,
            input,
            weight: weight.detach(),
        }
    }

    fn dense<T: Real>(&self, ctx: &mut BackwardContext, grad: &Tensor) -> Result<()> {
        set_grads(
            ctx,
            || backward_weight::grad_params::<T>(&self.shape, &self.input, grad),
            || backward_input::grad_input::<T>(&self.shape, &self.weight, grad),
        )
    }
}

/// Computes the gradients that are needed, and no others.
fn set_grads(
    ctx: &mut BackwardContext,
    params: impl FnOnce() -> Result<ParamGrads>,
    input: impl FnOnce() -> Result<Tensor>,
) -> Result<()> {
    if ctx.needs_grad(1) || ctx.needs_grad(2) {
        let ParamGrads { weight, bias } = params()?;
        for (index, grad) in [(1, weight), (2, bias)] {
            if ctx.needs_grad(index) {
                ctx.set_grad(index, grad)?;
            }
        }
    }
    if ctx.needs_grad(0) {
        ctx.set_grad(0, input()?)?;
    }
    Ok(())
}

impl Backward for ConvBackward {
    fn name(&self) -> &'static str {
        "conv2d"
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        let grad = in_order(&grad, &CHANNELS_LAST)?;
        with_real!("conv2d", grad.dtype(), T => self.dense::<T>(ctx, &grad))
    }
}

/// A convolution, perhaps a ReLU, and max pooling. It has the convolution's inputs.
pub(crate) struct PooledConvBackward {
    pub conv: ConvBackward,
    pub pool: PoolShape,
    pub winners: Tensor,
}

impl Backward for PooledConvBackward {
    fn name(&self) -> &'static str {
        "max_pool2d"
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        let Self {
            conv,
            pool,
            winners,
        } = self;
        let grad = in_order(&grad, &CHANNELS_LAST)?;
        with_real!("max_pool2d", grad.dtype(), T => {
            if !backward_pooled::pays(&conv.shape, pool) {
                return conv.dense::<T>(ctx, &pool.unpool::<T>(&grad, winners)?);
            }
            let pooled = PooledGrad::<T>::new(&conv.shape, pool, &grad, winners)?;
            set_grads(ctx, || pooled.grad_params(&conv.input), || pooled.grad_input(&conv.weight))
        })
    }
}
