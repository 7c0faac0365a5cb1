//! Cutting a batch of images into pieces of work.

use std::ops::Range;

use crate::parallel::task_count;

/// Some whole samples, or some rows of one.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub samples: Range<usize>,
    pub rows: Range<usize>,
}

impl Piece {
    /// The rows of all its samples together.
    pub fn row_count(&self) -> usize {
        self.samples.len() * self.rows.len()
    }
}

/// A batch cut into nearly equal pieces, in the order of memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pieces {
    batch: usize,
    rows: usize,
    /// The most samples in a piece.
    pub samples_each: usize,
    /// The most rows of a sample in a piece.
    pub rows_each: usize,
}

impl Pieces {
    /// Pieces of at most `most_rows` rows, or of one, out of `batch` samples of `rows` rows.
    pub fn new(batch: usize, rows: usize, most_rows: usize) -> Self {
        let even = |len: usize, most: usize| len.div_ceil(len.div_ceil(most.max(1)).max(1)).max(1);
        Self {
            batch,
            rows,
            samples_each: even(batch, most_rows / rows),
            rows_each: even(rows, most_rows),
        }
    }

    /// Like [`new`](Self::new), but also enough of them to share `cycles` of work between the
    /// threads. The result must not depend on the cut.
    pub fn for_threads(batch: usize, rows: usize, most_rows: usize, cycles: usize) -> Self {
        let share = (batch * rows).div_ceil(task_count(cycles));
        Self::new(batch, rows, most_rows.min(share))
    }

    /// The same, with the rows of a sample cut at multiples of `unit`.
    pub fn aligned(self, unit: usize) -> Self {
        Self {
            rows_each: self.rows_each.next_multiple_of(unit).min(self.rows),
            ..self
        }
    }

    pub fn count(&self) -> usize {
        self.batch.div_ceil(self.samples_each) * self.rows.div_ceil(self.rows_each)
    }

    pub fn get(&self, index: usize) -> Piece {
        let bands = self.rows.div_ceil(self.rows_each);
        let (sample, row) = (
            index / bands * self.samples_each,
            index % bands * self.rows_each,
        );
        Piece {
            samples: sample..self.batch.min(sample + self.samples_each),
            rows: row..self.rows.min(row + self.rows_each),
        }
    }

    /// The pieces that fall to one of `shares` consecutive runs.
    pub fn share(self, share: usize, shares: usize) -> impl Iterator<Item = Piece> {
        let count = self.count();
        (share * count / shares..(share + 1) * count / shares).map(move |index| self.get(index))
    }

    /// Each piece with its part of `values`, which holds `row_len` values for every row.
    pub fn split<T>(
        self,
        mut values: &mut [T],
        row_len: usize,
    ) -> impl Iterator<Item = (Piece, &mut [T])> {
        self.share(0, 1).map(move |piece| {
            let (part, rest) =
                std::mem::take(&mut values).split_at_mut(piece.row_count() * row_len);
            values = rest;
            (piece, part)
        })
    }

    /// How many threads can have a piece at once.
    pub fn threads(&self) -> usize {
        tl_par::num_threads().min(self.count()).max(1)
    }
}
