//! The default recipe on other backgrounds, and the probabilities that it ends with.

use std::fs;
use std::ops::Range;

use tl_data::{ImageDataset, Split};

use crate::{Sandbox, numbers};

/// The colours of the paper and of the ink, with one value for each channel.
type Look = (&'static [u8], &'static [u8]);

const FAINT: Look = (&[255], &[215]);

impl Sandbox {
    /// Writes some of the sample's training digits, and its test digits, as a data set. The images
    /// take the `looks` in turn.
    fn write_digits(&self, folder: &str, rows: Range<usize>, looks: &[Look]) {
        let folder = self.path(folder);
        fs::create_dir_all(&folder).unwrap();
        for (name, split, rows) in [
            ("train", Split::Train, rows),
            ("t10k", Split::Test, 0..1000),
        ] {
            let set = ImageDataset::mnist_sample(split);
            let sizes =
                [rows.len(), looks[0].0.len(), 28, 28].map(|size| (size as u32).to_be_bytes());
            let mut images = [&[0, 0, 8, 4], sizes.as_flattened()].concat();
            let mut labels = [[0, 0, 8, 1], sizes[0]].concat();
            for (row, &(paper, ink)) in rows.zip(looks.iter().cycle()) {
                for (&paper, &ink) in paper.iter().zip(ink) {
                    let (paper, ink) = (i32::from(paper), i32::from(ink));
                    let mix = |&pixel: &u8| (paper + (ink - paper) * i32::from(pixel) / 255) as u8;
                    images.extend(set.image(row).unwrap().iter().map(mix));
                }
                labels.push(set.labels()[row] as u8);
            }
            fs::write(folder.join(format!("{name}-images-idx3-ubyte")), images).unwrap();
            fs::write(folder.join(format!("{name}-labels-idx1-ubyte")), labels).unwrap();
        }
    }
}

fn last_accuracy(sandbox: &Sandbox, line: &str) -> f64 {
    *numbers(&sandbox.events(line), "epoch", "test_accuracy")
        .last()
        .unwrap()
}

/// The accuracy and the mean probability of `predict`, on a set with the sample's test digits.
fn accuracy_and_confidence(sandbox: &Sandbox, line: &str) -> (f64, f64) {
    let events = sandbox.events(line);
    let (guesses, set) = (
        numbers(&events, "prediction", "label"),
        ImageDataset::mnist_sample(Split::Test),
    );
    let right =
        (guesses.iter().zip(set.labels())).filter(|&(&guess, &label)| guess == f64::from(label));
    let confidence: f64 = numbers(&events, "prediction", "probability").iter().sum();
    (right.count() as f64 / 1000.0, confidence / 1000.0)
}

#[test]
fn the_default_recipe_learns_on_any_background_and_every_command_scales_alike() {
    let sandbox = Sandbox::new();
    let cases: [&[Look]; 5] = [
        &[FAINT],
        &[(&[128], &[140])],
        &[(&[250], &[245])],
        &[(&[250, 240, 200], &[220, 220, 240])],
        &[(&[255], &[240]), (&[160], &[145]), (&[70], &[55])],
    ];
    for (seed, look) in cases.into_iter().enumerate() {
        sandbox.write_digits("set", 0..400, look);
        let accuracy = last_accuracy(
            &sandbox,
            &format!("--data set --epochs 4 --batch-size 32 --seed {seed} --save w"),
        );
        assert!(accuracy > 0.8, "{look:?}: {accuracy}");
        for line in [
            "eval --load w --data set",
            "--load w --data set --max-steps 1",
        ] {
            assert_eq!(
                numbers(&sandbox.events(line), "eval", "test_accuracy"),
                [accuracy]
            );
        }
        assert_eq!(
            accuracy_and_confidence(&sandbox, "predict --load w set").0,
            accuracy
        );
    }
}

#[test]
fn standardising_leaves_mnist_as_it_is_and_undoes_a_negative() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("plain", 0..200, &[(&[0], &[40])]);
    sandbox.write_digits("negative", 0..200, &[FAINT]);
    let losses = |options| {
        numbers(
            &sandbox.events(&format!("--max-steps 3 {options}")),
            "step",
            "loss",
        )
    };
    assert_eq!(losses(""), losses("--standardise=no"));
    let pairs = losses("--data plain")
        .into_iter()
        .zip(losses("--data negative"));
    assert_eq!(pairs.filter(|(a, b)| (a - b).abs() < 1e-4).count(), 3);
}

#[test]
fn a_background_that_tells_the_class_is_kept() {
    let sandbox = Sandbox::new();
    let row = |row: usize| {
        let pixels =
            (0..64).map(|at| format!(",{}", 60 + 70 * (row % 3) + (row * 7 + at * at) % 5));
        format!("{}{}\n", row % 3, String::from_iter(pixels))
    };
    fs::write(sandbox.path("t.csv"), String::from_iter((0..90).map(row))).unwrap();
    assert_eq!(
        last_accuracy(&sandbox, "--data t.csv --label-column first"),
        1.0
    );
}

#[test]
fn a_run_that_ends_at_chance_says_so_and_its_advice_works() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("faint", 0..400, &[FAINT]);
    let warning = "is about what chance gives";
    for model in ["mlp", "lenet"] {
        let line = format!("--data faint --model {model} --epochs 8 --batch-size 32 --save w");
        let (_, stderr) = sandbox.run(&line, 0);
        assert!(
            stderr.contains(warning) && stderr.contains("--standardise"),
            "{stderr}"
        );
        assert!(
            sandbox
                .run("eval --load w --data faint", 0)
                .1
                .contains(warning)
        );
        let (_, stderr) = sandbox.run(&format!("{line} --standardise"), 0);
        assert!(!stderr.contains(warning), "{stderr}");
    }
    let (_, stderr) = sandbox.run("--data faint --load w --standardise=no --max-steps 1", 0);
    assert!(
        stderr.contains("As asked, the input is (pixel - 0) / 255 * 1"),
        "{stderr}"
    );
}

#[test]
fn confidence_is_within_two_points_of_accuracy() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("set", 0..4000, &[(&[0], &[255])]);
    // The second has seen its training images several times.
    for options in ["--epochs 1", "--epochs 4 --load w"] {
        sandbox.run(&format!("--data set {options} --save w --checkpoint c"), 0);
        let (accuracy, confidence) = accuracy_and_confidence(&sandbox, "predict --load w set");
        assert!(
            accuracy > 0.9 && (accuracy - confidence).abs() < 0.02,
            "{options}: {accuracy} and {confidence}"
        );
        assert_eq!(
            accuracy_and_confidence(&sandbox, "predict --load c set").1,
            confidence
        );
    }
}

#[test]
fn the_test_images_have_no_say_in_the_saved_file() {
    let sandbox = Sandbox::new();
    sandbox.write_digits("set", 0..400, &[FAINT]);
    sandbox.write_set("blank", 28, &[0, 1]);
    let events = sandbox.events("--data set --epochs 2 --save own");
    assert!(numbers(&events, "start", "calibration_samples")[0] > 30.0);
    sandbox.run("--data set --test-data blank --epochs 2 --save other", 0);
    assert!(sandbox.read("own") == sandbox.read("other"));
}
