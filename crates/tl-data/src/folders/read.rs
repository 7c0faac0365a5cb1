//! Decoding the pictures of a split into images of one shape.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::parallel::in_parallel;
use crate::error::failure;
use crate::limits::MAX_PIXELS;
use crate::memory::reserved;
use crate::notes::Notes;
use crate::picture::Picture;
use crate::picture::style::Style;
use crate::preparation::check_picture_shape;
use crate::{Error, ErrorKind, Images, Result};

const RESIZE: &str = "`LoadOptions::image_shape` resizes them";
/// Pictures of one size keep it, unless they have this many times the pixels of the fallback size.
const MAX_OVER_FALLBACK: usize = 4;

/// How pictures become images.
#[derive(Clone)]
pub(super) struct Plan {
    /// `None` until it is known whether any picture has colour.
    channels: Option<usize>,
    size: [usize; 2],
    /// The picture whose size all must have. Without one, they are resized.
    model: Option<PathBuf>,
    /// The size to take instead, if a picture isn't of the model's.
    fallback: Option<[usize; 2]>,
    /// Whether some 16-bit picture has values above 255, so that all are scaled down.
    pub full_16_bit: bool,
    /// The style in which characters are redrawn. A blank picture becomes black.
    pub redraw: Option<Style>,
}

impl Plan {
    pub(super) fn resizing(shape: [usize; 3], full_16_bit: bool) -> Result<Self> {
        check_picture_shape(shape)?;
        let [channels, height, width] = shape;
        Ok(Self {
            channels: Some(channels),
            size: [width, height],
            model: None,
            fallback: None,
            full_16_bit,
            redraw: None,
        })
    }

    /// Takes the size of the first of `pictures` that can be read, unless that is far larger than
    /// the `fallback` height and width.
    pub(super) fn like_first(pictures: &Pictures, fallback: Option<[usize; 2]>) -> Result<Self> {
        let (path, picture) = first_readable(pictures)?;
        let (width, height) = (picture.width(), picture.height());
        if let Some([rows, columns]) = fallback {
            let plan = Self {
                channels: None,
                ..Self::resizing([1, rows, columns], false)?
            };
            if height * width > MAX_OVER_FALLBACK * rows * columns {
                return Ok(plan);
            }
        }
        let plan = Self::resizing([1, height, width], false).map_err(|_| {
            let problem = format_args!(
                "pictures of {width}×{height} pixels are too large to use as they are; {RESIZE}"
            );
            failure(ErrorKind::Format, path.display(), problem)
        })?;
        Ok(Self {
            channels: None,
            model: Some(path.into()),
            fallback: fallback.map(|[rows, columns]| [columns, rows]),
            ..plan
        })
    }
}

/// The pictures of one split, of which there is at least one.
pub(super) struct Pictures<'a> {
    pub folder: &'a Path,
    pub paths: &'a [&'a Path],
    pub skip_unreadable: bool,
    pub legacy: bool,
}

/// The pictures that were skipped, by their index and in order, each with the cause.
type Unreadable = Vec<(usize, Error)>;

/// Why the reading of a split ended early.
enum Stop {
    Failed(Error),
    Unreadable(Error),
    /// The images were being kept grey, and one isn't.
    Colour,
    /// A picture has shown that 16-bit values have to be scaled down.
    Full16Bit,
    /// The pictures differ in size, and are to get this one.
    Resize([usize; 2]),
}

impl Pictures<'_> {
    /// Reads the pictures, and settles what `plan` leaves open. They stay grey only if the `others`
    /// of the set are too.
    pub(super) fn read(
        &self,
        others: &[&Path],
        plan: &mut Plan,
        notes: &mut Notes,
    ) -> Result<(Images, Unreadable)> {
        loop {
            match self.attempt(plan, notes) {
                Ok(_) if plan.channels.is_none() && any_has_colour(others) => {
                    plan.channels = Some(3)
                }
                Ok(read) => {
                    plan.channels.get_or_insert(1);
                    // The size is settled, and later splits are resized to it.
                    if plan.fallback.take().is_some() {
                        plan.model = None;
                    }
                    return Ok(read);
                }
                Err(Stop::Colour) => plan.channels = Some(3),
                Err(Stop::Full16Bit) => plan.full_16_bit = true,
                Err(Stop::Resize(size)) => {
                    (plan.size, plan.model, plan.fallback) = (size, None, None)
                }
                Err(Stop::Failed(error)) => return Err(error),
                Err(Stop::Unreadable(error)) => {
                    // Skipping is no help if nothing would be left.
                    first_readable(self)?;
                    let message = format_args!(
                        "{error}; `LoadOptions::skip_unreadable` leaves such pictures out"
                    );
                    return Err(Error::new(error.kind(), message));
                }
            }
        }
    }

    fn attempt(&self, plan: &Plan, notes: &mut Notes) -> Result<(Images, Unreadable), Stop> {
        let (channels, [width, height]) = (plan.channels.unwrap_or(1), plan.size);
        let (count, image_len) = (self.paths.len(), channels * height * width);
        let folder = self.folder.display();
        let fail = |problem: String| Stop::Failed(failure(ErrorKind::Format, &folder, problem));
        if count.saturating_mul(image_len) > MAX_PIXELS {
            return Err(fail(format!(
                "{count} pictures of {width}×{height} pixels are past the limit of {MAX_PIXELS} bytes; \
                 {RESIZE}"
            )));
        }
        let mut pixels = reserved(count * image_len).map_err(Stop::Failed)?;
        pixels.resize(count * image_len, 0);
        let mut errors = reserved(count).map_err(Stop::Failed)?;
        errors.resize(count, None);

        let (resized, greyed) = (AtomicUsize::new(0), AtomicUsize::new(0));
        let slots = pixels.chunks_exact_mut(image_len).zip(&mut errors);
        in_parallel(self.paths.iter().zip(slots), |(path, (slot, skipped))| {
            let picture = match Picture::open_as(path, self.legacy) {
                Ok(picture) => picture,
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                    return Err(Stop::Failed(error));
                }
                Err(error) if !self.skip_unreadable => return Err(Stop::Unreadable(error)),
                Err(error) => {
                    *skipped = Some(error);
                    return Ok(());
                }
            };
            let own_size @ [own_width, own_height] = [picture.width(), picture.height()];
            if own_size != plan.size {
                resized.fetch_add(1, Relaxed);
                if let Some(size) = plan.fallback {
                    return Err(Stop::Resize(size));
                }
                if let Some(model) = &plan.model {
                    let (path, model) = (path.display(), model.display());
                    return Err(fail(format!(
                        "{path} is {own_width} pixels wide and {own_height} high, \
                         but {model} is {width} by {height}; {RESIZE}"
                    )));
                }
            }
            if channels == 1 && picture.has_colour() {
                plan.channels.ok_or(Stop::Colour)?;
                greyed.fetch_add(1, Relaxed);
            }
            if !plan.full_16_bit && !self.legacy && picture.uses_16_bits() == Some(true) {
                return Err(Stop::Full16Bit);
            }
            let picture = picture
                .with_full_depth(plan.full_16_bit)
                .map_err(Stop::Failed)?;
            let image = match &plan.redraw {
                Some(style) => picture.redrawn(style, plan.size),
                None => picture.resized([channels, height, width]).map(Some),
            };
            if let Some(image) = image.map_err(Stop::Failed)? {
                slot.copy_from_slice(&image);
            }
            Ok(())
        })?;

        let resizing = format!("to {width} pixels wide and {height} high");
        for (changed, how) in [(resized, &*resizing), (greyed, "to grey")] {
            if let changed @ 1.. = changed.into_inner() {
                notes.add(format_args!(
                    "Converting {changed} of the {count} pictures in {folder} {how}"
                ));
            }
        }
        if plan.redraw.is_some() {
            notes.add(format_args!(
                "Redrawing the character in each picture in {folder}, to look like the training images"
            ));
        }
        let mut images = Images::new(pixels, [channels, height, width]).map_err(Stop::Failed)?;
        let kept = Vec::from_iter((0..count).filter(|&at| errors[at].is_none()));
        images.retain(&kept).map_err(Stop::Failed)?;
        let skipped = errors.into_iter().enumerate();
        let mut skipped: Unreadable = skipped
            .filter_map(|(at, error)| Some((at, error?)))
            .collect();
        match images.is_empty() {
            true => Err(Stop::Failed(skipped.swap_remove(0).1)),
            false => Ok((images, skipped)),
        }
    }
}

/// Fails with the error of the first path if none can be read.
fn first_readable<'a>(
    &Pictures { paths, legacy, .. }: &Pictures<'a>,
) -> Result<(&'a Path, Picture)> {
    let open = |&path: &&'a Path| Ok((path, Picture::open_as(path, legacy)?));
    open(&paths[0]).or_else(|error| paths[1..].iter().flat_map(open).next().ok_or(error))
}

/// Pictures that can't be read are left for the load of their own split to report.
fn any_has_colour(paths: &[&Path]) -> bool {
    let check = |path: &&Path| match Picture::open(path) {
        Ok(picture) if picture.has_colour() => Err(()),
        _ => Ok(()),
    };
    in_parallel(paths.iter(), check).is_err()
}
