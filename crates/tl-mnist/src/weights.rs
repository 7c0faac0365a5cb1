//! Weights files: safetensors, with a [`Card`] in the metadata.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use tl_data::Preparation;
use tl_nn::prelude::{DType, Module, Rng, Sequential, StateDict};

use crate::args::Precision;
use crate::card::{Card, MODEL_KEY};
use crate::console::{note, with_hint};
use crate::data::Samples;
use crate::format::{self, CHECKPOINT, MODEL_PREFIX, WEIGHTS, checksum};
use crate::models::{MAX_PIXELS, MNIST_CLASSES, MNIST_SHAPE, Model};
use crate::scaling::Scaling;
use crate::text::{are_numbers, numbered, shape_text, spelling};

pub struct Weights {
    path: PathBuf,
    pub card: Card,
    /// Whether the card came from the file or the data, and not from a guess.
    described: bool,
    tensors: StateDict,
}

impl Weights {
    /// Reads weights, alone or in a checkpoint, and settles which model they are for from the
    /// metadata and the user's `--model`.
    pub fn read(path: &Path, asked: Option<Model>) -> Result<Self> {
        Self::from_file(path, &StateDict::load(path)?, asked)
    }

    pub fn from_file(path: &Path, file: &StateDict, asked: Option<Model>) -> Result<Self> {
        let context = || format!("cannot load {}", path.display());
        let tensors = network_in(path, file).with_context(context)?;
        let version = WEIGHTS.version_of(file).with_context(context)?;
        let model = settle_model(path, file.metadata(MODEL_KEY), asked)?.for_tensors(&tensors);
        let described = version > 0;
        let card = match described {
            true => Card::read(model, file, version).and_then(|card| check_fit(card, &tensors)),
            false => Ok(infer_card(model, &tensors)),
        };
        Ok(Self {
            path: path.to_owned(),
            card: card.with_context(context)?,
            described,
            tensors,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_described(&self) -> bool {
        self.described
    }

    pub fn is_version_1(&self) -> bool {
        self.described && self.card.legacy
    }

    pub fn tensors(&self) -> &StateDict {
        &self.tensors
    }

    /// Changes what the network is, before it is built.
    pub fn replace(&mut self, card: Card, tensors: StateDict) {
        (self.card, self.tensors) = (card, tensors);
    }

    /// The narrowest type to compute in that loses nothing.
    pub fn precision(&self) -> Precision {
        let doubles = self
            .tensors
            .iter()
            .any(|(_, tensor)| tensor.dtype() == DType::F64);
        if doubles {
            Precision::F64
        } else {
            Precision::F32
        }
    }

    pub fn dtype(&self) -> DType {
        self.precision().into()
    }

    /// Takes from `set` what a file without a card doesn't say, as far as the tensors fit it.
    pub fn adopt(&mut self, samples: &Samples) {
        let was_described = std::mem::replace(&mut self.described, true);
        let Some(set) = samples.images().filter(|_| !was_described) else {
            return;
        };
        let (shape, names) = (set.image_shape(), set.class_names());
        if shape != self.card.image_shape() && takes(self.card.model, &self.tensors, shape) {
            self.card.preparation = Preparation::for_dataset(set, false);
            self.card.scaling = Scaling::identity(shape[0]);
        }
        if !are_numbers(names) && names.len() == self.card.class_names.len() {
            note(format_args!(
                "{} doesn't name its classes; taking them to be the data's, in the same order",
                self.path.display()
            ));
            self.card.class_names = names.to_vec();
        }
    }

    pub fn into_net(self, dtype: DType) -> Result<Sequential> {
        self.into_net_with(dtype, &mut Rng::new(0))
    }

    /// Leaves `rng` as building a new network does.
    pub fn into_net_with(self, dtype: DType, rng: &mut Rng) -> Result<Sequential> {
        let (file, model) = (self.path.display(), self.card.model);
        let shape = self.card.image_shape();
        let mut net = self.card.build(dtype, rng)?;
        net.load_state_dict(&self.tensors)
            .with_context(|| format!("cannot load {file} into {}", model.name()))?;
        if !self.described && shape != MNIST_SHAPE {
            let shape = shape_text(shape);
            note(format_args!(
                "{file} doesn't give the size of its images; taking {shape}, which fits"
            ));
        }
        Ok(net)
    }
}

fn settle_model(path: &Path, name: Option<&str>, asked: Option<Model>) -> Result<Model> {
    let file = path.display();
    match (
        name.and_then(|name| Model::from_str(name, false).ok()),
        asked,
    ) {
        (Some(saved), Some(asked)) if saved != asked => {
            let (saved, asked) = (spelling(&saved), spelling(&asked));
            bail!("{file} holds the weights of {saved}, but --model is {asked}");
        }
        (Some(model), _) | (None, Some(model)) => Ok(model),
        (None, None) => {
            let problem = match name {
                Some(name) => format!("{file} is for an unknown model, {name:?}"),
                None => format!("{file} doesn't say which model it is for"),
            };
            let names: Vec<_> = Model::value_variants().iter().map(spelling).collect();
            Err(with_hint(
                problem,
                format!("add --model with one of {}", names.join(", ")),
            ))
        }
    }
}

/// The network's tensors, in weights or in a checkpoint. A newer or damaged checkpoint is refused.
fn network_in(path: &Path, file: &StateDict) -> Result<StateDict> {
    if !format::is_checkpoint(file) {
        return Ok(file.clone());
    }
    CHECKPOINT.version_of(file)?;
    checksum::verify(path).context("the checkpoint is damaged")?;
    Ok(file.strip_prefix(MODEL_PREFIX))
}

fn check_fit(card: Card, tensors: &StateDict) -> Result<Card> {
    let (model, shape, classes) = (card.model, card.image_shape(), card.class_names.len());
    ensure!(
        outputs(model, tensors) == Some(classes) && takes(model, tensors, shape),
        "its tensors aren't those of {} for {} images and {classes} classes, as its metadata says",
        model.name(),
        shape_text(shape)
    );
    Ok(card)
}

/// For a file without a card: MNIST's, or what the shapes of the tensors suggest.
fn infer_card(model: Model, tensors: &StateDict) -> Card {
    // Pooling rounds down, so several sizes fit. Multiples of 4 are the likeliest.
    let sides = 1..=MAX_PIXELS.isqrt();
    let sides = sides.clone().filter(|side| side % 4 == 0).chain(sides);
    let squares = sides.flat_map(|side| [1, 3].map(|channels| [channels, side, side]));
    let mut shapes = [MNIST_SHAPE].into_iter().chain(squares);
    let preparation = match shapes.find(|&shape| takes(model, tensors, shape)) {
        None | Some(MNIST_SHAPE) => Preparation::mnist(),
        Some(shape) => Preparation::resize(shape),
    };
    let class_names = numbered(outputs(model, tensors).unwrap_or(MNIST_CLASSES));
    Card {
        legacy: true,
        ..Card::new(model, preparation, class_names)
    }
}

/// How many classes the tensors have, if they can be those of `model`.
fn outputs(model: Model, tensors: &StateDict) -> Option<usize> {
    match *tensors
        .get(&format!("{}.weight", model.last_layer()))?
        .shape()
    {
        [outputs @ (1..), inputs] if inputs == model.last_inputs() => Some(outputs),
        _ => None,
    }
}

/// Whether the tensors are those of `model` for images of this shape.
fn takes(model: Model, tensors: &StateDict, shape: [usize; 3]) -> bool {
    let inputs = |name| tensors.get(name)?.shape().get(1).copied();
    model.check(shape).is_ok()
        && inputs("fc1.weight") == Some(model.features(shape))
        && inputs("conv1.weight").is_none_or(|channels| channels == shape[0])
}

/// What `--save` writes.
pub fn contents(net: &Sequential, card: &Card) -> StateDict {
    let mut file = net.state_dict();
    card.write_into(&mut file);
    file
}
