//! The methods of option builders.

/// For each `field: type`, a method of that name which replaces the field. With `= function`, the
/// value goes through that first.
macro_rules! setters {
    ($($(#[$doc:meta])+ $field:ident: $type:ty $(= $wrap:path)?;)+) => {$(
        $(#[$doc])+
        #[allow(unused_parens)]
        pub fn $field(mut self, $field: $type) -> Self {
            self.$field = $($wrap)?($field);
            self
        }
    )+};
}
pub(crate) use setters;

/// For each `name: type`, a method that passes the setting on to the field `options`.
macro_rules! option_setters {
    ($($(#[$doc:meta])+ $name:ident: $type:ty;)+) => {$(
        $(#[$doc])+
        pub fn $name(mut self, $name: $type) -> Self {
            self.options = self.options.$name($name);
            self
        }
    )+};
}
pub(crate) use option_setters;
