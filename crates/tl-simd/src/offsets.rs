//! Lists of positions in a slice. They let one tile serve matrices and convolutions.

use std::ops::Range;

/// Evenly spaced positions, or a table of them. It knows a bound on its largest, so that a kernel
/// can check all of its accesses at once.
#[derive(Clone, Copy, Debug)]
pub struct Offsets<'a> {
    table: Option<&'a [usize]>,
    len: usize,
    step: usize,
    largest: usize,
    ascending: bool,
}

impl<'a> Offsets<'a> {
    /// `0, step, 2 * step, ..`, `len` of them.
    #[inline]
    pub fn spaced(len: usize, step: usize) -> Self {
        Self {
            table: None,
            len,
            step,
            largest: len.saturating_sub(1).saturating_mul(step),
            ascending: true,
        }
    }

    /// The positions in `table`.
    pub fn table(table: &'a [usize]) -> Self {
        let ascending = table.is_sorted();
        let largest = if ascending {
            table.last()
        } else {
            table.iter().max()
        };
        Self {
            table: Some(table),
            len: table.len(),
            step: 0,
            largest: largest.copied().unwrap_or(0),
            ascending,
        }
    }

    /// Some of the positions, and the base that they are now counted from.
    #[inline]
    pub fn part(self, range: Range<usize>) -> (usize, Self) {
        assert!(range.start <= range.end && range.end <= self.len);
        let Some(table) = self.table else {
            let base = range.start.saturating_mul(self.step);
            return (base, Self::spaced(range.len(), self.step));
        };
        let table = &table[range];
        let largest = match self.ascending {
            true => table.last().copied().unwrap_or(0),
            false => table.iter().copied().fold(0, usize::max),
        };
        let part = Self {
            table: Some(table),
            len: table.len(),
            largest,
            ..self
        };
        (0, part)
    }

    /// How many positions there are.
    #[inline]
    pub fn count(self) -> usize {
        self.len
    }

    /// The position at `index`.
    #[inline(always)]
    pub fn get(self, index: usize) -> usize {
        assert!(index < self.len);
        self.table.map_or(index * self.step, |table| table[index])
    }

    #[inline(always)]
    pub(crate) fn as_table(self) -> Option<&'a [usize]> {
        self.table
    }

    #[inline(always)]
    pub(crate) fn step(self) -> Option<usize> {
        self.table.is_none().then_some(self.step)
    }

    /// How long a slice must be to hold `width` values at every position; saturates on overflow.
    #[inline(always)]
    pub(crate) fn span(self, width: usize) -> usize {
        if self.len == 0 || width == 0 {
            0
        } else {
            self.largest.saturating_add(width)
        }
    }
}
