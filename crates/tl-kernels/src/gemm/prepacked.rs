//! Products with an rhs that was packed whole, and is read once from start to end.
//!
//! In inference the weights rarely stay in L2 from one call to the next, so each block is fetched
//! while the one before it is multiplied.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{
    Lhs, Matrix, Output, Rhs, TileEpilogue, matmul_tiles, pack, panel_vectors,
};

use crate::Result;
use crate::epilogue::Epilogue;
use crate::machine::{Machine, SMALL_L1};
use crate::parallel::{even_part, parts};

/// The rows that pass over a block while it is in cache. A multiple of every tile's height.
const MC: usize = 96;

/// With this many rows each, threads do better to read all of the weights than each other's rows, which
/// then stay on one core from layer to layer.
const OWN_ROWS: usize = 24;

/// An rhs in panels, for products with any number of rows, on any number of threads.
pub struct PackedMatrix<T> {
    values: Block<T>,
    size: [usize; 2],
}

impl<T: Float> PackedMatrix<T> {
    /// Packs `rhs`, which isn't empty.
    pub fn new(rhs: Matrix<'_, T>) -> Result<Self> {
        let ([depth, cols], lanes) = (rhs.size, Machine::current().vector_bytes / size_of::<T>());
        let mut values = Block::new(depth.saturating_mul(cols.next_multiple_of(lanes)))?;
        pack(rhs, &mut values);
        Ok(Self {
            values,
            size: rhs.size,
        })
    }

    /// Writes `epilogue(lhs × self)` to the row-major `output`.
    pub fn multiply(&self, lhs: Matrix<'_, T>, epilogue: Epilogue<'_, T>, output: &mut [T]) {
        let (machine, [rows, depth], cols) = (Machine::current(), lhs.size, self.size[1]);
        assert_eq!(depth, self.size[0]);
        let vectors = (cols * size_of::<T>()).div_ceil(machine.vector_bytes);
        // Even one row has to wait for the weights.
        let tasks = machine.tasks((rows.max(8) * vectors).saturating_mul(depth / 2 + 1));
        let [height, width] = divide(&machine, [rows, cols], tasks, size_of::<T>());
        let (in_tile, after) = epilogue.split();
        let cells = output
            .chunks_mut(height * cols)
            .enumerate()
            .flat_map(|(band, values)| {
                let mut rest = Output::matrix(values, values.len() / cols, cols, cols);
                let strips = machine.strips::<T>(cols, width);
                strips.map(move |(col, width)| ([band * height, col], rest.split_off_cols(width)))
            });
        let run = |([first, col], mut cell): ([usize; 2], Output<'_, T>)| {
            let [rows, cols] = cell.size();
            for (row, rows) in parts(rows, even_part(rows, MC, 6)) {
                let (lhs, output) = (
                    lhs.part([first + row, 0], [rows, depth]),
                    &mut cell.part(row..row + rows, 0..cols),
                );
                multiply_packed(
                    &machine,
                    &lhs.into(),
                    &self.values[col * depth..],
                    in_tile.at([0, col]),
                    output,
                );
                after.apply([first + row, col], output);
            }
        };
        match tasks {
            1 => cells.for_each(run),
            _ => tl_par::for_each(cells, run),
        }
    }
}

/// The `[height, width]` of `tasks` rectangles. Threads divide one operand, and all read the other.
fn divide(
    machine: &Machine,
    [rows, cols]: [usize; 2],
    tasks: usize,
    value_bytes: usize,
) -> [usize; 2] {
    let panels = (cols * value_bytes).div_ceil(machine.tile_vectors() * machine.vector_bytes);
    let across = if rows < cols.min(OWN_ROWS * machine.cores) && panels >= machine.cores {
        tasks.min(panels / machine.cores * machine.cores)
    } else {
        1
    };
    [
        rows.div_ceil(tasks / across).next_multiple_of(2).max(1),
        cols.div_ceil(across),
    ]
}

/// `output = epilogue(lhs × rhs)`, on one thread. `rhs` starts with the output's columns, from `pack`.
pub(crate) fn multiply_packed<T: Float>(
    machine: &Machine,
    lhs: &Lhs<'_, T>,
    rhs: &[T],
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
) {
    let ([rows, cols], depth) = (output.size(), lhs.depth.count());
    let lanes = machine.vector_bytes / size_of::<T>();
    // A KC×NR block stays in L1, which leaves that cache's line buffers to the prefetches.
    let fitting = SMALL_L1 / (machine.tile_vectors() * machine.vector_bytes);
    // The blocks' sums are added one after another, so very many would lose accuracy.
    let kc = even_part(depth, fitting.max(depth.isqrt()), 8);
    let mut col = 0;
    while col < cols {
        let width = lanes * panel_vectors(machine.registers, (cols - col).div_ceil(lanes));
        let output = &mut output.part(0..rows, col..cols.min(col + width));
        for (k, len) in parts(depth, kc) {
            let (base, offsets) = lhs.depth.part(k..k + len);
            let lhs = Lhs {
                data: &lhs.data[base..],
                rows: lhs.rows,
                depth: offsets,
            };
            let block = Rhs::Streamed(&rhs[col * depth + k * width..]);
            matmul_tiles(
                &lhs,
                block,
                epilogue.at([0, col]).within(k..k + len, depth),
                output,
            );
        }
        col += width;
    }
}
