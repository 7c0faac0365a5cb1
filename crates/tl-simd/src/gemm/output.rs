//! The rows that a product is written to.

use std::marker::PhantomData;
use std::ops::Range;

use crate::offsets::Offsets;

/// Exclusive access to rows of `cols` values. Unlike a slice, it can be divided by columns.
#[derive(Debug)]
pub struct Output<'a, T> {
    pub(crate) data: *mut T,
    pub(crate) rows: Offsets<'a>,
    pub(crate) cols: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: an `Output` stands for `&mut` access to its values, and to no others.
unsafe impl<T: Send> Send for Output<'_, T> {}

impl<'a, T> Output<'a, T> {
    /// Rows that start at `rows` in `data`, and may overlap. Panics if one lies outside it.
    #[inline]
    pub fn new(data: &'a mut [T], rows: Offsets<'a>, cols: usize) -> Self {
        assert!(rows.span(cols) <= data.len(), "rows outside the output");
        Self {
            data: data.as_mut_ptr(),
            rows,
            cols,
            borrow: PhantomData,
        }
    }

    /// A matrix whose rows lie `stride` apart.
    #[inline]
    pub fn matrix(data: &'a mut [T], rows: usize, cols: usize, stride: usize) -> Self {
        Self::new(data, Offsets::spaced(rows, stride), cols)
    }

    /// The numbers of rows and columns.
    #[inline]
    pub fn size(&self) -> [usize; 2] {
        [self.rows.count(), self.cols]
    }

    /// Borrows a rectangle.
    #[inline]
    pub fn part(&mut self, rows: Range<usize>, cols: Range<usize>) -> Output<'_, T> {
        self.alias(rows, cols)
    }

    /// Borrows the rows with these numbers, which are overwritten.
    #[inline]
    pub fn select_rows<'b>(&'b mut self, rows: &'b mut [usize]) -> Output<'b, T> {
        rows.iter_mut().for_each(|row| *row = self.rows.get(*row));
        Output {
            data: self.data,
            rows: Offsets::table(rows),
            cols: self.cols,
            borrow: PhantomData,
        }
    }

    /// One row.
    #[inline]
    pub fn row(&mut self, row: usize) -> &mut [T] {
        let start = self.rows.get(row);
        if self.cols == 0 {
            return &mut [];
        }
        // SAFETY: every row is in bounds and ours, and `self` stays borrowed.
        unsafe { std::slice::from_raw_parts_mut(self.data.add(start), self.cols) }
    }

    /// All the rows as one slice, if they follow each other without a gap.
    #[inline]
    pub fn as_slice(&mut self) -> Option<&mut [T]> {
        let len = self.rows.count().saturating_mul(self.cols);
        let is_gapless = len > 0 && (self.rows.step()? == self.cols || self.rows.count() == 1);
        // SAFETY: the rows are in bounds and ours, they make up these values, and `self` stays borrowed.
        is_gapless.then(|| unsafe { std::slice::from_raw_parts_mut(self.data, len) })
    }

    /// The columns before `col`, and the others. Panics unless the rows are evenly spaced and don't overlap.
    pub fn split_at_col(self, col: usize) -> [Self; 2] {
        let [rows, cols] = self.size();
        assert!(self.rows.step().is_some_and(|step| step >= cols));
        [self.alias(0..rows, 0..col), self.alias(0..rows, col..cols)]
    }

    /// Divides a matrix into rectangles of at most `height` × `width`, row by row, each with its
    /// first row and column. Panics unless the rows are evenly spaced and don't overlap.
    pub fn grid(self, height: usize, width: usize) -> impl Iterator<Item = ([usize; 2], Self)> {
        let [rows, cols] = self.size();
        assert!(self.rows.step().is_some_and(|step| step >= cols));
        let across = cols.div_ceil(width);
        (0..rows.div_ceil(height) * across).map(move |cell| {
            let (row, col) = (cell / across * height, cell % across * width);
            let (height, width) = (height.min(rows - row), width.min(cols - col));
            ([row, col], self.alias(row..row + height, col..col + width))
        })
    }

    /// Takes away the first `cols` columns. Panics unless the rows are evenly spaced and don't overlap.
    #[inline]
    pub fn split_off_cols(&mut self, cols: usize) -> Self {
        assert!(self.rows.step().is_some_and(|step| step >= self.cols));
        let rows = 0..self.rows.count();
        let first = self.alias(rows.clone(), 0..cols);
        *self = self.alias(rows, cols..self.cols);
        first
    }

    /// A rectangle that doesn't borrow `self`: the caller keeps the two from being used together.
    #[inline]
    fn alias(&self, rows: Range<usize>, cols: Range<usize>) -> Self {
        assert!(cols.start <= cols.end && cols.end <= self.cols);
        let (base, rows) = self.rows.part(rows);
        Self {
            data: self.data.wrapping_add(base).wrapping_add(cols.start),
            rows,
            cols: cols.len(),
            borrow: PhantomData,
        }
    }
}
