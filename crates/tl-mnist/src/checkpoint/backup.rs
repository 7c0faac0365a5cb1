//! Keeping the run that a new one finds in its checkpoint file, since `--resume` is easy to forget.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Checkpoint, Run};
use crate::console::note;
use crate::output::{self, Output};

const MAX_BACKUPS: usize = 100;

/// Copies the checkpoint at `path` to `path.old`, unless the `new` run would end with the same one.
/// A file of that name that is worth keeping is passed over, for `path.old2` and so on.
pub fn back_up(path: &Path, new: &Run, inputs: [&Option<PathBuf>; 2]) -> Result<()> {
    let Some(old) = run_in(path).filter(|old| !(old.is_finished() && old.is_same_as(new))) else {
        return Ok(());
    };
    let is_expendable = |copy: &PathBuf| {
        let superseded =
            |run: Run| run.is_finished() || run.is_same_as(&old) && run.step <= old.step;
        let is_input = (inputs.into_iter().flatten()).any(|input| output::is_same(input, copy));
        !copy.exists() || !is_input && run_in(copy).is_some_and(superseded)
    };
    let state = match old.steps().filter(|_| !old.is_finished()) {
        Some(steps) => format!("an unfinished run, at step {} of {steps}", old.step),
        None => "another run, which is finished".to_owned(),
    };
    let holds = format!("{} holds {state}", path.display());
    let mut copy = (1..=MAX_BACKUPS)
        .map(|number| backup_name(path, number))
        .filter(is_expendable)
        .find_map(|copy| Output::claim(&copy).ok())
        .with_context(|| format!("{holds}, and there is no free name for a copy; move it away"))?;
    copy.replace(&|staged| Ok(fs::copy(path, staged).map(drop)?))?;
    note(format_args!(
        "warning: {holds}; it is now in {} too, which --resume can go on from",
        copy.path().display()
    ));
    Ok(())
}

fn run_in(path: &Path) -> Option<Run> {
    Some(Checkpoint::read(path).ok()?.0.run)
}

fn backup_name(path: &Path, number: usize) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".old");
    if number > 1 {
        name.push(number.to_string());
    }
    name.into()
}
