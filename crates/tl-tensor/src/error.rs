//! The error type shared by every crate from this one up.

use std::fmt::{self, Debug, Display};

use tl_mem::AllocError;

/// A result whose error defaults to this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes that don't fit together, or a dimension that doesn't exist.
    Shape,
    /// A dtype that the operation doesn't take.
    DType,
    /// A value out of range, such as a label, an index or an option.
    InvalidArgument,
    /// The pool's limit or the system's memory was reached, or a size overflowed.
    OutOfMemory,
    /// A gradient that can't be computed.
    Autograd,
    /// Reading or writing failed.
    Io,
    /// A file is damaged, or isn't what it should be.
    Format,
    /// The processes of an MPI job disagree, or one of them has left.
    Cluster,
}

/// Why an operation failed. The message names the operation, what it got and what it expected.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String)>);

impl Error {
    /// Makes an error, for use in custom ops and layers.
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self(Box::new((kind, message.to_string())))
    }

    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts the name of an operation or a file before the message.
    #[cold]
    pub(crate) fn within(self, context: impl Display) -> Self {
        Self::new(self.kind(), format_args!("{context}: {self}"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

// `main` and `unwrap` print this form, so it reads as a sentence too.
impl Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self} ({:?})", self.kind())
    }
}

impl std::error::Error for Error {}

impl From<AllocError> for Error {
    fn from(error: AllocError) -> Self {
        Self::new(ErrorKind::OutOfMemory, error)
    }
}

/// Builds an [`Error`] from the name of a kind and a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format_args!($($message)+))
    };
}

/// Returns an [`Error`] from the enclosing function.
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error::error!($($arguments)+))
    };
}

pub(crate) use {bail, error};

/// Puts the name of an operation or a file before the message.
pub fn prefixed(error: Error, context: impl Display) -> Error {
    error.within(context)
}
