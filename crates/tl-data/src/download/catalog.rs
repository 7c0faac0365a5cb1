//! Where the known data sets are, and what their files must contain.

use std::io::{self, Read};

use sha2::{Digest, Sha256};

use crate::Split;
use crate::error::invalid;
use crate::gzip;
use crate::memory::read_up_to;
use crate::mnist_names;

#[derive(Debug)]
pub(super) struct Catalog {
    pub title: &'static str,
    pub mirrors: &'static [&'static str],
    /// The length and SHA-256 of the training images and labels, then the test ones. Mirrors compress
    /// differently, so these describe the unpacked files.
    pub contents: [(u64, &'static str); 4],
}

pub(super) static MNIST: Catalog = Catalog {
    title: "MNIST",
    mirrors: &[
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
    ],
    contents: [
        (
            47_040_016,
            "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        ),
        (
            60_008,
            "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        ),
        (
            7_840_016,
            "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        ),
        (
            10_008,
            "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
        ),
    ],
};

pub(super) static FASHION_MNIST: Catalog = Catalog {
    title: "Fashion-MNIST",
    mirrors: &[
        "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
    ],
    contents: [
        (
            47_040_016,
            "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        ),
        (
            60_008,
            "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        ),
        (
            7_840_016,
            "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        ),
        (
            10_008,
            "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
        ),
    ],
};

impl Catalog {
    pub fn files(&self) -> impl Iterator<Item = Expected> {
        let title = self.title;
        let names = [Split::Train, Split::Test]
            .into_iter()
            .flat_map(mnist_names::names);
        names
            .zip(self.contents)
            .map(move |(name, (len, sha256))| Expected {
                title,
                name,
                len,
                sha256,
            })
    }
}

/// One file of a data set.
pub(super) struct Expected {
    title: &'static str,
    pub name: &'static str,
    len: u64,
    sha256: &'static str,
}

impl Expected {
    pub fn packed_name(&self) -> String {
        format!("{}.gz", self.name)
    }

    /// Room for the file even if gzip only wraps it without shrinking it.
    pub fn max_bytes(&self) -> u64 {
        self.len + self.len / 100 + 4096
    }

    pub fn verify(&self, source: impl Read) -> io::Result<()> {
        let mut content = gzip::unpack(source, self.max_bytes())?;
        let mut hasher = Sha256::new();
        let mut len = 0;
        loop {
            let chunk = read_up_to(&mut content, 1 << 16)?;
            if chunk.is_empty() {
                break;
            }
            if len == 0 && chunk.trim_ascii_start().starts_with(b"<") {
                return Err(invalid("it is a web page, not the data"));
            }
            hasher.update(&chunk);
            len += chunk.len() as u64;
        }
        if len != self.len {
            return Err(invalid(format!(
                "it unpacks to {len} bytes instead of {}",
                self.len
            )));
        }
        let sha256: String = hasher
            .finalize()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        if sha256 != self.sha256 {
            let title = self.title;
            return Err(invalid(format!(
                "wrong SHA-256 checksum: it is not {title}'s file"
            )));
        }
        Ok(())
    }
}
