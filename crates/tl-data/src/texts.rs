//! Many short strings in one allocation.

use std::io;

use crate::memory::make_room;

#[derive(Clone, Default)]
pub(crate) struct Texts {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Texts {
    pub(crate) fn push(&mut self, text: &str) -> io::Result<()> {
        make_room(&mut self.bytes, text.len())?;
        make_room(&mut self.ends, 1)?;
        self.bytes.extend_from_slice(text.as_bytes());
        self.ends.push(self.bytes.len());
        Ok(())
    }

    pub(crate) fn get(&self, at: usize) -> Option<&str> {
        let end = *self.ends.get(at)?;
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        str::from_utf8(&self.bytes[start..end]).ok()
    }

    /// The memory that they take.
    pub(crate) fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.ends[..])
    }
}
