//! Models go out to a file and come back. `benches/peers/onnx_exports.py` gives those files to ONNX Runtime.

mod batch;
mod exporter;
mod nets;
mod ops;

use std::path::PathBuf;
use std::{env, fs};

use prost::Message;
use tl_nn::prelude::*;
use tl_onnx::Model;
use tl_onnx::internal::encode_tensor;

use crate::support::{Tolerance, difference, named};

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

/// Reloads the model, and describes the first output that isn't the function's on one of the sets of inputs.
///
/// If `ONNX_EXPORTS` names a folder, the model and the right outputs are written there.
fn fault(
    name: &str,
    model: &Model,
    function: Function,
    sets: &[Vec<Tensor>],
) -> Result<Option<String>> {
    let bytes = model.to_bytes()?;
    let model = Model::from_bytes(&bytes)?;
    let folder = env::var_os("ONNX_EXPORTS").map(|folder| PathBuf::from(folder).join(name));
    let record = |file: String, bytes: &[u8]| {
        let Some(path) = folder.as_ref().map(|folder| folder.join(file)) else {
            return;
        };
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(path, bytes))
            .unwrap();
    };
    record("model.onnx".into(), &bytes);
    for (set, inputs) in sets.iter().enumerate() {
        let expected = function(inputs)?;
        for (kind, tensors) in [("input", inputs), ("output", &expected)] {
            for (number, tensor) in tensors.iter().enumerate() {
                record(
                    format!("test_data_set_{set}/{kind}_{number}.pb"),
                    &encode_tensor("", tensor)?.encode_to_vec(),
                );
            }
        }
        let found = model.run(&named(&model, inputs))?;
        assert_eq!(found.len(), expected.len());
        if let Some(fault) = found
            .iter()
            .zip(&expected)
            .find_map(|(a, b)| difference(a, b, Tolerance::ROUNDING))
        {
            return Ok(Some(format!("set {set}: {fault}")));
        }
    }
    Ok(None)
}

/// Exports a layer from a batch of 2, and tries it on others.
fn check_layer(name: &str, layer: &dyn Layer, batch: &dyn Fn(usize) -> Tensor) -> Result<Model> {
    let model = Model::from_layer(layer, &batch(2))?;
    let function = |inputs: &[Tensor]| Ok(vec![layer.predict(&inputs[0])?]);
    assert_eq!(
        fault(name, &model, &function, &[vec![batch(1)], vec![batch(4)]])?,
        None,
        "{name}"
    );
    Ok(model)
}

#[track_caller]
fn assert_refused(export: Result<Model>, cause: &str) {
    let message = export.expect_err("it is refused").to_string();
    assert!(message.contains(cause), "{message}");
}
