//! Claiming the files that a run writes, before it starts.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::args::TrainArgs;
use crate::output::{self, Output, check_distinct};

#[derive(Default)]
pub struct Outputs {
    pub weights: Option<Output>,
    pub checkpoint: Option<Output>,
    pub report: Option<Output>,
}

impl Outputs {
    /// Refuses outputs that can't be written, that would replace each other, or that another run
    /// is writing.
    pub fn claim(args: &TrainArgs) -> Result<Self> {
        for (index, (flag, path)) in paths(args).enumerate() {
            output::check(path)?;
            for (other_flag, other) in paths(args).take(index) {
                check_distinct((flag, path), (other_flag, other))?;
            }
        }
        let claim = |path: &Option<PathBuf>| path.as_deref().map(Output::claim).transpose();
        Ok(Self {
            checkpoint: claim(&args.checkpoint)?,
            weights: claim(&args.save)?,
            report: claim(&args.report)?,
        })
    }
}

/// Refuses an output that is the file of `--load` or `--resume`, unless it is meant to update that.
pub fn check_weights_are_safe(args: &TrainArgs) -> Result<()> {
    for output in paths(args) {
        for input in named([("--load", &args.load), ("--resume", &args.resume)]) {
            match (output.0, input.0) {
                ("--save", "--load") | ("--checkpoint" | "--resume", "--resume") => {}
                _ => check_distinct(output, input)?,
            }
        }
    }
    Ok(())
}

/// Refuses an output that is one of the `files` of the data.
pub fn check_data_is_safe(args: &TrainArgs, files: &[PathBuf]) -> Result<()> {
    paths(args).try_for_each(|output| output::check_not_data(output, files))
}

fn paths(args: &TrainArgs) -> impl Iterator<Item = (&'static str, &Path)> {
    let checkpoint = if args.checkpoint == args.resume {
        "--resume"
    } else {
        "--checkpoint"
    };
    named([
        ("--save", &args.save),
        (checkpoint, &args.checkpoint),
        ("--report", &args.report),
    ])
}

fn named<'a, const N: usize>(
    paths: [(&'static str, &'a Option<PathBuf>); N],
) -> impl Iterator<Item = (&'static str, &'a Path)> {
    paths
        .into_iter()
        .filter_map(|(flag, path)| Some((flag, path.as_deref()?)))
}
