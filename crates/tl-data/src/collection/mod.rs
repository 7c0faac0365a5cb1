//! Data sets kept as arrays or tables, in a folder, an archive or a single file.

mod files;
mod find;
mod mapping;
mod name;
mod sets;
mod survey;

use std::path::PathBuf;

use files::Files;
pub(crate) use find::{Contents, open_file};
use name::Name;
use sets::Set;
use survey::{Format, Survey};

use crate::classes::{Classes, is_whole_number};
use crate::conventions::Conventions;
use crate::error::failure;
use crate::form::Form;
use crate::input::Input;
use crate::labels::Labels;
use crate::notes::{Notes, listed};
use crate::{ErrorKind, ImageDataset, Images, LoadOptions, Result, Split};

pub(crate) struct Collection {
    place: String,
    train: Option<Files>,
    test: Option<Files>,
    /// All the images of a source that has no splits.
    whole: Option<Files>,
    /// Test images that have no labels.
    unlabelled: Option<Files>,
    mapping: Option<(Name, Input)>,
    /// The numbering of both splits, once one has turned out to have names for labels.
    classes: Option<Classes>,
}

impl Collection {
    fn new(
        place: &str,
        set: &Set,
        survey: &Survey,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Self {
        if set.words.iter().any(|word| word == "emnist")
            && !options.transpose
            && options.trained_shape.is_none()
        {
            notes.add("EMNIST is stored transposed; `LoadOptions::transpose` turns it upright");
        }
        let mapping = survey
            .mappings
            .iter()
            .find(|(name, _)| name.set == set.words);
        Self {
            place: place.into(),
            train: None,
            test: None,
            whole: None,
            unlabelled: None,
            mapping: mapping.cloned(),
            classes: None,
        }
    }

    /// Decides what is learnt from and what is scored.
    fn assign(
        &mut self,
        parts: [Option<Files>; 4],
        format: Format,
        options: &LoadOptions,
        notes: &mut Notes,
    ) {
        let [mut train, mut test, mut validation, mut whole] = parts;
        // Labels that no images go with, such as a list of classes.
        whole.take_if(|files| train.is_some() && files.inputs().is_empty());
        self.unlabelled = test.take_if(|test| test.are_unlabelled(format, options));
        if let Some(files) = &self.unlabelled {
            notes.add(format_args!(
                "{} has no labels, so it isn't a test split",
                files.names()
            ));
        }
        if test.is_none() {
            test = validation.take();
            if let Some(files) = &test {
                notes.add(format_args!("taking {} as the test split", files.names()));
            }
        }
        if train.is_none() && (test.is_some() || self.unlabelled.is_some()) {
            train = whole.take();
            if let Some(files) = &train {
                notes.add(format_args!(
                    "taking {} as the training split",
                    files.names()
                ));
            }
        }
        let spare = whole.take_if(|_| train.is_some());
        for files in validation
            .iter()
            .chain(&spare)
            .filter(|files| !files.inputs().is_empty())
        {
            notes.add(format_args!("not using {}", files.names()));
        }
        (self.train, self.test, self.whole) = (train, test, whole);
    }

    fn split(&self, split: Split) -> Option<&Files> {
        match split {
            Split::Train => self.train.as_ref(),
            Split::Test => self.test.as_ref(),
        }
    }

    /// Numbers the classes of both splits together, since either may lack some.
    fn number_classes(
        &self,
        split: Split,
        own: &[String],
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<Classes> {
        let other = if split == Split::Train {
            Split::Test
        } else {
            Split::Train
        };
        let mut names = own.to_vec();
        if let Some(files) = self.split(other) {
            let (_, labels, _) = files.read(&self.place, options, notes)?;
            if other == Split::Train && labels.names.is_none() {
                let word = own.iter().find(|name| !is_whole_number(name));
                let problem = format!(
                    "the training labels are numbers, but a test label is {:?}",
                    word.unwrap_or(&own[0])
                );
                return Err(failure(ErrorKind::Format, &self.place, &problem));
            }
            names.extend(spelled(labels).1);
        }
        let classes = Classes::new(names.iter().map(String::as_str))
            .map_err(|problem| failure(ErrorKind::Format, &self.place, &problem))?;
        let quoted: Vec<_> = classes
            .names()
            .iter()
            .map(|name| format!("{name:?}"))
            .collect();
        notes.add(format_args!(
            "{}: classes are numbered in the order of their names: {}",
            self.place,
            listed(&quoted)
        ));
        Ok(classes)
    }

    fn apply_mapping(&self, set: ImageDataset, notes: &mut Notes) -> Result<ImageDataset> {
        let Some((name, input)) = &self.mapping else {
            return Ok(set);
        };
        match mapping::read(input, name.lists_classes, set.class_names().len()) {
            Ok(names) => {
                notes.add(format_args!("naming the classes as {} does", input.name));
                set.with_class_names(names)
            }
            Err(error) => {
                notes.add(format_args!(
                    "not naming the classes as {} does: {error}",
                    input.name
                ));
                Ok(set)
            }
        }
    }
}

/// Ids, and the name that each stands for.
fn spelled(Labels { mut ids, names }: Labels) -> (Vec<u32>, Vec<String>) {
    let names = names.unwrap_or_else(|| {
        let mut numbers = ids.clone();
        numbers.sort_unstable();
        numbers.dedup();
        (ids.iter_mut()).for_each(|id| *id = numbers.partition_point(|number| number < id) as u32);
        numbers.iter().map(u32::to_string).collect()
    });
    (ids, names)
}

impl Form for Collection {
    fn files(&self) -> Vec<PathBuf> {
        let splits = [&self.train, &self.test, &self.whole, &self.unlabelled];
        let inputs = splits
            .into_iter()
            .flatten()
            .flat_map(Files::inputs)
            .chain(self.mapping.iter().map(|(_, input)| input));
        let mut paths: Vec<_> = inputs.map(|input| input.path.clone()).collect();
        paths.dedup();
        paths
    }

    fn has_split(&self, split: Split) -> bool {
        self.split(split).is_some()
    }

    fn load(
        &mut self,
        split: Split,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<(ImageDataset, Conventions)> {
        let unlabelled = self
            .unlabelled
            .as_ref()
            .filter(|_| split == Split::Test || self.train.is_none());
        let Some(files) = self.split(split).or(self.whole.as_ref()).or(unlabelled) else {
            let (missing, present) = match split {
                Split::Train => ("training", &self.test),
                Split::Test => ("test", &self.train),
            };
            let mut problem = format!("it has no {missing} split");
            if let Some(files) = present.as_ref().filter(|files| !files.inputs().is_empty()) {
                problem += &format!(", only {}", files.names());
            }
            return Err(failure(ErrorKind::Io, &self.place, &problem));
        };
        let (images, labels, conventions) = files.read(&self.place, options, notes)?;
        if let (None, Some(names)) = (&self.classes, &labels.names) {
            self.classes = Some(self.number_classes(split, names, options, notes)?);
        }
        let Some(classes) = &self.classes else {
            let set = ImageDataset::labelled(images, labels.ids);
            return Ok((self.apply_mapping(set, notes)?, conventions));
        };
        let (mut ids, names) = spelled(labels);
        if !names
            .iter()
            .all(|name| classes.names().binary_search(name).is_ok())
        {
            return Err(failure(
                ErrorKind::Format,
                &self.place,
                "it changed while it was read",
            ));
        }
        let numbers: Vec<_> = names.iter().map(|name| classes.label(name)).collect();
        ids.iter_mut().for_each(|id| *id = numbers[*id as usize]);
        let set = ImageDataset::labelled(images, ids);
        Ok((set.with_class_names(classes.names().to_vec())?, conventions))
    }

    fn load_images(&mut self, options: &LoadOptions, notes: &mut Notes) -> Result<Images> {
        let choices = [&self.unlabelled, &self.test, &self.whole, &self.train];
        match choices.into_iter().flatten().next() {
            Some(files) => files.read_images(options, notes),
            None => Err(failure(ErrorKind::Io, &self.place, "it has no images")),
        }
    }
}
