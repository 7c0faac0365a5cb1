//! The page that `--report` writes.

use std::collections::BTreeSet;

use crate::Sandbox;
use crate::resume::{RUN, sandbox};

fn page(sandbox: &Sandbox, line: &str) -> String {
    sandbox.run(&format!("{line} --report r.html"), 0);
    String::from_utf8(sandbox.read("r.html")).unwrap()
}

/// Each stretch of `text` from just after `start` up to `end`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Vec<&'a str> {
    text.split(start)
        .skip(1)
        .map(|rest| rest.split(end).next().unwrap())
        .collect()
}

/// The counts of the confusion matrix, row by row.
fn matrix(page: &str) -> Vec<Vec<usize>> {
    let count = |cell: &str| cell.rsplit('>').next().unwrap().parse().unwrap();
    let row = |row| {
        between(row, "<td", "</td>")
            .into_iter()
            .map(count)
            .collect()
    };
    between(between(page, "<tbody>", "</tbody>")[0], "<tr>", "</tr>")
        .into_iter()
        .map(row)
        .collect()
}

#[test]
fn the_page_is_complete_and_agrees_with_the_score() {
    let sandbox = Sandbox::new();
    let page = page(&sandbox, "--max-steps 20 --save w");
    let accuracy = sandbox.events("eval --load w")[0]["test_accuracy"]
        .as_f64()
        .unwrap();
    let matrix = matrix(&page);
    let right: usize = (0..10).map(|class| matrix[class][class]).sum();
    assert_eq!(
        (right as f64 / 1000.0, matrix.concat().iter().sum()),
        (accuracy, 1000)
    );

    let percent = |text: &str| text.parse::<f64>().unwrap();
    let confidences: Vec<_> = between(&page, "</bdi> <small>", "%")
        .into_iter()
        .map(percent)
        .collect();
    assert!(confidences.len() == 18 && confidences.iter().rev().is_sorted());
    assert_eq!(page.matches("<svg").count(), 2);
    assert_eq!(page.matches(r#"alt="Filter"#).count(), 8);
    assert!(
        between(&page, "src=\"", "\"")
            .iter()
            .all(|source| source.starts_with("data:image/png"))
    );
    for outside in ["<script", "<link", "href=", "url(", "@import", "://"] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn curves_are_whole_after_a_resume() {
    let sandbox = sandbox();
    let whole = page(&sandbox, &format!("{RUN} --epochs 4"));
    sandbox.run(
        &format!("{RUN} --epochs 4 --max-steps 12 --checkpoint c"),
        0,
    );
    // The second time, the run has already finished.
    for _ in 0..2 {
        let resumed = page(&sandbox, "--resume c");
        assert_eq!(
            between(&resumed, "<svg", "</svg>"),
            between(&whole, "<svg", "</svg>")
        );
        assert_eq!(
            between(&resumed, "<pre>", "</pre>"),
            between(&whole, "<pre>", "</pre>")
        );
    }
}

#[test]
fn any_number_of_classes_and_steps_gives_a_page() {
    let sandbox = Sandbox::new();
    for (classes, options, expected) in [
        (1, "--max-steps 1", "There are none"),
        (2, "--epochs 0", "class=\"matrix"),
        (40, "--model mlp --epochs 50", "matrix dense"),
        (700, "--image-shape 3x3x4 --epochs 1", "700 classes, from"),
    ] {
        let names: Vec<_> = (0..classes).map(|class| format!("c{class}")).collect();
        sandbox.write_table(
            "t.csv",
            &names.iter().map(String::as_str).collect::<Vec<_>>(),
            classes,
        );
        let page = page(
            &sandbox,
            &format!("--data t.csv --test-data t.csv {options}"),
        );
        assert!(page.contains(expected) && page.len() < 400_000, "{classes}");
    }
}

#[cfg(unix)]
#[test]
fn names_stay_text_and_the_command_repeats_the_run() {
    let sandbox = Sandbox::new();
    let file = "-it's <u>$HOME \"&amp; `x`!.csv";
    sandbox.write_table(file, &["<u>one</u>", "\"><u>", "a\" u=\"b", "&lt;"], 60);
    let mut command = sandbox.command(
        "--max-steps 1 --seed 5 --transpose --pixel-range -1,255 --save w --report r.html",
    );
    assert!(
        command
            .arg(format!("--data={file}"))
            .output()
            .unwrap()
            .status
            .success()
    );
    let page = String::from_utf8(sandbox.read("r.html")).unwrap();
    let tags: BTreeSet<_> = page
        .split('<')
        .map(|rest| rest.split([' ', '>']).next().unwrap())
        .collect();
    assert!(!tags.contains("u") && !page.contains("u=\""));
    assert!(page.contains("&lt;u&gt;one&lt;/u&gt;") && page.contains(">&amp;lt;<"));

    let entities = [
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&quot;", "\""),
        ("&amp;", "&"),
    ];
    let line = between(&page, "<pre>tl-mnist", "</pre>")[0].to_owned();
    let line = entities
        .iter()
        .fold(line, |line, (entity, text)| line.replace(entity, text));
    let mut shell = std::process::Command::new("sh");
    shell.args([
        "-c",
        &format!("\"$0\"{line} --save again"),
        env!("CARGO_BIN_EXE_tl-mnist"),
    ]);
    assert!(
        shell
            .current_dir(sandbox.path(""))
            .output()
            .unwrap()
            .status
            .success(),
        "{line}"
    );
    assert!(sandbox.read("again") == sandbox.read("w"));
}
