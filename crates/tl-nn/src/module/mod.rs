//! Models as trees of named parameters and buffers.

mod derive;
mod impls;
mod misfits;
mod param;
mod state;
mod visitor;

pub(crate) use misfits::Misfits;
pub use param::{Buffer, Param};
pub use state::IncompatibleKeys;
pub(crate) use visitor::{Leaf, LeafMut};
pub use visitor::{Name, Visitor, VisitorMut};

use tl_tensor::{Result, StateDict};

/// Anything that holds parameters and buffers, and can show them by name.
///
/// For a struct, [`impl_module!`](crate::impl_module) writes the implementation. By hand, pass
/// the same children in the same order to both visitors:
///
/// ```
/// use tl_nn::prelude::*;
///
/// struct Residual<L>(L);
///
/// impl<L: Module> Module for Residual<L> {
///     fn visit(&self, visitor: &mut Visitor) {
///         visitor.child("body", &self.0);
///     }
///     fn visit_mut(&mut self, visitor: &mut VisitorMut) {
///         visitor.child("body", &mut self.0);
///     }
/// }
///
/// let model = Residual(Linear::new(2, 2, &mut Rng::new(0))?);
/// let mut names = Vec::new();
/// model.for_each_param(&mut |name, _| names.push(name.to_string()));
/// assert_eq!(names, ["body.weight", "body.bias"]);
/// # Ok::<(), Error>(())
/// ```
///
/// Don't override the provided methods: containers reach a child only through the two visitors.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Module`",
    note = "for a struct of your own, write `impl_module!`; in it, put a field that is neither trained nor saved after `skip`: `impl_module!(Net {{ layer }} skip {{ field }})`"
)]
pub trait Module {
    /// Shows each child to `visitor`.
    fn visit(&self, visitor: &mut Visitor<'_>);

    /// Lends each child to `visitor`, under the names and in the order of [`visit`](Self::visit).
    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>);

    /// Calls `f` on every parameter. The walk itself allocates nothing.
    fn for_each_param(&self, f: &mut dyn FnMut(Name<'_>, &Param)) {
        Visitor::walk(self, &mut |name, leaf| {
            if let Leaf::Param(param) = leaf {
                f(name, param);
            }
        });
    }

    /// Calls `f` on every parameter, which it may change.
    fn for_each_param_mut(&mut self, f: &mut dyn FnMut(Name<'_>, &mut Param)) {
        VisitorMut::walk(self, &mut |name, leaf| {
            if let LeafMut::Param(param) = leaf {
                f(name, param);
            }
        });
    }

    /// Calls `f` on every buffer.
    fn for_each_buffer(&self, f: &mut dyn FnMut(Name<'_>, &Buffer)) {
        Visitor::walk(self, &mut |name, leaf| {
            if let Leaf::Buffer(buffer) = leaf {
                f(name, buffer);
            }
        });
    }

    /// The number of elements in all parameters together.
    fn param_count(&self) -> usize {
        let mut count = 0;
        self.for_each_param(&mut |_, param| count += param.numel());
        count
    }

    /// Takes every parameter out of training: it tracks no gradient, and optimizers leave it alone.
    ///
    /// A frozen parameter keeps its identity and its place in the [`state_dict`](Self::state_dict).
    /// It stays frozen when it is set, loaded or cloned. Gradients still flow through a frozen
    /// layer to those before it, and its buffers still change in training mode.
    ///
    /// ```
    /// use tl_nn::prelude::*;
    ///
    /// let mut layer = Linear::new(2, 1, &mut Rng::new(0))?;
    /// layer.weight_mut().freeze();
    /// let output = layer.forward(&Tensor::ones([1, 2], DType::F32)?, &mut Mode::eval())?;
    /// let grads = output.backward()?;
    /// assert!(grads.get(layer.weight()).is_none() && grads.len() == 1);
    /// # Ok::<(), Error>(())
    /// ```
    fn freeze(&mut self) {
        self.for_each_param_mut(&mut |_, param| param.set_frozen(true));
    }

    /// Undoes [`freeze`](Self::freeze) for every parameter. An optimizer resumes with its old state.
    fn unfreeze(&mut self) {
        self.for_each_param_mut(&mut |_, param| param.set_frozen(false));
    }

    /// A snapshot of every parameter and buffer, under its dotted name.
    ///
    /// It shares storage with the model until the model next changes. If a model uses a name
    /// twice, the later tensors are kept as `name#2`, `name#3` and so on, and
    /// [`load_state_dict`](Self::load_state_dict) reports the clash.
    fn state_dict(&self) -> StateDict {
        state::snapshot(self)
    }

    /// Replaces the value of every parameter and buffer with the tensor of its name in `state`.
    ///
    /// Floats are converted to the model's float type, and other dtypes if that changes no value.
    /// As in PyTorch, a batch norm's `num_batches_tracked` may be left out. Parameters keep their
    /// identity, so an optimizer keeps its state for them.
    ///
    /// # Errors
    ///
    /// Lists every name that is missing, unexpected, or of the wrong shape or dtype.
    /// After any error the model is unchanged.
    fn load_state_dict(&mut self, state: &StateDict) -> Result<()> {
        state::load(self, state, true).map(drop)
    }

    /// As [`load_state_dict`](Self::load_state_dict), but names may be missing or unexpected, and
    /// those are returned: PyTorch's `strict=False`. A tensor that is missing keeps its value.
    ///
    /// ```
    /// use tl_nn::prelude::*;
    ///
    /// let rng = &mut Rng::new(0);
    /// let without_bias = Linear::builder(4, 2).bias(false).build(rng)?.state_dict();
    /// let keys = Linear::new(4, 2, rng)?.load_partial_state_dict(&without_bias)?;
    /// assert_eq!(keys.missing_keys, ["bias"]);
    /// assert!(keys.unexpected_keys.is_empty());
    /// # Ok::<(), Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// A wrong shape or dtype is still an error; [`remove`](StateDict::remove) that tensor first.
    /// After any error the model is unchanged.
    fn load_partial_state_dict(&mut self, state: &StateDict) -> Result<IncompatibleKeys> {
        state::load(self, state, false)
    }
}
