//! [`Module`] for containers and plain settings.

use tl_tensor::DType;

use super::{Module, Visitor, VisitorMut};

/// Wrappers that add nothing to the name.
macro_rules! transparent {
    ($($type:ty),*) => {$(
        impl<M: Module + ?Sized> Module for $type {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                (**self).visit(visitor);
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                (**self).visit_mut(visitor);
            }
        }
    )*};
}
transparent!(Box<M>, &mut M);

impl<M: Module> Module for Option<M> {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        if let Some(module) = self {
            module.visit(visitor);
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        if let Some(module) = self {
            module.visit_mut(visitor);
        }
    }
}

/// Children named by position, as in PyTorch's `ModuleList`.
macro_rules! list {
    ($([$($generics:tt)*] $type:ty),*) => {$(
        impl<M: Module, $($generics)*> Module for $type {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                for (position, module) in self.iter().enumerate() {
                    visitor.child(position, module);
                }
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                for (position, module) in self.iter_mut().enumerate() {
                    visitor.child(position, module);
                }
            }
        }
    )*};
}
list!([] Vec<M>, [const N: usize] [M; N]);

/// Tuples let one optimizer step take several models: `&mut (&mut actor, &mut critic)`.
macro_rules! tuple {
    ($($position:tt $type:ident),*) => {
        impl<$($type: Module),*> Module for ($($type,)*) {
            fn visit(&self, visitor: &mut Visitor<'_>) {
                $(visitor.child($position, &self.$position);)*
            }

            fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
                $(visitor.child($position, &mut self.$position);)*
            }
        }
    };
}
tuple!(0 A, 1 B);
tuple!(0 A, 1 B, 2 C);

/// Types that hold no parameter or buffer.
macro_rules! empty {
    ($($type:ty),*) => {$(
        impl Module for $type {
            fn visit(&self, _: &mut Visitor<'_>) {}

            fn visit_mut(&mut self, _: &mut VisitorMut<'_>) {}
        }
    )*};
}
empty!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);
empty!(bool, char, String, &str, DType, crate::Reduction);
