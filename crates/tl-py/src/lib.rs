//! The extension module `torch_lite._native`. Nothing here is public: the API is the Python package.
//!
//! Python hands over a list of steps and their inputs. One call runs them all, and one more gives
//! all gradients.

#![cfg(feature = "python")]

mod compute;
mod dlpack;
mod errors;
mod fused;
mod lenient;
mod recurrent;
mod steps;
mod stretch;
mod threads;
mod torch_layout;
mod value;
mod views;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use dlpack::Lent;
use errors::without_gil;
use steps::Step;
use stretch::{Outcome, Recording};

type Objects<'py> = Vec<Bound<'py, PyAny>>;

/// The outputs of `steps` and the statistics of their batch norms, without a graph.
#[pyfunction]
fn evaluate<'py>(
    py: Python<'py>,
    steps: Vec<Step>,
    inputs: Objects<'py>,
) -> PyResult<(Objects<'py>, Objects<'py>)> {
    // SAFETY: the views are read only here, and the outcome has memory of its own.
    let (inputs, _lent) = unsafe { Lent::values(&inputs) }?;
    export(py, without_gil(py, || stretch::evaluate(&steps, inputs))?)
}

/// As [`evaluate`], and what it takes to compute the gradients that are `needed`.
#[pyfunction]
fn record<'py>(
    py: Python<'py>,
    steps: Vec<Step>,
    inputs: Objects<'py>,
    needed: Vec<bool>,
) -> PyResult<(Objects<'py>, Objects<'py>, Graph)> {
    // SAFETY: the outcome is a copy. The recording stays with `lent`, and `Graph::backward` checks that
    // before it reads.
    let (inputs, lent) = unsafe { Lent::values(&inputs) }?;
    let (outcome, recording) = without_gil(py, || Recording::new(&steps, inputs, &needed))?;
    let (outputs, statistics) = export(py, outcome)?;
    Ok((outputs, statistics, Graph(Some((recording, lent)))))
}

fn export(py: Python<'_>, outcome: Outcome) -> PyResult<(Objects<'_>, Objects<'_>)> {
    let all = |tensors: Vec<_>| {
        let exported = tensors.into_iter().map(|x| dlpack::export(py, x));
        exported.collect::<PyResult<_>>()
    };
    Ok((all(outcome.outputs)?, all(outcome.statistics)?))
}

/// A forward pass that waits for its backward one, and the memory that it points into.
#[pyclass(module = "torch_lite._native")]
struct Graph(Option<(Recording, Lent)>);

#[pymethods]
impl Graph {
    /// The gradient of each input. `None` if an earlier pass has freed the recording, or if a
    /// tensor's storage has moved.
    fn backward<'py>(
        graph: &Bound<'py, Self>,
        grads: Objects<'py>,
    ) -> PyResult<Option<Bound<'py, PyTuple>>> {
        let py = graph.py();
        // SAFETY: the views are read only here, and the gradients have memory of their own.
        let (grads, _lent) = unsafe { Lent::values(&grads) }?;
        let kept = graph.try_borrow_mut()?.0.take();
        let Some((recording, _lent)) = kept.filter(|(_, lent)| lent.is_in_place(py)) else {
            return Ok(None);
        };
        let exported = without_gil(py, || recording.gradients(&grads))?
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
