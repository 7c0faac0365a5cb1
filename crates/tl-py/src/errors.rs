//! Running kernels, and turning their errors and panics into exceptions.

use std::panic::{self, AssertUnwindSafe};

use pyo3::exceptions::{PyMemoryError, PyRuntimeError, PyTypeError};
use pyo3::prelude::*;
use tl_nn::{Error, ErrorKind};

use crate::threads;

pyo3::import_exception!(torch_lite._errors, FreedStorageError);
pyo3::import_exception!(torch_lite._errors, OutOfRangeError);

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string().replace("`to_dtype`", "`.to(dtype)`");
    match error.kind() {
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        _ if message.contains("out of range") => OutOfRangeError::new_err(message),
        _ if message.contains("must be Tensor") => PyTypeError::new_err(message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// Runs `kernels` on as many threads as PyTorch would, while other Python threads go on.
pub fn without_gil<R: Send>(
    py: Python<'_>,
    kernels: impl FnOnce() -> tl_nn::Result<R> + Send,
) -> PyResult<R> {
    threads::follow_torch(py)?;
    match py.detach(|| panic::catch_unwind(AssertUnwindSafe(kernels))) {
        Ok(result) => result.map_err(exception),
        Err(payload) => {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            let cause = text
                .or(payload.downcast_ref::<&str>().copied())
                .unwrap_or("no message");
            Err(PyRuntimeError::new_err(format!(
                "a bug in torch_lite: {cause}"
            )))
        }
    }
}
