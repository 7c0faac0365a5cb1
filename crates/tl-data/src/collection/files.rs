//! The files that hold a split.

use super::name::{Part, Role};
use super::sets::Set;
use super::survey::Format;
use crate::array::Array;
use crate::conventions::Conventions;
use crate::error::failure;
use crate::input::Input;
use crate::labels::Labels;
use crate::notes::{Notes, listed};
use crate::sort::sort_by_key;
use crate::{Error, ErrorKind, Images, LoadOptions, Result, cifar, table};

#[derive(Clone)]
pub(super) enum Files {
    Table {
        images: Input,
        /// Used if the table has no labels of its own.
        labels: Option<Input>,
    },
    /// CIFAR-10's batches, in order.
    Batches(Vec<Input>),
    Arrays {
        images: Input,
        labels: Option<Input>,
    },
    /// Files that can't be used as they are. It is an error only to load them.
    Faulty(Error),
}

impl Files {
    pub(super) fn of(set: &Set, part: Part, place: &str, notes: &mut Notes) -> Option<Self> {
        if set.format == Format::Cifar {
            let mut batches = Vec::from_iter(set.find(part, Role::Images));
            sort_by_key(&mut batches, |piece| piece.name.batch);
            batches.dedup_by_key(|piece| piece.name.batch);
            let batches = Vec::from_iter(batches.iter().map(|piece| piece.input.clone()));
            return (!batches.is_empty()).then_some(Self::Batches(batches));
        }
        let mut pick = |role| {
            let mut pieces = set.find(part, role);
            let Some(first) = pieces.next() else {
                return Ok(None);
            };
            for other in pieces {
                let [name, other_name] = [first, other].map(|piece| &piece.input.name);
                if other.name.identity != first.name.identity {
                    let what = if role == Role::Labels {
                        "labels"
                    } else {
                        "images"
                    };
                    let problem = format!(
                        "both {name} and {other_name} may be the {what}; keep one, or name them as in x_train, y_train, x_test and y_test"
                    );
                    return Err(failure(ErrorKind::Format, place, &problem));
                }
                // torchvision and Kaggle leave every IDX file twice.
                if set.format != Format::Idx {
                    notes.add(format_args!("reading {name}, and not {other_name}"));
                }
            }
            Ok(Some(first.input.clone()))
        };
        Some(match (pick(Role::Images), pick(Role::Labels)) {
            (Err(error), _) | (_, Err(error)) => Self::Faulty(error),
            (Ok(Some(images)), Ok(labels)) if set.format == Format::Table => {
                Self::Table { images, labels }
            }
            (Ok(Some(images)), Ok(labels)) => Self::Arrays { images, labels },
            (Ok(None), Ok(Some(labels))) => Self::Faulty(lone(&labels, Role::Images, place)),
            (Ok(None), Ok(None)) => return None,
        })
    }

    pub(super) fn inputs(&self) -> Vec<&Input> {
        match self {
            Self::Batches(batches) => batches.iter().collect(),
            Self::Table { images, labels } | Self::Arrays { images, labels } => {
                [images].into_iter().chain(labels).collect()
            }
            Self::Faulty(_) => Vec::new(),
        }
    }

    pub(super) fn names(&self) -> String {
        listed(&Vec::from_iter(
            self.inputs().iter().map(|input| &input.name),
        ))
    }

    /// Whether these are images that were never meant to have labels, as in a competition.
    pub(super) fn are_unlabelled(&self, format: Format, options: &LoadOptions) -> bool {
        match self {
            Self::Table { images, labels } => {
                labels.is_none() && matches!(table::has_labels(images, options), Ok(false))
            }
            // IDX files come in pairs, so a lone one has lost its partner.
            Self::Arrays { labels, .. } => labels.is_none() && format != Format::Idx,
            Self::Batches(_) | Self::Faulty(_) => false,
        }
    }

    pub(super) fn read(
        &self,
        place: &str,
        options: &LoadOptions,
        notes: &mut Notes,
    ) -> Result<(Images, Labels, Conventions)> {
        match self {
            Self::Table { images, labels } => table::read(images, labels.as_ref(), options, notes),
            Self::Batches(batches) => cifar::read(batches, options, notes),
            Self::Arrays {
                images,
                labels: Some(labels),
            } => Array::open_to_read(images)?.with_labels(
                Array::open_to_read(labels)?,
                options,
                notes,
            ),
            Self::Arrays {
                images,
                labels: None,
            } => {
                Array::open(images)?;
                Err(lone(images, Role::Labels, place))
            }
            Self::Faulty(error) => Err(error.clone()),
        }
    }

    pub(super) fn read_images(&self, options: &LoadOptions, notes: &mut Notes) -> Result<Images> {
        match self {
            Self::Table { images, .. } => table::read_images(images, options, notes),
            Self::Batches(batches) => Ok(cifar::read(batches, options, notes)?.0),
            Self::Arrays { images, .. } => {
                Ok(Array::open_to_read(images)?.into_images(options, notes)?.0)
            }
            Self::Faulty(error) => Err(error.clone()),
        }
    }
}

/// `found` lacks its partner, which is named if that follows from its own name.
fn lone(found: &Input, missing: Role, place: &str) -> Error {
    let mut roles = [["images", "idx3"], ["labels", "idx1"]];
    if missing == Role::Images {
        roles.reverse();
    }
    let [[own, own_rank], [other, other_rank]] = roles;
    let file = found.path.file_name().unwrap_or_default().to_string_lossy();
    let partner = match file.contains(own) && !found.is_member() {
        true => file.replace(own, other).replace(own_rank, other_rank),
        false => format!("its {other}"),
    };
    failure(
        ErrorKind::Io,
        place,
        format!("found {}, but not {partner}", found.name),
    )
}
