//! The macro-kernel: checks a product's bounds, then loops over panels of columns and groups of rows.

use super::pack::panel_vectors;
use super::prefetch::Prefetcher;
use super::tile::{AHEAD_BYTES, Panel, Store, cover};
use super::{Addend, Lhs, Output, Rhs, TileEpilogue};
use crate::Float;
use crate::offsets::Offsets;
use crate::vectors::Vectors;

/// Rows that share each panel while it is in cache. A multiple of every tile's height.
const ROW_GROUP: usize = 48;

/// A longer depth is summed in pieces, which keeps the rounding error small.
const LONGEST_CHAIN: usize = 4608;
const CHAIN_PIECE: usize = 512;

/// The sums in a 6×2 tile, for a guess at how many tiles will run.
const TYPICAL_TILE_VECTORS: usize = 12;

/// A matrix that spans no more than this is taken to be in L2, and isn't prefetched.
const CACHED_BYTES: usize = 256 << 10;

dispatch! {
    /// `output = epilogue(lhs × rhs)`. Panics if the sizes disagree or a slice is too short.
    pub fn matmul_tiles(
        lhs: &Lhs<'_, T>,
        rhs: Rhs<'_, T>,
        epilogue: TileEpilogue<'_, T>,
        output: &mut Output<'_, T>,
    ) = matmul_tiles_on;
}

dispatch! {
    /// Like [`matmul_tiles`], but column `c` has an lhs of its own, which starts `c` values
    /// further on: a depthwise convolution. `lhs` is read up to a whole number of vectors.
    pub fn matmul_depthwise(
        lhs: &Lhs<'_, T>,
        rhs: Rhs<'_, T>,
        epilogue: TileEpilogue<'_, T>,
        output: &mut Output<'_, T>,
    ) = matmul_depthwise_on;
}

#[inline(always)]
fn matmul_tiles_on<T: Float, V: Vectors<T>>(
    v: V,
    lhs: &Lhs<'_, T>,
    rhs: Rhs<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
) {
    product::<T, V, false>(v, lhs, rhs, epilogue, output);
}

#[inline(always)]
fn matmul_depthwise_on<T: Float, V: Vectors<T>>(
    v: V,
    lhs: &Lhs<'_, T>,
    rhs: Rhs<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
) {
    assert!(matches!(rhs, Rhs::Rows(..)));
    product::<T, V, true>(v, lhs, rhs, epilogue, output);
}

#[inline(always)]
fn product<T: Float, V: Vectors<T>, const DEPTHWISE: bool>(
    v: V,
    lhs: &Lhs<'_, T>,
    rhs: Rhs<'_, T>,
    epilogue: TileEpilogue<'_, T>,
    output: &mut Output<'_, T>,
) {
    let ([rows, cols], depth) = (output.size(), lhs.depth.count());
    let padded = cols.next_multiple_of(V::LANES);
    let lhs_span = lhs
        .rows
        .span(lhs.depth.span(if DEPTHWISE { padded } else { 1 }));
    assert!(lhs.rows.count() == rows && lhs_span <= lhs.data.len());
    assert!(match rhs {
        Rhs::Rows(data, stride) => Offsets::spaced(depth, stride).span(padded) <= data.len(),
        Rhs::Packed(data) | Rhs::PackedWithNext(data, _) | Rhs::Streamed(data) =>
            depth.saturating_mul(padded) <= data.len(),
    });

    // Where rows follow each other without a gap, a last vector may be stored whole, which is much
    // quicker. What it spills into the next rows is overwritten, as the last panel comes first.
    let accumulates = depth > LONGEST_CHAIN || matches!(epilogue.addend, Addend::Output);
    let gapless = output.rows.step() == Some(cols) && !accumulates;
    let spill_end = match gapless && padded > cols {
        true => rows.saturating_sub((padded - cols).div_ceil(cols)),
        false => 0,
    };
    let next_vectors = |col: usize| match DEPTHWISE {
        true => ((padded - col) / V::LANES).min(2),
        false => panel_vectors(V::REGISTERS, (padded - col) / V::LANES),
    };
    let mut last_col = 0;
    while spill_end > 0 && last_col + next_vectors(last_col) * V::LANES < cols {
        last_col += next_vectors(last_col) * V::LANES;
    }

    // A large product comes from L3 or memory, in runs too short for the hardware prefetcher.
    let prefetches =
        depth >= 32 && output.rows.span(cols).max(lhs_span) * size_of::<T>() > CACHED_BYTES;
    let next_group = lhs
        .rows
        .step()
        .filter(|_| prefetches && lhs.depth.step() == Some(1))
        .map(|step| step.wrapping_mul(ROW_GROUP));

    let prefetcher = match rhs {
        Rhs::PackedWithNext(_, next) => Some(Prefetcher::new(
            next,
            rows * padded / (TYPICAL_TILE_VECTORS * V::LANES),
        )),
        _ => None,
    };
    let group_rows = if DEPTHWISE && cols > 4 * V::LANES {
        // These panels share no values, but do share cache lines.
        ROW_GROUP / 2
    } else if !prefetches && spill_end == 0 {
        // With everything in cache, more rows can share the cost of setting up a panel.
        2 * ROW_GROUP
    } else {
        ROW_GROUP
    };
    let mut group = 0..0;
    while group.end < rows {
        group = group.end..rows.min(group.end + group_rows);
        let (mut col, mut done) = (last_col, 0);
        while done < cols {
            let vectors = next_vectors(col);
            let width = vectors * V::LANES;
            let is_streamed = matches!(rhs, Rhs::Streamed(_)) && group.start == 0;
            let (rhs, rhs_stride) = match rhs {
                Rhs::Rows(data, stride) => (data.as_ptr().wrapping_add(col), stride),
                Rhs::Packed(data) | Rhs::PackedWithNext(data, _) | Rhs::Streamed(data) => {
                    (data.as_ptr().wrapping_add(col * depth), width)
                }
            };
            // Each panel fetches its own part of the next group's rows.
            let ahead = next_group.and_then(|next| {
                let line = col / width * AHEAD_BYTES / size_of::<T>();
                (line < depth).then_some(next.wrapping_add(line))
            });
            let panel = Panel {
                lhs: lhs
                    .data
                    .as_ptr()
                    .wrapping_add(if DEPTHWISE { col } else { 0 }),
                rows: lhs.rows,
                depth: lhs.depth,
                rhs,
                rhs_stride,
                output: output.data.wrapping_add(col),
                output_rows: output.rows,
                prefetcher: prefetcher.as_ref(),
                prefetches,
                streamed: is_streamed.then(|| rhs.wrapping_add(depth * padded)),
                ahead: ahead.unwrap_or(0),
                store: Store {
                    epilogue: epilogue.at([0, col]),
                    last_lanes: if group.end <= spill_end {
                        V::LANES
                    } else {
                        V::LANES.min(cols - col - (width - V::LANES))
                    },
                },
            };
            let mut k = 0;
            loop {
                let piece;
                let panel = if depth > LONGEST_CHAIN {
                    piece = panel.depth_range(k..depth.min(k + CHAIN_PIECE));
                    &piece
                } else {
                    &panel
                };
                // SAFETY: the assertions above and `Output`'s own cover all rows and columns,
                // and a spill ends within the output's later rows.
                unsafe { cover::<T, V, DEPTHWISE>(v, panel, vectors, group.clone()) };
                k += panel.depth.count();
                if k == depth {
                    break;
                }
            }
            col = if col + width < cols { col + width } else { 0 };
            done += width;
        }
    }
}
