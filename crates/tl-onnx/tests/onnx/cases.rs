//! Folders laid out as ONNX's own tests are: `model.onnx`, and inputs and outputs in `test_data_set_N`.

use std::path::{Path, PathBuf};
use std::{env, fs};

use prost::Message;
use tl_nn::{Result, Tensor};
use tl_onnx::Model;
use tl_onnx::internal::{TensorProto, decode_tensor, program_count};

use crate::support::{Tolerance, difference, named};

pub fn folders(parent: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut folders: Vec<_> = entries.filter(|path| path.is_dir()).collect();
    folders.sort();
    folders
}

pub fn fixtures() -> Vec<PathBuf> {
    folders(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures"))
}

/// `kind` is "input" or "output".
pub fn tensors(data_set: &Path, kind: &str) -> Vec<Tensor> {
    let files = (0..).map_while(|i| fs::read(data_set.join(format!("{kind}_{i}.pb"))).ok());
    files
        .map(|bytes| decode_tensor(&TensorProto::decode(&*bytes).unwrap()).unwrap())
        .collect()
}

/// An error if the model is refused, and otherwise how the first wrong output differs, if any does.
fn check(case: &Path, tolerance: Tolerance) -> Result<Option<String>> {
    let model = Model::load(case.join("model.onnx"))?;
    let data_sets = folders(case);
    assert!(!data_sets.is_empty(), "{case:?} has no data");
    for data_set in data_sets {
        let (inputs, expected) = (tensors(&data_set, "input"), tensors(&data_set, "output"));
        let inputs = named(&model, &inputs);
        for outputs in [
            model.forward_named(&inputs, &mut tl_nn::Mode::eval())?,
            model.run(&inputs).unwrap(),
        ] {
            assert_eq!(outputs.len(), expected.len(), "{data_set:?}");
            if let Some(fault) = outputs
                .iter()
                .zip(&expected)
                .find_map(|(a, b)| difference(a, b, tolerance))
            {
                return Ok(Some(fault));
            }
        }
    }
    if program_count(&model) == 0 {
        println!("interpreted {}", case.file_name().unwrap().display());
    }
    Ok(None)
}

/// How many cases pass. None may be wrong.
fn count_passes(cases: &[PathBuf], tolerance: Tolerance) -> usize {
    let (mut passed, mut wrong) = (0, Vec::new());
    for case in cases {
        match check(case, tolerance) {
            Ok(None) => passed += 1,
            Ok(Some(fault)) => wrong.push(format!("{}: {fault}", case.display())),
            Err(refusal) => println!("refused {}: {refusal}", case.file_name().unwrap().display()),
        }
    }
    println!("{passed} of {} pass", cases.len());
    assert!(wrong.is_empty(), "wrong results:\n{}", wrong.join("\n"));
    passed
}

fn cases_in(variable: &str) -> Vec<PathBuf> {
    folders(Path::new(
        &env::var_os(variable).unwrap_or_else(|| panic!("{variable} names the folder")),
    ))
}

#[test]
fn exported_models_give_onnx_runtimes_outputs() {
    assert_eq!(
        count_passes(&fixtures(), Tolerance::ROUNDING),
        fixtures().len()
    );
}

#[test]
fn exported_models_compile() {
    for case in fixtures() {
        let model = Model::load(case.join("model.onnx")).unwrap();
        model
            .run(&named(
                &model,
                &tensors(&case.join("test_data_set_0"), "input"),
            ))
            .unwrap();
        assert_eq!(program_count(&model), 1, "{case:?}");
    }
}

#[test]
#[ignore = "needs the files of onnx 1.22"]
fn node_tests() {
    assert!(count_passes(&cases_in("ONNX_NODE_TESTS"), Tolerance::NODE_TESTS) >= 1000);
}

#[test]
#[ignore = "needs the output of benches/peers/onnx_models.py or onnx_operators.py"]
fn recorded_models() {
    let cases = cases_in("ONNX_MODELS");
    assert_eq!(count_passes(&cases, Tolerance::WHOLE_MODELS), cases.len());
}
