//! A table's encoding, line ends and separator.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::rows::Rows;
use crate::cell;
use crate::error::refuse;
use crate::input::{Input, Kind, Progress, Stream};
use crate::limits::{FREE_TABLE_BYTES, MAX_EXPANSION, MAX_TEXT_ROWS};
use crate::memory::read_up_to;

/// In order of preference, should two split a row equally well.
const SEPARATORS: [u8; 5] = *b",;\t| ";

#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    separator: u8,
    /// Whether lines end in a lone carriage return, as on old Macs.
    returns_only: bool,
    /// The most numbers that the separator finds in a row.
    pub numbers: usize,
    /// Whether a longer start would tell no more.
    pub saw_enough: bool,
}

impl Dialect {
    /// Judges by the first `len` bytes: the right separator gives the most numbers in a row.
    pub(crate) fn of(input: &Input, len: usize) -> io::Result<Self> {
        let head = read_up_to(&mut Text::open(input, false)?, len)?;
        let returns_only = head.contains(&b'\r') && !head.contains(&b'\n');
        let lines = head
            .iter()
            .filter(|&&byte| matches!(byte, b'\r' | b'\n'))
            .count();
        let saw_enough = head.len() < len || lines > 2 * MAX_TEXT_ROWS;
        let mut best = Self {
            separator: SEPARATORS[0],
            returns_only,
            numbers: 0,
            saw_enough,
        };
        for separator in SEPARATORS.into_iter().filter(|byte| head.contains(byte)) {
            let mut rows = Rows::new(&head[..], separator);
            // A fault is reported when the rows are read for good.
            while let Ok(Some(row)) = rows.next() {
                let numbers = row.cells().filter_map(cell::number).count();
                if numbers > best.numbers {
                    best = Self {
                        separator,
                        numbers,
                        ..best
                    };
                }
            }
        }
        Ok(best)
    }

    pub(crate) fn with_separator(self, separator: u8) -> Self {
        Self { separator, ..self }
    }

    pub(crate) fn rows(self, input: &Input) -> io::Result<(Rows<Text>, Progress)> {
        let text = Text::open(input, self.returns_only)?;
        let progress = text.progress.clone();
        Ok((Rows::new(text, self.separator), progress))
    }
}

/// A table's bytes, with UTF-16 turned into UTF-8.
pub(crate) struct Text {
    decoded: Box<dyn Read>,
    returns_only: bool,
    read: u64,
    progress: Progress,
}

impl Text {
    fn open(input: &Input, returns_only: bool) -> io::Result<Self> {
        let mut stream = input.open()?;
        match stream.kind()? {
            Kind::Text => {}
            Kind::Foreign(what) => refuse!("{what}"),
            _ => refuse!("it is not a table"),
        }
        let progress = stream.progress.clone();
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder
            .encoding(unmarked_utf16(&mut stream)?)
            .bom_override(true);
        let decoded = Box::new(decoder.utf8_passthru(true).strip_bom(true).build(stream));
        Ok(Self {
            decoded,
            returns_only,
            read: 0,
            progress,
        })
    }
}

/// Digits in UTF-16 have a zero in every other byte.
fn unmarked_utf16(stream: &mut Stream) -> io::Result<Option<&'static Encoding>> {
    Ok(match stream.peek(4)?[..] {
        [1..=0x7f, 0, _, 0] => Some(UTF_16LE),
        [0, 1..=0x7f, 0, _] => Some(UTF_16BE),
        _ => None,
    })
}

impl Read for Text {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.decoded.read(buffer)?;
        self.read += count as u64;
        // The decompressor reads ahead, so the ratio so far errs in the file's favour.
        if self.read > FREE_TABLE_BYTES && self.read / MAX_EXPANSION > self.progress.read() {
            refuse!(
                "it unpacks to more than the limit of {MAX_EXPANSION} times its size; if that is right, unpack it first"
            );
        }
        if self.returns_only {
            let returns = buffer[..count].iter_mut().filter(|byte| **byte == b'\r');
            returns.for_each(|byte| *byte = b'\n');
        }
        Ok(count)
    }
}
