//! Checkpoints, and going on from them.

use std::fs;

use tl_nn::prelude::StateDict;

use crate::{Sandbox, numbers};

/// 80 training images, so that an epoch has five full batches and a short one.
pub const RUN: &str = "--data t.csv --batch-size 15 --seed 7";

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write_table("t.csv", &["ant", "bee", "cat"], 100);
    sandbox
}

#[test]
fn a_run_resumed_at_any_step_ends_with_the_same_bits() {
    let sandbox = sandbox();
    for options in [
        "--model fast",
        "--model mlp --dtype f64 --rng torch",
        "--model lenet --transpose --lr 0.01",
    ] {
        let run = format!("{RUN} {options} --epochs 3");
        let losses = numbers(
            &sandbox.events(&format!("{run} --save whole")),
            "step",
            "loss",
        );
        for stop in [0, 1, 5, 6, 7, 17, 18] {
            sandbox.run(&format!("{run} --max-steps {stop} --checkpoint c"), 0);
            let events = sandbox.events("--resume c --save resumed --threads 3");
            assert_eq!(events[0]["steps_done"], stop);
            assert_eq!(numbers(&events, "step", "loss"), losses[stop..]);
            assert!(
                sandbox.read("resumed") == sandbox.read("whole"),
                "{options} {stop}"
            );
        }
    }
}

#[test]
fn the_same_command_resumes_and_so_does_one_with_moved_data() {
    let sandbox = sandbox();
    sandbox.run(&format!("{RUN} --epochs 1 --save start"), 0);
    let run = format!("{RUN} --epochs 2 --load start");
    sandbox.run(&format!("{run} --save whole"), 0);
    sandbox.run(&format!("{run} --checkpoint c --max-steps 2"), 0);
    sandbox.run(&format!("{run} --checkpoint c --max-steps 3 --resume c"), 0);

    fs::create_dir(sandbox.path("elsewhere")).unwrap();
    let mut command = sandbox.command("--resume ../c --max-steps 4");
    assert!(
        command
            .current_dir(sandbox.path("elsewhere"))
            .output()
            .unwrap()
            .status
            .success()
    );

    fs::rename(sandbox.path("t.csv"), sandbox.path("moved")).unwrap();
    fs::remove_file(sandbox.path("start")).unwrap();
    assert!(
        sandbox
            .run("--resume c", 1)
            .1
            .contains("give the new place with --data")
    );
    let before = sandbox.read("c");
    sandbox.run("--resume c --data moved --checkpoint d --save resumed", 0);
    assert!(sandbox.read("resumed") == sandbox.read("whole") && sandbox.read("c") == before);
    assert!(sandbox.run("--resume d", 0).1.contains("already finished"));
}

#[test]
fn a_run_on_the_sample_stays_on_it_after_a_fetch() {
    let sandbox = Sandbox::new();
    sandbox.run("--model mlp --max-steps 1 --checkpoint c", 0);
    sandbox.write_set("cache/mnist", 28, &[0, 1]);
    assert_eq!(
        sandbox.events("--resume c --max-steps 2")[0]["train_samples"],
        4000
    );
}

#[test]
fn more_epochs_extend_a_run_that_has_no_schedule() {
    let sandbox = sandbox();
    sandbox.run(&format!("{RUN} --model mlp --epochs 3 --save whole"), 0);
    sandbox.run(
        &format!("{RUN} --model mlp --max-steps 6 --checkpoint c"),
        0,
    );
    let (_, stderr) = sandbox.run("--resume c --epochs 3 --save resumed", 0);
    assert!(
        stderr.contains("--epochs 3; the saved run had --epochs 1"),
        "{stderr}"
    );
    assert!(sandbox.read("resumed") == sandbox.read("whole"));
    assert!(
        sandbox
            .run("--resume c --epochs 2", 1)
            .1
            .contains("past the end of --epochs 2")
    );
}

#[test]
fn forgetting_to_resume_loses_nothing() {
    let sandbox = sandbox();
    sandbox.run(&format!("{RUN} --max-steps 9 --checkpoint c"), 0);
    let unfinished = sandbox.read("c");
    let (_, stderr) = sandbox.run(&format!("{RUN} --epochs 1 --checkpoint c"), 0);
    assert!(
        stderr.contains("unfinished run, at step 9 of 180"),
        "{stderr}"
    );
    sandbox.run(&format!("{RUN} --epochs 1 --checkpoint c"), 0);
    assert!(sandbox.read("c.old") == unfinished);

    // Neither a finished run nor a second unfinished one takes the place of the first.
    let finished = sandbox.read("c");
    sandbox.run(&format!("{RUN} --lr 0.001 --max-steps 2 --checkpoint c"), 0);
    assert!(sandbox.read("c.old2") == finished);
    let second = sandbox.read("c");
    sandbox.run(&format!("{RUN} --epochs 1 --checkpoint c"), 0);
    assert!(sandbox.read("c.old") == unfinished && sandbox.read("c.old2") == second);
}

#[test]
fn a_checkpoint_serves_as_weights() {
    let sandbox = sandbox();
    sandbox.run(&format!("{RUN} --epochs 2 --checkpoint c --save w"), 0);
    assert_eq!(
        sandbox.events("eval --load c --data t.csv"),
        sandbox.events("eval --load w --data t.csv")
    );
    assert!(
        StateDict::load(sandbox.path("c"))
            .unwrap()
            .get("model.conv1.weight")
            .is_some()
    );
}

#[cfg(unix)]
#[test]
fn refusals() {
    let sandbox = sandbox();
    sandbox.run(
        &format!("{RUN} --epochs 2 --max-steps 3 --checkpoint c --save w"),
        0,
    );
    sandbox.run(
        &format!("{RUN} --load w --max-steps 1 --checkpoint tuned"),
        0,
    );
    sandbox.write_table("fewer.csv", &["ant", "bee", "cat"], 90);
    sandbox.write_table("renamed.csv", &["ant", "bee", "cow"], 100);
    let text = fs::read_to_string(sandbox.path("t.csv")).unwrap();
    fs::write(sandbox.path("edited.csv"), text.replacen(",255", ",254", 1)).unwrap();
    let before = sandbox.read("c");
    let lines = [
        "--resume absent",
        "--resume w",
        "--resume c --model mlp --epochs 5 --batch-size 8 --lr 0.1 --momentum 0.5 --dtype f64 \
         --seed 1 --rng torch --hold-out 0.5 --transpose --load w",
        "--resume tuned --load tuned",
        "--resume c --max-steps 2",
        "--resume c --test-data t.csv",
        "--resume c --data edited.csv",
        "--resume c --data fewer.csv",
        "--resume c --data renamed.csv",
    ];
    insta::assert_snapshot!(crate::messages::errors(&sandbox, &lines));
    assert!(sandbox.read("c") == before);
}

#[cfg(unix)]
#[test]
fn outputs_replace_neither_each_other_nor_an_input() {
    let sandbox = sandbox();
    sandbox.run(&format!("{RUN} --max-steps 1 --checkpoint c --save w"), 0);
    sandbox.write_set("idx", 28, &[0, 1]);
    std::os::unix::fs::symlink("new", sandbox.path("link")).unwrap();
    fs::hard_link(sandbox.path("t.csv"), sandbox.path("twin")).unwrap();
    let before = sandbox.names();
    let lines = [
        "--checkpoint absent/c",
        "--report .",
        "--save new --checkpoint idx/../new",
        "--checkpoint link --report new",
        "--resume c --save c",
        "--resume c --checkpoint new --report c",
        "--load w --checkpoint w",
        "--data t.csv --save twin",
        "--test-data idx --report idx/t10k-labels-idx1-ubyte",
    ];
    insta::assert_snapshot!(crate::messages::errors(&sandbox, &lines));
    assert_eq!(sandbox.names(), before);
    sandbox.run("--data idx --max-steps 1 --save idx/w", 0);
    sandbox.run("--data idx --max-steps 1 --load idx/w --save idx/w", 0);
}
