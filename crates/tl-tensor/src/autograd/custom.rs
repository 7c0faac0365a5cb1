//! Users' own differentiable operations.

use std::borrow::Cow;
use std::fmt::{self, Debug};

use allocator_api2::boxed::Box;
use allocator_api2::unsize_box;
use tl_kernels::internal::Op;
use tl_mem::internal::{InPool, PoolVec};

use super::apply::{Forward, apply};
use super::context::Backward;
use super::graph::{CustomBackward, Derivative, Derivatives, Role};
use super::no_grad;
use crate::error::{Result, bail};
use crate::tensor::Tensor;

/// An operation on any number of tensors, with a hand-written derivative.
///
/// ```
/// use tl_tensor::{BackwardContext, CustomOp, ForwardContext, Result, Tensor};
///
/// struct Cube;
///
/// impl CustomOp for Cube {
///     fn name(&self) -> &'static str {
///         "cube"
///     }
///
///     fn forward(&mut self, ctx: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor> {
///         let x = inputs[0];
///         ctx.save(x)?;
///         Ok(x * x * x)
///     }
///
///     fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
///         let x = ctx.saved(0)?;
///         ctx.set_grad(0, grad * x * x * 3.0)
///     }
/// }
///
/// let x = Tensor::from_slice(&[2.0f32], [])?.requires_grad()?;
/// let grads = Cube.apply(&[&x])?.backward()?;
/// assert_eq!(grads.get(&x).unwrap().item::<f32>()?, 12.0);
/// # Ok::<(), tl_tensor::Error>(())
/// ```
pub trait CustomOp: Send + Sync + 'static {
    /// The op's name, for error messages.
    fn name(&self) -> &'static str;

    /// Computes the output. Nothing inside is recorded.
    ///
    /// Tensors that `backward` needs go to [`ForwardContext::save`], and anything else in `self`.
    fn forward(&mut self, ctx: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor>;

    /// Given the output's gradient, which may be any view, sets that of each input.
    ///
    /// Leaving out an input that [needs one](BackwardContext::needs_grad) is an error.
    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()>;

    /// Whether [`grad`](crate::grad) may record `backward`, for higher derivatives. Default: no, which makes that an error.
    ///
    /// Say yes if `backward` uses only differentiable ops, and `forward` saves no floats but its inputs and its output.
    fn has_higher_derivatives(&self) -> bool {
        false
    }

    /// Runs the op, and records it if an input tracks gradients and the output is floating-point.
    fn apply(self, inputs: &[&Tensor]) -> Result<Tensor>
    where
        Self: Sized,
    {
        let (name, mut op) = (self.name(), Some(self));
        apply_custom(name, inputs, &mut |ctx| {
            let mut op = op.take().expect("an op runs once");
            let mut user_ctx = ForwardContext {
                inputs,
                recording: ctx.is_recorded(),
                saved: PoolVec::new(),
            };
            let output = no_grad(|| op.forward(&mut user_ctx, inputs))?;
            if let Some(saved) = ctx.node.as_mut().and_then(|node| node.saved_mut().as_mut()) {
                saved.tensors = user_ctx.saved;
                for (role, tensor) in saved.tensors.iter_mut() {
                    if *role == Role::Extra && tensor.is_same_view(&output) {
                        *role = Role::Output(0);
                    }
                }
                saved.custom = Some(unsize_box!(
                    Box::try_new_in(op, InPool).map_err(InPool::refusal)?
                ));
            }
            Ok(output)
        })
    }
}

impl<O: CustomOp> CustomBackward for O {
    fn backward(&self, mut ctx: Backward<'_>) -> Result<()> {
        if ctx.is_recorded() && !self.has_higher_derivatives() {
            bail!(
                Autograd,
                "it has only a first derivative; call `grad` inside `no_grad` for that, or see `CustomOp::has_higher_derivatives`"
            );
        }
        let grad = ctx.grad();
        CustomOp::backward(self, &mut BackwardContext { ctx }, grad)
    }
}

fn apply_custom(
    name: &'static str,
    inputs: &[&Tensor],
    forward: &mut dyn FnMut(&mut Forward<'_, '_>) -> Result<Tensor>,
) -> Result<Tensor> {
    let derivative: Derivative = |_, ctx| match ctx.custom {
        Some(op) => op.backward(ctx.reborrow()),
        None => bail!(
            Autograd,
            "it has no derivative; call `detach` before it, or write a `CustomOp`"
        ),
    };
    let mut inputs = PoolVec::collect(inputs.iter().map(|&input| Some(Cow::Borrowed(input))))?;
    apply(
        &Op::Custom(name),
        &mut inputs,
        &mut PoolVec::new(),
        Derivatives {
            fused: derivative,
            recorded: derivative,
        },
        forward,
    )
}

/// Marks `output` as computed from `input` by a function that a backward pass can't go through.
pub(crate) fn without_derivative(
    name: &'static str,
    input: &Tensor,
    output: Tensor,
) -> Result<Tensor> {
    apply_custom(name, &[input], &mut |_| Ok(output.clone()))
}

/// Where [`CustomOp::forward`] leaves tensors for the backward pass.
pub struct ForwardContext<'a> {
    inputs: &'a [&'a Tensor],
    recording: bool,
    saved: PoolVec<(Role, Tensor)>,
}

impl ForwardContext<'_> {
    /// Whether input `index` exists and will need a gradient.
    pub fn needs_grad(&self, index: usize) -> bool {
        self.recording
            && self
                .inputs
                .get(index)
                .is_some_and(|input| input.tracks_grad())
    }

    /// Keeps the present values of `tensor` for [`BackwardContext::saved`], without copying them.
    pub fn save(&mut self, tensor: &Tensor) -> Result<()> {
        if self.recording {
            let is_it =
                |input: &&Tensor| input.is_same_view(tensor) && input.link.id() == tensor.link.id();
            let role = self
                .inputs
                .iter()
                .position(is_it)
                .map_or(Role::Extra, Role::Input);
            self.saved.push((role, tensor.detach()))?;
        }
        Ok(())
    }
}

impl Debug for ForwardContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForwardContext").finish_non_exhaustive()
    }
}

/// What [`CustomOp::backward`] reads from and writes to.
pub struct BackwardContext<'a> {
    ctx: Backward<'a>,
}

impl<'a> BackwardContext<'a> {
    /// Whether input `index` exists and needs a gradient.
    #[inline]
    pub fn needs_grad(&self, index: usize) -> bool {
        self.ctx.needs_grad(index)
    }

    /// A tensor given to [`ForwardContext::save`], counted from 0.
    pub fn saved(&self, index: usize) -> Result<&'a Tensor> {
        match self.ctx.tensors.get(index) {
            Some((Role::Extra, tensor))
                if self.ctx.is_recorded() && tensor.dtype().is_floating_point() =>
            {
                bail!(
                    Autograd,
                    "saved tensor {index} is neither an input nor the output, so it has no derivative; \
                 compute it from those in `backward`, or keep a constant in the op itself"
                )
            }
            Some((_, tensor)) => Ok(tensor),
            None => bail!(
                InvalidArgument,
                "asked for saved tensor {index}, but forward saved {}",
                self.ctx.tensors.len()
            ),
        }
    }

    /// Gives input `index` its gradient, which must have that input's shape and dtype.
    ///
    /// It is ignored if the input needs none, and added if the input has had one.
    pub fn set_grad(&mut self, index: usize, grad: Tensor) -> Result<()> {
        self.ctx.set_grad(index, grad)
    }
}

impl Debug for BackwardContext<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BackwardContext").finish_non_exhaustive()
    }
}
