//! Decoding the pictures of a split into images of one shape.

use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread;

use super::failure;
use crate::images::reserved;
use crate::limits::MAX_PIXELS;
use crate::picture::Picture;
use crate::picture::preparation::check_picture_shape;
use crate::source::Notes;
use crate::{Error, ErrorKind, Images, Preparation, Result};

/// Each may hold a whole photo, and the disk keeps no more of them busy.
const MAX_THREADS: usize = 8;
const RESIZE: &str = "`LoadOptions::image_shape` resizes them";

#[derive(Clone)]
pub(super) struct Shape {
    /// `None` until it is known whether any picture has colour.
    channels: Option<usize>,
    size: [usize; 2],
    /// The picture whose size all must have. Without one, they are resized.
    model: Option<PathBuf>,
}

impl Shape {
    pub(super) fn given(shape: [usize; 3]) -> Result<Self> {
        check_picture_shape(shape)?;
        let [channels, height, width] = shape;
        Ok(Self {
            channels: Some(channels),
            size: [width, height],
            model: None,
        })
    }

    pub(super) fn of(path: &Path) -> Result<Self> {
        let size @ [width, height] = Picture::open(path)?.0.size();
        if check_picture_shape([1, height, width]).is_err() {
            let problem = format_args!(
                "pictures of {width}×{height} pixels are too large to use as they are; {RESIZE}"
            );
            return Err(failure(ErrorKind::Format, path, problem));
        }
        Ok(Self {
            channels: None,
            size,
            model: Some(path.into()),
        })
    }
}

/// Why the reading of a split ended early.
enum Stop {
    Failed(Error),
    /// The images were being kept grey, and one isn't.
    Colour,
}

/// Reads `paths`, which lie in `folder`. They stay grey only if the `others` of the set are too.
pub(super) fn read(
    folder: &Path,
    paths: &[&Path],
    others: &[&Path],
    mut shape: Shape,
    notes: &mut Notes,
) -> Result<(Images, Shape)> {
    let may_be_grey = shape.channels.is_none();
    let mut images = read_as(folder, paths, &shape, notes);
    let has_colour = match images {
        Ok(_) => may_be_grey && any_has_colour(others),
        Err(ref stop) => matches!(stop, Stop::Colour),
    };
    if has_colour {
        drop(images);
        shape.channels = Some(3);
        images = read_as(folder, paths, &shape, notes);
    }
    shape.channels.get_or_insert(1);
    match images {
        Ok(images) => Ok((images, shape)),
        Err(Stop::Failed(error)) => Err(error),
        Err(Stop::Colour) => unreachable!("colour is kept once the channels are known"),
    }
}

/// Pictures that can't be read are left for the load of their own split to report.
fn any_has_colour(paths: &[&Path]) -> bool {
    let check = |path: &&Path| match Picture::open(path) {
        Ok(picture) if picture.0.has_colour() => Err(()),
        _ => Ok(()),
    };
    in_parallel(paths.iter(), check).is_err()
}

fn read_as(
    folder: &Path,
    paths: &[&Path],
    shape: &Shape,
    notes: &mut Notes,
) -> Result<Images, Stop> {
    let (channels, [width, height]) = (shape.channels.unwrap_or(1), shape.size);
    let (count, image_len) = (paths.len(), channels * height * width);
    let fail = |problem: String| Stop::Failed(failure(ErrorKind::Format, folder, problem));
    if count.saturating_mul(image_len) > MAX_PIXELS {
        return Err(fail(format!(
            "{count} pictures of {width}×{height} pixels are past the limit of {MAX_PIXELS} bytes; \
             {RESIZE}"
        )));
    }
    let mut pixels = reserved(count * image_len).map_err(Stop::Failed)?;
    pixels.resize(count * image_len, 0);

    let (resized, greyed) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let slots = paths.iter().zip(pixels.chunks_exact_mut(image_len));
    in_parallel(slots, |(path, slot)| {
        let raster = Picture::open(path).map_err(Stop::Failed)?.0;
        let own_size @ [own_width, own_height] = raster.size();
        if own_size != shape.size {
            resized.fetch_add(1, Relaxed);
            if let Some(model) = &shape.model {
                let (path, model) = (path.display(), model.display());
                return Err(fail(format!(
                    "{path} is {own_width} pixels wide and {own_height} high, \
                     but {model} is {width} by {height}; {RESIZE}"
                )));
            }
        }
        if channels == 1 && raster.has_colour() {
            shape.channels.ok_or(Stop::Colour)?;
            greyed.fetch_add(1, Relaxed);
        }
        slot.copy_from_slice(&raster.resized(shape.size).image(channels));
        Ok(())
    })?;

    let resizing = format!("to {width} pixels wide and {height} high");
    for (changed, how) in [(resized, &*resizing), (greyed, "to grey")] {
        if let changed @ 1.. = changed.into_inner() {
            let folder = folder.display();
            notes.add(format_args!(
                "Converting {changed} of the {count} pictures in {folder} {how}"
            ));
        }
    }
    Images::new(pixels, [channels, height, width]).map_err(Stop::Failed)
}

/// The pictures as `preparation` makes them. A blank one stays black.
pub(super) fn prepared(paths: &[&Path], preparation: &Preparation) -> Result<Images> {
    let image_len: usize = preparation.image_shape().iter().product();
    let mut pixels = reserved(paths.len() * image_len)?;
    pixels.resize(paths.len() * image_len, 0);
    in_parallel(
        paths.iter().zip(pixels.chunks_exact_mut(image_len)),
        |(path, slot)| -> Result<()> {
            if let Some(image) = preparation.apply(&Picture::open(path)?)? {
                slot.copy_from_slice(&image);
            }
            Ok(())
        },
    )?;
    Images::new(pixels, preparation.image_shape())
}

/// Works through `items` in order until one fails. The error is that of the first to fail in that
/// order, whatever the number of threads.
fn in_parallel<T, E: Send>(
    items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let threads = tl_tensor::num_threads().min(MAX_THREADS).min(items.len());
    let (queue, failed) = (Mutex::new(items.enumerate()), AtomicBool::new(false));
    let next = || queue.lock().ok().filter(|_| !failed.load(Relaxed))?.next();
    let first_failure = || {
        let mut items = std::iter::from_fn(next);
        let failure = items.find_map(|(index, item)| Some((index, work(item).err()?)))?;
        failed.store(true, Relaxed);
        Some(failure)
    };
    thread::scope(|scope| {
        // If a thread can't be started, the others do its share.
        let spawn = |_| {
            thread::Builder::new()
                .spawn_scoped(scope, first_failure)
                .ok()
        };
        let helpers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let own = first_failure();
        let theirs = (helpers.into_iter()).filter_map(|helper| {
            helper
                .join()
                .unwrap_or_else(|e| std::panic::resume_unwind(e))
        });
        let first = theirs.chain(own).min_by_key(|&(index, _)| index);
        first.map_or(Ok(()), |(_, error)| Err(error))
    })
}
