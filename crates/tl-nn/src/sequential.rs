//! A chain of layers.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;

use tl_tensor::{Error, ErrorKind, Result, Tensor};

use crate::{Layer, Mode, Module, Visitor, VisitorMut};

/// Layers applied one after another.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let mut rng = Rng::new(0);
/// let model = Sequential::new()
///     .then(Linear::new(4, 8, &mut rng)?)
///     .then(Relu)
///     .named("head", Linear::new(8, 2, &mut rng)?);
/// assert!(model.state_dict().names().eq(["0.weight", "0.bias", "head.weight", "head.bias"]));
/// assert_eq!(model.predict(&Tensor::ones([5, 4], DType::F32)?)?.shape(), [5, 2]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Sequential {
    names: Vec<String>,
    layers: Vec<Box<dyn AnyLayer>>,
    /// What is wrong with the first bad name. The builder methods have no way to return it.
    fault: Option<String>,
}

impl Sequential {
    /// An empty chain, which passes its input through.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends a layer, named by its position.
    #[must_use]
    pub fn then(self, layer: impl Layer + Clone + fmt::Debug + 'static) -> Self {
        let position = self.len().to_string();
        self.append(position, Box::new(layer))
    }

    /// Appends a layer under `name`.
    ///
    /// A name that is empty, has a dot or is already taken makes every forward pass an error.
    #[must_use]
    pub fn named(
        self,
        name: impl Into<String>,
        layer: impl Layer + Clone + fmt::Debug + 'static,
    ) -> Self {
        self.append(name.into(), Box::new(layer))
    }

    /// The number of layers.
    pub fn len(&self) -> usize {
        self.layers.len()
    }

    /// Whether there are no layers.
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty()
    }

    /// The layer called `name`, if there is one and it is an `L`.
    pub fn get<L: Layer + 'static>(&self, name: &str) -> Option<&L> {
        self.layers[self.position(name)?].downcast_ref()
    }

    /// The layer called `name`, if there is one and it is an `L`.
    pub fn get_mut<L: Layer + 'static>(&mut self, name: &str) -> Option<&mut L> {
        let position = self.position(name)?;
        let layer: &mut dyn Any = &mut *self.layers[position];
        layer.downcast_mut()
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|taken| taken == name)
    }

    fn append(mut self, name: String, layer: Box<dyn AnyLayer>) -> Self {
        self.fault = self.fault.take().or_else(|| self.fault_of(&name));
        self.names.push(name);
        self.layers.push(layer);
        self
    }

    fn fault_of(&self, name: &str) -> Option<String> {
        let position = self.len();
        if name.is_empty() || name.contains('.') {
            return Some(format!(
                "layer {position} is named {name:?}; expected a name that isn't empty and has no dot"
            ));
        }
        let first = self.position(name)?;
        Some(format!(
            "layers {first} and {position} are both named {name:?}"
        ))
    }
}

impl Module for Sequential {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        for (name, layer) in self.names.iter().zip(&self.layers) {
            visitor.child(name, layer);
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        for (name, layer) in self.names.iter().zip(&mut self.layers) {
            visitor.child(name, layer);
        }
    }
}

impl Layer for Sequential {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        if let Some(fault) = &self.fault {
            let message = format_args!("Sequential: {fault}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let (mut x, mut rest) = (Cow::Borrowed(x), &self.layers[..]);
        while let [layer, following @ ..] = rest {
            let (output, fused) = match (**layer).as_bound_op() {
                Some(op) => op.run_fused(
                    &x,
                    following
                        .iter()
                        .map_while(|next| Some((**next).as_bound_op()?.op)),
                )?,
                None => (layer.forward(&x, mode)?, 0),
            };
            (x, rest) = (Cow::Owned(output), &following[fused..]);
        }
        Ok(x.into_owned())
    }
}

impl fmt::Debug for Sequential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Sequential");
        for (name, layer) in self.names.iter().zip(&self.layers) {
            fields.field(name, layer);
        }
        fields.finish()
    }
}

/// A layer whose type is erased, but which can still be cloned and recognised.
trait AnyLayer: Layer + Any + fmt::Debug {
    fn clone_boxed(&self) -> Box<dyn AnyLayer>;
}

impl<L: Layer + Clone + fmt::Debug + 'static> AnyLayer for L {
    fn clone_boxed(&self) -> Box<dyn AnyLayer> {
        Box::new(self.clone())
    }
}

impl dyn AnyLayer {
    fn downcast_ref<L: Layer + 'static>(&self) -> Option<&L> {
        (self as &dyn Any).downcast_ref()
    }
}

impl Clone for Box<dyn AnyLayer> {
    fn clone(&self) -> Self {
        // The box is itself an `AnyLayer`, whose `clone_boxed` would come back here.
        (**self).clone_boxed()
    }
}
