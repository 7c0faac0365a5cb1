//! Max pooling of contiguous 1-d signals without an argmax, which needs no change of layout.
//!
//! Vectors take the maximum of the window at every position, doubling its length in each pass. Only
//! the picking of every `stride`-th result is scalar.

use std::mem;

use tl_mem::Scratch;
use tl_simd::Float;
use tl_simd::internal::{Binary, Map, MapInput, Windows, binary};

use super::max::MaxPool;
use crate::Result;
use crate::pieces::Pieces;

/// So many cells stay in L1 from one pass to the next.
const BLOCK_CELLS: usize = 2048;

impl MaxPool {
    /// Whether [`forward_rows`](Self::forward_rows) pays: not on short signals, or if they are mostly padding.
    pub fn suits_rows(&self, axis: usize) -> bool {
        let Windows {
            input,
            kernel,
            dilation,
            ..
        } = self.windows;
        input[axis] >= 64 && kernel[axis].saturating_mul(dilation[axis]) <= 2 * input[axis]
    }

    /// Pools each row of `values` along `axis` of the windows, into a row of `output`.
    pub fn forward_rows<T: Float>(
        &self,
        axis: usize,
        values: &[T],
        output: &mut [T],
    ) -> Result<()> {
        let Windows {
            input,
            output: counts,
            kernel,
            stride,
            padding,
            dilation,
        } = self.windows;
        let [len, count, kernel, stride, padding, dilation] =
            [input, counts, kernel, stride, padding, dilation].map(|sizes| sizes[axis]);
        let extent = (kernel - 1) * dilation + 1;
        let block_len = (BLOCK_CELLS.max(extent) / stride).clamp(1, count);
        let cells_under = |windows: usize| (windows - 1) * stride + extent;
        let pieces = Pieces::for_threads(output.len() / count, 1, usize::MAX, values.len());
        let mut scratch = Scratch::new(pieces.threads(), 2 * cells_under(block_len))?;
        let parts = pieces.split(output, count);
        tl_par::for_each_with(scratch.parts(), parts, |scratch, (piece, part)| {
            let signals = values[piece.samples.start * len..].chunks(len);
            for (maxima, signal) in part.chunks_exact_mut(count).zip(signals) {
                for (block, maxima) in maxima.chunks_mut(block_len).enumerate() {
                    let (start, len) = (block * block_len * stride, cells_under(maxima.len()));
                    let (cells, spare) = scratch.split_at_mut(len);
                    let inside = start
                        .checked_sub(padding)
                        .and_then(|start| signal.get(start..start + len));
                    if inside.is_none() {
                        read_padded(signal, [start, padding], cells);
                    }
                    let everywhere = slide(inside, [cells, spare], kernel, dilation);
                    for (i, max) in maxima.iter_mut().enumerate() {
                        *max = everywhere[i * stride];
                    }
                }
            }
        });
        Ok(())
    }
}

/// Fills `cells` from `start` of the signal, which has `padding` before it, and any amount after.
fn read_padded<T: Float>(signal: &[T], [start, padding]: [usize; 2], cells: &mut [T]) {
    let (before, rest) = cells.split_at_mut(padding.saturating_sub(start).min(cells.len()));
    let signal = signal
        .get(start.saturating_sub(padding)..)
        .unwrap_or_default();
    let (inside, after) = rest.split_at_mut(signal.len().min(rest.len()));
    inside.copy_from_slice(&signal[..inside.len()]);
    before.fill(T::narrowed(f64::NEG_INFINITY));
    after.fill(T::narrowed(f64::NEG_INFINITY));
}

/// The maximum of the window that starts at each of the `cells`, as far as it fits. They are read from
/// `in_place`, if that is given.
fn slide<'a, T: Float>(
    mut in_place: Option<&'a [T]>,
    [mut cells, mut spare]: [&'a mut [T]; 2],
    kernel: usize,
    dilation: usize,
) -> &'a [T] {
    let (mut covered, mut len) = (1, cells.len());
    while covered < kernel {
        let (added, source) = (
            covered.min(kernel - covered),
            in_place.take().unwrap_or(cells),
        );
        (covered, len) = (covered + added, len - added * dilation);
        let operands = [0, added * dilation].map(|start| MapInput::Slice(&source[start..][..len]));
        binary(Binary::Max, &mut Map::flat(operands, &mut spare[..len]));
        mem::swap(&mut cells, &mut spare);
    }
    in_place.unwrap_or(&cells[..len])
}
