//! Locks that keep two runs from writing one file. The system releases them when a run dies.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;
use std::{fmt, io, thread};

use anyhow::{Context, Result};
use same_file::Handle;
use sha2::{Digest, Sha256};

use super::stage::{PREFIX, leftovers};
use super::target::folder_of;
use crate::litter::Litter;

const SUFFIX: &str = ".lock";
/// Another run's sweep, or a run that is being killed, holds a lock for a moment only.
const ATTEMPTS: usize = 5;
const PAUSE: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct InUse;

impl fmt::Display for InUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("another run is using it")
    }
}

impl std::error::Error for InUse {}

/// Holds a name in a folder, whether or not the file exists yet, through a lock file beside it.
pub struct NameLock {
    // Declared first, so that the file is removed while it is still locked.
    _litter: Litter,
    _lock: Handle,
}

impl NameLock {
    pub fn acquire(target: &Path) -> Result<Self> {
        // Hashed, because the name may already be as long as a name can be.
        let name = target.file_name().unwrap_or_default().as_encoded_bytes();
        let hash = (Sha256::digest(name).iter().take(8))
            .fold(0, |hash, &byte| hash << 8 | u64::from(byte));
        let path = folder_of(target).join(format!("{PREFIX}{hash:016x}{SUFFIX}"));
        let lock = retry(|| {
            let file = match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => open(&path),
                file => file,
            };
            let file = match file {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                file => file.with_context(|| format!("cannot open {}", path.display()))?,
            };
            Ok(is_free(&file).then(|| still_at(file, &path)).flatten())
        })?;
        Ok(Self {
            _litter: Litter::new(path),
            _lock: lock,
        })
    }
}

/// Holds an existing file under all its names, such as hard links and bind mounts.
#[derive(Default)]
pub struct FileLock {
    _lock: Option<File>,
}

impl FileLock {
    pub fn acquire(target: &Path) -> Result<Self> {
        let _lock = match open(target) {
            // On Windows a lock would also keep readers out.
            Ok(file) if cfg!(unix) => {
                retry(|| Ok(is_free(&file).then_some(())))?;
                Some(file)
            }
            _ => None,
        };
        Ok(Self { _lock })
    }
}

/// Removes the lock files that no living run holds.
pub fn sweep(folder: &Path) {
    for entry in leftovers(folder, SUFFIX) {
        let path = entry.path();
        if entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = open(&path)
            && file.try_lock().is_ok()
            && let Some(_lock) = still_at(file, &path)
        {
            let _ = fs::remove_file(path);
        }
    }
}

/// NFS locks only a file that is open for writing, and another user's may only be readable.
fn open(path: &Path) -> io::Result<File> {
    let writable = File::options().read(true).write(true).open(path);
    writable.or_else(|_| File::open(path))
}

/// Locks `file` unless another process has. On a file system without locks, every file is free.
fn is_free(file: &File) -> bool {
    !matches!(file.try_lock(), Err(TryLockError::WouldBlock))
}

/// `file`, unless its last holder removed it between our opening and locking it.
fn still_at(file: File, path: &Path) -> Option<Handle> {
    let handle = Handle::from_file(file).ok()?;
    (handle == Handle::from_path(path).ok()?).then_some(handle)
}

fn retry<T>(attempt: impl Fn() -> Result<Option<T>>) -> Result<T> {
    for _ in 0..ATTEMPTS {
        if let Some(lock) = attempt()? {
            return Ok(lock);
        }
        thread::sleep(PAUSE);
    }
    Err(InUse.into())
}
