//! Choosing how to compute a matrix product, from a rough count of the cycles that each way takes.

use tl_simd::Float;
use tl_simd::internal::{Matrix, SPARSE_ROWS, lanes, panel_width, sparse_cycles};

/// Cycles to pack one value: by vector copies, by transposing, and one by one.
const COPY: f32 = 0.15;
const TRANSPOSE: f32 = 0.35;
const GATHER: f32 = 1.5;

/// Cycles to stream one value of a factor that is read in place.
const STREAM: f32 = 0.04;

/// Cycles per byte that another core may have written. It costs thrice if that core writes it again.
const SHARED_BYTE: f32 = 0.05;

/// A strided factor up to this many bytes is read in place: the caches hold it however it lies.
const SMALL_BYTES: usize = 32 << 10;

/// The sizes and layouts of `left × right`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shape {
    pub rows: usize,
    pub cols: usize,
    pub depth: usize,
    left_strides: [usize; 2],
    right_strides: [usize; 2],
    value_bytes: usize,
    lanes: usize,
    is_swapped: bool,
}

impl Shape {
    pub fn of<T: Float>(left: &Matrix<'_, T>, right: &Matrix<'_, T>) -> Self {
        Self {
            rows: left.size[0],
            cols: right.size[1],
            depth: left.size[1],
            left_strides: left.strides,
            right_strides: right.strides,
            value_bytes: size_of::<T>(),
            lanes: lanes::<T>(),
            is_swapped: false,
        }
    }

    /// The shape of `rightᵀ × leftᵀ`.
    pub fn swapped(self) -> Self {
        Self {
            rows: self.cols,
            cols: self.rows,
            left_strides: [self.right_strides[1], self.right_strides[0]],
            right_strides: [self.left_strides[1], self.left_strides[0]],
            is_swapped: !self.is_swapped,
            ..self
        }
    }

    /// `cols` rounded up to whole vectors.
    pub fn padded(&self, cols: usize) -> usize {
        (cols + self.lanes - 1) & !(self.lanes - 1)
    }

    /// Whether a walk down the depth, `stride` values at a step, stays in the first-level cache.
    fn walks_in_cache(&self, stride: usize) -> bool {
        let step = stride * self.value_bytes;
        // Steps of a large power of two land in few of the cache's sets.
        let sets_used = 64 >> (step | 4096).trailing_zeros().saturating_sub(6);
        self.depth * step <= SMALL_BYTES || self.depth <= 2 * sets_used
    }

    /// Whether the right factor is copied into panels first.
    pub fn packs_right(&self) -> bool {
        let [row_stride, col_stride] = self.right_strides;
        // A factor that few tiles read can't repay a copy.
        let copy_pays = self.rows > 12 && !self.walks_in_cache(row_stride);
        col_stride != 1 || self.padded(self.cols) != self.cols || copy_pays
    }

    /// Whether the left factor has contiguous columns, and is copied into rows first.
    pub fn packs_left(&self) -> bool {
        let [row_stride, col_stride] = self.left_strides;
        row_stride == 1 && self.cols > 4 * self.lanes && !self.walks_in_cache(col_stride)
    }

    /// The cycles that tiles take for a rectangle of the output.
    pub fn tile_cycles(&self, rows: usize, cols: usize) -> f32 {
        let vectors = self.padded(cols) as f32 / self.lanes as f32;
        let (rows, cols) = (rows as f32, cols as f32);
        // Two multiply-adds and two loads a cycle, and four cycles before a sum can be added to.
        let arithmetic = (0.5 * rows * vectors).max(0.56 * rows).max(2.0 * vectors);
        let right = match self.right_strides {
            _ if !self.packs_right() => STREAM,
            [_, 1] => COPY,
            [1, _] => TRANSPOSE,
            _ => GATHER,
        };
        let left = if self.packs_left() { TRANSPOSE } else { STREAM };
        self.depth as f32 * (arithmetic + rows * left + cols * right) + rows * vectors
    }

    /// The cycles that dot products take for the whole output, if the layouts allow them.
    pub fn dot_cycles(&self) -> Option<f32> {
        let vectors = self.padded(self.depth) as f32 / self.lanes as f32;
        // Summing the lanes and storing the result take about four cycles.
        let cycles = self.rows as f32 * self.cols as f32 * (0.6 * vectors + 4.0);
        (self.left_strides[1] == 1 && self.right_strides[0] == 1).then_some(cycles)
    }

    /// The cycles for a rectangle of the output, when the zeros of the left factor are skipped.
    pub fn sparse_cycles<T: Float>(&self, rows: usize, cols: usize, density: f32) -> f32 {
        let copies = rows.div_ceil(SPARSE_ROWS) * cols;
        let right = if self.right_strides[1] == 1 {
            COPY
        } else {
            TRANSPOSE
        };
        let left = if self.left_strides[1] == 1 {
            0.0
        } else {
            TRANSPOSE
        };
        sparse_cycles::<T>([rows, cols], self.depth, density)
            + self.depth as f32 * (copies as f32 * right + rows as f32 * left)
    }

    /// [`divide_by`](Self::divide_by) for tiles.
    pub fn divide<T: Float>(&self, tasks: usize) -> ([usize; 2], f32) {
        self.divide_by::<T>(tasks, |rows, cols| self.tile_cycles(rows, cols))
    }

    /// The `[height, width]` of about `tasks` rectangles that cover the output soonest, and the
    /// cycles that the busiest thread then takes, given the `cycles` of one rectangle.
    pub fn divide_by<T: Float>(
        &self,
        tasks: usize,
        cycles: impl Fn(usize, usize) -> f32,
    ) -> ([usize; 2], f32) {
        if tasks == 1 {
            return ([self.rows, self.cols], cycles(self.rows, self.cols));
        }
        let (threads, panel) = (tl_par::num_threads().min(tasks), panel_width::<T>());
        let candidate = |across: usize| {
            let height = self.rows.div_ceil(tasks / across).next_multiple_of(4);
            let width = self.cols.div_ceil(across).next_multiple_of(panel);
            let size = [height.min(self.rows), width.min(self.cols)];
            let cells = self.rows.div_ceil(height) * self.cols.div_ceil(width);
            let each = cells.div_ceil(threads);
            (
                size,
                each as f32 * cycles(size[0], size[1]) + self.traffic(size, each),
            )
        };
        let others = (2..=tasks).filter(|&across| tasks.is_multiple_of(across));
        others.map(candidate).fold(
            candidate(1),
            |best, next| if next.1 < best.1 { next } else { best },
        )
    }

    /// The cycles that a thread waits for other cores' data, if it takes `count` rectangles of `size`.
    ///
    /// An optimizer gives each thread a run of a weight's rows. So the forward pass does best to
    /// divide a weight the same way, and its gradient too.
    fn traffic(&self, [height, width]: [usize; 2], count: usize) -> f32 {
        if self.is_swapped {
            return self.swapped().traffic([width, height], count);
        }
        let cols = self.cols.min(count * width) as f32;
        let rows = self
            .rows
            .min(count.div_ceil(self.cols.div_ceil(width)) * height) as f32;
        let (depth, is_weight_gradient) = (self.depth as f32, self.left_strides[0] == 1);
        let (read, updated) = match is_weight_gradient {
            true => (depth * (rows + cols), rows * (self.cols as f32 - cols)),
            false => (depth * rows, depth * cols),
        };
        (read + 3.0 * updated) * SHARED_BYTE * self.value_bytes as f32
    }
}

/// The size of nearly equal parts of `len`, about `most` at most and a multiple of `unit`.
pub(super) fn even_part(len: usize, most: usize, unit: usize) -> usize {
    if len <= most {
        return len;
    }
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit)
}

/// The start and length of each part of `len`.
pub(super) fn parts(len: usize, size: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = std::iter::successors(Some(0), move |start| Some(start + size));
    starts
        .take_while(move |&start| start < len)
        .map(move |start| (start, size.min(len - start)))
}
