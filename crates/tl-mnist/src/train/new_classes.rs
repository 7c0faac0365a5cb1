//! `--new-classes`: giving loaded weights a last layer for other classes.

use std::collections::HashMap;

use anyhow::{Context, Result};
use tl_nn::prelude::*;

use crate::card::Card;
use crate::console::note;
use crate::weights::Weights;

/// The tensors of `weights`, with an output for each of the classes of `card`. A class that they
/// know keeps its output. The others start at zero, so that they don't disturb the earlier layers.
pub fn tensors_for(card: &Card, weights: &Weights) -> Result<StateDict> {
    let old = &weights.card.class_names;
    let rows: HashMap<_, _> = old.iter().zip(0i64..).collect();
    let zero_row = old.len() as i64;
    let sources = card
        .class_names
        .iter()
        .map(|name| *rows.get(name).unwrap_or(&zero_row));
    let sources = Vec::from_iter(sources);
    let new = sources.iter().filter(|&&row| row == zero_row).count();
    let kept = sources.len() - new;
    note(format_args!(
        "The last layer gets {new} new classes, and keeps {kept} of the {} that it had",
        old.len()
    ));
    let sources = Tensor::from_vec(sources, [card.class_names.len()])?;
    let mut tensors = weights.tensors().clone();
    for part in ["weight", "bias"] {
        let name = format!("{}.{part}", card.model.last_layer());
        let missing = || format!("{} has no {name}", weights.path().display());
        let tensor = tensors.get(&name).with_context(missing)?;
        let zeros = tensor.narrow(0, 0, 1)?.zeros_like()?;
        let rearranged = Tensor::cat(&[tensor, &zeros], 0)?.index_select(0, &sources)?;
        tensors.insert(name, rearranged);
    }
    Ok(tensors)
}
