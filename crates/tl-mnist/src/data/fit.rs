//! Fitting a set of images to the input and the classes of a network.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use tl_data::ImageDataset;

use super::{Data, Part};
use crate::console::note;
use crate::memory;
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
        let image_shape = data.train.set.image_shape();
        let mut class_names = data.train.set.class_names().to_vec();
        let test_names = data.test.set.class_names();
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

    /// Checks the size of the images, and renumbers their labels by the names of the classes.
    pub fn apply(&self, Part { set, title }: &mut Part) -> Result<()> {
        let origin = &self.origin;
        ensure!(
            set.image_shape() == self.image_shape,
            "{title} are {}, but {origin} call for {}",
            shape_text(set.image_shape()),
            shape_text(self.image_shape)
        );
        let numbers: HashMap<_, _> = self.class_names.iter().zip(0u32..).collect();
        let names = set.class_names();
        let mut mapping: Vec<_> = names
            .iter()
            .map(|name| numbers.get(name).copied())
            .collect();
        let known = set
            .labels()
            .iter()
            .all(|&label| mapping[label as usize].is_some());
        if !known && are_numbers(names) && names.len() <= self.class_names.len() {
            mapping = (0..).map(Some).take(names.len()).collect();
            note(format_args!(
                "The labels of {title} are numbers; taking them to count {}, from 0",
                self.classes_text()
            ));
        }
        let mut labels = Vec::with_capacity(set.len());
        for (row, &label) in set.labels().iter().enumerate() {
            let Some(number) = mapping[label as usize] else {
                bail!(
                    "image {row} (counting from 0) of {title} has the label {:?}, but {origin} have {}",
                    names[label as usize],
                    self.classes_text()
                );
            };
            labels.push(number);
        }
        if labels != set.labels() {
            *set = relabelled(set, labels)?.with_class_names(self.class_names.clone())?;
        }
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

fn relabelled(set: &ImageDataset, labels: Vec<u32>) -> Result<ImageDataset> {
    let len = set.len() * set.image_shape().iter().product::<usize>();
    memory::check_room(len).context("cannot renumber the classes")?;
    let mut pixels = Vec::with_capacity(len);
    let images = (0..set.len()).filter_map(|row| set.image(row));
    images.for_each(|image| pixels.extend_from_slice(image));
    Ok(ImageDataset::new(pixels, set.image_shape(), labels)?)
}

/// One mistyped label is enough to make thousands of classes.
fn warn_of_empty_classes(Part { set, title }: &Part) {
    let (classes, used) = (
        set.class_names().len(),
        set.labels().iter().collect::<HashSet<_>>().len(),
    );
    let largest = set
        .labels()
        .iter()
        .max()
        .map(|&label| &set.class_names()[label as usize]);
    if let Some(largest) = largest.filter(|_| classes > MNIST_CLASSES.max(2 * used)) {
        note(format_args!(
            "warning: only {used} of the {classes} classes occur among {title}; is the label {largest} right?"
        ));
    }
}
