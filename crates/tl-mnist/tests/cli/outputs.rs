//! Outputs that another run holds, or that can't be replaced.

#![cfg(unix)]

use std::fs;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::Sandbox;
use crate::resume::sandbox;
use crate::signals::{LONG, start};

const SHORT: &str = "--data t.csv --model mlp --seed 1";

#[test]
fn the_files_of_a_live_run_are_refused_under_any_name() {
    let sandbox = sandbox();
    let line = format!("{LONG} --checkpoint c --save w --report r");
    let (mut first, _stdout) = start(&sandbox, &line, "epoch", 1);
    symlink("w", sandbox.path("link")).unwrap();
    symlink(".", sandbox.path("here")).unwrap();
    for options in [
        "--checkpoint c",
        "--resume c",
        "--save c",
        "--report ./c",
        "--save w",
        "--checkpoint link",
        "--report here/r",
    ] {
        let (_, stderr) = sandbox.run(&format!("{SHORT} {options}"), 1);
        assert!(stderr.contains("another run is using it"), "{stderr}");
    }
    sandbox.run("eval --load c --data t.csv", 0);
    sandbox.run("--resume c --checkpoint fork --max-steps 3999", 0);

    first.kill().unwrap();
    first.wait().unwrap();
    sandbox.run("--resume c --save w", 0);
    assert_eq!(sandbox.names(), ["c", "fork", "here", "link", "t.csv", "w"]);
}

#[test]
fn a_hard_link_to_the_file_of_a_live_run_is_refused() {
    let sandbox = sandbox();
    fs::write(sandbox.path("w"), "earlier").unwrap();
    fs::hard_link(sandbox.path("w"), sandbox.path("twin")).unwrap();
    let (mut first, _stdout) = start(&sandbox, &format!("{LONG} --save w"), "step", 1);
    let (_, stderr) = sandbox.run(&format!("{SHORT} --save twin"), 1);
    assert!(stderr.contains("another run is using it"), "{stderr}");
    first.kill().unwrap();
    first.wait().unwrap();
}

#[test]
fn an_output_whose_folder_vanishes_is_rescued_and_the_others_are_written() {
    let sandbox = sandbox();
    sandbox.run(&format!("{LONG} --save whole"), 0);
    for lost in ["save", "checkpoint", "report"] {
        let flags = ["save", "checkpoint", "report"];
        flags
            .iter()
            .for_each(|flag| fs::create_dir(sandbox.path(flag)).unwrap());
        let outputs = String::from_iter(flags.map(|flag| format!(" --{flag} {flag}/file")));
        let (child, mut stdout) = start(&sandbox, &format!("{LONG}{outputs}"), "step", 1);
        fs::rename(sandbox.path(lost), sandbox.path("moved")).unwrap();
        stdout.read_to_end(&mut Vec::new()).unwrap();
        let output = child.wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(1), "{stderr}");
        assert!(
            stderr.contains(&format!("error: cannot save to {lost}/file")),
            "{stderr}"
        );

        let rescued = stderr.split("It was saved to ").nth(1).unwrap();
        let rescued = rescued.split(" instead").next().unwrap();
        fs::rename(sandbox.path("moved"), sandbox.path(lost)).unwrap();
        fs::rename(sandbox.path(rescued), sandbox.path(lost).join("file")).unwrap();
        assert!(sandbox.read("save/file") == sandbox.read("whole"));
        assert!(sandbox.read("report/file").ends_with(b"</html>\n"));
        let events = sandbox.events("--resume checkpoint/file --max-steps 4000");
        assert_eq!(events[0]["steps_done"], 4000);
        flags
            .iter()
            .for_each(|flag| fs::remove_dir_all(sandbox.path(flag)).unwrap());
    }
}

/// The status and standard error of `script` in a mount namespace, if this system gives one.
fn with_mounts(sandbox: &Sandbox, script: &str) -> Option<(Option<i32>, String)> {
    let run = |script: &str| {
        let script = format!(r#"exec unshare --map-root-user --mount sh -ec '{script}' "$0""#);
        sandbox.shell(&script).output().unwrap()
    };
    if !run("mount --bind t.csv t.csv").status.success() {
        eprintln!("skipped: no mount namespaces");
        return None;
    }
    let output = run(script);
    Some((
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    ))
}

#[test]
fn bind_mounted_files_are_written_or_refused_at_the_start() {
    let sandbox = sandbox();
    let run = format!("{SHORT} --epochs 3");
    let script = format!(
        r#"for f in w c r; do seq 99999 >host-$f; touch $f; mount --bind host-$f $f; done
        "$0" {run} --save w --checkpoint c --report r"#
    );
    let Some((status, stderr)) = with_mounts(&sandbox, &script) else {
        return;
    };
    assert_eq!(status, Some(0), "{stderr}");
    assert_eq!(
        sandbox.names(),
        ["c", "host-c", "host-r", "host-w", "r", "t.csv", "w"]
    );
    sandbox.run(&format!("{run} --save plain"), 0);
    assert!(sandbox.read("host-w") == sandbox.read("plain"));
    assert!(sandbox.read("host-r").ends_with(b"</html>\n"));
    sandbox.run("--resume host-c", 0);

    let script = format!(r#"mount --bind -o ro host-w w; "$0" {run} --save w"#);
    let (status, stderr) = with_mounts(&sandbox, &script).unwrap();
    assert_eq!(status, Some(1));
    assert!(stderr.starts_with("error: cannot save to w"), "{stderr}");
}

#[test]
fn another_users_file_is_written_or_refused_at_the_start() {
    const NOBODY: u32 = 65534;
    let sandbox = sandbox();
    if fs::metadata(sandbox.path("")).unwrap().uid() != 0 {
        return eprintln!("skipped: only root can be two users");
    }
    let chmod =
        |name, mode| fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(mode));
    // The build folder may be closed to other users.
    let copy = sandbox.shell(r#"cp "$0" program"#).status();
    assert!(copy.unwrap().success());
    sandbox.run(&format!("{SHORT} --save plain"), 0);
    for (folder, file, saves) in [
        (0o1777, 0o666, true),
        (0o1777, 0o644, false),
        (0o777, 0o644, true),
    ] {
        fs::write(sandbox.path("w"), "earlier").unwrap();
        chmod("", folder).and(chmod("w", file)).unwrap();
        let mut command = Command::new(sandbox.path("program"));
        command.args(SHORT.split(' ')).args(["--save", "w"]);
        let output = command
            .current_dir(sandbox.path(""))
            .uid(NOBODY)
            .output()
            .unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.success(), saves, "{stderr}");
        if saves {
            assert!(sandbox.read("w") == sandbox.read("plain"));
        } else {
            assert!(stderr.starts_with("error: cannot save to w"), "{stderr}");
        }
        assert_eq!(sandbox.names(), ["plain", "program", "t.csv", "w"]);
    }
}
