//! Layer norm, and RMS norm, which doesn't subtract the mean.

use tl_kernels::internal::{LayerNorm, Op, Shape};
use tl_tensor::internal::{Backward, Forward, OpTable, Real, data, data_mut, uninit, with_real};
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor, no_grad};

use super::{Grads, affine, checked, over_rms, standardized};
use crate::check;
use crate::grad_write::{GradWrite, ParamGrads};
use crate::precision::with_wide;

const OP: &str = "layer_norm";
const LAYER_NORM: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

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
        let dims = check_shape(OP, input, normalized_shape)?;
        LAYER_NORM.apply(Op::LayerNorm { dims, eps }, [Some(input), weight, bias])
    })
}

/// Divides each sample by its root mean square over its last dimensions, which must be
/// `normalized_shape`, and then applies a `weight` of that shape. Recorded for autograd.
///
/// `eps` is added to the mean square. `None` stands for `f64::EPSILON` if the input is f64, and
/// otherwise for `f32::EPSILON`.
pub fn rms_norm(
    input: &Tensor,
    normalized_shape: &[usize],
    weight: Option<&Tensor>,
    eps: Option<f64>,
) -> Result<Tensor> {
    const OP: &str = "rms_norm";
    let eps = eps.unwrap_or(match input.dtype() {
        DType::F64 => f64::EPSILON,
        _ => f32::EPSILON.into(),
    });
    with_wide(OP, input, [weight], |input, [weight]| {
        let dims = check_shape(OP, input, normalized_shape)?;
        LAYER_NORM.apply(Op::RmsNorm { dims, eps }, [Some(input), weight, None])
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
    let dims = check_shape(OP, input, weight.shape())?;
    let norm = Norm::new(
        OP,
        &Op::LayerNorm { dims, eps },
        input,
        [Some(weight), None],
    )?;
    let grads = with_real!(OP, input.dtype(), T => norm.backward::<T>(grad_output, true))?;
    grads.store(write, grad_weight, grad_bias)
}

/// Returns the number of dimensions that are normalised.
fn check_shape(op: &str, input: &Tensor, shape: &[usize]) -> Result<usize> {
    if shape.is_empty() || !input.shape().ends_with(shape) {
        let found = input.shape();
        let message = format_args!(
            "{op}: expected an input whose last one or more dimensions are {shape:?}, got {found:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    Ok(shape.len())
}

/// The number of dimensions, `eps`, and whether the mean is subtracted.
fn settings(op: &Op) -> (usize, f64, bool) {
    match *op {
        Op::LayerNorm { dims, eps } => (dims, eps, true),
        Op::RmsNorm { dims, eps } => (dims, eps, false),
        _ => unreachable!(),
    }
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let norm = Norm::new(
        op.name(),
        op,
        ctx.input(0),
        [ctx.optional(1), ctx.optional(2)],
    )?;
    let mut output = uninit(norm.input.shape(), norm.input.dtype())?;
    ctx.save_inputs([0, 1, 2])?;
    with_real!(OP, output.dtype(), T => {
        norm.kernel::<T>()?.forward(norm.bias.as_ref().map(data).transpose()?, data_mut(&mut output)?);
        Ok(output)
    })
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let (grad, for_params) = (ctx.grad(), ctx.needs_grad(1) || ctx.needs_grad(2));
    let norm = Norm::new(op.name(), op, ctx.input(0), [ctx.optional(1), None])?;
    with_real!(OP, grad.dtype(), T => norm.backward::<T>(&grad, for_params))?.send(ctx)
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let (dims, eps, centered) = settings(op);
    let rank = ctx.input_shape(0).len();
    let axes: Shape = (rank - dims..rank).collect();
    ctx.differentiate(|[input, weight, bias]| {
        let input = input.expect("a norm has an input");
        let normalize = if centered { standardized } else { over_rms };
        Ok([affine(normalize(input, &axes, eps)?, weight, bias)?])
    })
}

/// Checked and contiguous arguments.
struct Norm {
    input: Tensor,
    shape: Shape,
    weight: Option<Tensor>,
    bias: Option<Tensor>,
    eps: f64,
    centered: bool,
}

impl Norm {
    fn new(
        name: &str,
        op: &Op,
        input: &Tensor,
        [weight, bias]: [Option<&Tensor>; 2],
    ) -> Result<Self> {
        let (dims, eps, centered) = settings(op);
        let shape = Shape::of(&input.shape()[input.ndim() - dims..]);
        let [weight, bias] = checked(
            name,
            eps,
            [("a weight", weight), ("a bias", bias)],
            &shape,
            input.dtype(),
        )?;
        Ok(Self {
            input: input.detach().contiguous()?,
            shape,
            weight,
            bias,
            eps,
            centered,
        })
    }

    fn kernel<T: Real>(&self) -> Result<LayerNorm<'_, T>> {
        Ok(LayerNorm {
            input: data(&self.input)?,
            len: self.shape.iter().product(),
            groups: 1,
            weight: self.weight.as_ref().map(data).transpose()?,
            eps: self.eps,
            centered: self.centered,
        })
    }

    fn backward<T: Real>(&self, grad: &Tensor, for_params: bool) -> Result<Grads> {
        let (kernel, grad) = (self.kernel::<T>()?, grad.detach().contiguous()?);
        let mut input = uninit(self.input.shape(), T::DTYPE)?;
        let mut both = uninit(&[if for_params { 2 } else { 0 }, kernel.len], T::DTYPE)?;
        kernel.backward(data(&grad)?, data_mut(&mut input)?, data_mut(&mut both)?)?;
        let row = |row: usize| both.select(0, row)?.reshape(&*self.shape);
        let params = for_params.then(|| {
            Result::<_>::Ok(ParamGrads {
                weight: row(0)?,
                bias: row(1)?,
            })
        });
        Ok(Grads {
            input: Some(input),
            params: params.transpose()?,
        })
    }
}
