//! The files that a run writes: checked and locked at the start, and replaced in one step.

mod lock;
mod stage;
mod target;

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};

use crate::console::with_hint;
use crate::interrupt;
use lock::{FileLock, InUse, NameLock};
use stage::Stage;
use target::folder_of;
pub use target::is_same;

/// Makes the whole file at the path that it is given.
pub type Writer<'a> = &'a dyn Fn(&Path) -> Result<()>;

/// A path that this run writes to. No other run can claim it meanwhile.
pub struct Output {
    path: PathBuf,
    _name_lock: NameLock,
    file_lock: FileLock,
}

/// Finds out, without touching it, whether `path` can be replaced by a new file.
pub fn check(path: &Path) -> Result<()> {
    target::resolve(path).map(drop).context(cannot_save(path))
}

/// Refuses two paths, each given with its option, that are one file.
pub fn check_distinct(
    (flag, path): (&str, &Path),
    (other_flag, other): (&str, &Path),
) -> Result<()> {
    ensure!(
        !is_same(path, other),
        "{flag} {} and {other_flag} {} are the same file",
        path.display(),
        other.display()
    );
    Ok(())
}

/// Refuses an output that is one of the `files` of the data.
pub fn check_not_data((flag, path): (&str, &Path), files: &[PathBuf]) -> Result<()> {
    ensure!(
        !path.exists() || !files.iter().any(|file| is_same(path, file)),
        "{flag} {} would replace a file of the data",
        path.display()
    );
    Ok(())
}

impl Output {
    /// Also clears away what killed runs left beside `path`.
    pub fn claim(path: &Path) -> Result<Self> {
        let claim = || {
            let target = target::resolve(path)?;
            stage::sweep(folder_of(&target));
            lock::sweep(folder_of(&target));
            anyhow::Ok(Self {
                path: path.to_owned(),
                _name_lock: NameLock::acquire(&target)?,
                file_lock: FileLock::acquire(&target)?,
            })
        };
        interrupt::defer(claim).map_err(|error| match error.is::<InUse>() {
            true => with_hint(
                error.context(cannot_save(path)),
                "give each run files of its own, or wait for the other one to end",
            ),
            false => error.context(cannot_save(path)),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes the new file beside the old one, and puts it in place once it is on the disk.
    pub fn replace(&mut self, write: Writer) -> Result<()> {
        interrupt::defer(|| self.stage_and_move(write)).context(cannot_save(&self.path))
    }

    /// For the last chance to save: if `replace` fails, the file is written wherever it can be.
    pub fn replace_or_rescue(&mut self, write: Writer) -> Result<()> {
        self.replace(write).map_err(|error| {
            let folders = [folder_of(&self.path), Path::new("."), &std::env::temp_dir()];
            let rescue = |folder: &&Path| interrupt::defer(|| self.rescue(folder, write)).ok();
            match folders.iter().find_map(rescue) {
                Some(path) => anyhow!("{error:#}\nIt was saved to {} instead", path.display()),
                None => error,
            }
        })
    }

    fn stage_and_move(&mut self, write: Writer) -> Result<()> {
        let target = target::resolve(&self.path)?;
        let folder = folder_of(&target);
        let stage = Stage::new(folder)?;
        let staged = stage.file();
        write(&staged).map_err(|error| without_path(error, &staged))?;
        let file = File::options().write(true).open(&staged)?;
        if let Ok(old) = fs::metadata(&target) {
            // Some file systems have no permissions to set.
            let _ = file.set_permissions(old.permissions());
        }
        sync(&file)?;
        drop(file);
        if fs::rename(&staged, &target).is_ok() {
            // Makes the new name survive a power cut, where a folder can be synced.
            let _ = File::open(folder).and_then(|folder| folder.sync_all());
            self.file_lock = FileLock::acquire(&target).unwrap_or_default();
            return Ok(());
        }
        // A mount point, or another user's file in a sticky folder, can only be written in place.
        // The whole copy leaves the stage first, so that it outlives a crash half-way through.
        let spare = self.spare_in(folder)?;
        fs::rename(&staged, &spare)?;
        Ok(overwrite(&spare, &target)?)
    }

    fn rescue(&self, folder: &Path, write: Writer) -> Result<PathBuf> {
        let spare = self.spare_in(folder)?;
        write(&spare)?;
        sync(&File::options().write(true).open(&spare)?)?;
        Ok(spare.keep()?)
    }

    /// A new file with this one's extension, which no later run clears away.
    fn spare_in(&self, folder: &Path) -> io::Result<tempfile::TempPath> {
        let suffix =
            Path::new("-rescued").with_extension(self.path.extension().unwrap_or_default());
        let mut builder = tempfile::Builder::new();
        let file = builder.prefix("tl-mnist-").suffix(&suffix);
        Ok(file.tempfile_in(folder)?.into_temp_path())
    }
}

fn cannot_save(path: &Path) -> String {
    format!("cannot save to {}", path.display())
}

/// Copies `from` into the existing file `to`. What goes past the old end is written first, so that
/// a full disk is met before any old byte is lost.
fn overwrite(from: &Path, to: &Path) -> io::Result<()> {
    let (mut from, mut to) = (File::open(from)?, File::options().write(true).open(to)?);
    let (new_len, old_len) = (from.metadata()?.len(), to.metadata()?.len());
    let mut copy = |start, len, to: &mut File| {
        from.seek(SeekFrom::Start(start))?;
        to.seek(SeekFrom::Start(start))?;
        io::copy(&mut (&from).take(len), to)
    };
    if let Err(error) = copy(old_len, new_len.saturating_sub(old_len), &mut to) {
        to.set_len(old_len)?;
        return Err(error);
    }
    copy(0, old_len, &mut to)?;
    to.set_len(new_len)?;
    sync(&to)
}

/// Network and FUSE file systems may have no `fsync`, and the file is whole without it.
fn sync(file: &File) -> io::Result<()> {
    #[cfg(unix)]
    const UNSUPPORTED: &[i32] = &[
        libc::ENOTSUP,
        libc::EOPNOTSUPP,
        libc::ENOSYS,
        libc::EINVAL,
        libc::ENOTTY,
    ];
    // Windows' `ERROR_INVALID_FUNCTION` and `ERROR_NOT_SUPPORTED`.
    #[cfg(not(unix))]
    const UNSUPPORTED: &[i32] = &[1, 50];
    match file.sync_all() {
        Err(error)
            if error
                .raw_os_error()
                .is_some_and(|code| UNSUPPORTED.contains(&code)) =>
        {
            Ok(())
        }
        result => result,
    }
}

/// The cause alone, since the name of a temporary file means nothing to the user.
fn without_path(error: Error, path: &Path) -> Error {
    let text = format!("{error:#}");
    let cause = text.rsplit(&format!("{}: ", path.display())).next();
    let cause = cause.unwrap_or(&text).to_owned();
    match error.downcast_ref::<tl_nn::Error>() {
        Some(error) => tl_nn::Error::new(error.kind(), cause).into(),
        None => anyhow!(cause),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overwriting_gives_the_new_bytes_at_any_length() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let [from, to] = ["from", "to"].map(|name| folder.path().join(name));
        fs::write(&to, "")?;
        for text in ["first", "the second is longer", "third", "equal", ""] {
            fs::write(&from, text)?;
            overwrite(&from, &to)?;
            assert_eq!(fs::read_to_string(&to)?, text);
        }
        Ok(())
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_without_fsync_counts_as_synced() -> io::Result<()> {
        let file = File::open("/dev/null")?;
        assert!(file.sync_all().is_err());
        sync(&file)
    }
}
