//! The walk over a model. Names are chains of stack frames, so it never allocates.

use std::fmt;

use super::{Buffer, Module, Param};

/// The path to a parameter or buffer. It displays as PyTorch's dotted name, such as `fc1.weight`.
#[derive(Clone, Copy)]
pub struct Name<'a>(Option<(&'a Name<'a>, &'a dyn fmt::Display)>);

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

pub(super) enum Leaf<'a> {
    Param(&'a Param),
    Buffer(&'a Buffer),
}

pub(super) enum LeafMut<'a> {
    Param(&'a mut Param),
    Buffer(&'a mut Buffer),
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

    pub(super) fn walk(root: &(impl Module + ?Sized), on_leaf: &mut dyn FnMut(Name<'_>, Leaf<'_>)) {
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

    pub(super) fn walk(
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
