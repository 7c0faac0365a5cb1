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
use dlpack::{Lent, Place};
use errors::without_gil;
use steps::Step;

/// The result of `steps`, without a graph.
#[pyfunction]
fn evaluate<'py>(
    py: Python<'py>,
    steps: Vec<Step>,
    tensors: Vec<Bound<'py, PyAny>>,
) -> PyResult<Bound<'py, PyAny>> {
    let lent = Lent::new(&tensors)?;
    dlpack::export(
        py,
        without_gil(py, || chain::evaluate(&steps, &lent.tensors))?,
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
    let lent = Lent::new(&tensors)?;
    let (output, recording) = without_gil(py, || {
        let recording = Recording::new(&steps, &lent.tensors, &needed)?;
        Ok((recording.output(&steps)?, recording))
    })?;
    let kept = Some((recording, lent.places.clone()));
    Ok((
        dlpack::export(py, output)?,
        Graph {
            steps,
            needed,
            kept,
        },
    ))
}

/// A forward pass that waits for its backward one.
#[pyclass(module = "torch_lite._native")]
struct Graph {
    steps: Vec<Step>,
    needed: Vec<bool>,
    /// It points into PyTorch's tensors at these places, and doesn't keep them alive.
    kept: Option<(Recording, Vec<Place>)>,
}

#[pymethods]
impl Graph {
    /// The gradient of each of `tensors`, which PyTorch has saved and found unchanged.
    fn backward<'py>(
        graph: &Bound<'py, Self>,
        tensors: Vec<Bound<'py, PyAny>>,
        grad: Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let py = graph.py();
        let (lent, grad) = (Lent::new(&tensors)?, Lent::new(&[grad])?);
        // The first pass frees the recording. A later one, or one whose tensors have moved, as they
        // do under activation checkpointing, runs the steps again.
        let kept = graph
            .try_borrow_mut()
            .ok()
            .and_then(|mut graph| graph.kept.take());
        let kept = kept.filter(|(_, places)| *places == lent.places);
        let Self { steps, needed, .. } = &*graph.try_borrow()?;
        let grads = without_gil(py, || {
            let recording = match kept {
                Some((recording, _)) => recording,
                None => Recording::new(steps, &lent.tensors, needed)?,
            };
            recording.gradients(&grad.tensors[0])
        })?;
        let exported = grads
            .into_iter()
            .map(|grad| grad.map(|grad| dlpack::export(py, grad)).transpose());
        PyTuple::new(py, exported.collect::<PyResult<Vec<_>>>()?)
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
