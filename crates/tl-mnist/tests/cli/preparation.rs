//! Every command reads data as training did.

use std::fs;

use tl_data::{ImageDataset, Split};
use tl_nn::prelude::StateDict;

use crate::{Sandbox, numbers};

const ROWS: usize = 60;

fn digits() -> ImageDataset {
    ImageDataset::mnist_sample(Split::Test)
}

impl Sandbox {
    /// A table of digits, with a column for each `(name, pixel)`.
    fn write_columns(&self, name: &str, columns: &[(String, usize)], value: impl Fn(u8) -> u32) {
        let set = digits();
        let mut text = String::from("label");
        text.extend(columns.iter().map(|(name, _)| format!(",{name}")));
        for row in 0..ROWS {
            let image = set.image(row).unwrap();
            text += &format!("\n{}", set.labels()[row]);
            text.extend(
                columns
                    .iter()
                    .map(|&(_, at)| format!(",{}", value(image[at]))),
            );
        }
        fs::write(self.path(name), text).unwrap();
    }

    /// Folders of digits in dark pen on paper, at twice their size.
    fn write_handwriting(&self, folder: &str) {
        let set = digits();
        for (row, label) in set.labels().iter().enumerate().take(ROWS) {
            let digit = set.image(row).unwrap();
            let grey = |x: usize, y: usize| 230 - digit[y / 2 * 28 + x / 2] / 4 * 3;
            self.write_picture(&format!("{folder}/{label}/{row}.png"), 56, grey);
        }
    }

    fn preparation(&self, weights: &str) -> String {
        let weights = StateDict::load(self.path(weights)).unwrap();
        weights.metadata("tl_mnist.preparation").unwrap().to_owned()
    }

    /// The accuracy of `weights` on `data`, which has to be the same in every command.
    fn accuracy_everywhere(&self, weights: &str, data: &str, options: &str) -> f64 {
        let score = |line: String| {
            let events = self.events(&format!("{line} --load {weights} {options}"));
            numbers(&events, "eval", "test_accuracy")[0]
        };
        let accuracy = score(format!("eval --data {data}"));
        assert_eq!(
            score(format!("--data {data} --test-data {data} --max-steps 1")),
            accuracy
        );
        let (events, set) = (
            self.events(&format!("predict --load {weights} {options} {data}")),
            digits(),
        );
        let is_right = |event: &&serde_json::Value| {
            let stem = event["file"]
                .as_str()
                .unwrap()
                .rsplit(['/', '\\', '.'])
                .nth(1)
                .unwrap();
            let row = event["row"]
                .as_u64()
                .unwrap_or_else(|| stem.parse().unwrap());
            event["label"] == set.labels()[row as usize]
        };
        assert_eq!(
            events.iter().filter(is_right).count() as f64,
            (accuracy * ROWS as f64).round()
        );
        accuracy
    }

    /// Checks that a run that is stopped and resumed ends with the file of one that wasn't, `whole`.
    fn train_whole_and_resumed(&self, line: &str) {
        self.run(&format!("{line} --save whole"), 0);
        self.run(&format!("{line} --max-steps 1 --checkpoint c"), 0);
        self.run("--resume c --save resumed", 0);
        assert!(self.read("whole") == self.read("resumed"), "{line}");
    }
}

fn pixel_columns() -> Vec<(String, usize)> {
    Vec::from_iter((0..784).map(|at| (format!("pixel{at}"), at)))
}

#[test]
fn handwriting_is_redrawn_in_every_command_and_after_fine_tuning() {
    let sandbox = Sandbox::new();
    sandbox.write_handwriting("mine");
    let fixture = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/weights-0.safetensors"
    );
    fs::copy(fixture, sandbox.path("old")).unwrap();
    let events = sandbox.events("--epochs 1 --test-data mine --save w");
    let accuracy = sandbox.accuracy_everywhere("w", "mine", "");
    assert!(accuracy > 0.85, "{accuracy}");
    assert_eq!(numbers(&events, "epoch", "test_accuracy"), [accuracy]);
    assert_eq!(
        sandbox.accuracy_everywhere("w", "mine", "--image-shape 28x28"),
        accuracy
    );
    assert!(sandbox.accuracy_everywhere("old", "mine", "--redraw") > 0.85);

    sandbox.train_whole_and_resumed("--load w --data mine --epochs 1 --batch-size 16 --lr 0.001");
    assert_eq!(sandbox.preparation("whole"), sandbox.preparation("w"));
    assert!(sandbox.accuracy_everywhere("whole", "mine", "") > 0.85);

    assert!(sandbox.accuracy_everywhere("w", "mine", "--redraw=no") < 0.5);
    let (_, stderr) = sandbox.run("eval --load w --data mine --redraw=no", 0);
    assert!(stderr.contains("Only resizing"), "{stderr}");
    sandbox.train_whole_and_resumed("--load w --data mine --epochs 2 --redraw=no");
    assert!(sandbox.preparation("whole").starts_with("resize"));
}

#[test]
fn the_pixel_range_travels_with_the_weights_and_checkpoints() {
    let sandbox = Sandbox::new();
    sandbox.write_columns("t.csv", &pixel_columns(), |pixel| {
        u32::from(pixel) * 16 / 255
    });
    sandbox.train_whole_and_resumed("--data t.csv --pixel-range 0,16 --epochs 10 --batch-size 16");
    let accuracy = sandbox.accuracy_everywhere("whole", "t.csv", "--pixel-range 0,16");
    assert!(accuracy > 0.85, "{accuracy}");
    sandbox.run(
        "--load whole --data t.csv --lr 0 --epochs 1 --save tuned",
        0,
    );
    for weights in ["whole", "c", "tuned"] {
        assert_eq!(sandbox.accuracy_everywhere(weights, "t.csv", ""), accuracy);
    }

    sandbox.write_columns("wide.csv", &pixel_columns(), |pixel| {
        u32::from(pixel) * 16 / 255 * 100
    });
    let (_, stderr) = sandbox.run("eval --load whole --data wide.csv", 1);
    assert!(stderr.contains("--pixel-range"), "{stderr}");
    assert_eq!(
        sandbox.accuracy_everywhere("whole", "wide.csv", "--pixel-range 0,1600"),
        accuracy
    );
}

#[test]
fn the_order_of_channels_and_the_shape_travel() {
    let sandbox = Sandbox::new();
    let columns =
        Vec::from_iter((0..3 * 20 * 28).map(|at| (format!("pixel{at}"), 4 * 28 + at / 3)));
    sandbox.write_columns("t.csv", &columns, u32::from);
    let options = "--image-shape 3x20x28 --channels-last";
    sandbox.train_whole_and_resumed(&format!(
        "--data t.csv {options} --epochs 10 --batch-size 16"
    ));
    let accuracy = sandbox.accuracy_everywhere("whole", "t.csv", "");
    assert!(accuracy > 0.85, "{accuracy}");
    assert!(sandbox.accuracy_everywhere("whole", "t.csv", "--channels-last=no") < 0.6);
}

#[test]
fn pictures_that_were_transposed_in_training_are_transposed_again() {
    let sandbox = Sandbox::new();
    sandbox.write_handwriting("mine");
    sandbox.train_whole_and_resumed(
        "--data mine --image-shape 20x28 --transpose --epochs 10 --batch-size 16",
    );
    assert!(sandbox.accuracy_everywhere("whole", "mine", "") > 0.85);
    assert!(sandbox.accuracy_everywhere("whole", "mine", "--transpose=no") < 0.6);
    let (_, stderr) = sandbox.run("predict --load whole mine --transpose=no", 0);
    assert!(
        stderr.contains("Not transposing the images, as asked"),
        "{stderr}"
    );
}

#[test]
fn named_columns_are_matched_by_name_or_refused() {
    let sandbox = Sandbox::new();
    let name = |at: usize| {
        String::from_iter(
            [at / 676, at / 26 % 26, at % 26].map(|letter| char::from(b'a' + letter as u8)),
        )
    };
    let mut columns = Vec::from_iter((0..784).map(|at| (format!("at_{}", name(at)), at)));
    sandbox.write_columns("t.csv", &columns, u32::from);
    columns.reverse();
    sandbox.write_columns("reversed.csv", &columns, u32::from);
    columns[5].0 = "stranger".into();
    sandbox.write_columns("renamed.csv", &columns, u32::from);

    let run = "--data t.csv --image-shape 28x28 --epochs 10 --batch-size 16";
    sandbox.train_whole_and_resumed(&format!("{run} --test-data reversed.csv"));
    let accuracy = sandbox.accuracy_everywhere("whole", "t.csv", "");
    assert!(accuracy > 0.85, "{accuracy}");
    assert_eq!(
        sandbox.accuracy_everywhere("whole", "reversed.csv", ""),
        accuracy
    );
    let events = sandbox.events(&format!("{run} --test-data reversed.csv"));
    assert_eq!(
        numbers(&events, "epoch", "test_accuracy").last(),
        Some(&accuracy)
    );
    for line in [
        "predict --load whole renamed.csv",
        "eval --load whole --data renamed.csv",
        "--load whole --data renamed.csv",
        &format!("{run} --test-data renamed.csv"),
    ] {
        let (stdout, stderr) = sandbox.run(line, 1);
        assert!(stdout.is_empty() && stderr.contains("column"), "{stderr}");
    }
}

#[test]
fn unreadable_pictures_are_skipped_on_request_and_counted() {
    let sandbox = Sandbox::new();
    sandbox.write_handwriting("mine");
    fs::write(sandbox.path("mine/3/empty.png"), "").unwrap();
    assert!(
        sandbox
            .run("--data mine", 1)
            .1
            .contains("--skip-unreadable")
    );
    sandbox.train_whole_and_resumed("--data mine --model mlp --skip-unreadable");
    let (_, stderr) = sandbox.run("eval --load whole --data mine --skip-unreadable", 0);
    assert!(stderr.contains("1 of the 61 pictures"), "{stderr}");
    let (_, stderr) = sandbox.run("predict --load whole mine --skip-unreadable", 0);
    assert!(stderr.contains("1 of 61 files"), "{stderr}");
}
