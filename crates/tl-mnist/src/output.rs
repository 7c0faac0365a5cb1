//! Checking the paths that a run writes to, and replacing their files in one step.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::TempDir;

use crate::interrupt;

const STAGE_PREFIX: &str = ".tl-mnist-";
const STAGE_SUFFIX: &str = ".tmp";
const LOCK_NAME: &str = "lock";

/// Finds out, without touching it, whether `path` can be replaced by a new file. Also clears away
/// what killed runs left beside it.
pub fn prepare(path: &Path) -> Result<()> {
    let target = probe(path).with_context(|| format!("cannot save to {}", path.display()))?;
    sweep(folder_of(&target));
    Ok(())
}

/// Whether two paths lead to one file, which needn't exist yet.
pub fn is_same(a: &Path, b: &Path) -> bool {
    if let (Ok(first), Ok(second)) = (fs::metadata(a), fs::metadata(b)) {
        // Checked first, because opening is slow, and opening a pipe waits for a writer.
        let alike = first.is_file() && second.is_file() && first.len() == second.len();
        return alike && same_file::is_same_file(a, b).unwrap_or(false);
    }
    let place = |path: &Path| {
        let target = probe(path).ok()?;
        Some(
            folder_of(&target)
                .canonicalize()
                .ok()?
                .join(target.file_name()?),
        )
    };
    !a.exists() && !b.exists() && place(a).is_some_and(|a| Some(a) == place(b))
}

/// Has `write` make a file at the path that it is given, and moves that to `path` once it is on the
/// disk. Whatever happens, `path` holds the whole of the old file or of the new one.
pub fn replace(path: &Path, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let attempt = || {
        let target = probe(path)?;
        let folder = folder_of(&target);
        let (stage, _lock) = new_stage(folder)?;
        let staged = stage.path().join("new");
        write(&staged).map_err(|error| without_path(&error, &staged))?;
        let file = File::options().write(true).open(&staged)?;
        if let Ok(old) = fs::metadata(&target) {
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(old.permissions());
        }
        file.sync_all()?;
        drop(file);
        fs::rename(&staged, &target)?;
        // Makes the new name survive a power cut, where a folder can be synced.
        let _ = File::open(folder).and_then(|folder| folder.sync_all());
        anyhow::Ok(())
    };
    interrupt::defer(attempt).with_context(|| format!("cannot save to {}", path.display()))
}

/// The cause alone, since the name of a temporary file means nothing to the user.
fn without_path(error: &anyhow::Error, path: &Path) -> anyhow::Error {
    let text = format!("{error:#}");
    let cause = text.rsplit(&format!("{}: ", path.display())).next();
    anyhow!("{}", cause.unwrap_or(&text))
}

/// A temporary folder, and the lock that tells other runs that it is in use.
fn new_stage(folder: &Path) -> Result<(TempDir, File)> {
    // Another run's sweep can take a folder before it is locked.
    let mut retries = 3;
    loop {
        let stage = tempfile::Builder::new()
            .prefix(STAGE_PREFIX)
            .suffix(STAGE_SUFFIX)
            .tempdir_in(folder)
            .map_err(|error| io::Error::from(error.kind()))?;
        let lock = open_lock(stage.path()).and_then(|lock| match lock.try_lock() {
            Err(TryLockError::WouldBlock) => Err(io::ErrorKind::WouldBlock.into()),
            // A file system without locks is never swept.
            _ => fs::metadata(stage.path().join(LOCK_NAME)).map(|_| lock),
        });
        match lock {
            Err(_) if retries > 0 => retries -= 1,
            lock => return Ok((stage, lock?)),
        }
    }
}

/// Removes the temporary folders that no living run has locked.
fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if name.starts_with(STAGE_PREFIX)
            && name.ends_with(STAGE_SUFFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = open_lock(&entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

fn open_lock(stage: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.open(stage.join(LOCK_NAME))
}

fn folder_of(path: &Path) -> &Path {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    folder.unwrap_or(Path::new("."))
}

/// The file that writing to `path` replaces, if it can be replaced.
fn probe(path: &Path) -> Result<PathBuf> {
    let text = path.as_os_str().to_string_lossy();
    let last = text.rsplit(std::path::is_separator).next();
    ensure!(
        !path.is_dir() && !matches!(last, Some("" | ".")),
        "it names a folder, not a file"
    );
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => bail!("it is not a regular file"),
        Ok(found) if found.permissions().readonly() => bail!("it is read-only"),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let folder = folder_of(path);
    // Saving writes through links. A loop of them has been refused above.
    if let Ok(target) = fs::read_link(path) {
        return probe(&folder.join(target));
    }
    ensure!(
        folder.is_dir(),
        "the folder {} doesn't exist",
        folder.display()
    );
    match tempfile::tempfile_in(folder) {
        Ok(_) => Ok(path.to_owned()),
        // The error's own text would name the temporary file.
        Err(error) => bail!(
            "no file can be made in {}: {}",
            folder.display(),
            error.kind()
        ),
    }
}
