//! The macro that implements `Module` for a struct.

/// Implements [`Module`](crate::Module) for a struct, naming each child after its field.
///
/// Every field has to be listed, so a forgotten one is a compile error rather than a layer that
/// never trains. Numbers, `bool`, `String` and other plain settings are modules with nothing in
/// them. Fields of any other type that isn't a module go after `skip`.
///
/// ```
/// use tl_nn::prelude::*;
///
/// struct Net {
///     blocks: Vec<Linear>,
///     temperature: f64,
///     mask: Tensor,
/// }
/// impl_module!(Net { blocks, temperature } skip { mask });
///
/// // Generic parameters come first, in square brackets.
/// struct Residual<L> {
///     body: L,
/// }
/// impl_module!([L: Module] Residual<L> { body });
/// ```
///
/// ```compile_fail,E0063
/// use tl_nn::prelude::*;
///
/// struct Net {
///     body: Linear,
///     head: Linear,
/// }
/// impl_module!(Net { body });
/// ```
#[macro_export]
macro_rules! impl_module {
    (@name $field:ident) => {{
        let name = ::core::stringify!($field);
        name.strip_prefix("r#").unwrap_or(name)
    }};
    (@impl $check:ident [$($generics:tt)*] $type:ty { $($field:ident),* $(,)? } $(skip { $($skipped:ident),* $(,)? })?) => {
        impl<$($generics)*> $crate::Module for $type {
            fn visit(&self, _visitor: &mut $crate::Visitor<'_>) {
                $crate::list_each_field_or_name_it_after_skip!($check self: $($field)* $($($skipped)*)?);
                $(_visitor.child($crate::impl_module!(@name $field), &self.$field);)*
            }

            fn visit_mut(&mut self, _visitor: &mut $crate::VisitorMut<'_>) {
                $(_visitor.child($crate::impl_module!(@name $field), &mut self.$field);)*
            }
        }
    };
    ([$($generics:tt)*] $type:ty { $($fields:tt)* } $(skip { $($skipped:tt)* })?) => {
        $crate::impl_module!(@impl by_pattern [$($generics)*] $type { $($fields)* } $(skip { $($skipped)* })?);
    };
    ($type:ident { $($fields:tt)* } $(skip { $($skipped:tt)* })?) => {
        $crate::impl_module!(@impl by_literal [] $type { $($fields)* } $(skip { $($skipped)* })?);
    };
    ($type:ty { $($fields:tt)* } $(skip { $($skipped:tt)* })?) => {
        $crate::impl_module!([] $type { $($fields)* } $(skip { $($skipped)* })?);
    };
}

/// Fails to compile if a field is left out. The compiler's message quotes this macro's name, which is
/// therefore the advice.
#[doc(hidden)]
#[macro_export]
macro_rules! list_each_field_or_name_it_after_skip {
    // Only a struct literal makes the compiler name the missing field.
    (by_literal $value:ident: $($field:ident)*) => {
        fn _any<T>() -> T {
            ::core::unreachable!()
        }
        let _ = || Self { $($field: _any(),)* };
    };
    // A generic struct may be unsized, and so have no literal.
    (by_pattern $value:ident: $($field:ident)*) => {
        let Self { $($field: _,)* } = $value;
    };
}
