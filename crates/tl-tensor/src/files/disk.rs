//! Opening and replacing files without hanging or losing anything.

use std::fs::{self, File, Metadata};
use std::io::ErrorKind::{CrossesDevices, PermissionDenied, ResourceBusy};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::error::{Error, ErrorKind, Result, bail, error};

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
pub fn open(path: &Path) -> Result<(File, u64)> {
    // Checked first, because opening a pipe waits for a writer.
    expect_regular(&fs::metadata(path).map_err(io_error)?)?;
    let file = File::open(path).map_err(io_error)?;
    let len = file.metadata().map_err(io_error)?.len();
    Ok((file, len))
}

/// Has `write` fill a temporary file beside `path`, and renames that once it is on the disk.
///
/// A symbolic link is written through, and an existing file keeps its permissions. A file that can't be
/// renamed over is overwritten. After any other error the folder is as it was. Messages leave out `path`.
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
    let mut temporary = tempfile::Builder::new()
        .prefix(".torch-lite-")
        .suffix(".tmp")
        .make_in(target.parent().unwrap_or(&target), |path| {
            File::create_new(path)
        })
        .map_err(io_error)?;
    let file = temporary.as_file_mut();
    if let Some(permissions) = permissions {
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(permissions);
    }
    let mut writer = BufWriter::new(&*file);
    write(&mut writer)?;
    writer.flush().and_then(|()| sync(file)).map_err(io_error)?;
    drop(writer);
    match temporary.persist(&target) {
        Ok(_) => Ok(()),
        // A mount point, or another user's file in a sticky folder.
        Err(refused)
            if target.is_file()
                && matches!(
                    refused.error.kind(),
                    ResourceBusy | CrossesDevices | PermissionDenied
                ) =>
        {
            overwrite(&target, refused.file)
        }
        Err(refused) => Err(io_error(refused.error)),
    }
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

/// Waits until the data is on the disk, unless the file system can't tell, as network volumes may not.
pub fn sync(file: &File) -> io::Result<()> {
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
    file.sync_all().or_else(|error| match error.raw_os_error() {
        Some(code) if UNSUPPORTED.contains(&code) => Ok(()),
        _ => Err(error),
    })
}

/// Copies `whole` into `target`. That isn't one step, so `whole` is kept if it fails.
fn overwrite(target: &Path, mut whole: NamedTempFile) -> Result<()> {
    let mut file = File::create(target).map_err(io_error)?;
    let copied = File::open(whole.path())
        .and_then(|mut source| io::copy(&mut source, &mut file))
        .and_then(|_| sync(&file));
    copied.map_err(|error| {
        whole.disable_cleanup(true);
        error!(
            Io,
            "{error}; the new data is whole in {}",
            whole.path().display()
        )
    })
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_cannot_be_synced_is_no_error() {
        let file = File::create("/dev/null").unwrap();
        assert!(file.sync_all().is_err());
        sync(&file).unwrap();
    }

    #[test]
    fn overwriting_keeps_the_new_data_until_it_has_succeeded() {
        let folder = tempfile::tempdir().unwrap();
        let whole = || {
            let mut file = NamedTempFile::new_in(&folder).unwrap();
            file.write_all(b"new").unwrap();
            (file.path().to_owned(), file)
        };
        let target = folder.path().join("target");
        fs::write(&target, "longer and old").unwrap();
        let (path, file) = whole();
        overwrite(&target, file).unwrap();
        assert_eq!(
            (fs::read(&target).unwrap(), path.exists()),
            (b"new".into(), false)
        );

        if cfg!(target_os = "linux") {
            let (path, file) = whole();
            let error = overwrite(Path::new("/dev/full"), file).unwrap_err();
            assert!(error.to_string().ends_with(path.to_str().unwrap()));
            assert_eq!(fs::read(path).unwrap(), b"new");
        }
    }
}
