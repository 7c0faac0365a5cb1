//! Which file a path leads to, and whether it can be written.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::stage::Stage;

/// The file that writing to `path` replaces, if it can be replaced.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    let text = path.as_os_str().to_string_lossy();
    let last = text.rsplit(std::path::is_separator).next();
    ensure!(
        !path.is_dir() && !matches!(last, Some("" | ".")),
        "it names a folder, not a file"
    );
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => bail!("it is not a regular file"),
        Ok(found) if found.permissions().readonly() => bail!("it is read-only"),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let folder = folder_of(path);
    // Saving writes through links. A loop of them has been refused above.
    if let Ok(target) = fs::read_link(path) {
        return resolve(&folder.join(target));
    }
    ensure!(
        folder.is_dir(),
        "the folder {} doesn't exist",
        folder.display()
    );
    if let Err(error) = tempfile::tempfile_in(folder) {
        // The error's own text would name the temporary file.
        let (folder, cause) = (folder.display(), error.kind());
        bail!("no file can be made in {folder}: {cause}");
    }
    match File::options().write(true).open(path) {
        Err(error) if error.kind() != ErrorKind::NotFound && !can_rename_onto(path)? => {
            bail!("it can be neither replaced nor written to: {error}")
        }
        _ => Ok(path.to_owned()),
    }
}

/// Asks the system whether the existing `file` may be renamed over, without doing it.
fn can_rename_onto(file: &Path) -> io::Result<bool> {
    let stage = Stage::new(folder_of(file))?;
    let fails_with = |result: io::Result<()>, kind| result.is_err_and(|error| error.kind() == kind);
    // A file that is mounted here can't be linked to from the folder around it.
    let is_mounted = fails_with(
        fs::hard_link(file, stage.path().join("link")),
        ErrorKind::CrossesDevices,
    );
    // A folder never replaces a file, but a sticky folder or an immutable file objects first.
    fs::create_dir(stage.file())?;
    Ok(cfg!(unix)
        && !is_mounted
        && fails_with(fs::rename(stage.file(), file), ErrorKind::NotADirectory))
}

/// Whether two paths lead to one file, which needn't exist yet.
pub fn is_same(a: &Path, b: &Path) -> bool {
    if let (Ok(first), Ok(second)) = (fs::metadata(a), fs::metadata(b)) {
        // Checked first, because opening is slow, and opening a pipe waits for a writer.
        let alike = first.is_file() && second.is_file() && first.len() == second.len();
        return alike && same_file::is_same_file(a, b).unwrap_or(false);
    }
    let place = |path: &Path| {
        let target = resolve(path).ok()?;
        let folder = folder_of(&target).canonicalize().ok()?;
        Some(folder.join(target.file_name()?))
    };
    !a.exists() && !b.exists() && place(a).is_some_and(|a| Some(a) == place(b))
}

pub fn folder_of(path: &Path) -> &Path {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    folder.unwrap_or(Path::new("."))
}
