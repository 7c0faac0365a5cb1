//! Cutting an array with channels into matrices, in which each column or each row has one channel.
//!
//! Such a column or row is a line. The cut depends on the shape alone, so sums over tiles do too.

use std::ops::Range;

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{MapInput, centered_column_sums, centered_sums};

use crate::Result;
use crate::parallel::task_count;

/// A tile has about this many values, so that a second pass over it finds them in cache.
const TILE_VALUES: usize = 8192;
/// Shorter rows don't repay the set-up of a vector loop.
const LONG_ROW: usize = 128;

/// The tiles of an array of `[sets, outer, channels, inner]`.
pub(super) struct Tiling {
    sets: usize,
    channels: usize,
    inner: usize,
    /// Whether the lines are columns. A row then holds all channels, perhaps several times.
    by_columns: bool,
    cols: usize,
    /// No tile crosses from one segment to the next. A segment is a set, or by rows one `outer` index.
    segment_len: usize,
    segments_per_set: usize,
    tile_len: usize,
}

/// A matrix in the array.
pub(super) struct Tile {
    pub values: Range<usize>,
    pub cols: usize,
    /// Its part of the result of [`Tiling::spread`].
    lines: Range<usize>,
    by_columns: bool,
}

impl Tiling {
    pub fn new([sets, outer, channels, inner]: [usize; 4]) -> Self {
        let (period, by_columns) = (
            channels * inner,
            inner == 1 || (inner < LONG_ROW / 2 && outer >= 8),
        );
        let (cols, segment_len, segments_per_set, least_rows) = match by_columns {
            true => {
                let repeats = LONG_ROW
                    .div_ceil(period.max(1))
                    .next_power_of_two()
                    .min(outer / 16)
                    .max(1);
                // Each tile leaves two sums per column, which many rows have to repay.
                (
                    period * repeats,
                    outer * period,
                    1,
                    (outer / 4).clamp(8, 32),
                )
            }
            false => (inner, period, outer, 1),
        };
        let tile_len = (TILE_VALUES / cols.max(1)).clamp(least_rows, 256) * cols;
        Self {
            sets,
            channels,
            inner,
            by_columns,
            cols,
            segment_len,
            segments_per_set,
            tile_len,
        }
    }

    /// A value for each line of each set. `fill` writes a set's value for each channel.
    pub fn spread<T: Float>(&self, fill: &dyn Fn(usize, &mut [T])) -> Result<Block<T>> {
        let (mut values, (width, period)) = (Block::new(self.sets * self.lines())?, self.widths());
        for (set, values) in values.chunks_exact_mut(self.lines().max(1)).enumerate() {
            fill(set, &mut values[..self.channels]);
            if width > 1 {
                for channel in (0..self.channels).rev() {
                    let value = values[channel];
                    values[channel * width..][..width].fill(value);
                }
            }
            (period..values.len())
                .step_by(period)
                .for_each(|start| values.copy_within(..period, start));
        }
        Ok(values)
    }

    /// Calls `f` on each tile and its part of `output`. A value costs about `cycles`.
    pub fn for_each<T: Float>(
        &self,
        output: &mut [T],
        cycles: usize,
        f: &(dyn Fn(&Tile, &mut [T]) + Sync),
    ) {
        self.run(output, &mut [], cycles, &|tile, output, _| f(tile, output));
    }

    /// Two sums for each set and channel. `f` writes [those of a tile](Tile::sums), and may also
    /// write the tile's part of `output`, unless that is empty.
    pub fn sums<T: Float>(
        &self,
        output: &mut [T],
        cycles: usize,
        f: Visit<'_, T>,
    ) -> Result<[Block<f64>; 2]> {
        let mut partials = Block::<T>::new(self.count() * self.sums_per_tile())?;
        self.run(output, &mut partials, cycles, f);

        let mut totals = [
            Block::zeroed(self.sets * self.lines())?,
            Block::zeroed(self.sets * self.lines())?,
        ];
        for (index, sums) in partials
            .chunks_exact(self.sums_per_tile().max(1))
            .enumerate()
        {
            let lines = self.tile(index).lines;
            for (totals, sums) in totals.iter_mut().zip(sums.chunks(lines.len())) {
                totals[lines.clone()]
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(total, sum)| *total += sum.widened());
            }
        }
        let [firsts, seconds] = totals;
        Ok([self.by_channel(firsts)?, self.by_channel(seconds)?])
    }

    /// Adds up the lines of each channel.
    fn by_channel(&self, sums: Block<f64>) -> Result<Block<f64>> {
        if self.lines() == self.channels {
            return Ok(sums);
        }
        let (mut totals, (width, period)) = (
            Block::<f64>::zeroed(self.sets * self.channels)?,
            self.widths(),
        );
        for (totals, sums) in totals
            .chunks_exact_mut(self.channels)
            .zip(sums.chunks(self.lines().max(1)))
        {
            for sums in sums.chunks_exact(period) {
                for (total, lines) in totals.iter_mut().zip(sums.chunks_exact(width)) {
                    *total += lines.iter().sum::<f64>();
                }
            }
        }
        Ok(totals)
    }

    fn run<T: Float>(
        &self,
        mut output: &mut [T],
        mut sums: &mut [T],
        cycles: usize,
        f: Visit<'_, T>,
    ) {
        let (count, has_output) = (self.count(), !output.is_empty());
        let sums_each = if sums.is_empty() {
            0
        } else {
            self.sums_per_tile()
        };
        let len = self.sets * self.segments_per_set * self.segment_len;
        let share = count
            .div_ceil(task_count(len.saturating_mul(cycles)))
            .max(1);
        let tasks = (0..count).step_by(share).map(|first| {
            let tiles = first..count.min(first + share);
            let len = self.tile(tiles.end - 1).values.end - self.tile(first).values.start;
            let output = output.split_off_mut(..len).unwrap_or_default();
            (
                sums.split_off_mut(..tiles.len() * sums_each)
                    .unwrap_or_default(),
                output,
                tiles,
            )
        });
        tl_par::for_each(tasks, |(sums, mut output, tiles)| {
            for (i, tile) in tiles.map(|index| self.tile(index)).enumerate() {
                let len = if has_output { tile.values.len() } else { 0 };
                let output = output.split_off_mut(..len).unwrap_or_default();
                f(&tile, output, &mut sums[i * sums_each..][..sums_each]);
            }
        });
    }

    /// The lines of a set.
    fn lines(&self) -> usize {
        if self.by_columns {
            self.cols
        } else {
            self.channels
        }
    }

    /// How many lines in a row belong to one channel, and after how many the channels repeat.
    fn widths(&self) -> (usize, usize) {
        let width = if self.by_columns { self.inner } else { 1 };
        (width, width * self.channels)
    }

    fn sums_per_tile(&self) -> usize {
        2 * if self.by_columns {
            self.cols
        } else {
            self.channels.min(self.tile_len / self.cols.max(1))
        }
    }

    /// The values of a segment that fill whole rows. The rest are a tile with shorter rows.
    fn body_len(&self) -> usize {
        self.segment_len - self.segment_len % self.cols
    }

    fn tiles_per_segment(&self) -> usize {
        self.body_len().div_ceil(self.tile_len) + usize::from(self.body_len() < self.segment_len)
    }

    fn count(&self) -> usize {
        match self.segment_len {
            0 => 0,
            _ => self.sets * self.segments_per_set * self.tiles_per_segment(),
        }
    }

    fn tile(&self, index: usize) -> Tile {
        let (body_len, tiles) = (self.body_len(), self.tiles_per_segment());
        let (segment, start) = (index / tiles, index % tiles * self.tile_len);
        let (start, end, cols) = match start < body_len {
            true => (start, body_len.min(start + self.tile_len), self.cols),
            false => (body_len, self.segment_len, self.channels * self.inner),
        };
        let (first_value, first_line) = (
            segment * self.segment_len,
            segment / self.segments_per_set * self.lines(),
        );
        let lines = if self.by_columns {
            0..cols
        } else {
            start / cols..end / cols
        };
        Tile {
            values: first_value + start..first_value + end,
            cols,
            lines: first_line + lines.start..first_line + lines.end,
            by_columns: self.by_columns,
        }
    }
}

/// Takes a tile, its part of the output, and room for its sums.
type Visit<'a, T> = &'a (dyn Fn(&Tile, &mut [T], &mut [T]) + Sync);

impl Tile {
    /// Its part of an array like the input, as the operand of a map.
    pub fn of<'a, T>(&self, array: &'a [T]) -> MapInput<'a, T> {
        MapInput::Slice(&array[self.values.clone()])
    }

    /// Its part of [spread](Tiling::spread) values, as the operand of a map.
    pub fn per_line<'a, T>(&self, spread: &'a [T]) -> MapInput<'a, T> {
        match self.by_columns {
            true => MapInput::Rows(&spread[self.lines.clone()], 0),
            false => MapInput::PerRow(&spread[self.lines.clone()], 1),
        }
    }

    /// Writes each line's `Σ u`, and then each line's `Σ u (x − center)`, where `u` is the tile's
    /// `weights`, or else `x − center`.
    pub fn sums<T: Float>(
        &self,
        input: &[T],
        weights: Option<&[T]>,
        centers: &[T],
        sums: &mut [T],
    ) {
        let (x, centers) = (&input[self.values.clone()], &centers[self.lines.clone()]);
        if self.by_columns {
            return centered_column_sums(x, weights, centers, &mut sums[..2 * self.cols]);
        }
        for (row, (x, &center)) in x.chunks_exact(self.cols).zip(centers).enumerate() {
            let weights = weights.map(|weights| &weights[row * self.cols..]);
            [sums[row], sums[centers.len() + row]] = centered_sums(x, weights, center);
        }
    }
}
