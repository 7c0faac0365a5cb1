//! A dense product: checking its bounds, and going over it a panel of columns at a time.

use super::pack::panel_vectors;
use super::tile::{AHEAD_BYTES, Ending, Panel, cover};
use super::upcoming::Upcoming;
use super::{Finish, Left, Output, Right, Start};
use crate::Float;
use crate::offsets::Offsets;
use crate::vectors::Vectors;

/// Rows that share each panel while it is in cache. A multiple of every tile's height.
const ROW_GROUP: usize = 48;

/// A longer depth is summed in pieces, which keeps the rounding error small.
const LONGEST_CHAIN: usize = 4608;
const CHAIN_PIECE: usize = 512;

/// A matrix that spans no more than this is taken to be in a near cache.
const NEAR_BYTES: usize = 256 << 10;

dispatch! {
    /// `output = finish(left × right)`. Panics if the sizes disagree or a slice is too short.
    pub fn multiply(
        left: &Left<'_, T>,
        right: Right<'_, T>,
        finish: Finish<'_, T>,
        output: &mut Output<'_, T>,
    ) = multiply_on;
}

dispatch! {
    /// Like [`multiply`], but column `c` has a left factor of its own, which starts `c` values
    /// further on: a depthwise convolution. `left` is read up to a whole number of vectors.
    pub fn multiply_lanewise(
        left: &Left<'_, T>,
        right: Right<'_, T>,
        finish: Finish<'_, T>,
        output: &mut Output<'_, T>,
    ) = multiply_lanewise_on;
}

#[inline(always)]
fn multiply_on<T: Float, V: Vectors<T>>(
    v: V,
    left: &Left<'_, T>,
    right: Right<'_, T>,
    finish: Finish<'_, T>,
    output: &mut Output<'_, T>,
) {
    product::<T, V, false>(v, left, right, finish, output);
}

#[inline(always)]
fn multiply_lanewise_on<T: Float, V: Vectors<T>>(
    v: V,
    left: &Left<'_, T>,
    right: Right<'_, T>,
    finish: Finish<'_, T>,
    output: &mut Output<'_, T>,
) {
    assert!(matches!(right, Right::Rows(..)));
    product::<T, V, true>(v, left, right, finish, output);
}

#[inline(always)]
fn product<T: Float, V: Vectors<T>, const LANEWISE: bool>(
    v: V,
    left: &Left<'_, T>,
    right: Right<'_, T>,
    finish: Finish<'_, T>,
    output: &mut Output<'_, T>,
) {
    let ([rows, cols], depth) = (output.size(), left.depth.count());
    let padded = cols.next_multiple_of(V::LANES);
    let left_span = left
        .rows
        .span(left.depth.span(if LANEWISE { padded } else { 1 }));
    assert!(left.rows.count() == rows && left_span <= left.data.len());
    assert!(match right {
        Right::Rows(data, stride) => Offsets::spaced(depth, stride).span(padded) <= data.len(),
        Right::Packed(data) | Right::PackedBefore(data, _) =>
            depth.saturating_mul(padded) <= data.len(),
    });

    // Where rows follow each other without a gap, a last vector may be stored whole, which is much
    // quicker. What it spills into the next rows is overwritten, as the last panel comes first.
    let accumulates = depth > LONGEST_CHAIN || matches!(finish.start, Start::Output);
    let gapless = output.rows.step() == Some(cols) && !accumulates;
    let spill_end = match gapless && padded > cols {
        true => rows.saturating_sub((padded - cols).div_ceil(cols)),
        false => 0,
    };
    let next_vectors = |col: usize| match LANEWISE {
        true => ((padded - col) / V::LANES).min(2),
        false => panel_vectors::<T, V>((padded - col) / V::LANES),
    };
    let mut last_col = 0;
    while spill_end > 0 && last_col + next_vectors(last_col) * V::LANES < cols {
        last_col += next_vectors(last_col) * V::LANES;
    }

    // A large product comes from a distant cache, in runs too short for the hardware to foresee.
    let spread = depth >= 32 && output.rows.span(cols).max(left_span) * size_of::<T>() > NEAR_BYTES;
    let next_group = left
        .rows
        .step()
        .filter(|_| spread && left.depth.step() == Some(1))
        .map(|step| step.wrapping_mul(ROW_GROUP));

    let upcoming = match right {
        Right::PackedBefore(_, next) => Some(Upcoming::new(next, rows * padded / (12 * V::LANES))),
        _ => None,
    };
    let group_rows = if LANEWISE && cols > 4 * V::LANES {
        // These panels share no values, but do share cache lines.
        ROW_GROUP / 2
    } else if !spread && spill_end == 0 {
        // Near at hand, more rows may as well share the setting up of a panel.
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
            let (right, right_stride) = match right {
                Right::Rows(data, stride) => (data.as_ptr().wrapping_add(col), stride),
                Right::Packed(data) | Right::PackedBefore(data, _) => {
                    (data.as_ptr().wrapping_add(col * depth), width)
                }
            };
            // Each panel fetches its own stretch of the next group's rows.
            let ahead = next_group.and_then(|next| {
                let line = col / width * AHEAD_BYTES / size_of::<T>();
                (line < depth).then_some(next.wrapping_add(line))
            });
            let panel = Panel {
                left: left
                    .data
                    .as_ptr()
                    .wrapping_add(if LANEWISE { col } else { 0 }),
                rows: left.rows,
                depth: left.depth,
                right,
                right_stride,
                output: output.data.wrapping_add(col),
                output_rows: output.rows,
                upcoming: upcoming.as_ref(),
                prefetches: spread,
                ahead: ahead.unwrap_or(0),
                ending: Ending {
                    finish: finish.at([0, col]),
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
                unsafe { cover::<T, V, LANEWISE>(v, panel, vectors, group.clone()) };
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
