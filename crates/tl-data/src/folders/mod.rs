//! A data set kept as pictures, one folder for each class.

mod layout;
mod parallel;
mod read;
mod tree;

use std::path::{Path, PathBuf};

use crate::classes::Classes;
use crate::conventions::Conventions;
use crate::error::failure;
use crate::form::Form;
use crate::ids::Ids;
use crate::images::transposed_if;
use crate::notes::Notes;
use crate::sort::sort_by_key;
use crate::{ErrorKind, ImageDataset, Images, LoadOptions, Preparation, Result, Split};
use layout::{Layout, Part};
use read::{Pictures, Plan};

struct ClassFolders {
    root: PathBuf,
    layout: Layout,
    classes: Classes,
    /// Settled by the first load, so that every split has it.
    plan: Option<Plan>,
}

/// The pictures in the folder `root`, if it has any.
pub(crate) fn class_folders(
    root: &Path,
    options: &LoadOptions,
    notes: &mut Notes,
) -> Result<Option<Box<dyn Form>>> {
    let Some(layout) = Layout::of(tree::list(root)?, options, notes) else {
        return Ok(None);
    };
    let names = layout.parts().flat_map(Part::class_names);
    let classes =
        Classes::new(names).map_err(|cause| failure(ErrorKind::Format, root.display(), cause))?;
    Ok(Some(Box::new(ClassFolders {
        root: root.into(),
        layout,
        classes,
        plan: None,
    })))
}

impl ClassFolders {
    /// The images of `part` and their labels, which are 0 if it has no classes.
    fn read(&self, part: &Part, options: &LoadOptions, notes: &mut Notes) -> Result<Loaded> {
        let label = |class: Option<&str>| class.map_or(0, |name| self.classes.label(name));
        let mut rows: Vec<_> = (part.pictures())
            .map(|(class, path)| (label(class), path))
            .collect();
        sort_by_key(&mut rows, |&(label, path)| (natural_order(path), label));
        let paths = Vec::from_iter(rows.iter().map(|&(_, path)| path));
        let others = self.layout.parts().filter(|other| other.path != part.path);
        let others: Vec<_> = others.flat_map(Part::paths).collect();

        let pictures = Pictures {
            folder: &part.path,
            paths: &paths,
            skip_unreadable: options.skip_unreadable,
            legacy: options.legacy_pictures,
        };
        let preparation = options.picture_preparation();
        let mut plan = match (&self.plan, preparation, options.image_shape) {
            (Some(plan), ..) => plan.clone(),
            (None, Some(preparation), _) => {
                let shape = transposed_if(options.transposes_pictures(), preparation.image_shape());
                Plan::resizing(shape, preparation.conventions.full_16_bit)?
            }
            (None, None, Some(shape)) => Plan::resizing(shape, false)?,
            (None, None, None) => Plan::like_first(&pictures, options.fallback_picture_size)?,
        };
        let (mut images, mut unreadable) = pictures.read(&others, &mut plan, notes)?;
        let folder = part.path.display();
        if options.transpose && !options.transposes_pictures() {
            notes.add(format_args!(
                "The pictures in {folder} are taken to be upright, and aren't transposed"
            ));
        }
        if let Some(preparation) = preparation {
            if self.plan.is_none() {
                plan.redraw = preparation.style.filter(|style| !style.suits(&images));
                if plan.redraw.is_some() {
                    drop(images);
                    (images, unreadable) = pictures.read(&[], &mut plan, notes)?;
                }
            }
            (preparation.check_brightness(images.pixels()))
                .map_err(|error| failure(error.kind(), &folder, error))?;
        }
        if let Some((_, first)) = unreadable.first() {
            let (skipped, all) = (unreadable.len(), paths.len());
            notes.add(format_args!(
                "Skipping {skipped} of the {all} pictures in {folder}; the first: {first}"
            ));
        }
        let is_kept = |row: &usize| unreadable.binary_search_by_key(row, |(at, _)| *at).is_err();
        let kept = (0..rows.len()).filter(is_kept).map(|row| rows[row]);
        let files = kept.clone().map(|(_, path)| path.to_string_lossy());
        images.ids = Some(Ids::collect(None, files)?);
        Ok((images, kept.map(|(label, _)| label).collect(), plan))
    }
}

type Loaded = (Images, Vec<u32>, Plan);

impl Form for ClassFolders {
    fn files(&self) -> Vec<PathBuf> {
        let paths = self.layout.parts().flat_map(Part::paths);
        let mut files: Vec<_> = paths.map(Path::to_owned).collect();
        sort_by_key(&mut files, |path| {
            (path.parent().map(Path::to_owned), natural_order(path))
        });
        files
    }

    fn has_split(&self, split: Split) -> bool {
        matches!(self.layout, Layout::Splits { .. })
            && self.layout.part(split).is_some_and(Part::has_classes)
    }

    fn transposes(&self, options: &LoadOptions) -> bool {
        options.transposes_pictures()
    }

    fn preparation<'a>(&self, options: &'a LoadOptions) -> Option<&'a Preparation> {
        options.picture_preparation()
    }

    fn load(
        &mut self,
        split: Split,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<(ImageDataset, Conventions)> {
        let Some(part) = self.layout.part(split) else {
            let names = layout::names(split).join(", ");
            let problem = format_args!("it has no folder of pictures named one of {names}");
            return Err(failure(ErrorKind::Io, self.root.display(), problem));
        };
        if !part.has_classes() {
            let problem = "its pictures have no labels; put them in one folder for each class";
            return Err(failure(ErrorKind::Format, part.path.display(), problem));
        }
        let (images, labels, plan) = self.read(part, options, notes)?;
        let conventions = Conventions {
            transposed_pictures: options.transposes_pictures(),
            full_16_bit: plan.full_16_bit,
            ..options.conventions.clone()
        };
        self.plan = Some(plan);
        let set = ImageDataset::labelled(images, labels);
        Ok((
            set.with_class_names(self.classes.names().to_vec())?,
            conventions,
        ))
    }

    fn load_images(&mut self, options: &LoadOptions, notes: &mut Notes) -> Result<Images> {
        let part = self.layout.parts().last().expect("a layout has pictures");
        let (images, _, plan) = self.read(part, options, notes)?;
        self.plan = Some(plan);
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
