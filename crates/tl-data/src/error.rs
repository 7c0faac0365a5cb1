//! Errors. Readers return an `io::Error` with a clause about the cause, and their callers add the
//! name of the file.

use std::fmt::Display;
use std::io;

use tl_tensor::{Error, ErrorKind};

/// Returns an [`invalid`] error from the enclosing function.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::error::invalid(format!($($message)+)))
    };
}

pub(crate) use refuse;

/// An error in the content of a stream, as opposed to one in reading it.
pub(crate) fn invalid(message: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message.into())
}

pub(crate) fn read_error(name: impl Display, error: io::Error) -> Error {
    let kind = match error.kind() {
        io::ErrorKind::InvalidData => ErrorKind::Format,
        io::ErrorKind::InvalidInput => ErrorKind::Shape,
        io::ErrorKind::OutOfMemory => ErrorKind::OutOfMemory,
        _ => ErrorKind::Io,
    };
    Error::new(kind, format_args!("cannot read {name}: {error}"))
}

/// Content that may be sound, but isn't of the shape that was asked for.
pub(crate) fn wrong_shape(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, message)
}

/// The data set at `place` can't be put together.
pub(crate) fn failure(kind: ErrorKind, place: impl Display, problem: impl Display) -> Error {
    let message = format_args!("cannot read a data set from {place}: {problem}");
    Error::new(kind, message)
}
