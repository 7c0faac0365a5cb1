//! Fitting a set of samples to the input and the classes of a network.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, anyhow, ensure};

use super::{Data, Part, fashion};
use crate::console::{note, with_hint};
use crate::models::{MNIST_CLASSES, MNIST_SHAPE};
use crate::text::{are_numbers, numbered, shape_text};
use crate::weights::Weights;

const LISTED_NAMES: usize = 12;

/// The images that a network takes, and the classes that it gives.
pub struct Fit {
    pub image_shape: [usize; 3],
    pub class_names: Vec<String>,
    /// What decided those, for messages.
    origin: String,
}

impl Fit {
    pub fn of_weights(weights: &Weights) -> Self {
        Self {
            image_shape: weights.card.image_shape(),
            class_names: weights.card.class_names.clone(),
            origin: format!("the weights in {}", weights.path().display()),
        }
    }

    /// `one_source` says that the test images came with the training images.
    pub fn of_data(data: &Data, one_source: bool) -> Self {
        let image_shape = data.train.set.shape();
        let mut class_names = data.train.set.class_names.clone();
        let test_names = &data.test.set.class_names;
        if one_source && test_names.starts_with(&class_names) {
            class_names = test_names.to_vec();
        }
        warn_of_empty_classes(&data.train);
        // Digits that happen to lack a 9 still get MNIST's network.
        if image_shape == MNIST_SHAPE && are_numbers(&class_names) {
            class_names = numbered(class_names.len().max(MNIST_CLASSES));
        }
        Self {
            image_shape,
            class_names,
            origin: data.train.title.clone(),
        }
    }

    /// The same images, with the classes of `other`.
    pub fn with_classes_of(self, other: Self) -> Self {
        Self {
            class_names: other.class_names,
            ..self
        }
    }

    /// Checks the size of the images, and renumbers their labels by the names of the classes.
    /// `hint` says what to do about a class that the network lacks.
    pub fn apply(&self, Part { set, title }: &mut Part, hint: Option<&str>) -> Result<()> {
        let origin = &self.origin;
        ensure!(
            set.shape() == self.image_shape,
            "{title} are {}, but {origin} call for {}",
            shape_text(set.shape()),
            shape_text(self.image_shape)
        );
        let numbers: HashMap<_, _> = self.class_names.iter().zip(0u32..).collect();
        let names = &set.class_names;
        let mut mapping: Vec<_> = names
            .iter()
            .map(|name| numbers.get(name).copied())
            .collect();
        let known = set
            .labels
            .iter()
            .all(|&label| mapping[label as usize].is_some());
        let counts = !known && names.len() <= self.class_names.len();
        // A table's classes may be any numbers, such as 1, 2 and 3, which 0 and 1 don't count.
        let has_words = self
            .class_names
            .iter()
            .any(|name| name.parse::<f64>().is_err());
        if counts && *names == fashion::CLASS_NAMES && are_numbers(&self.class_names) {
            // Its files have only the numbers.
            mapping = (0..).map(Some).take(names.len()).collect();
        } else if counts && are_numbers(names) && (has_words || set.images().is_some()) {
            mapping = (0..).map(Some).take(names.len()).collect();
            note(format_args!(
                "The labels of {title} are numbers; taking them to count {}, from 0",
                self.classes_text()
            ));
        }
        if let Some(row) = set
            .labels
            .iter()
            .position(|&label| mapping[label as usize].is_none())
        {
            let sample = match set.images() {
                Some(images) if images.id(row).is_none() => {
                    format!("image {row} (counting from 0)")
                }
                _ => set.origin(row),
            };
            let error = anyhow!(
                "{sample} of {title} has the label {:?}, but {origin} have {}",
                names[set.labels[row] as usize],
                self.classes_text()
            );
            return Err(hint.into_iter().fold(error, with_hint));
        }
        for label in &mut set.labels {
            *label = mapping[*label as usize].unwrap_or(*label);
        }
        set.class_names.clone_from(&self.class_names);
        Ok(())
    }

    fn classes_text(&self) -> String {
        let names = &self.class_names;
        if are_numbers(names) {
            return format!("the labels 0 to {}", names.len() - 1);
        }
        let listed: Vec<_> = names
            .iter()
            .take(LISTED_NAMES)
            .map(|name| format!("{name:?}"))
            .collect();
        let more = match names.len() - listed.len() {
            0 => String::new(),
            rest => format!(" and {rest} more"),
        };
        format!("the classes {}{more}", listed.join(", "))
    }
}

/// One mistyped label is enough to make thousands of classes.
fn warn_of_empty_classes(Part { set, title }: &Part) {
    let (classes, used) = (
        set.class_names.len(),
        set.labels.iter().collect::<HashSet<_>>().len(),
    );
    let largest = set
        .labels
        .iter()
        .max()
        .map(|&label| &set.class_names[label as usize]);
    if let Some(largest) = largest.filter(|_| classes > MNIST_CLASSES.max(2 * used)) {
        note(format_args!(
            "warning: only {used} of the {classes} classes occur among {title}; is the label {largest} right?"
        ));
    }
}
