//! Average pooling, with fixed or adaptive windows, and its gradient.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Boxes, Windows, box_means};

use crate::Result;
use crate::machine::Machine;
use crate::pieces::Pieces;

/// A window's `[start, end, divisor]` along one axis.
type Span = [usize; 3];

/// A grid of rectangles over an image, each of which is summed and divided.
pub struct AvgPool {
    input: [usize; 2],
    /// The windows down the image, and across it.
    spans: [Block<Span>; 2],
}

impl AvgPool {
    /// Windows that divide by `divisor`, or else by their size, with or without the padding.
    pub fn sliding(windows: &Windows, count_padding: bool, divisor: Option<usize>) -> Result<Self> {
        Self::new(windows.input, windows.output, &|axis, i| {
            let (size, padding, first) = (
                windows.input[axis],
                windows.padding[axis],
                i * windows.stride[axis],
            );
            let last = (first + windows.kernel[axis]).min(size + 2 * padding);
            let (start, end) = (first.saturating_sub(padding), (last - padding).min(size));
            let divisor = match divisor {
                Some(divisor) => [divisor, 1][axis],
                None if count_padding => last - first,
                None => end - start,
            };
            [start, end, divisor]
        })
    }

    /// PyTorch's windows for an output of a given size. They may overlap.
    pub fn adaptive(input: [usize; 2], output: [usize; 2]) -> Result<Self> {
        Self::new(input, output, &|axis, i| {
            let (size, count, i) = (input[axis] as u128, output[axis] as u128, i as u128);
            let (start, end) = (
                (i * size / count) as usize,
                ((i + 1) * size).div_ceil(count) as usize,
            );
            [start, end, end - start]
        })
    }

    /// Sums the windows that hold each pixel, which form a rectangle too. On the output's gradient
    /// over the [divisors](Self::divisors), that gives the input's.
    pub fn transposed(&self) -> Result<Self> {
        Self::new(self.output(), self.input, &|axis, pixel| {
            let windows = &self.spans[axis];
            let start = windows.partition_point(|&[_, end, _]| end <= pixel);
            [
                start,
                windows.partition_point(|&[start, ..]| start <= pixel),
                1,
            ]
        })
    }

    /// The output's height and width.
    pub fn output(&self) -> [usize; 2] {
        self.spans.each_ref().map(|spans| spans.len())
    }

    /// What each window is divided by, row by row.
    pub fn divisors(&self) -> impl Iterator<Item = usize> {
        let [rows, cols] = &self.spans;
        rows.iter()
            .flat_map(move |row| cols.iter().map(move |col| row[2] * col[2]))
    }

    /// Whether it takes the mean of the whole image.
    pub fn is_global(&self) -> bool {
        (0..2).all(|axis| *self.spans[axis] == [[0, self.input[axis], self.input[axis]]])
    }

    /// Whether a window's rows fill vectors by themselves, so that channels needn't be innermost.
    pub fn is_wide(&self) -> bool {
        let [start, end, _] = self.spans[1][0];
        end - start >= 32
    }

    /// Pools `batch` channels-last images.
    pub fn run<T: Float>(&self, [batch, channels]: [usize; 2], images: &[T], output: &mut [T]) {
        let ([rows, cols], [height, width]) = (&self.spans, self.input);
        let cells = |spans: &[Span]| {
            spans
                .iter()
                .map(|span| span[1] - span[0] + 1)
                .sum::<usize>()
        };
        let vectors = (channels * size_of::<T>()).div_ceil(Machine::current().vector_bytes);
        let cycles = (batch * vectors).saturating_mul(cells(rows).saturating_mul(cells(cols)));
        let (pieces, row_len) = (
            Pieces::for_threads(batch, rows.len(), usize::MAX, cycles),
            cols.len() * channels,
        );
        tl_par::for_each(pieces.split(output, row_len), |(piece, part)| {
            let rows = &rows[piece.rows];
            for (sample, output) in piece
                .samples
                .zip(part.chunks_exact_mut(rows.len() * row_len))
            {
                let image = &images[sample * height * width * channels..];
                box_means(
                    &Boxes {
                        image,
                        width,
                        channels,
                        rows,
                        cols,
                    },
                    output,
                );
            }
        });
    }

    fn new(
        input: [usize; 2],
        output: [usize; 2],
        span: &dyn Fn(usize, usize) -> Span,
    ) -> Result<Self> {
        let mut spans = [Block::new(output[0])?, Block::new(output[1])?];
        for (axis, spans) in spans.iter_mut().enumerate() {
            spans
                .iter_mut()
                .enumerate()
                .for_each(|(i, slot)| *slot = span(axis, i));
        }
        Ok(Self { input, spans })
    }
}
