//! The SHA-256 of a whole safetensors file, kept inside its own metadata.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

pub const KEY: &str = "tl_mnist.sha256";
/// What stands in for the checksum while it is computed.
pub const BLANK: &str = "0000000000000000000000000000000000000000000000000000000000000000";

/// Fills in the checksum of a file that was saved with [`BLANK`] under [`KEY`].
pub fn seal(path: &Path) -> Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    let sums = Sums::of(&file)?;
    file.seek(SeekFrom::Start(sums.offset as u64))?;
    Ok(file.write_all(sums.actual.as_bytes())?)
}

pub fn verify(path: &Path) -> Result<()> {
    let sums = Sums::of(&File::open(path)?)?;
    ensure!(
        sums.stored == sums.actual.as_bytes(),
        "its content doesn't match its checksum"
    );
    Ok(())
}

pub fn hex(hasher: Sha256) -> String {
    let digest = hasher.finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

struct Sums {
    offset: usize,
    stored: Vec<u8>,
    actual: String,
}

impl Sums {
    fn of(file: &File) -> Result<Self> {
        let mut reader = BufReader::with_capacity(1 << 16, file);
        let mut prefix = [0; 8];
        reader.read_exact(&mut prefix)?;
        let mut start = prefix.to_vec();
        (&mut reader)
            .take(u64::from_le_bytes(prefix))
            .read_to_end(&mut start)?;

        // Quotes inside JSON strings are escaped, so no class name or path can look like this.
        let label = format!(r#""{KEY}":""#);
        let offset = start
            .windows(label.len() + BLANK.len())
            .position(|window| window.starts_with(label.as_bytes()))
            .context("it has no checksum")?
            + label.len();
        let stored = start
            .splice(offset..offset + BLANK.len(), BLANK.bytes())
            .collect();

        let mut hasher = Sha256::new_with_prefix(&start);
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            let len = chunk.len();
            reader.consume(len);
        }
        Ok(Self {
            offset,
            stored,
            actual: hex(hasher),
        })
    }
}
