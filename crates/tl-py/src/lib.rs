//! The extension module `torch_lite._native`. Nothing here is public: the API is the Python package.
//!
//! Python hands over a list of steps and their tensors. One call runs them all, and one more gives
//! all gradients.

#![cfg(feature = "python")]

mod chain;
mod dlpack;
mod errors;
mod lenient;
mod steps;
mod threads;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use chain::Recording;
use dlpack::Lent;
use errors::without_gil;
use steps::Step;

/// The result of `steps`, without a graph.
#[pyfunction]
fn evaluate<'py>(
    py: Python<'py>,
    steps: Vec<Step>,
    tensors: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the views are read only here, and the result has memory of its own.
    let lent = unsafe { Lent::new(&tensors) }?;
    dlpack::export(
        py,
        without_gil(py, || chain::evaluate(&steps, lent.tensors()))?,
    )
}

/// The result of `steps`, and what it takes to compute the gradients that are `needed`.
#[pyfunction]
fn record<'py>(
    py: Python<'py>,
    steps: Vec<Step>,
    tensors: Vec<Bound<'py, PyAny>>,
    needed: Vec<bool>,
) -> PyResult<(Bound<'py, PyAny>, Graph)> {
    // SAFETY: the output is a copy. The recording stays with `lent`, and `Graph::backward` checks that
    // before it reads.
    let lent = unsafe { Lent::new(&tensors) }?;
    let (output, recording) = without_gil(py, || {
        let recording = Recording::new(&steps, lent.tensors(), &needed)?;
        Ok((recording.output(&steps)?, recording))
    })?;
    Ok((dlpack::export(py, output)?, Graph(Some((recording, lent)))))
}

/// A forward pass that waits for its backward one, and the memory that it points into.
#[pyclass(module = "torch_lite._native")]
struct Graph(Option<(Recording, Lent)>);

#[pymethods]
impl Graph {
    /// The gradient of each tensor. `None` if an earlier pass has freed the recording, or if a
    /// tensor's storage has moved.
    fn backward<'py>(
        graph: &Bound<'py, Self>,
        grad: Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let py = graph.py();
        // SAFETY: the view is read only here, and the gradients have memory of their own.
        let grad = unsafe { Lent::new(&[grad]) }?;
        let kept = graph.try_borrow_mut()?.0.take();
        let Some((recording, _lent)) = kept.filter(|(_, lent)| lent.is_in_place(py)) else {
            return Ok(None);
        };
        let exported = without_gil(py, || recording.gradients(&grad.tensors()[0]))?
            .into_iter()
            .map(|grad| grad.map(|grad| dlpack::export(py, grad)).transpose());
        PyTuple::new(py, exported.collect::<PyResult<Vec<_>>>()?).map(Some)
    }
}

#[pymodule]
#[pyo3(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    threads::share_with_torch(module.py())?;
    module.add_function(wrap_pyfunction!(evaluate, module)?)?;
    module.add_function(wrap_pyfunction!(record, module)?)?;
    module.add_class::<Graph>()
}
