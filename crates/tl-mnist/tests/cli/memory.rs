//! Runs with too little memory.

use crate::Sandbox;

#[test]
fn a_hint_names_only_what_helps() {
    let sandbox = Sandbox::new();
    let hint = |line: &str| {
        let (_, stderr) = sandbox.run(&format!("--max-steps 1 --threads 1 {line}"), 1);
        stderr.split("hint: ").nth(1).unwrap().trim_end().to_owned()
    };
    assert_eq!(
        hint("--model wide --memory-limit 1MiB"),
        "raise --memory-limit"
    );
    assert!(!hint("--model wide --memory-limit 16MiB").contains("--batch-size"));
    assert!(hint("--batch-size 2000 --memory-limit 8MiB").ends_with("a lower --batch-size"));
    sandbox.run(
        "--max-steps 1 --threads 1 --batch-size 20 --memory-limit 8MiB",
        0,
    );
}

/// From where the program can be loaded at all, up to where each command works.
#[cfg(target_os = "linux")]
#[test]
fn little_address_space_is_an_error_with_a_hint() {
    let sandbox = Sandbox::new();
    sandbox.write_set("set", 28, &[0, 1, 2]);
    sandbox.run("--data set --model wide --epochs 0 --save w", 0);
    let run = |kib: usize, line: &str| {
        let script = format!(r#"ulimit -v {kib}; exec "$0" {line}"#);
        let output = sandbox.shell(&script).output().unwrap();
        (
            output.status.code(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let limits = (4 << 10..400 << 10).step_by(2500);
    let limits =
        Vec::from_iter(limits.skip_while(|&kib| !matches!(run(kib, "--version").0, Some(0 | 1))));
    for line in [
        "--data set --model wide --report r --save new --checkpoint c",
        "--max-steps 2 --threads 64",
        "eval --load w --data set",
        "predict --load w set",
    ] {
        let works = limits.iter().position(|&kib| {
            let (status, stderr) = run(kib, line);
            let is_explained = stderr.contains(&format!("hint: raise `ulimit -v` from {kib}"));
            assert!(
                status == Some(0) || status == Some(1) && is_explained,
                "{kib} KiB, {line}: {status:?} {stderr}"
            );
            status == Some(0)
        });
        assert!(works > Some(0), "{line}");
    }
}
