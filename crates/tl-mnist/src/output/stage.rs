//! The temporary folders in which new files are made.

use std::fs::{self, DirEntry, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Starts the name of every temporary folder and lock file.
pub const PREFIX: &str = ".tl-mnist-";
const SUFFIX: &str = ".tmp";
const LOCK_NAME: &str = "lock";

/// A temporary folder, with a lock that tells other runs that it is in use.
pub struct Stage {
    _lock: File,
    folder: TempDir,
}

impl Stage {
    pub fn new(parent: &Path) -> io::Result<Self> {
        // Another run's sweep can take a folder before it is locked.
        let mut retries = 3;
        loop {
            let folder = tempfile::Builder::new()
                .prefix(PREFIX)
                .suffix(SUFFIX)
                .tempdir_in(parent)
                .map_err(|error| io::Error::from(error.kind()))?;
            let lock = open_lock(folder.path()).and_then(|lock| match lock.try_lock() {
                Err(TryLockError::WouldBlock) => Err(io::ErrorKind::WouldBlock.into()),
                // A file system without locks is never swept.
                _ => fs::metadata(folder.path().join(LOCK_NAME)).map(|_| lock),
            });
            match lock {
                Err(_) if retries > 0 => retries -= 1,
                lock => return lock.map(|_lock| Self { _lock, folder }),
            }
        }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Where the new file goes.
    pub fn file(&self) -> PathBuf {
        self.path().join("new")
    }
}

/// Removes the temporary folders that no living run has locked.
pub fn sweep(folder: &Path) {
    for entry in leftovers(folder, SUFFIX) {
        if entry.file_type().is_ok_and(|kind| kind.is_dir())
            && let Ok(lock) = open_lock(&entry.path())
            && lock.try_lock().is_ok()
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

/// What this program made in `folder` with a name that ends in `suffix`.
pub fn leftovers(folder: &Path, suffix: &str) -> impl Iterator<Item = DirEntry> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(move |entry| {
        let name = entry.file_name();
        name.to_str()
            .is_some_and(|name| name.starts_with(PREFIX) && name.ends_with(suffix))
    })
}

fn open_lock(stage: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false);
    options.open(stage.join(LOCK_NAME))
}
