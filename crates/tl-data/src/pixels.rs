//! Turning the numbers in an array or a table into bytes, as they stream past.

use std::io;

use crate::input::{make_room, refuse};
use crate::source::Notes;

/// Says where in its file the value with some index is.
pub(crate) type Place<'a> = &'a dyn Fn(usize) -> String;

/// Rounding errors this small don't put a value out of range, or make it a fraction.
const SLACK: f32 = 1e-3;
/// Adding this leaves an `f32` with no fraction, and a small whole number in its low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
/// Images with no pixel this bright are probably on a scale of their own.
const DIM: u8 = 32;
const HINT: &str = "`LoadOptions::pixel_range` sets the values of black and white";

/// Pixels are taken to run from 0 to 1 until a larger one comes. Those before it then become 0 or
/// 1, which their bytes still tell, so only bytes are ever kept.
pub(crate) struct Pixels {
    bytes: Vec<u8>,
    given_range: Option<[f64; 2]>,
    above_one: Tally,
    below_one: Tally,
    has_larger_fractions: bool,
}

/// How many values of some sort there were, and the first of them with its index.
#[derive(Default)]
struct Tally {
    count: usize,
    first: Option<(usize, f32)>,
}

impl Tally {
    fn add(&mut self, values: &[f32], start: usize, belongs: impl Fn(f32) -> bool) {
        let count = count(values, &belongs);
        self.count += count;
        if count > 0 && self.first.is_none() {
            let at = values.iter().position(|&value| belongs(value));
            self.first = at.map(|at| (start + at, values[at]));
        }
    }
}

/// Has no early exit, so that it is vectorised.
fn count(values: &[f32], belongs: impl Fn(f32) -> bool) -> usize {
    let add = |sum: u32, &value| sum.wrapping_add(belongs(value).into());
    values.iter().fold(0, add) as usize
}

fn is_fraction(value: f32) -> bool {
    ((value + ROUNDER) - ROUNDER - value).abs() > SLACK
}

impl Pixels {
    pub(crate) fn new(given_range: Option<[f64; 2]>) -> Self {
        Self {
            bytes: Vec::new(),
            given_range,
            above_one: Tally::default(),
            below_one: Tally::default(),
            has_larger_fractions: false,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn reserve(&mut self, more: usize) -> io::Result<()> {
        make_room(&mut self.bytes, more)
    }

    pub(crate) fn push(&mut self, values: &[f32], place: Place) -> io::Result<()> {
        let [low, high] = self
            .given_range
            .unwrap_or([0.0, 255.0])
            .map(|end| end as f32);
        let slack = SLACK * (high - low).min(1.0);
        let mut outside = Tally::default();
        outside.add(values, self.len(), |value| {
            !((value >= low - slack) & (value <= high + slack))
        });
        match outside.first {
            Some((at, value)) if value.is_finite() => {
                refuse!("{} is {value}, outside {low} to {high}; {HINT}", place(at))
            }
            Some((at, value)) => refuse!("{} is {value}, which is no pixel", place(at)),
            None => {}
        }
        let scale = match self.given_range {
            Some(_) => 255.0 / (high - low),
            None => self.observe(values),
        };
        self.reserve(values.len())?;
        let byte = |&value: &f32| ((value - low) * scale + ROUNDER).to_bits() as u8;
        self.bytes.extend(values.iter().map(byte));
        Ok(())
    }

    /// The factor that makes bytes of `values`.
    fn observe(&mut self, values: &[f32]) -> f32 {
        let (start, was_unit) = (self.len(), self.above_one.count == 0);
        (self.above_one).add(values, start, |value| value > 1.0 + SLACK);
        (self.below_one).add(values, start, |value| {
            (value > SLACK) & (value < 1.0 - SLACK)
        });
        if self.above_one.count == 0 {
            return 255.0;
        }
        if was_unit {
            self.bytes.iter_mut().for_each(|byte| *byte >>= 7);
        }
        self.has_larger_fractions |= count(values, |value| (value > 1.0) & is_fraction(value)) > 0;
        1.0
    }

    pub(crate) fn finish(
        mut self,
        name: &str,
        place: Place,
        notes: &mut Notes,
    ) -> io::Result<Vec<u8>> {
        self.bytes.shrink_to_fit();
        if self.given_range.is_some() {
            return Ok(self.bytes);
        }
        let Some((large_at, large)) = self.above_one.first else {
            if self.bytes.iter().any(|&byte| byte > 0) {
                note_unit_range(name, notes);
            }
            return Ok(self.bytes);
        };
        if let Some((small_at, small)) = self.below_one.first
            && (!self.has_larger_fractions || self.below_one.count > self.above_one.count)
        {
            refuse!(
                "its pixels may run from 0 to 1 or to 255: {} is {small}, but {} is {large}; {HINT}",
                place(small_at),
                place(large_at)
            );
        }
        if self.has_larger_fractions {
            if self.bytes.iter().all(|&byte| byte < DIM) {
                refuse!(
                    "its pixels run neither from 0 to 1 nor to 255: {} is {large}, and none reaches {DIM}; {HINT}",
                    place(large_at)
                );
            }
            notes.add(format_args!("{name}: pixels were rounded to whole numbers"));
        }
        note_if_dim(&self.bytes, name, notes);
        Ok(self.bytes)
    }
}

pub(crate) fn note_unit_range(name: &str, notes: &mut Notes) {
    notes.add(format_args!(
        "{name}: no pixel is above 1, so 1 is taken as 255"
    ));
}

pub(crate) fn note_if_dim(bytes: &[u8], name: &str, notes: &mut Notes) {
    if bytes.iter().all(|&byte| byte < DIM)
        && let Some(brightest @ 1..) = bytes.iter().max()
    {
        notes.add(format_args!(
            "{name}: the brightest pixel is only {brightest} of 255; {HINT}"
        ));
    }
}

/// The shape of a square image of `len` values, if there is one with so many channels.
pub(crate) fn square(len: usize, channels: usize) -> Option<[usize; 3]> {
    let side = (len / channels).isqrt();
    (side > 1 && channels * side * side == len).then_some([channels, side, side])
}

/// Such as `28×28 images` or `32×32 images of 3 channels`.
pub(crate) fn describe([channels, height, width]: [usize; 3]) -> String {
    match channels {
        1 => format!("{height}×{width} images"),
        _ => format!("{height}×{width} images of {channels} channels"),
    }
}

/// How a flat row of values is read as an image.
pub(crate) fn describe_flat(shape: [usize; 3], channels_last: Option<bool>) -> String {
    let order = match (shape[0], channels_last) {
        (2.., None) => ", one channel after another (see `LoadOptions::channels_last`)",
        _ => "",
    };
    let len: usize = shape.iter().product();
    format!(
        "rows of {len} pixels are read as {}{order}",
        describe(shape)
    )
}
