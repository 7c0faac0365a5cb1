//! Fetching well-known data sets into a folder.

mod catalog;
#[cfg(test)]
mod proxy_tests;
#[cfg(test)]
mod tests;
mod transfer;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use catalog::{Catalog, Expected};

use crate::array::Array;
use crate::input::Input;
use crate::{Error, ErrorKind, Result, mnist_names};

/// Downloads a data set into a folder that [`ImageDataset::load`](crate::ImageDataset::load) reads.
///
/// Mirrors are tried in turn. A file gets its final name only once the SHA-256 of its unpacked
/// content is right, and files that are already right are not fetched again. A damaged download is
/// replaced, but another data set under the same names never is.
///
/// ```no_run
/// use tl_data::{ImageDataset, Download, Split};
///
/// Download::mnist().run("data/mnist")?;
/// let digits = ImageDataset::load("data/mnist", Split::Train)?;
/// # Ok::<(), tl_data::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is downloaded until `run` is called"]
pub struct Download {
    catalog: &'static Catalog,
    mirrors: Vec<String>,
    timeout: Duration,
}

/// What a [`Download`] is doing.
#[derive(Debug)]
#[non_exhaustive]
pub enum DownloadEvent<'a> {
    /// A mirror is being asked for a file.
    #[non_exhaustive]
    Started {
        /// The file's address on that mirror.
        url: &'a str,
    },
    /// More of that file has arrived.
    #[non_exhaustive]
    Received {
        /// How many bytes have arrived so far.
        bytes: u64,
        /// The file's length, if the mirror gave it.
        total: Option<u64>,
    },
    /// The mirror failed. The next one is tried, if there is one.
    #[non_exhaustive]
    Failed {
        /// The file's address on that mirror.
        url: &'a str,
        /// What went wrong.
        reason: &'a str,
    },
    /// A file is in place and has the right checksum.
    #[non_exhaustive]
    Verified {
        /// Where it is.
        path: &'a Path,
        /// False if it was there already.
        downloaded: bool,
    },
}

impl Download {
    /// MNIST: 70,000 handwritten digits, by Yann LeCun, Corinna Cortes and Christopher J. C. Burges.
    pub fn mnist() -> Self {
        Self::of(&catalog::MNIST)
    }

    /// Fashion-MNIST: 70,000 pictures of clothes, by Zalando SE.
    pub fn fashion_mnist() -> Self {
        Self::of(&catalog::FASHION_MNIST)
    }

    fn of(catalog: &'static Catalog) -> Self {
        let mirrors = catalog.mirrors.iter().map(|&url| url.into()).collect();
        Self {
            catalog,
            mirrors,
            timeout: Duration::from_secs(15),
        }
    }

    /// Replaces the default mirrors. Each is the address of a folder that holds the four `.gz` files.
    pub fn mirrors(mut self, urls: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.mirrors = urls.into_iter().map(Into::into).collect();
        self
    }

    /// How long a mirror may take to connect, take to answer, stay silent, or send less than 4 KiB a
    /// second. The default is 15 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Fetches whatever `dir` lacks, creating it if need be.
    pub fn run(&self, dir: impl AsRef<Path>) -> Result<()> {
        self.run_with_progress(dir, |_| {})
    }

    /// Like [`run`](Self::run), telling `progress` what happens.
    pub fn run_with_progress(
        &self,
        dir: impl AsRef<Path>,
        mut progress: impl FnMut(DownloadEvent<'_>),
    ) -> Result<()> {
        let dir = dir.as_ref();
        fs::create_dir_all(dir).map_err(|error| write_error(dir, &error))?;
        // Look at all files before writing any, so that two data sets are never mixed.
        let mut missing = Vec::new();
        for file in self.catalog.files() {
            match mnist_names::find_file(dir, file.name) {
                Some(path) if file.verify(open(&path)?).is_ok() => {
                    progress(DownloadEvent::Verified {
                        path: &path,
                        downloaded: false,
                    });
                }
                Some(path) if !is_damaged_download(&path, dir, &file) => {
                    let (path, title) = (path.display(), self.catalog.title);
                    let message = format_args!(
                        "{path} exists and is not {title}'s file; remove it or choose another folder"
                    );
                    return Err(Error::new(ErrorKind::Io, message));
                }
                _ => missing.push(file),
            }
        }
        let mut mirrors: Vec<&str> = self.mirrors.iter().map(String::as_str).collect();
        missing
            .iter()
            .try_for_each(|file| self.fetch(file, dir, &mut mirrors, &mut progress))
    }

    fn fetch(
        &self,
        file: &Expected,
        dir: &Path,
        mirrors: &mut [&str],
        progress: &mut dyn FnMut(DownloadEvent<'_>),
    ) -> Result<()> {
        let name = file.packed_name();
        let path = dir.join(&name);
        // Find out before the download whether it can be kept.
        tempfile::tempfile_in(dir).map_err(|error| write_error(dir, &error))?;
        let mut failures = String::new();
        for _ in 0..mirrors.len() {
            let url = format!("{}/{name}", mirrors[0].trim_end_matches('/'));
            progress(DownloadEvent::Started { url: &url });
            let received = |bytes, total| progress(DownloadEvent::Received { bytes, total });
            let verified =
                transfer::get(&url, self.timeout, file.max_bytes(), received).and_then(|body| {
                    match file.verify(&body[..]) {
                        Ok(()) => Ok(body),
                        Err(error) => Err(error.to_string()),
                    }
                });
            match verified {
                Ok(body) => {
                    write_whole(dir, &path, &body).map_err(|error| write_error(&path, &error))?;
                    progress(DownloadEvent::Verified {
                        path: &path,
                        downloaded: true,
                    });
                    return Ok(());
                }
                Err(reason) => {
                    progress(DownloadEvent::Failed {
                        url: &url,
                        reason: &reason,
                    });
                    failures += &format!("\n  {url}: {reason}");
                    // It goes last for the other files too, so that its time-out is paid once.
                    mirrors.rotate_left(1);
                }
            }
        }
        if mirrors.is_empty() {
            failures += " the list of mirrors is empty";
        }
        Err(Error::new(
            ErrorKind::Io,
            format_args!("cannot download {name}:{failures}"),
        ))
    }
}

fn write_whole(dir: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    // Unlike a plain temporary file, this gets the permissions of any other new file.
    let mut partial = tempfile::Builder::new().make_in(dir, |path| File::create_new(path))?;
    partial.write_all(bytes)?;
    synced(partial.as_file().sync_all())?;
    partial.persist(path)?;
    Ok(())
}

/// Some file systems, such as network volumes on macOS, can't sync. The bytes are written anyway.
fn synced(result: io::Result<()>) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, Unsupported};
    /// ENOTSUP and ENOTTY, which have no `ErrorKind`.
    const APPLE_CODES: [Option<i32>; 2] = [Some(45), Some(25)];
    result.or_else(|error| match error.kind() {
        Unsupported | InvalidInput => Ok(()),
        _ if cfg!(target_vendor = "apple") && APPLE_CODES.contains(&error.raw_os_error()) => Ok(()),
        _ => Err(error),
    })
}

/// Whether `path` is where a download goes, and holds nothing that could be loaded.
fn is_damaged_download(path: &Path, dir: &Path, file: &Expected) -> bool {
    let content = || Array::open(&Input::file(path))?.verify();
    path == dir.join(file.packed_name()) && content().is_err_and(|e| e.kind() == ErrorKind::Format)
}

fn open(path: &Path) -> Result<File> {
    File::open(path).map_err(|error| {
        let message = format_args!("cannot read {}: {error}", path.display());
        Error::new(ErrorKind::Io, message)
    })
}

fn write_error(path: &Path, error: &io::Error) -> Error {
    Error::new(
        ErrorKind::Io,
        format_args!("cannot write to {}: {error}", path.display()),
    )
}
