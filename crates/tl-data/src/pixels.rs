//! Turning the numbers in an array or a table into bytes, as they stream past.

use std::io;

use crate::LoadOptions;
use crate::conventions::{DIM, Scale, too_bright};
use crate::error::refuse;
use crate::memory::make_room;
use crate::notes::Notes;

/// Says where in its file the value with some index is.
pub(crate) type Place<'a> = &'a dyn Fn(usize) -> String;

/// The bytes of some images, and the scale that later data should share with them.
pub(crate) type Scaled = (Vec<u8>, Option<Scale>);

/// Rounding errors this small don't put a value out of range, or make it a fraction.
const SLACK: f32 = 1e-3;
/// Adding this leaves an `f32` with no fraction, and a small whole number in its low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
const HINT: &str = "`LoadOptions::pixel_range` sets the values of black and white";

/// Pixels are taken to run from 0 to 1 until a larger one comes. Those before it then become 0 or
/// 1, which their bytes still tell, so only bytes are ever kept.
pub(crate) struct Pixels {
    bytes: Vec<u8>,
    /// The values of black and white, unless they have to be inferred.
    range: Option<[f64; 2]>,
    /// The training data's scale, unless an option overrules it.
    trained: Option<Scale>,
    above_255: bool,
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
    pub(crate) fn new(options: &LoadOptions) -> Self {
        let trained = (options.conventions.scale).filter(|_| options.pixel_range.is_none());
        Self {
            bytes: Vec::new(),
            range: match trained {
                Some(Scale::Range(range)) => Some(range),
                Some(Scale::Dim) => Some([0.0, 255.0]),
                _ => options.pixel_range,
            },
            trained,
            above_255: false,
            above_one: Tally::default(),
            below_one: Tally::default(),
            has_larger_fractions: false,
        }
    }

    pub(crate) fn has_range(&self) -> bool {
        self.range.is_some()
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn reserve(&mut self, more: usize) -> io::Result<()> {
        make_room(&mut self.bytes, more)
    }

    pub(crate) fn push(&mut self, values: &[f32], place: Place) -> io::Result<()> {
        let [low, high] = self.range.unwrap_or([0.0, 255.0]).map(|end| end as f32);
        let slack = SLACK * (high - low).min(1.0);
        let mut outside = Tally::default();
        outside.add(values, self.len(), |value| {
            !((value >= low - slack) & (value <= high + slack))
        });
        match outside.first {
            Some((at, value)) if value.is_finite() => {
                let whose = self
                    .trained
                    .and(self.range)
                    .map_or("", |_| ", the range of the training data");
                refuse!(
                    "{} is {value}, outside {low} to {high}{whose}; {HINT}",
                    place(at)
                )
            }
            Some((at, value)) => refuse!("{} is {value}, which is no pixel", place(at)),
            None => {}
        }
        let scale = match (self.range, self.trained) {
            (None, _) => self.infer_factor(values),
            (Some(_), None) => 255.0 / (high - low),
            (Some(_), Some(_)) => {
                self.tally(values);
                self.above_255 |= count(values, |value| value > 255.0) > 0;
                255.0 / (high - low)
            }
        };
        self.reserve(values.len())?;
        let byte = |&value: &f32| ((value - low) * scale + ROUNDER).to_bits() as u8;
        self.bytes.extend(values.iter().map(byte));
        Ok(())
    }

    fn tally(&mut self, values: &[f32]) {
        let start = self.len();
        (self.above_one).add(values, start, |value| value > 1.0 + SLACK);
        (self.below_one).add(values, start, |value| {
            (value > SLACK) & (value < 1.0 - SLACK)
        });
    }

    /// The factor that makes bytes of `values`.
    fn infer_factor(&mut self, values: &[f32]) -> f32 {
        let was_unit = self.above_one.count == 0;
        self.tally(values);
        if self.above_one.count == 0 {
            return 255.0;
        }
        if was_unit {
            self.bytes.iter_mut().for_each(|byte| *byte >>= 7);
        }
        self.has_larger_fractions |= count(values, |value| (value > 1.0) & is_fraction(value)) > 0;
        1.0
    }

    /// The bytes of images of `image_len` pixels.
    pub(crate) fn finish(
        mut self,
        image_len: usize,
        name: &str,
        place: Place,
        notes: &mut Notes,
    ) -> io::Result<Scaled> {
        self.bytes.shrink_to_fit();
        let scale = match self.range {
            Some(range) if self.trained.is_some() => {
                self.check_trained_range(range, name, notes)?;
                self.trained
            }
            Some(range) => Some(Scale::Range(range)),
            None if self.check_inferred_range(name, place, notes)? => {
                byte_scale(&self.bytes, image_len, name, notes)
            }
            None => None,
        };
        Ok((self.bytes, scale))
    }

    /// Refuses values that lie within the training data's range, but are plainly on a usual one.
    fn check_trained_range(
        &self,
        [low, high]: [f64; 2],
        name: &str,
        notes: &mut Notes,
    ) -> io::Result<()> {
        let is_unit = self.above_one.count == 0;
        let usual = if is_unit { 1 } else { 255 };
        if (is_unit && self.below_one.count > 0 && high >= 2.0)
            || (!is_unit && !self.above_255 && high >= 1023.0)
        {
            refuse!(
                "its pixels may run from 0 to {usual}, or from {low} to {high} as in the training data; {HINT}"
            );
        }
        if self.trained != Some(Scale::Dim) {
            notes.add(format_args!(
                "{name}: pixels run from {low} to {high}, as in the training data"
            ));
        } else if let Some(problem) = too_bright(&self.bytes) {
            refuse!("{problem}");
        }
        Ok(())
    }

    /// Whether the values were kept as they are, and not scaled from 0 to 1.
    fn check_inferred_range(
        &self,
        name: &str,
        place: Place,
        notes: &mut Notes,
    ) -> io::Result<bool> {
        let Some((large_at, large)) = self.above_one.first else {
            if self.bytes.iter().any(|&byte| byte > 0) {
                note_unit_range(name, notes);
            }
            return Ok(false);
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
        Ok(true)
    }
}

pub(crate) fn note_unit_range(name: &str, notes: &mut Notes) {
    notes.add(format_args!(
        "{name}: no pixel is above 1, so 1 is taken as 255"
    ));
}

/// The scale that later data has to share with `bytes`, which were kept as they are. Most sets need
/// none, so that data from 0 to 1 can follow them.
pub(crate) fn byte_scale(
    bytes: &[u8],
    image_len: usize,
    name: &str,
    notes: &mut Notes,
) -> Option<Scale> {
    let peak = |bytes: &[u8]| bytes.iter().fold(0, |peak, &byte| byte.max(peak));
    let mut peaks = bytes.chunks(image_len).map(peak);
    if let brightest @ 1..DIM = peak(bytes) {
        notes.add(format_args!(
            "{name}: the brightest pixel is only {brightest} of 255; {HINT}"
        ));
        return Some(Scale::Dim);
    }
    // In a file by itself, an image of only 0 and 1 would be scaled.
    (peaks.any(|peak| peak == 1)).then_some(Scale::Range([0.0, 255.0]))
}
