//! Hashing what a value prints, without allocating.

use std::fmt::{self, Display, Write};
use std::hash::{DefaultHasher, Hasher};

#[derive(Default)]
pub(crate) struct TextHash(DefaultHasher);

impl TextHash {
    pub fn add(mut self, text: &dyn Display) -> Self {
        let _ = write!(self, "{text}.");
        self
    }

    pub fn finish(self) -> u64 {
        self.0.finish()
    }
}

impl Write for TextHash {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.write(text.as_bytes());
        Ok(())
    }
}
