//! Making errors, and quoting a file's text in them.

use std::fmt::{self, Display, Write};

use tl_nn::Error;

/// Builds an [`Error`] from the name of a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        tl_nn::Error::new(tl_nn::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`Error`] from the enclosing function.
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error::error!($($arguments)+))
    };
}

pub(crate) use {bail, error};

/// Puts the name of a file, node or tensor before an error's message.
pub(crate) fn within(context: impl Display) -> impl FnOnce(Error) -> Error {
    move |error| Error::new(error.kind(), format_args!("{context}: {error}"))
}

/// A file's text, cut short and with control characters escaped, so that it is safe to print.
pub(crate) struct Text<'a>(pub &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const LONGEST: usize = 120;
        let mut chars = self.0.chars();
        for c in chars.by_ref().take(LONGEST) {
            write!(f, "{}", c.escape_debug())?;
        }
        chars.next().map_or(Ok(()), |_| f.write_char('…'))
    }
}
