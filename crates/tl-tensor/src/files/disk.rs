//! Opening and replacing files without hanging or losing anything.

use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, ErrorKind, Result, bail};

/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) fn io_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Io, error)
}

fn expect_regular(metadata: &Metadata) -> Result<()> {
    if metadata.is_dir() {
        bail!(Io, "it is a directory, not a file");
    }
    if !metadata.is_file() {
        bail!(Io, "it is a pipe, socket or device, not a regular file");
    }
    Ok(())
}

/// Opens a regular file, and gives its length.
pub(super) fn open(path: &Path) -> Result<(File, u64)> {
    // Checked first, because opening a pipe waits for a writer.
    expect_regular(&fs::metadata(path).map_err(io_error)?)?;
    let file = File::open(path).map_err(io_error)?;
    let len = file.metadata().map_err(io_error)?.len();
    Ok((file, len))
}

/// Has `write` fill a temporary file beside `path`, and renames that once it is on the disk.
///
/// A symbolic link is written through, and an existing file keeps its permissions. After an error,
/// whose message leaves out the path, the folder is as it was.
pub fn replace_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let permissions = match fs::metadata(path) {
        Ok(metadata) => expect_regular(&metadata).map(|()| Some(metadata.permissions()))?,
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(io_error(error)),
    };
    if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
        bail!(Io, "the existing file is read-only");
    }
    let target = follow_links(path);
    let (temporary, file) = Temporary::beside(&target).map_err(io_error)?;
    if let Some(permissions) = permissions {
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(permissions);
    }
    let mut writer = BufWriter::new(file);
    write(&mut writer)?;
    writer
        .flush()
        .and_then(|()| writer.get_ref().sync_all())
        .map_err(io_error)?;
    drop(writer);
    fs::rename(&temporary.0, &target).map_err(io_error)
}

fn follow_links(path: &Path) -> PathBuf {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(target);
    }
    path
}

/// A file that is removed on drop, unless it has been renamed.
///
/// The `tempfile` crate would take `tl-nn` past its budget of dependencies.
struct Temporary(PathBuf);

impl Temporary {
    fn beside(target: &Path) -> io::Result<(Self, File)> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let folder = target.parent().unwrap_or(target);
        loop {
            let number = NEXT.fetch_add(1, Ordering::Relaxed);
            let path = folder.join(format!(".torch-lite-{}-{number}.tmp", std::process::id()));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                opened => return opened.map(|file| (Self(path), file)),
            }
        }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
