//! Files and members of archives, read alike.

mod kind;
mod zip;

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) use kind::Kind;

use crate::Error;
use crate::error::{read_error, refuse};
use crate::gzip;
use crate::limits::MAX_FILE_BYTES;
use crate::memory::read_up_to;

/// Something that can be read from its start, any number of times.
#[derive(Clone)]
pub(crate) struct Input {
    /// The file on disk, which for a member is its archive.
    pub path: PathBuf,
    /// What messages call it.
    pub name: String,
    member: Option<zip::Member>,
}

impl Input {
    pub(crate) fn file(path: &Path) -> Self {
        Self {
            path: path.into(),
            name: path.display().to_string(),
            member: None,
        }
    }

    pub(crate) fn is_member(&self) -> bool {
        self.member.is_some()
    }

    pub(crate) fn open(&self) -> io::Result<Stream> {
        match &self.member {
            Some(member) => member.open(),
            None => {
                let (file, len) = self.open_file()?;
                Stream::plain(file, len)
            }
        }
    }

    fn open_file(&self) -> io::Result<(File, u64)> {
        // Checked first, because opening a pipe waits for a writer.
        let metadata = fs::metadata(&self.path)?;
        if !metadata.is_file() {
            let problem = "it is a pipe, socket or device, not a regular file";
            return Err(io::Error::other(problem));
        }
        Ok((File::open(&self.path)?, metadata.len()))
    }

    pub(crate) fn error(&self, error: io::Error) -> Error {
        read_error(&self.name, error)
    }
}

/// The content of an input, with all compression removed.
pub(crate) struct Stream {
    content: Box<dyn Read>,
    /// The content's length, unless gzip hides it.
    pub len: Option<u64>,
    pub progress: Progress,
}

/// How far a stream has come through the bytes on disk.
#[derive(Clone)]
pub(crate) struct Progress {
    read: Rc<Cell<u64>>,
    pub total: u64,
}

impl Progress {
    fn new(total: u64) -> Self {
        let read = Rc::default();
        Self { read, total }
    }

    pub(crate) fn read(&self) -> u64 {
        self.read.get()
    }

    fn watch(&self, source: impl Read + 'static) -> impl Read + 'static {
        Watched(source, self.read.clone())
    }
}

struct Watched<R>(R, Rc<Cell<u64>>);

impl<R: Read> Read for Watched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.set(self.1.get() + count as u64);
        Ok(count)
    }
}

impl Stream {
    pub(crate) fn plain(source: impl Read + 'static, len: u64) -> io::Result<Self> {
        let progress = Progress::new(len);
        Self::new(progress.watch(source), len, progress)
    }

    fn new(mut source: impl Read + 'static, len: u64, progress: Progress) -> io::Result<Self> {
        if len > MAX_FILE_BYTES {
            refuse!(
                "it has {len} bytes, past the limit of {} GiB",
                MAX_FILE_BYTES >> 30
            );
        }
        let head = read_up_to(&mut source, gzip::MAGIC.len())?;
        Ok(Self {
            len: (head != gzip::MAGIC).then_some(len),
            content: gzip::unpack(io::Cursor::new(head).chain(source), MAX_FILE_BYTES)?,
            progress,
        })
    }

    /// The next `len` bytes or as many as there are, which will be read again.
    pub(crate) fn peek(&mut self, len: usize) -> io::Result<Vec<u8>> {
        let head = read_up_to(&mut self.content, len)?;
        let rest = std::mem::replace(&mut self.content, Box::new(io::empty()));
        self.content = Box::new(io::Cursor::new(head.clone()).chain(rest));
        Ok(head)
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.content.read(buffer)
    }
}
