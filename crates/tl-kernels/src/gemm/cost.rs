//! The cost model of matrix products: a rough count of the cycles that each algorithm takes.

use tl_simd::internal::{Matrix, SPARSE_ROWS};

use crate::machine::{Machine, SMALL_L1};

/// The sizes and layouts of `lhs × rhs`, and where it runs.
#[derive(Clone, Copy, Debug)]
pub(super) struct Problem {
    pub rows: usize,
    pub cols: usize,
    pub depth: usize,
    pub lhs_strides: [usize; 2],
    pub rhs_strides: [usize; 2],
    pub value_bytes: usize,
    pub lanes: usize,
    pub machine: Machine,
    is_transposed: bool,
}

impl Problem {
    #[inline]
    pub fn new<T>(lhs: &Matrix<'_, T>, rhs: &Matrix<'_, T>, machine: Machine) -> Self {
        Self {
            rows: lhs.size[0],
            cols: rhs.size[1],
            depth: lhs.size[1],
            lhs_strides: lhs.strides,
            rhs_strides: rhs.strides,
            value_bytes: size_of::<T>(),
            lanes: machine.vector_bytes / size_of::<T>(),
            machine,
            is_transposed: false,
        }
    }

    /// `rhsᵀ × lhsᵀ`
    #[inline]
    pub fn transposed(&self) -> Self {
        Self {
            rows: self.cols,
            cols: self.rows,
            lhs_strides: [self.rhs_strides[1], self.rhs_strides[0]],
            rhs_strides: [self.lhs_strides[1], self.lhs_strides[0]],
            is_transposed: !self.is_transposed,
            ..*self
        }
    }

    /// `cols` rounded up to whole vectors.
    #[inline]
    pub fn padded(&self, cols: usize) -> usize {
        (cols + self.lanes - 1) & !(self.lanes - 1)
    }

    /// The columns of a full tile: NR.
    pub fn tile_cols(&self) -> usize {
        self.machine.tile_vectors() * self.lanes
    }

    /// Whether a column of `depth` values, `stride` apart, stays in L1.
    #[inline]
    fn column_fits_l1(&self, stride: usize) -> bool {
        let step = stride * self.value_bytes;
        // Steps of a large power of two land in few of the cache's sets.
        let sets_used = 64 >> (step | 4096).trailing_zeros().saturating_sub(6);
        self.depth * step <= SMALL_L1 || self.depth <= 2 * sets_used
    }

    /// Whether the rhs is packed into panels first.
    #[inline]
    pub fn packs_rhs(&self) -> bool {
        let [row_stride, col_stride] = self.rhs_strides;
        // An operand that few tiles read can't repay a copy.
        let copy_pays = self.rows > 12 && !self.column_fits_l1(row_stride);
        col_stride != 1 || self.padded(self.cols) != self.cols || copy_pays
    }

    /// Whether the lhs is column-major, and is transposed into rows first.
    #[inline]
    pub fn packs_lhs(&self) -> bool {
        let [row_stride, col_stride] = self.lhs_strides;
        row_stride == 1 && self.cols > 4 * self.lanes && !self.column_fits_l1(col_stride)
    }

    /// The cycles that tiles take for a rectangle of the output.
    #[inline]
    pub fn tile_cycles(&self, rows: usize, cols: usize) -> f32 {
        let (vectors, costs) = (
            self.padded(cols) as f32 / self.lanes as f32,
            self.machine.costs,
        );
        let (rows, cols) = (rows as f32, cols as f32);
        // Two multiply-adds and two loads a cycle, and four cycles before a sum can be added to.
        let arithmetic = (0.5 * rows * vectors).max(0.56 * rows).max(2.0 * vectors);
        let rhs = match self.rhs_strides {
            _ if !self.packs_rhs() => costs.stream,
            [_, 1] => costs.copy,
            [1, _] => costs.transpose,
            _ => costs.gather,
        };
        let lhs = if self.packs_lhs() {
            costs.transpose
        } else {
            costs.stream
        };
        self.depth as f32 * (arithmetic + rows * lhs + cols * rhs) + rows * vectors
    }

    /// The cycles that dot products take for the whole output, if the layouts allow them.
    #[inline]
    pub fn dot_cycles(&self) -> Option<f32> {
        let vectors = self.padded(self.depth) as f32 / self.lanes as f32;
        // Summing the lanes and storing the result take about four cycles.
        let cycles = self.rows as f32 * self.cols as f32 * (0.6 * vectors + 4.0);
        (self.lhs_strides[1] == 1 && self.rhs_strides[0] == 1).then_some(cycles)
    }

    /// The cycles for a rectangle of the output, when the zeros of the lhs are skipped.
    pub fn sparse_cycles(&self, rows: usize, cols: usize, density: f32) -> f32 {
        let (copies, costs) = (rows.div_ceil(SPARSE_ROWS) * cols, self.machine.costs);
        let rhs = if self.rhs_strides[1] == 1 {
            costs.copy
        } else {
            costs.transpose
        };
        let lhs = if self.lhs_strides[1] == 1 {
            0.0
        } else {
            costs.transpose
        };
        self.machine
            .sparse_cycles(self.lanes, [rows, cols, self.depth], density)
            + self.depth as f32 * (copies as f32 * rhs + rows as f32 * lhs)
    }

    /// The `[height, width]` of about `tasks` rectangles that cover the output soonest, and the
    /// cycles that the busiest thread then takes, given the `cycles` of one rectangle.
    pub fn divide(&self, tasks: usize, cycles: &dyn Fn(usize, usize) -> f32) -> ([usize; 2], f32) {
        if tasks == 1 {
            return ([self.rows, self.cols], cycles(self.rows, self.cols));
        }
        let threads = self.machine.threads.min(tasks);
        let candidate = |across: usize| {
            let height = self.rows.div_ceil(tasks / across).next_multiple_of(4);
            let width = self
                .cols
                .div_ceil(across)
                .next_multiple_of(self.tile_cols());
            let size = [height.min(self.rows), width.min(self.cols)];
            let cells = self.rows.div_ceil(height) * self.cols.div_ceil(width);
            let each = cells.div_ceil(threads);
            (
                size,
                each as f32 * cycles(size[0], size[1]) + self.coherence_cycles(size, each),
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
    fn coherence_cycles(&self, [height, width]: [usize; 2], count: usize) -> f32 {
        if self.is_transposed {
            return self.transposed().coherence_cycles([width, height], count);
        }
        let cols = self.cols.min(count * width) as f32;
        let rows = self
            .rows
            .min(count.div_ceil(self.cols.div_ceil(width)) * height) as f32;
        let (depth, is_weight_gradient) = (self.depth as f32, self.lhs_strides[0] == 1);
        let (read, updated) = match is_weight_gradient {
            true => (depth * (rows + cols), rows * (self.cols as f32 - cols)),
            false => (depth * rows, depth * cols),
        };
        // A line that the other core writes again makes the trip three times.
        (read + 3.0 * updated) * self.machine.costs.shared_byte * self.value_bytes as f32
    }
}
