//! One channel of a picture as numbers, and the geometry on it.

use std::ops::Range;

/// A rectangle in pixels, as `[x, y]` pairs. Its edges may fall inside pixels.
#[derive(Clone, Copy)]
pub(super) struct Window {
    pub(super) origin: [f32; 2],
    pub(super) size: [f32; 2],
}

impl Window {
    pub(super) fn whole(size: [usize; 2]) -> Self {
        Self {
            origin: [0.0; 2],
            size: size.map(|side| side as f32),
        }
    }

    /// The pixels along `axis`, of which there are `len`, that make sample `index` of `count`, each
    /// with its weight. That is their mean when shrinking and a linear blend when enlarging.
    pub(super) fn taps(
        &self,
        axis: usize,
        len: usize,
        index: usize,
        count: usize,
    ) -> impl Iterator<Item = (usize, f32)> + use<> {
        let step = f64::from(self.size[axis]) / count as f64;
        let reach = step.max(1.0) / 2.0;
        let centre = f64::from(self.origin[axis]) + (index as f64 + 0.5) * step;
        let centre = centre.clamp(0.5, len as f64 - 0.5);
        let (from, to) = ((centre - reach).max(0.0), (centre + reach).min(len as f64));
        (from as usize..to.ceil() as usize).map(move |pixel| {
            let overlap = to.min(pixel as f64 + 1.0) - from.max(pixel as f64);
            (pixel, (overlap / (to - from)) as f32)
        })
    }
}

/// The columns and rows that some pixels occupy.
#[derive(Clone, PartialEq)]
pub(super) struct Bounds(pub(super) [Range<usize>; 2]);

impl Bounds {
    pub(super) fn of_pixel(at: [usize; 2]) -> Self {
        Self(at.map(|start| start..start + 1))
    }

    pub(super) fn join(&self, other: &Self) -> Self {
        Self([0, 1].map(|axis| {
            let (a, b) = (&self.0[axis], &other.0[axis]);
            a.start.min(b.start)..a.end.max(b.end)
        }))
    }

    /// Larger by `margin` on every side, as far as a plane of `size` allows.
    pub(super) fn grown(&self, margin: usize, size: [usize; 2]) -> Self {
        Self([0, 1].map(|axis| {
            let range = &self.0[axis];
            range.start.saturating_sub(margin)..(range.end + margin).min(size[axis])
        }))
    }

    /// The distance between the two along the axis on which it is greater; 0 if they overlap.
    pub(super) fn gap(&self, other: &Self) -> f32 {
        let gaps = self.0.iter().zip(&other.0);
        let gaps = gaps.map(|(a, b)| a.start.max(b.start).saturating_sub(a.end.min(b.end)));
        gaps.fold(0, usize::max) as f32
    }

    pub(super) fn size(&self) -> [usize; 2] {
        self.0.each_ref().map(Range::len)
    }

    /// The longer side.
    pub(super) fn extent(&self) -> f32 {
        let [width, height] = self.size();
        width.max(height) as f32
    }

    pub(super) fn centre(&self) -> [f32; 2] {
        (self.0.each_ref()).map(|range| (range.start + range.end) as f32 / 2.0)
    }
}

/// Values row by row, usually from 0 to 1.
#[derive(Clone)]
pub(super) struct Plane {
    pub(super) size: [usize; 2],
    pub(super) values: Vec<f32>,
}

impl Plane {
    pub(super) fn from_fn(size: [usize; 2], mut value: impl FnMut([usize; 2]) -> f32) -> Self {
        let mut values = Vec::with_capacity(size[0] * size[1]);
        for y in 0..size[1] {
            values.extend((0..size[0]).map(|x| value([x, y])));
        }
        Self { size, values }
    }

    pub(super) fn from_bytes(size: [usize; 2], bytes: &[u8]) -> Self {
        let values = bytes.iter().map(|&byte| f32::from(byte) / 255.0).collect();
        Self { size, values }
    }

    pub(super) fn bytes(&self) -> impl Iterator<Item = u8> {
        (self.values.iter()).map(|value| (value * 255.0 + 0.5) as u8)
    }

    pub(super) fn at(&self, [x, y]: [usize; 2]) -> f32 {
        self.values[y * self.size[0] + x]
    }

    /// Each position with its value.
    pub(super) fn pixels(&self) -> impl Iterator<Item = ([usize; 2], f32)> {
        let rows = self.values.chunks_exact(self.size[0]).enumerate();
        rows.flat_map(|(y, row)| (row.iter().enumerate()).map(move |(x, &value)| ([x, y], value)))
    }

    pub(super) fn map(&self, change: impl Fn(f32) -> f32) -> Self {
        Self {
            size: self.size,
            values: self.values.iter().map(|&value| change(value)).collect(),
        }
    }

    pub(super) fn zip(&self, other: &Self, combine: impl Fn(f32, f32) -> f32) -> Self {
        let pairs = self.values.iter().zip(&other.values);
        Self {
            size: self.size,
            values: pairs.map(|(&a, &b)| combine(a, b)).collect(),
        }
    }

    pub(super) fn inverted(&self) -> Self {
        self.map(|value| 1.0 - value)
    }

    pub(super) fn longer_side(&self) -> usize {
        self.size[0].max(self.size[1])
    }

    pub(super) fn transposed(&self) -> Self {
        Self::from_fn([self.size[1], self.size[0]], |[x, y]| self.at([y, x]))
    }

    pub(super) fn peak(&self) -> f32 {
        self.values.iter().copied().fold(0.0, f32::max)
    }

    /// Enough of the values, evenly spread, to take quantiles of.
    pub(super) fn sample(&self) -> Vec<f32> {
        let step = (self.values.len() / 10_000) | 1;
        self.values.iter().copied().step_by(step).collect()
    }

    /// The values along the four edges of `bounds`.
    pub(super) fn frame(&self, bounds: &Bounds) -> Vec<f32> {
        let [columns, rows] = &bounds.0;
        let across = (columns.clone()).flat_map(|x| [[x, rows.start], [x, rows.end - 1]]);
        let down = (rows.clone()).flat_map(|y| [[columns.start, y], [columns.end - 1, y]]);
        across.chain(down).map(|at| self.at(at)).collect()
    }

    /// Where the values reach `threshold`, if they do.
    pub(super) fn bounds(&self, threshold: f32) -> Option<Bounds> {
        self.pixels()
            .filter(|&(_, value)| value >= threshold)
            .map(|(at, _)| Bounds::of_pixel(at))
            .reduce(|a, b| a.join(&b))
    }

    /// A copy of the part within `bounds`, with `margin` zeros on every side.
    pub(super) fn cut_out(&self, bounds: &Bounds, margin: usize) -> Self {
        Self::from_fn(bounds.size().map(|side| side + 2 * margin), |at| {
            let from = [0, 1].map(|axis| (bounds.0[axis].start + at[axis]).wrapping_sub(margin));
            let inside = (0..2).all(|axis| bounds.0[axis].contains(&from[axis]));
            if inside { self.at(from) } else { 0.0 }
        })
    }

    /// The part under `window` at a new size. The edge pixels continue outwards.
    pub(super) fn resampled(&self, window: Window, size: [usize; 2]) -> Self {
        let along = |plane: &Self, axis: usize| {
            let mut new_size = plane.size;
            new_size[axis] = size[axis];
            Self::from_fn(new_size, |mut at| {
                let taps = window.taps(axis, plane.size[axis], at[axis], size[axis]);
                taps.fold(0.0, |sum, (pixel, weight)| {
                    at[axis] = pixel;
                    sum + weight * plane.at(at)
                })
            })
        };
        along(&along(self, 0), 1)
    }
}

/// The value that `share` of the others lie below; 0 if there are none.
pub(super) fn quantile(mut values: Vec<f32>, share: f32) -> f32 {
    let Some(last) = values.len().checked_sub(1) else {
        return 0.0;
    };
    let rank = ((last as f32 * share).round() as usize).min(last);
    *values.select_nth_unstable_by(rank, f32::total_cmp).1
}
