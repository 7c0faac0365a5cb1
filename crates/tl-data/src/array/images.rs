//! An array as images.

use std::io;

use super::Array;
use super::element::Class;
use crate::conventions::{Conventions, Scale};
use crate::error::{refuse, wrong_shape};
use crate::images::transpose_each;
use crate::input::Kind;
use crate::memory::{make_room, reserved};
use crate::notes::Notes;
use crate::pixels::{self, Pixels, Scaled};
use crate::shape::{describe, describe_flat, oblong, square};
use crate::{Images, LoadOptions, Result};

/// How the values of one item make an image.
#[derive(Clone, Copy)]
pub(super) struct Arrangement {
    shape: [usize; 3],
    channels_last: bool,
}

impl Array {
    pub(super) fn arrangement(&self, options: &LoadOptions) -> io::Result<Arrangement> {
        let dims = self.dims();
        if self.header.element.is_text() {
            refuse!("it should hold images, but holds text");
        }
        let (shape, channels_last) = match *dims {
            [count, height, width] if dims.contains(&0) => {
                refuse!("it is empty: {count} images of {height}×{width} pixels")
            }
            [_, _, ..] if dims.contains(&0) => refuse!("it is empty: it has shape {dims:?}"),
            [_, len] => match flat_shape(len, options) {
                Some(shape) if shape.iter().product::<usize>() == len => {
                    (shape, options.flat_channels_last() == Some(true))
                }
                Some(shape) => {
                    let problem = format!("its rows of {len} pixels aren't {}", describe(shape));
                    return Err(wrong_shape(problem));
                }
                None if oblong(len).is_some() => refuse!(
                    "its rows of {len} values make no square image; if they are pixels, set `LoadOptions::image_shape`"
                ),
                None => refuse!("its rows of {len} values make no image"),
            },
            [_, height, width] => ([1, height, width], false),
            [_, a, b, c] => match has_channels_last([a, b, c], options) {
                Some(true) => ([c, a, b], true),
                Some(false) => ([a, b, c], false),
                None => refuse!(
                    "its shape {dims:?} may have the channels first or last; set `LoadOptions::channels_last`"
                ),
            },
            _ => refuse!("it should hold images (count, height, width), but has shape {dims:?}"),
        };
        if let Some(wanted) = options.image_shape.filter(|&wanted| wanted != shape) {
            let problem = format!("it holds {}, not {}", describe(shape), describe(wanted));
            return Err(wrong_shape(problem));
        }
        Ok(Arrangement {
            shape,
            channels_last,
        })
    }

    pub(super) fn read_images(
        &mut self,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<(Images, Conventions)> {
        let mut read = || {
            Ok((
                self.arrangement(options)?,
                self.read_pixels(options, notes)?,
            ))
        };
        let (arrangement, (mut pixels, scale)) = read().map_err(|error| self.error(error))?;
        let shape @ [channels, height, width] = arrangement.shape;
        if self.header.fortran_order {
            pixels = to_row_major(&pixels, self.dims())?;
        }
        if arrangement.channels_last {
            transpose_each(&mut pixels, height * width, channels)?;
        }
        if self.dims().len() == 2 && options.image_shape.is_none() {
            let reading = describe_flat(shape, options.flat_channels_last());
            notes.add(format_args!("{}: {reading}", self.name));
        }
        let mut conventions = options.conventions_with(scale);
        if channels > 1 && (self.dims().len() > 2 || options.channels_last.is_some()) {
            conventions.channels_last = Some(arrangement.channels_last);
        }
        Ok((Images::new(pixels, shape)?, conventions))
    }

    fn read_pixels(&mut self, options: &LoadOptions, notes: &mut Notes) -> io::Result<Scaled> {
        let (len, element) = (self.checked_len()?, self.header.element);
        let (mut pixels, mut values) = (Pixels::new(options), Vec::new());
        if element.size == 1 && element.class != Class::Bool && !pixels.has_range() {
            return self.read_bytes(len, options.conventions.scale, notes);
        }
        let (count, fortran_order) = (self.dims()[0], self.header.fortran_order);
        let place = |at| {
            let image = if fortran_order {
                at % count
            } else {
                at / (len / count)
            };
            format!("a pixel of image {image} (counting from 0)")
        };
        pixels.reserve(len)?;
        self.for_each_chunk(|chunk| {
            element.decode(chunk, &mut values);
            pixels.push(&values, &place)
        })?;
        pixels.finish(len / count, &self.name, &place, notes)
    }

    fn read_bytes(
        &mut self,
        len: usize,
        trained: Option<Scale>,
        notes: &mut Notes,
    ) -> io::Result<Scaled> {
        // Reserved pages cost nothing until written, so a header that lies wastes no memory.
        let mut bytes = Vec::new();
        make_room(&mut bytes, len)?;
        self.for_each_chunk(|chunk| {
            bytes.extend_from_slice(chunk);
            Ok(())
        })?;
        let class = self.header.element.class;
        if class == Class::Signed
            && let Some(scale) = make_unsigned(&mut bytes, trained, &self.name, notes)?
        {
            return Ok((bytes, Some(scale)));
        }
        // IDX defines its unsigned bytes as running to 255.
        let is_defined = self.kind == Kind::Idx && class == Class::Unsigned;
        if !is_defined && bytes.iter().all(|&byte| byte <= 1) && bytes.contains(&1) {
            bytes.iter_mut().for_each(|byte| *byte *= 255);
            pixels::note_unit_range(&self.name, notes);
        }
        let scale = pixels::byte_scale(&bytes, len / self.dims()[0], &self.name, notes);
        Ok((bytes, scale))
    }
}

fn flat_shape(len: usize, options: &LoadOptions) -> Option<[usize; 3]> {
    let expected = options.expected_shape();
    (options.image_shape)
        .or(expected.filter(|shape| shape.iter().product::<usize>() == len))
        .or(square(len, 1))
        .or(square(len, 3))
        .or(expected)
}

fn has_channels_last(dims @ [a, b, c]: [usize; 3], options: &LoadOptions) -> Option<bool> {
    let only_one = |first: bool, last: bool| (first != last).then_some(last);
    let by_shape = |shape| only_one(shape == dims, shape == [c, a, b]);
    (options.channels_last)
        .or(options.image_shape.and_then(by_shape))
        .or(options.expected_shape().and_then(by_shape))
        .or(only_one(matches!(a, 1 | 3), matches!(c, 1 | 3)))
        .or(only_one(a <= 4, c <= 4))
        .or(options.conventions.channels_last)
}

/// Signed bytes can't hold 0 to 255, so people either subtract 128 or let them wrap around. The
/// training data tells which, or else the blank background.
fn make_unsigned(
    bytes: &mut [u8],
    trained: Option<Scale>,
    name: &str,
    notes: &mut Notes,
) -> io::Result<Option<Scale>> {
    let is_common = |value| bytes.iter().filter(|&&byte| byte == value).count() > bytes.len() / 3;
    let (scale, reason) = match (trained, bytes.iter().find(|&&byte| byte >= 0x80)) {
        (Some(scale), _) => (scale, "the training data had signed bytes too"),
        (None, None) => return Ok(None),
        (None, Some(&negative)) => match (is_common(0x80), is_common(0)) {
            (true, false) => (Scale::Shifted, "the background is -128"),
            (false, true) => (Scale::Wrapped, "the background is 0"),
            _ => refuse!(
                "it has negative pixels, such as {}; `LoadOptions::pixel_range` sets the values of black and white",
                negative as i8
            ),
        },
    };
    let reading = if scale == Scale::Shifted {
        bytes.iter_mut().for_each(|byte| *byte ^= 0x80);
        "pixels are taken to run from -128 to 127"
    } else {
        "negative bytes are taken as 128 to 255, wrapped around"
    };
    notes.add(format_args!("{name}: {reason}, so {reading}"));
    Ok(Some(scale))
}

/// `pixels` has the first of its two to four `dims` changing fastest.
fn to_row_major(pixels: &[u8], dims: &[usize]) -> Result<Vec<u8>> {
    /// So many images are filled side by side, to use whole cache lines of the source.
    const BLOCK: usize = 64;
    let dim = |axis| dims.get(axis).copied().unwrap_or(1);
    let (count, [a, b, c]) = (dims[0], [dim(1), dim(2), dim(3)]);
    let mut ordered = reserved(pixels.len())?;
    ordered.resize(pixels.len(), 0);
    let image_len = a * b * c;
    for (block, images) in ordered
        .chunks_mut(image_len.saturating_mul(BLOCK))
        .enumerate()
    {
        for at in 0..image_len {
            let (i, j, k) = (at / (b * c), at / c % b, at % c);
            let source = &pixels[((k * b + j) * a + i) * count + block * BLOCK..];
            for (slot, &pixel) in images[at..].iter_mut().step_by(image_len).zip(source) {
                *slot = pixel;
            }
        }
    }
    Ok(ordered)
}
