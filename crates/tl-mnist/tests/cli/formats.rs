//! Stored files of every format version keep opening. Never regenerate the fixtures.

use std::fs;
use std::path::Path;

use tl_nn::prelude::*;

use crate::{Sandbox, numbers};

fn with_fixtures() -> Sandbox {
    let sandbox = Sandbox::new();
    let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");
    copy_folder(fixtures.as_ref(), &sandbox.path(""));
    sandbox
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap() {
        let path = entry.unwrap().path();
        let copy = to.join(path.file_name().unwrap());
        if path.is_dir() {
            copy_folder(&path, &copy);
        } else {
            fs::copy(&path, copy).unwrap();
        }
    }
}

/// Copies a file with one run of bytes exchanged for another of the same length.
fn edit(sandbox: &Sandbox, from: &str, old: &str, new: &str, to: &str) {
    let mut bytes = sandbox.read(from);
    let at = bytes
        .windows(old.len())
        .position(|window| window == old.as_bytes())
        .unwrap();
    bytes[at..][..old.len()].copy_from_slice(new.as_bytes());
    fs::write(sandbox.path(to), bytes).unwrap();
}

#[test]
fn weights_without_a_version_are_for_mnist() {
    let events = with_fixtures().events("eval --load weights-0.safetensors");
    assert!(numbers(&events, "eval", "test_accuracy")[0] > 0.95);
}

#[test]
fn version_1_weights_bring_their_classes_and_transposition() {
    let events = with_fixtures().events("eval --load weights-1.safetensors --data shapes.csv");
    assert_eq!(numbers(&events, "eval", "test_accuracy"), [1.0]);
}

#[test]
fn a_version_1_checkpoint_resumes() {
    resumes_to_the_weights_of(1);
}

#[test]
fn a_version_2_checkpoint_resumes() {
    resumes_to_the_weights_of(2);
}

#[test]
fn a_version_3_checkpoint_resumes() {
    resumes_to_the_weights_of(3);
}

#[test]
fn version_3_weights_bring_their_columns() {
    let events = with_fixtures().events("predict --load weights-3.safetensors customers.csv");
    let probabilities = numbers(&events, "prediction", "probability");
    // Computed with NumPy, from the tensors and the metadata.
    let expected = [0.95362, 0.775917, 0.800112];
    assert!(
        probabilities
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 1e-4),
        "{probabilities:?}"
    );
}

#[test]
fn the_default_model_has_a_stride_on_a_large_set_unless_its_weights_lack_one() {
    let sandbox = Sandbox::new();
    sandbox.write_set("few", 24, &[0, 1]);
    sandbox.write_set("many", 24, &[0, 1]);
    let sizes = [20_000u32, 24, 24].map(u32::to_be_bytes);
    let images = [
        &[0, 0, 8, 3],
        sizes.as_flattened(),
        &vec![9; 20_000 * 24 * 24],
    ]
    .concat();
    let labels = [&[0, 0, 8, 1], &sizes[0][..], &[0, 1].repeat(10_000)].concat();
    fs::write(sandbox.path("many/train-images-idx3-ubyte"), images).unwrap();
    fs::write(sandbox.path("many/train-labels-idx1-ubyte"), labels).unwrap();
    sandbox.run("--data few --epochs 0 --save old", 0);
    for (start, kernel, version) in [("", [32, 1, 6, 6], "3"), ("--load old", [8, 1, 5, 5], "2")] {
        sandbox.run(
            &format!("--data many {start} --calibrate=no --max-steps 1 --checkpoint c"),
            0,
        );
        sandbox.run("--resume c --model fast --max-steps 2 --save w", 0);
        let weights = StateDict::load(sandbox.path("w")).unwrap();
        assert_eq!(weights.get("conv1.weight").unwrap().shape(), kernel);
        assert_eq!(weights.metadata("tl_mnist.weights_version"), Some(version));
    }
}

fn resumes_to_the_weights_of(version: u32) {
    let sandbox = with_fixtures();
    let events = sandbox.events(&format!(
        "--resume checkpoint-{version}.safetensors --save resumed"
    ));
    assert_eq!(events[0]["steps_done"], 7);
    // The fixtures may come from another instruction set, so the last bits can differ.
    let [resumed, whole] = ["resumed", &format!("weights-{version}.safetensors")]
        .map(|name| StateDict::load(sandbox.path(name)).unwrap());
    for (name, tensor) in whole.iter() {
        let [ours, theirs] =
            [resumed.get(name).unwrap(), tensor].map(|tensor| tensor.to_vec::<f32>().unwrap());
        assert!(
            ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() < 1e-4),
            "{name}"
        );
    }
}

/// Its recipe neither standardises nor sets images aside.
#[test]
fn a_version_1_checkpoint_of_the_default_model_keeps_its_recipe_and_format() {
    let sandbox = with_fixtures();
    let events = sandbox.events("--resume checkpoint-1-fast.safetensors --max-steps 9");
    let rest = sandbox.events("--resume checkpoint-1-fast.safetensors --save w");
    let losses = numbers(&[events, rest].concat(), "step", "loss");
    let expected = [1.063504, 1.041023, 1.065786, 1.034561, 1.057341];
    assert_eq!(losses.len(), expected.len());
    assert!(
        losses
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 1e-4),
        "{losses:?}"
    );
    let weights = StateDict::load(sandbox.path("w")).unwrap();
    assert_eq!(weights.metadata("tl_mnist.weights_version"), Some("1"));
}

/// `pictures` has splits inside its classes, a dark 16-bit picture and two EXIF segments.
/// `columns.csv` has shuffled `pixel_R_C` and an odd column.
#[test]
fn a_version_1_checkpoint_reads_its_data_as_it_did_however_often_it_is_resumed() {
    let sandbox = with_fixtures();
    for name in ["pictures", "columns"] {
        for step in [1, 2] {
            let events = sandbox.events(&format!(
                "--resume checkpoint-1-{name}.safetensors --max-steps {}",
                step + 1
            ));
            assert_eq!(events[0]["steps_done"], step);
        }
    }
}

#[test]
fn version_1_weights_get_their_columns_in_the_order_of_their_training() {
    let sandbox = with_fixtures();
    let load = "--load checkpoint-1-columns.safetensors";
    for line in [
        "eval --data",
        "train --max-steps 0 --data columns.csv --test-data",
    ] {
        let events = sandbox.events(&format!("{line} columns.csv {load}"));
        let loss = numbers(&events, "eval", "test_loss")[0];
        assert!((loss - 0.77011).abs() < 1e-4, "{line}: {loss}");
    }
    let events = sandbox.events(&format!("predict {load} columns.csv"));
    assert!((numbers(&events, "prediction", "probability")[0] - 0.64061).abs() < 1e-4);
}

#[test]
fn version_1_weights_get_pictures_as_their_training_did() {
    let sandbox = with_fixtures();
    for class in ["a", "b"] {
        fs::remove_dir_all(sandbox.path(&format!("pictures/{class}/test"))).unwrap();
    }
    let load = "--load checkpoint-1-pictures.safetensors";
    let events = sandbox.events(&format!("eval {load} --data pictures"));
    assert!((numbers(&events, "eval", "test_loss")[0] - 0.62571).abs() < 1e-4);
    let events = sandbox.events(&format!("predict {load} pictures/a/train/turned.jpg"));
    assert!((numbers(&events, "prediction", "probability")[0] - 0.63184).abs() < 1e-4);
}

#[test]
fn version_2_weights_bring_their_range_scaling_and_temperature() {
    let events = with_fixtures().events("predict --load weights-2.safetensors shapes.csv");
    let probabilities = numbers(&events, "prediction", "probability");
    // Computed with NumPy, from the tensors and the metadata.
    let expected = [0.792431, 0.558462, 0.729246];
    assert_eq!(probabilities.len(), 30);
    assert!(
        probabilities
            .iter()
            .zip(expected)
            .all(|(a, b)| (a - b).abs() < 1e-4),
        "{probabilities:?}"
    );
}

#[test]
fn any_damage_to_a_checkpoint_is_noticed() {
    let sandbox = with_fixtures();
    let whole = sandbox.read("checkpoint-1.safetensors");
    let header = 8 + u64::from_le_bytes(*whole.first_chunk().unwrap()) as usize;
    let places = (0..header)
        .step_by(17)
        .chain((header..whole.len()).step_by(499));
    for (case, at) in places.chain([whole.len() - 1]).enumerate() {
        let mut bytes = whole.clone();
        match case % 9 {
            0 => bytes.truncate(at),
            bit => bytes[at] ^= 1 << (bit - 1),
        }
        fs::write(sandbox.path("damaged"), bytes).unwrap();
        let (_, stderr) = sandbox.run("--resume damaged", 1);
        assert!(
            stderr.starts_with("error: ") && stderr.contains("damaged"),
            "{at}: {stderr}"
        );
    }
}

#[cfg(unix)]
#[test]
fn refusals() {
    let sandbox = with_fixtures();
    let (weights, checkpoint) = ("weights-1.safetensors", "checkpoint-1.safetensors");
    edit(
        &sandbox,
        weights,
        r#"weights_version":"1"#,
        r#"weights_version":"9"#,
        "newer-weights",
    );
    edit(&sandbox, weights, r#"\",\""#, "-----", "merged-classes");
    edit(
        &sandbox,
        checkpoint,
        r#"checkpoint_version":"1"#,
        r#"checkpoint_version":"7"#,
        "newer-checkpoint",
    );
    edit(&sandbox, checkpoint, r#"step\":7"#, r#"step\":8"#, "edited");
    let lines = [
        "eval --load newer-weights",
        "eval --load merged-classes",
        "--resume newer-checkpoint",
        "eval --load newer-checkpoint",
        "--resume edited",
        "eval --load edited",
    ];
    insta::assert_snapshot!(crate::messages::errors(&sandbox, &lines));
}
