//! Telling titles and the header from the rows of images.

use std::io::{self, Read};

use super::rows::{Row, Rows};
use crate::cell;
use crate::error::refuse;
use crate::limits::MAX_TEXT_ROWS;

/// So many rows of numbers vote on the width, so that a damaged one is the one blamed.
const VOTERS: usize = 16;
/// A row that counts up through fewer cells than this may well be an image.
const SURE_COUNT: usize = 16;
/// No row of pixels counts up through more cells than this.
const BYTE_VALUES: usize = 256;

/// What sorts of cell a row has.
pub(super) struct Profile {
    line: u64,
    len: usize,
    /// The first and one past the last cell that isn't blank.
    start: usize,
    width: usize,
    numbers: usize,
    words: usize,
    /// The longest run of cells that count up from 0 or 1, as pandas names columns.
    counted: usize,
    /// How many cells differ from the one before.
    changes: usize,
    /// As NumPy and ARFF write them.
    pub is_comment: bool,
}

impl Profile {
    pub(super) fn of(row: Row) -> Self {
        let (mut numbers, mut words, mut counted) = (0, 0, 0);
        let (mut run, mut previous) = (0, None);
        for cell in row.cells() {
            let number = cell::number(cell);
            run = match number {
                Some(number) if run > 0 && previous == Some(number - 1.0) => run + 1,
                Some(0.0 | 1.0) => 1,
                _ => 0,
            };
            (counted, previous) = (counted.max(run), number);
            // A missing value stands for a number, so a row of them is an error and no header.
            let is_value = number.is_some() || cell::is_missing(cell);
            numbers += usize::from(is_value);
            words += usize::from(!is_value && !cell::is_blank(cell));
        }
        Self {
            line: row.line,
            len: row.len(),
            start: row.cells().take_while(|cell| cell::is_blank(cell)).count(),
            width: row.width(),
            numbers,
            words,
            counted,
            changes: (1..row.len())
                .filter(|&at| row.cell(at) != row.cell(at - 1))
                .count(),
            // Alone, these signs may be labels.
            is_comment: matches!(row.cell(0), [b'#' | b'%' | b'@', _, ..]),
        }
    }

    fn is_numbers(&self) -> bool {
        self.numbers > self.words.max(1)
    }

    /// Whether it is a few words, or a lone value such as a year, in a table `width` wide.
    fn is_title(&self, width: usize) -> bool {
        let filled = self.numbers + self.words;
        filled == 1 || (2 * filled <= width && self.numbers <= 3 * self.words)
    }

    pub(super) fn is_remark(&self, width: usize) -> bool {
        match self.is_comment {
            true => 2 * (self.numbers + self.words) <= width,
            false => self.numbers == 0 && self.is_title(width),
        }
    }

    fn counts_up(&self) -> bool {
        self.counted > 2 && self.counted + 2 >= self.numbers + self.words
    }
}

/// Where the images of a table start, and how wide they are.
pub(super) struct Outline {
    /// How many rows, not counting blank ones, come before the first image.
    pub skipped_rows: usize,
    /// Which of those names the columns.
    pub header_row: Option<usize>,
    /// The lines of the others.
    pub title_lines: Vec<u64>,
    /// Columns before this one are blank.
    pub start: usize,
    pub width: usize,
    /// R leaves the column of row names out of the header.
    pub header_lacks_index: bool,
}

impl Outline {
    pub(super) fn of(mut rows: Rows<impl Read>, has_header: Option<bool>) -> io::Result<Self> {
        let (mut profiles, mut widths) = (Vec::new(), Vec::new());
        while widths.len() < VOTERS && profiles.len() < MAX_TEXT_ROWS {
            let Some(row) = rows.next()? else { break };
            let profile = Profile::of(row);
            widths.extend((profile.is_numbers() && !profile.is_comment).then_some(profile.width));
            profiles.push(profile);
        }
        let votes = |&width: &usize| (widths.iter().filter(|&&own| own == width).count(), width);
        let Some(mut width) = widths.iter().copied().max_by_key(votes) else {
            refuse!(
                "it has no rows of pixels: expected numbers separated by commas, semicolons, tabs, bars or spaces"
            );
        };
        let (skipped_rows, header_row) = find_header(&profiles, width, has_header)?;
        let (above, images) = profiles.split_at(skipped_rows);
        if images.is_empty() {
            refuse!("it has a header, but no rows of pixels");
        }
        let mut start = images.iter().map(|row| row.start).min().unwrap_or(0);
        let mut header_lacks_index = false;
        if let Some(header) = header_row.map(|row| &above[row]) {
            header_lacks_index = header.len + 1 == width && header.start == 0;
            if header.len + 1 < width || (header.width > width && images[0].len < header.width) {
                refuse!(
                    "line {} names {} columns, but line {} has {} values",
                    header.line,
                    header.width,
                    images
                        .iter()
                        .find(|row| row.width == width)
                        .unwrap_or(&images[0])
                        .line,
                    width
                );
            }
            (start, width) = (start.min(header.start), width.max(header.width));
        }
        let titles = above
            .iter()
            .enumerate()
            .filter(|&(row, _)| Some(row) != header_row);
        Ok(Self {
            skipped_rows,
            header_row,
            title_lines: titles.map(|(_, title)| title.line).collect(),
            start: start.min(width - 1),
            width,
            header_lacks_index,
        })
    }
}

/// The number of rows above the images, and which of them is the header.
fn find_header(
    rows: &[Profile],
    width: usize,
    has_header: Option<bool>,
) -> io::Result<(usize, Option<usize>)> {
    let mut header = None;
    for (at, row) in rows.iter().enumerate() {
        // In a narrow table, a title can have as many cells as half a row.
        let is_short = row.width + 1 < width && row.words >= row.numbers;
        let is_title = header.is_none() && (row.is_title(width) || is_short);
        if is_title || (row.is_comment && row.is_remark(width)) {
            continue;
        }
        let is_header = match has_header {
            Some(has_header) => has_header && header.is_none(),
            None if row.words > row.numbers => !row.is_title(width),
            None => header.is_none() && is_numbered_header(row, rows.get(at + 1))?,
        };
        if !is_header {
            return Ok((at, header));
        }
        // Of two rows of words, the one that repeats itself gives units or groups.
        if header.is_none_or(|above: usize| rows[above].changes <= row.changes) {
            header = Some(at);
        }
    }
    Ok((rows.len(), header))
}

fn is_numbered_header(row: &Profile, next: Option<&Profile>) -> io::Result<bool> {
    if !row.counts_up() {
        return Ok(false);
    }
    let stands_out = next.is_some_and(|next| !next.counts_up());
    let has_name = next.is_some_and(|next| row.words > next.words || row.start > next.start);
    if row.counted > BYTE_VALUES || has_name || (stands_out && row.counted >= SURE_COUNT) {
        return Ok(true);
    }
    refuse!(
        "line {} counts up, so it may number the columns or be an image; set `LoadOptions::header`",
        row.line
    )
}
