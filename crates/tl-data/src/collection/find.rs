//! From a path to the data set that is meant.

use std::path::Path;

use super::Collection;
use super::files::Files;
use super::name::{Name, Part, Role};
use super::sets::{self, Set};
use super::survey::{Format, MAX_DEPTH, Piece, Survey};
use crate::error::{failure, invalid};
use crate::input::{Input, Kind};
use crate::notes::Notes;
use crate::{ErrorKind, LoadOptions, Result, Split, mnist_names, table};

/// What a folder or an archive was found to hold.
pub(crate) struct Contents {
    place: String,
    survey: Survey,
    sets: Vec<Set>,
    /// The training and test files under MNIST's own names, which come before anything else.
    usual: [Option<Files>; 2],
    /// The name of the set that those belong to.
    usual_words: Option<Vec<String>>,
}

impl Contents {
    pub(crate) fn of_folder(folder: &Path, options: &LoadOptions) -> Self {
        let pairs = [Split::Train, Split::Test].map(|split| {
            mnist_names::find_pair(folder, split).filter(|_| options.subset.is_none())
        });
        let usual_words = pairs.iter().flatten().next().map(|[images, _]| {
            Name::of(
                &images
                    .strip_prefix(folder)
                    .unwrap_or(images)
                    .to_string_lossy(),
            )
            .set
        });
        // With both splits found, it only remains to mention other sets and to name the classes.
        let is_settled = pairs.iter().all(Option::is_some);
        let wanted = |name: &Name| {
            let is_other_set = name.part != Part::Whole && Some(&name.set) != usual_words.as_ref();
            !is_settled || is_other_set || name.role == Some(Role::Mapping)
        };
        let mut survey = Survey::new();
        survey.add_folder(folder, MAX_DEPTH, &wanted);
        let usual = pairs.map(|pair| {
            let [images, labels] = pair?.map(|path| Input::file(&path));
            Some(Files::Arrays {
                images,
                labels: Some(labels),
            })
        });
        Self {
            usual,
            usual_words,
            ..Self::new(folder, survey)
        }
    }

    fn new(path: &Path, mut survey: Survey) -> Self {
        Self {
            place: path.display().to_string(),
            sets: sets::gather(std::mem::take(&mut survey.pieces)),
            survey,
            usual: [None, None],
            usual_words: None,
        }
    }

    /// Whether there is no need to look for pictures instead.
    pub(crate) fn has_data_set(&self, options: &LoadOptions) -> bool {
        // A wide table beside pictures may only describe them.
        let is_usable = |piece: &Piece| {
            let is_in_doubt = piece.format == Format::Table && self.survey.saw_picture_folder;
            !is_in_doubt || matches!(table::has_labels(&piece.input, options), Ok(true))
        };
        let is_data_set = |set: &Set| set.is_complete() && set.pieces.iter().any(is_usable);
        self.usual.iter().any(Option::is_some) || self.sets.iter().any(is_data_set)
    }

    pub(crate) fn into_collection(
        mut self,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<Collection> {
        let place = &self.place;
        let usual = self.usual_words.as_ref();
        let is_usual = |set: &Set| set.format == Format::Idx && Some(&set.words) == usual;
        if let Some(words) = usual.filter(|_| !self.sets.iter().any(is_usual)) {
            self.sets.retain(Set::is_complete);
            self.sets.push(Set {
                words: words.clone(),
                format: Format::Idx,
                pieces: Vec::new(),
            });
        }
        if self.sets.is_empty() {
            return Err(self.survey.failures.pop().unwrap_or_else(|| {
                failure(
                    ErrorKind::Io,
                    place,
                    looked_for(self.survey.saw_packed_pictures),
                )
            }));
        }
        let set = sets::choose(self.sets, options, is_usual, place, notes)
            .map_err(|problem| failure(ErrorKind::Format, place, &problem))?;
        if usual.is_none() {
            for error in &self.survey.failures {
                notes.add(format_args!("skipping an archive: {error}"));
            }
            if self.survey.is_cut_short {
                notes.add(format_args!(
                    "{place}: it holds too many files to look at all"
                ));
            }
        }
        let mut files = |part| Files::of(&set, part, place, notes);
        let [usual_train, usual_test] = self.usual;
        let (train, test) = (
            usual_train.or_else(|| files(Part::Train)),
            usual_test.or_else(|| files(Part::Test)),
        );
        let (validation, whole) = (files(Part::Validation), files(Part::Whole));
        let mut collection = Collection::new(place, &set, &self.survey, options, notes);
        collection.assign([train, test, validation, whole], set.format, options, notes);
        Ok(collection)
    }
}

fn looked_for(saw_packed_pictures: bool) -> String {
    if saw_packed_pictures {
        return "pictures are read from a folder, not from an archive; unpack it first".into();
    }
    format!(
        "{}, nor other IDX files, NumPy arrays, tables of pixels, CIFAR-10 batches or folders of pictures",
        mnist_names::looked_for()
    )
}

/// A table, an archive, or an array together with its partner.
pub(crate) fn open_file(
    path: &Path,
    options: &LoadOptions,
    notes: &mut Notes,
) -> Result<Collection> {
    let input = Input::file(path);
    let kind = input.open().and_then(|mut stream| stream.kind());
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let name = Name::of(&file);
    let format = match kind.map_err(|error| input.error(error))? {
        _ if name.batch.is_some() => Format::Cifar,
        Kind::Foreign(what) => return Err(input.error(invalid(what))),
        Kind::Text => Format::Table,
        Kind::Idx => Format::Idx,
        Kind::Npy => Format::Npy,
        Kind::Zip => {
            let mut survey = Survey::new();
            survey.add_archive("", &input, 0);
            // Zipping a table by itself, as Kaggle and pandas do, makes no split of it.
            if let [only] = &mut survey.pieces[..] {
                only.name.part = Part::Whole;
            }
            // KMNIST has an archive for each array.
            if !matches!(&survey.pieces[..], [only] if only.format == Format::Npy) {
                let contents = Contents::new(path, survey);
                if contents.sets.is_empty()
                    && contents.survey.failures.is_empty()
                    && !contents.survey.saw_packed_pictures
                {
                    return Err(input.error(invalid(
                        "it is a zip archive with no arrays or tables of pixels",
                    )));
                }
                return contents.into_collection(options, notes);
            }
            Format::Npy
        }
    };
    let mut survey = Survey::new();
    let mut set = Set {
        words: name.set.clone(),
        format,
        pieces: Vec::new(),
    };
    if format != Format::Table {
        survey.add_file(&file, input.clone(), 0);
        set.pieces.append(&mut survey.pieces);
    }
    add_siblings(&mut survey, path, &name, format);
    let files = match set.pieces.first().map(|own| (own.name.part, own.role)) {
        Some((part, role)) => {
            let partners = survey.pieces.iter().filter(|piece| {
                (piece.format, piece.name.part) == (format, part)
                    && piece.role != role
                    && piece.input.path != path
            });
            set.pieces.extend(partners.cloned());
            Files::of(&set, part, &input.name, notes)
        }
        None => {
            let is_partner = |piece: &&Piece| piece.format == format && piece.input.path != path;
            let labels = survey.pieces.iter().find(is_partner);
            Some(Files::Table {
                images: input.clone(),
                labels: labels.map(|piece| piece.input.clone()),
            })
        }
    };
    let mut collection = Collection::new(&input.name, &set, &survey, options, notes);
    collection.assign([None, None, None, files], format, options, notes);
    Ok(collection)
}

/// Looks beside `path` for its partner and for the names of its classes.
fn add_siblings(survey: &mut Survey, path: &Path, name: &Name, format: Format) {
    let wanted = |other: &Name| {
        let is_labels = other.role == Some(Role::Labels) && name.role != other.role;
        let is_partner = other.part == name.part && (format != Format::Table || is_labels);
        other.set == name.set && (is_partner || other.role == Some(Role::Mapping))
    };
    let folder = path.parent().unwrap_or(path);
    // Kaggle's archive, and "extract to folder", put a file inside a folder of its own name.
    let folder_name = Name::of(&folder.file_name().unwrap_or_default().to_string_lossy());
    match folder
        .parent()
        .filter(|_| folder_name.identity == name.identity)
    {
        Some(above) => survey.add_folder(above, 1, &wanted),
        None => survey.add_folder(folder, 0, &wanted),
    }
}
