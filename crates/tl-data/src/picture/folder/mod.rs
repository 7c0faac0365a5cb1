//! A data set kept as pictures, one folder for each class.

mod layout;
mod read;
mod tree;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::classes::Classes;
use crate::source::{Form, Notes};
use crate::{Error, ErrorKind, ImageDataset, Images, LoadOptions, Preparation, Result, Split};
use layout::{Layout, Part};
use read::Shape;

struct ClassFolders {
    root: PathBuf,
    layout: Layout,
    classes: Classes,
    /// Settled by the first load, so that every split has it.
    shape: Option<Shape>,
}

/// The pictures in the folder `root`, if it has any.
pub(crate) fn class_folders(root: &Path, notes: &mut Notes) -> Result<Option<Box<dyn Form>>> {
    let Some(layout) = Layout::of(tree::list(root)?, notes) else {
        return Ok(None);
    };
    let names = layout.parts().flat_map(Part::class_names);
    let classes = Classes::new(names).map_err(|cause| failure(ErrorKind::Format, root, cause))?;
    Ok(Some(Box::new(ClassFolders {
        root: root.into(),
        layout,
        classes,
        shape: None,
    })))
}

impl ClassFolders {
    /// The images of `part` and their labels, which are 0 if it has no classes.
    fn read(&self, part: &Part, options: &LoadOptions, notes: &mut Notes) -> Result<Loaded> {
        let label = |class: Option<&str>| class.map_or(0, |name| self.classes.label(name));
        let mut rows: Vec<_> = (part.pictures())
            .map(|(class, path)| (label(class), path))
            .collect();
        rows.sort_by_cached_key(|&(label, path)| (natural_order(path), label));
        let (labels, paths): (_, Vec<_>) = rows.into_iter().unzip();

        let others = self.layout.parts().filter(|other| other.path != part.path);
        let others: Vec<_> = others.flat_map(Part::paths).collect();
        let given = options.preparation.as_ref().map(Preparation::image_shape);
        let shape = match (&self.shape, given.or(options.image_shape)) {
            (Some(shape), _) => shape.clone(),
            (None, Some(shape)) => Shape::given(shape)?,
            (None, None) => Shape::of(paths[0])?,
        };
        let (mut images, shape) = read::read(&part.path, &paths, &others, shape, notes)?;
        if let Some(preparation) = &options.preparation {
            let folder = part.path.display();
            if options.transpose {
                notes.add(format_args!(
                    "The pictures in {folder} are taken to be upright, and aren't transposed"
                ));
            }
            let set = ImageDataset::labelled(images, vec![0; paths.len()]);
            images = if preparation.would_redraw(&set) {
                notes.add(format_args!(
                    "Preparing the pictures in {folder} as the training images were"
                ));
                read::prepared(&paths, preparation)?
            } else {
                set.into()
            };
        }
        Ok((images, labels, shape))
    }
}

type Loaded = (Images, Vec<u32>, Shape);

impl Form for ClassFolders {
    fn files(&self) -> Vec<PathBuf> {
        let paths = self.layout.parts().flat_map(Part::paths);
        let mut files: Vec<_> = paths.map(Path::to_owned).collect();
        files.sort_by_cached_key(|path| (path.parent().map(Path::to_owned), natural_order(path)));
        files
    }

    fn has_split(&self, split: Split) -> bool {
        matches!(self.layout, Layout::Splits { .. })
            && self.layout.part(split).is_some_and(Part::has_classes)
    }

    fn transposes(&self, options: &LoadOptions) -> bool {
        options.transpose && options.preparation.is_none()
    }

    fn load(
        &mut self,
        split: Split,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<ImageDataset> {
        let Some(part) = self.layout.part(split) else {
            let names = layout::names(split).join(", ");
            let problem = format_args!("it has no folder of pictures named one of {names}");
            return Err(failure(ErrorKind::Io, &self.root, problem));
        };
        if !part.has_classes() {
            let problem = "its pictures have no labels; put them in one folder for each class";
            return Err(failure(ErrorKind::Format, &part.path, problem));
        }
        let (images, labels, shape) = self.read(part, options, notes)?;
        self.shape = Some(shape);
        ImageDataset::labelled(images, labels).with_class_names(self.classes.names().to_vec())
    }

    fn load_images(&mut self, options: &LoadOptions, notes: &mut Notes) -> Result<Images> {
        let part = self.layout.parts().last().expect("a layout has pictures");
        let (images, _, shape) = self.read(part, options, notes)?;
        self.shape = Some(shape);
        Ok(images)
    }
}

/// A key that sorts file names with the numbers in them by value, so that 9.png precedes 10.png.
fn natural_order(path: &Path) -> Vec<u8> {
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let mut key = Vec::new();
    for run in name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            let digits = &run[run.iter().take_while(|&&digit| digit == b'0').count()..];
            key.extend([b'0', digits.len() as u8]);
            key.extend(digits);
        } else {
            key.extend(run);
        }
    }
    key
}

fn failure(kind: ErrorKind, folder: &Path, problem: impl Display) -> Error {
    let message = format_args!(
        "cannot read a data set from {}: {problem}",
        folder.display()
    );
    Error::new(kind, message)
}

/// Notes that `paths` are left out, and why.
fn note_skipped(notes: &mut Notes, paths: &[impl AsRef<Path>], reason: &str) {
    if let [first, rest @ ..] = paths {
        let first = first.as_ref().display();
        notes.add(match rest.len() {
            0 => format!("Skipping {first}: {reason}"),
            more => format!("Skipping {first} and {more} more: {reason}"),
        });
    }
}
