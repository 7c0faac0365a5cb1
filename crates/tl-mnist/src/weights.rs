//! Weights files: safetensors, with a [`Card`] in the metadata.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use tl_data::{ImageDataset, Preparation};
use tl_nn::prelude::{DType, Module, Rng, Sequential, StateDict};

use crate::args::{Precision, spelling};
use crate::console::{note, with_hint};
use crate::data::{are_numbers, numbered, shape_text};
use crate::models::{MAX_PIXELS, MNIST_CLASSES, MNIST_SHAPE, Model};
use crate::{checkpoint, output};

const VERSION_KEY: &str = "tl_mnist.weights_version";
const VERSION: u64 = 1;
const MODEL_KEY: &str = "model";
const PREPARATION_KEY: &str = "tl_mnist.preparation";
const CLASSES_KEY: &str = "tl_mnist.class_names";

/// What it takes to use a network's weights.
#[derive(Clone)]
pub struct Card {
    pub model: Model,
    pub preparation: Preparation,
    pub class_names: Vec<String>,
}

impl Card {
    pub fn write_into(&self, state: &mut StateDict) {
        state.set_metadata(VERSION_KEY, VERSION.to_string());
        state.set_metadata(MODEL_KEY, spelling(&self.model));
        state.set_metadata(PREPARATION_KEY, self.preparation.to_string());
        state.set_metadata(CLASSES_KEY, serde_json::json!(self.class_names).to_string());
    }

    fn read(model: Model, metadata: &StateDict, tensors: &StateDict) -> Result<Self> {
        let field = |key| {
            metadata
                .metadata(key)
                .with_context(|| format!("it has no {key}"))
        };
        let preparation: Preparation = field(PREPARATION_KEY)?.parse()?;
        let class_names: Vec<String> = serde_json::from_str(field(CLASSES_KEY)?)
            .with_context(|| format!("its {CLASSES_KEY} isn't a JSON list of strings"))?;
        let (name, shape) = (spelling(&model), preparation.image_shape());
        ensure!(
            outputs(model, tensors) == Some(class_names.len()) && takes(model, tensors, shape),
            "its tensors aren't those of {name} for {} images and {} classes, as its metadata says",
            shape_text(shape),
            class_names.len()
        );
        Ok(Self {
            model,
            preparation,
            class_names,
        })
    }

    /// For a file without a card: MNIST's, or what the shapes of the tensors suggest.
    fn infer(model: Model, tensors: &StateDict) -> Self {
        // Pooling rounds down, so several sizes fit. Images usually have the round one.
        let sides = 1..=MAX_PIXELS.isqrt();
        let sides = sides.clone().filter(|side| side % 4 == 0).chain(sides);
        let squares = sides.flat_map(|side| [1, 3].map(|channels| [channels, side, side]));
        let mut shapes = [MNIST_SHAPE].into_iter().chain(squares);
        let shape = shapes.find(|&shape| takes(model, tensors, shape));
        let preparation = match shape {
            None | Some(MNIST_SHAPE) => Preparation::mnist(),
            Some(shape) => Preparation::resize(shape),
        };
        let class_names = numbered(outputs(model, tensors).unwrap_or(MNIST_CLASSES));
        Self {
            model,
            preparation,
            class_names,
        }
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

pub struct Weights {
    path: PathBuf,
    card: Card,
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
        let tensors = checkpoint::weights_in(path, file).with_context(context)?;
        let tensors = tensors.unwrap_or_else(|| file.clone());
        let described =
            check_version(file, VERSION_KEY, "weights", VERSION).with_context(context)?;
        let model = settle_model(path, file.metadata(MODEL_KEY), asked)?;
        let card = if described {
            Card::read(model, file, &tensors)
        } else {
            Ok(Card::infer(model, &tensors))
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

    pub fn card(&self) -> &Card {
        &self.card
    }

    pub fn preparation(&self) -> &Preparation {
        &self.card.preparation
    }

    pub fn class_names(&self) -> &[String] {
        &self.card.class_names
    }

    pub fn is_described(&self) -> bool {
        self.described
    }

    pub fn tensors(&self) -> &StateDict {
        &self.tensors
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
    pub fn adopt(&mut self, set: &ImageDataset) {
        if std::mem::replace(&mut self.described, true) {
            return;
        }
        let (shape, names) = (set.image_shape(), set.class_names());
        if shape != self.preparation().image_shape() && takes(self.card.model, &self.tensors, shape)
        {
            self.card.preparation = Preparation::for_dataset(set, false);
        }
        if !are_numbers(names) && names.len() == self.class_names().len() {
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
        let shape = self.preparation().image_shape();
        let mut net = model.build(shape, self.class_names().len(), dtype, rng)?;
        net.load_state_dict(&self.tensors)
            .with_context(|| format!("cannot load {file} into {}", spelling(&model)))?;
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

/// Whether the file has a version under `key`. One above `newest` is refused.
pub fn check_version(file: &StateDict, key: &str, format: &str, newest: u64) -> Result<bool> {
    let Some(text) = file.metadata(key) else {
        return Ok(false);
    };
    match text.parse::<u64>() {
        Ok(0) | Err(_) => bail!("its {format} format version is {text:?}, not a number from 1 up"),
        Ok(version) if version > newest => bail!(
            "it has the newer {format} format version {version}, and this tl-mnist reads up to {newest}; upgrade tl-mnist"
        ),
        Ok(_) => Ok(true),
    }
}

pub fn save(net: &Sequential, card: &Card, path: &Path) -> Result<()> {
    let mut state = net.state_dict();
    card.write_into(&mut state);
    output::replace(path, |staged| Ok(state.save(staged)?))
}
