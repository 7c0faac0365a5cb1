//! CIFAR-10's binary batches: records of a label and a 32×32 colour image, with no header.

use std::io;

use crate::conventions::Conventions;
use crate::error::{refuse, wrong_shape};
use crate::input::Input;
use crate::labels::Labels;
use crate::limits::MAX_PIXELS;
use crate::memory::{make_room, read_up_to};
use crate::notes::Notes;
use crate::pixels::Pixels;
use crate::shape::describe;
use crate::{Images, LoadOptions, Result};

const SHAPE: [usize; 3] = [3, 32, 32];
const IMAGE_LEN: usize = 3 * 32 * 32;
const RECORD_LEN: usize = 1 + IMAGE_LEN;

/// The records of all `batches`, of which there is at least one.
pub(crate) fn read(
    batches: &[Input],
    options: &LoadOptions,
    notes: &mut Notes,
) -> Result<(Images, Labels, Conventions)> {
    let first = &batches[0];
    if let Some(wanted) = options.image_shape.filter(|&wanted| wanted != SHAPE) {
        let problem = format!("it holds {}, not {}", describe(SHAPE), describe(wanted));
        return Err(first.error(wrong_shape(problem)));
    }
    let (mut pixels, mut ids) = (Pixels::new(options), Vec::new());
    for batch in batches {
        append(batch, &mut pixels, &mut ids).map_err(|error| batch.error(error))?;
    }
    let (pixels, scale) = (pixels.finish(IMAGE_LEN, &first.name, &|_| "a pixel".into(), notes))
        .map_err(|error| first.error(error))?;
    let labels = Labels { ids, names: None };
    Ok((
        Images::new(pixels, SHAPE)?,
        labels,
        options.conventions_with(scale),
    ))
}

fn append(batch: &Input, pixels: &mut Pixels, labels: &mut Vec<u32>) -> io::Result<()> {
    let (mut stream, before) = (batch.open()?, labels.len());
    loop {
        let (record, count) = (read_up_to(&mut stream, RECORD_LEN)?, labels.len() - before);
        match record.len() {
            RECORD_LEN => {}
            0 if count > 0 => return Ok(()),
            0 => refuse!("it is empty"),
            len => refuse!(
                "it ends {len} bytes into image {count} (counting from 0), and CIFAR-10's have {RECORD_LEN}"
            ),
        }
        if pixels.len() + IMAGE_LEN > MAX_PIXELS {
            refuse!("it is past the limit of {MAX_PIXELS} pixels");
        }
        make_room(labels, 1)?;
        labels.push(record[0].into());
        let values = Vec::from_iter(record[1..].iter().copied().map(f32::from));
        pixels.push(&values, &|_| {
            format!("a pixel of image {count} (counting from 0)")
        })?;
    }
}
