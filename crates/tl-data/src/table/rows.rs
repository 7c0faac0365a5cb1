//! Splitting a table into rows and cells, in bounded memory.
//!
//! This uses the `csv` crate's parser directly, since its `Reader` grows a row without a limit and
//! aborts when memory runs out.

use std::io::{self, BufRead, BufReader, Read};

use csv_core::ReadRecordResult;

use super::quotes::Quotes;
use crate::cell;
use crate::error::refuse;
use crate::limits::{MAX_COLUMNS, MAX_ROW_BYTES};
use crate::memory::make_room;

/// Among pixels, a cell that runs over several lines and holds this many separators has swallowed rows.
const SWALLOWED_SEPARATORS: usize = 16;

pub(crate) struct Rows<R> {
    text: BufReader<R>,
    parser: csv_core::Reader,
    separator: u8,
    has_prose: bool,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    /// Where it starts, counting from 1.
    pub line: u64,
    pub bytes: &'a [u8],
    ends: &'a [usize],
}

impl<'a> Row<'a> {
    pub(crate) fn len(self) -> usize {
        self.ends.len()
    }

    /// Empty past the end of the row.
    #[inline]
    pub(crate) fn cell(self, column: usize) -> &'a [u8] {
        let Some(&end) = self.ends.get(column) else {
            return &[];
        };
        &self.bytes[column.checked_sub(1).map_or(0, |before| self.ends[before])..end]
    }

    pub(crate) fn cells(self) -> impl DoubleEndedIterator<Item = &'a [u8]> + ExactSizeIterator {
        (0..self.len()).map(move |column| self.cell(column))
    }

    /// The number of cells, without blank ones at the end.
    pub(crate) fn width(self) -> usize {
        let last = self.cells().rposition(|cell| !cell::is_blank(cell));
        last.map_or(0, |last| last + 1)
    }
}

impl<R: Read> Rows<R> {
    pub(crate) fn new(text: R, separator: u8) -> Self {
        Self {
            text: BufReader::with_capacity(1 << 16, text),
            parser: csv_core::ReaderBuilder::new().delimiter(separator).build(),
            separator,
            has_prose: false,
            bytes: vec![0; 1 << 12],
            ends: vec![0; 1 << 10],
        }
    }

    /// Lets a cell of several lines hold any text, as long as it is properly quoted.
    pub(crate) fn with_prose(mut self) -> Self {
        self.has_prose = true;
        self
    }

    /// The next row that isn't blank.
    pub(crate) fn next(&mut self) -> io::Result<Option<Row<'_>>> {
        // Blank rows count towards the next one, so that a file of nothing else ends too.
        let mut allowance = MAX_ROW_BYTES;
        while let Some((line, cells)) = self.read_record(&mut allowance)? {
            if self.row(line, cells).width() > 0 {
                return Ok(Some(self.row(line, cells)));
            }
        }
        Ok(None)
    }

    fn row(&self, line: u64, cells: usize) -> Row<'_> {
        let ends = &self.ends[..cells];
        let bytes = &self.bytes[..ends.last().copied().unwrap_or(0)];
        Row { line, bytes, ends }
    }

    /// Fills the buffers, and gives the record's line and its number of cells.
    fn read_record(&mut self, allowance: &mut usize) -> io::Result<Option<(u64, usize)>> {
        let (first_line, mut len, mut cells) = (self.parser.line(), 0, 0);
        let mut quotes = self.has_prose.then_some(Quotes::CellStart);
        loop {
            let input = self.text.fill_buf()?;
            let (result, read, written, ended) =
                (self.parser).read_record(input, &mut self.bytes[len..], &mut self.ends[cells..]);
            let ends_line = input[..read].ends_with(b"\n");
            quotes = quotes.map(|quotes| quotes.after(&input[..read], self.separator));
            self.text.consume(read);
            (len, cells) = (len + written, cells + ended);
            if read > *allowance || cells > MAX_COLUMNS {
                refuse!(
                    "the row at line {first_line} is past the limit of {MAX_COLUMNS} columns or {} MiB",
                    MAX_ROW_BYTES >> 20
                );
            }
            *allowance -= read;
            match result {
                ReadRecordResult::InputEmpty => {}
                ReadRecordResult::OutputFull => grow(&mut self.bytes)?,
                ReadRecordResult::OutputEndsFull => grow(&mut self.ends)?,
                ReadRecordResult::End => return Ok(None),
                ReadRecordResult::Record => {
                    let last_line = self.parser.line() - u64::from(ends_line);
                    let line = self.start_line(last_line, &self.bytes[..len], quotes)?;
                    return Ok(Some((line, self.merge_spaces(cells))));
                }
            }
        }
    }

    fn start_line(&self, last_line: u64, bytes: &[u8], quotes: Option<Quotes>) -> io::Result<u64> {
        if !bytes.contains(&b'\n') {
            return Ok(last_line);
        }
        let count = |wanted| bytes.iter().filter(|&&byte| byte == wanted).count();
        let line = last_line.saturating_sub(count(b'\n') as u64);
        let has_swallowed = match quotes {
            Some(quotes) => !quotes.are_paired(),
            None => count(self.separator) >= SWALLOWED_SEPARATORS,
        };
        if has_swallowed {
            refuse!("line {line} opens a quote that it doesn't close");
        }
        Ok(line)
    }

    /// Any run of spaces is one separator.
    fn merge_spaces(&mut self, cells: usize) -> usize {
        if self.separator != b' ' {
            return cells;
        }
        let (mut kept, mut start) = (0, 0);
        for at in 0..cells {
            if self.ends[at] > start {
                start = self.ends[at];
                self.ends[kept] = start;
                kept += 1;
            }
        }
        kept
    }
}

fn grow<T: Copy + Default>(buffer: &mut Vec<T>) -> io::Result<()> {
    let len = buffer.len();
    make_room(buffer, len)?;
    buffer.resize(2 * len, T::default());
    Ok(())
}
