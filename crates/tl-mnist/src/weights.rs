//! Weights files: safetensors, with the model's name in the metadata.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use tl_nn::prelude::{DType, Module, Sequential, StateDict};

use crate::args::spelling;
use crate::console::with_hint;
use crate::models::Model;

const MODEL_KEY: &str = "model";

pub struct Weights {
    path: PathBuf,
    model: Model,
    state: StateDict,
}

impl Weights {
    /// Reads a file, and settles which model it is for from its metadata and the user's `--model`.
    pub fn read(path: &Path, asked: Option<Model>) -> Result<Self> {
        let state = StateDict::load(path)?;
        let name = state.metadata(MODEL_KEY);
        let file = path.display();
        let model = match (
            name.and_then(|name| Model::from_str(name, false).ok()),
            asked,
        ) {
            (Some(saved), Some(asked)) if saved != asked => {
                let (saved, asked) = (spelling(&saved), spelling(&asked));
                bail!("{file} holds the weights of {saved}, but --model is {asked}");
            }
            (Some(model), _) | (None, Some(model)) => model,
            (None, None) => {
                let problem = match name {
                    Some(name) => format!("{file} is for an unknown model, {name:?}"),
                    None => format!("{file} doesn't say which model it is for"),
                };
                let names: Vec<_> = Model::value_variants().iter().map(spelling).collect();
                return Err(with_hint(
                    problem,
                    format!("add --model with one of {}", names.join(", ")),
                ));
            }
        };
        Ok(Self {
            path: path.to_owned(),
            model,
            state,
        })
    }

    pub fn model(&self) -> Model {
        self.model
    }

    /// The narrowest type to compute in that loses nothing.
    pub fn dtype(&self) -> DType {
        let doubles = self
            .state
            .iter()
            .any(|(_, tensor)| tensor.dtype() == DType::F64);
        if doubles { DType::F64 } else { DType::F32 }
    }

    pub fn move_into(self, net: &mut Sequential) -> Result<()> {
        let (file, model) = (self.path.display(), spelling(&self.model));
        net.load_state_dict(&self.state)
            .with_context(|| format!("cannot load {file} into {model}"))
    }
}

pub fn save(net: &Sequential, model: Model, path: &Path) -> Result<()> {
    let mut state = net.state_dict();
    state.set_metadata(MODEL_KEY, spelling(&model));
    Ok(state.save(path)?)
}

/// Finds out, without touching it, whether `path` can be replaced by a new file.
pub fn check_writable(path: &Path) -> Result<()> {
    probe(path).with_context(|| format!("cannot save to {}", path.display()))
}

fn probe(path: &Path) -> Result<()> {
    let text = path.as_os_str().to_string_lossy();
    let last = text.rsplit(std::path::is_separator).next();
    ensure!(
        !path.is_dir() && !matches!(last, Some("" | ".")),
        "it names a folder, not a file"
    );
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => bail!("it is not a regular file"),
        Ok(found) if found.permissions().readonly() => bail!("it is read-only"),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
        _ => {}
    }
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty());
    let folder = folder.unwrap_or(Path::new("."));
    // Saving writes through links. A loop of them has been refused above.
    if let Ok(target) = fs::read_link(path) {
        return probe(&folder.join(target));
    }
    ensure!(
        folder.is_dir(),
        "the folder {} doesn't exist",
        folder.display()
    );
    match tempfile::tempfile_in(folder) {
        Ok(_) => Ok(()),
        // The error's own text would name the temporary file.
        Err(error) => bail!(
            "no file can be made in {}: {}",
            folder.display(),
            error.kind()
        ),
    }
}
