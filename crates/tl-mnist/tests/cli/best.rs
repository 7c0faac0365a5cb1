//! `--model best`, and augmentation.

use crate::resume::{RUN, sandbox};
use crate::{Sandbox, numbers};

#[test]
fn augmentation_and_dropout_follow_the_seed_and_survive_a_resume() {
    let sandbox = sandbox();
    for options in [
        "--model best --augment affine",
        "--model mlp --augment flip",
    ] {
        let run = format!("{RUN} {options} --epochs 2");
        sandbox.run(&format!("{run} --save whole"), 0);
        for stop in [4, 6] {
            sandbox.run(&format!("{run} --max-steps {stop} --checkpoint c"), 0);
            sandbox.run("--resume c --augment none", 1);
            sandbox.run("--resume c --save resumed --threads 3", 0);
            assert!(
                sandbox.read("resumed") == sandbox.read("whole"),
                "{options} {stop}"
            );
        }
    }
    let first_loss = |augment| {
        let events = sandbox.events(&format!("{RUN} --max-steps 1 --augment {augment}"));
        numbers(&events, "step", "loss")
    };
    assert_ne!(first_loss("none"), first_loss("affine"));
}

#[test]
fn batch_norm_takes_batches_of_any_size() {
    let sandbox = sandbox();
    for size in [1, 79] {
        sandbox.run(
            &format!("--data t.csv --model best --batch-size {size} --max-steps 2"),
            0,
        );
    }
}

#[test]
fn pictures_of_mixed_sizes_need_no_option() {
    let sandbox = Sandbox::new();
    for row in 0..20 {
        let (side, class) = (30 + 3 * row, row % 2);
        sandbox.write_picture(&format!("p/{class}/{row}.png"), side, |x, y| {
            ([x, y][class] * 8 / side % 2 * 200 + (x * y + row) % 40) as u8
        });
    }
    let events = sandbox.events("--data p --model best --epochs 8 --batch-size 8 --save w");
    assert_eq!(events[0]["image_shape"], serde_json::json!([1, 32, 32]));
    let scored = sandbox.events("eval --load w --data p");
    assert_eq!(numbers(&scored, "eval", "test_accuracy"), [1.0]);
}

#[test]
fn the_training_loss_is_on_the_scale_of_the_tests() {
    let sandbox = sandbox();
    sandbox.run(&format!("{RUN} --epochs 6 --save w"), 0);
    let events =
        sandbox.events("--load w --data t.csv --test-data t.csv --calibrate=no --lr 0 --epochs 1");
    let [train, test] =
        ["train_loss", "test_loss"].map(|field| numbers(&events, "epoch", field)[0]);
    assert!((train - test).abs() < 0.01, "{train} {test}");
    assert!(numbers(&events, "step", "loss")[0] > test + 0.1);
}
