//! The walk over a model. Names are chains of stack frames, so it never allocates.

use std::fmt;

use tl_tensor::Tensor;

use super::{Buffer, Module, Param};
use crate::text_hash::TextHash;

/// The path to a parameter or buffer. It displays as PyTorch's dotted name, such as `fc1.weight`.
#[derive(Clone, Copy)]
pub struct Name<'a>(Option<(&'a Name<'a>, &'a dyn fmt::Display)>);

impl Name<'_> {
    /// A hash of the path, made without allocating.
    pub(crate) fn fingerprint(&self) -> u64 {
        let (mut hash, mut name) = (TextHash::default(), self);
        while let Some((parent, last)) = name.0 {
            (hash, name) = (hash.add(last), parent);
        }
        hash.finish()
    }
}

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Joined first, so that a width applies to the whole name.
        f.pad(&match self.0 {
            None => String::new(),
            Some((Name(None), last)) => last.to_string(),
            Some((parent, last)) => format!("{parent}.{last}"),
        })
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.to_string(), f)
    }
}

pub(crate) enum Leaf<'a> {
    Param(&'a Param),
    Buffer(&'a Buffer),
}

pub(crate) enum LeafMut<'a> {
    Param(&'a mut Param),
    Buffer(&'a mut Buffer),
}

impl Leaf<'_> {
    pub fn value(&self) -> Tensor {
        match self {
            Self::Param(param) => param.detach(),
            Self::Buffer(buffer) => buffer.get(),
        }
    }
}

impl LeafMut<'_> {
    pub fn as_leaf(&self) -> Leaf<'_> {
        match self {
            Self::Param(param) => Leaf::Param(param),
            Self::Buffer(buffer) => Leaf::Buffer(buffer),
        }
    }

    /// For updates in place, which must keep the layout and the leaf.
    pub fn tensor_mut(&mut self) -> &mut Tensor {
        match self {
            Self::Param(param) => param.tensor_mut(),
            Self::Buffer(buffer) => buffer.tensor_mut(),
        }
    }

    /// Takes an untracked value of the same shape and dtype, and contiguous for a parameter.
    pub fn replace(&mut self, value: Tensor) {
        match self {
            Self::Param(param) => param.replace(value),
            Self::Buffer(buffer) => *buffer.tensor_mut() = value,
        }
    }
}

/// What [`Module::visit`] shows its children to.
pub struct Visitor<'a> {
    name: Name<'a>,
    on_leaf: &'a mut dyn FnMut(Name<'_>, Leaf<'_>),
}

impl Visitor<'_> {
    /// Visits a child: a layer, a parameter, a buffer or any other module.
    pub fn child(&mut self, name: impl fmt::Display, child: &(impl Module + ?Sized)) {
        child.visit(&mut Visitor {
            name: Name(Some((&self.name, &name))),
            on_leaf: self.on_leaf,
        });
    }

    pub(crate) fn walk(root: &(impl Module + ?Sized), on_leaf: &mut dyn FnMut(Name<'_>, Leaf<'_>)) {
        let name = Name(None);
        root.visit(&mut Visitor { name, on_leaf });
    }

    pub(super) fn leaf(&mut self, leaf: Leaf<'_>) {
        (self.on_leaf)(self.name, leaf);
    }
}

/// What [`Module::visit_mut`] lends its children to.
pub struct VisitorMut<'a> {
    name: Name<'a>,
    on_leaf: &'a mut dyn FnMut(Name<'_>, LeafMut<'_>),
}

impl VisitorMut<'_> {
    /// Visits a child: a layer, a parameter, a buffer or any other module.
    pub fn child(&mut self, name: impl fmt::Display, child: &mut (impl Module + ?Sized)) {
        child.visit_mut(&mut VisitorMut {
            name: Name(Some((&self.name, &name))),
            on_leaf: self.on_leaf,
        });
    }

    pub(crate) fn walk(
        root: &mut (impl Module + ?Sized),
        on_leaf: &mut dyn FnMut(Name<'_>, LeafMut<'_>),
    ) {
        let name = Name(None);
        root.visit_mut(&mut VisitorMut { name, on_leaf });
    }

    pub(super) fn leaf(&mut self, leaf: LeafMut<'_>) {
        (self.on_leaf)(self.name, leaf);
    }
}

impl fmt::Debug for Visitor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Visitor").field(&self.name).finish()
    }
}

impl fmt::Debug for VisitorMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VisitorMut").field(&self.name).finish()
    }
}
