//! What is saved beside a network's weights: how its input is made, and how its output is read.

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use tl_data::{FeatureEncoder, Preparation};
use tl_nn::prelude::{DType, Rng, Sequential, StateDict};

use crate::format::WEIGHTS;
use crate::models::Model;
use crate::scaling::Scaling;
use crate::text::shape_text;

pub const MODEL_KEY: &str = "model";
const PREPARATION_KEY: &str = "tl_mnist.preparation";
const SCALING_KEY: &str = "tl_mnist.scaling";
const ENCODER_KEY: &str = "tl_mnist.features";
const CLASSES_KEY: &str = "tl_mnist.class_names";
const TEMPERATURE_KEY: &str = "tl_mnist.temperature";

#[derive(Clone)]
pub struct Card {
    pub model: Model,
    /// From files to bytes.
    pub preparation: Preparation,
    /// From bytes to the network's input.
    pub scaling: Scaling,
    /// For a table of features, from its cells to the network's input. That counts as an image of
    /// one row, which the preparation and the scaling leave as it is.
    pub encoder: Option<FeatureEncoder>,
    pub class_names: Vec<String>,
    /// Divides the logits before they become probabilities.
    pub temperature: f64,
    /// Whether it is from before version 2, which records neither a scaling, a temperature, nor
    /// how tables and arrays were read.
    pub legacy: bool,
}

impl Card {
    /// One that changes neither the input nor the output.
    pub fn new(model: Model, preparation: Preparation, class_names: Vec<String>) -> Self {
        Self {
            model,
            scaling: Scaling::identity(preparation.image_shape()[0]),
            preparation,
            encoder: None,
            class_names,
            temperature: 1.0,
            legacy: false,
        }
    }

    pub fn for_features(model: Model, encoder: FeatureEncoder, class_names: Vec<String>) -> Self {
        let preparation = Preparation::resize([1, 1, encoder.width()]);
        Self {
            encoder: Some(encoder),
            ..Self::new(model, preparation, class_names)
        }
    }

    /// From the metadata of a file whose weights have this `version`, of 1 or more.
    pub fn read(model: Model, file: &StateDict, version: u64) -> Result<Self> {
        let class_names = json(file, CLASSES_KEY, "a JSON list of strings")?;
        let mut card = match file.metadata(ENCODER_KEY) {
            Some(encoder) => Self::for_features(model, encoder.parse()?, class_names),
            None => Self::new(model, field(file, PREPARATION_KEY)?.parse()?, class_names),
        };
        card.legacy = version == 1;
        if !card.legacy {
            if card.encoder.is_none() {
                card.scaling = json(file, SCALING_KEY, "a background and a gain")?;
            }
            card.temperature = json(file, TEMPERATURE_KEY, "a number")?;
        }
        ensure!(
            card.scaling.fits(card.image_shape()[0]),
            "its {SCALING_KEY} doesn't have one background for each channel"
        );
        ensure!(
            card.temperature > 0.0,
            "its {TEMPERATURE_KEY} isn't positive"
        );
        Ok(card)
    }

    /// Writes the lowest version that has all of it, which the most programs can read.
    pub fn write_into(&self, file: &mut StateDict) {
        let version = match self.legacy {
            true => 1,
            false if self.encoder.is_some() || self.model.needs_version_3() => 3,
            false => 2,
        };
        file.set_metadata(WEIGHTS.version_key, version.to_string());
        file.set_metadata(MODEL_KEY, self.model.name());
        match &self.encoder {
            Some(encoder) => file.set_metadata(ENCODER_KEY, encoder.to_string()),
            None => file.set_metadata(PREPARATION_KEY, self.preparation.to_string()),
        };
        file.set_metadata(CLASSES_KEY, serde_json::json!(self.class_names).to_string());
        if !self.legacy {
            if self.encoder.is_none() {
                file.set_metadata(SCALING_KEY, serde_json::json!(self.scaling).to_string());
            }
            file.set_metadata(TEMPERATURE_KEY, self.temperature.to_string());
        }
    }

    /// Such as `28×28`, or `13 features`.
    pub fn input_text(&self) -> String {
        match &self.encoder {
            Some(encoder) if encoder.columns().len() == 1 => "1 feature".into(),
            Some(encoder) => format!("{} features", encoder.columns().len()),
            None => shape_text(self.image_shape()),
        }
    }

    pub fn image_shape(&self) -> [usize; 3] {
        self.preparation.image_shape()
    }

    /// A network with random weights, for pixels divided by 255. The scaling is its first layer, so
    /// that no command can leave it out.
    pub fn build(&self, dtype: DType, rng: &mut Rng) -> Result<Sequential> {
        let mut net = Sequential::new();
        if !self.scaling.is_identity() {
            net = net.then(self.scaling.clone());
        }
        let classes = self.class_names.len();
        self.model
            .build_onto(net, self.image_shape(), classes, dtype, rng)
    }

    /// The first class with the largest logit, and its probability. `None` if that isn't finite.
    pub fn likeliest(&self, logits: &[f64]) -> Option<(usize, f64)> {
        let top = largest(logits);
        let label = logits.iter().position(|&logit| logit == top)?;
        let probability = self.probabilities(logits).nth(label)?;
        probability.is_finite().then_some((label, probability))
    }

    pub fn probabilities(&self, logits: &[f64]) -> impl Iterator<Item = f64> {
        let (top, temperature) = (largest(logits), self.temperature);
        let weights = logits
            .iter()
            .map(move |logit| ((logit - top) / temperature).exp());
        let total: f64 = weights.clone().sum();
        weights.map(move |weight| weight / total)
    }
}

fn largest(logits: &[f64]) -> f64 {
    logits.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

fn field<'a>(file: &'a StateDict, key: &str) -> Result<&'a str> {
    file.metadata(key)
        .with_context(|| format!("it has no {key}"))
}

fn json<T: DeserializeOwned>(file: &StateDict, key: &str, what: &str) -> Result<T> {
    serde_json::from_str(field(file, key)?).with_context(|| format!("its {key} isn't {what}"))
}
