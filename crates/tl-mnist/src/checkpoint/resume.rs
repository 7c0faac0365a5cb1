//! Checking that a resumed run is the saved one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, ensure};

use super::{Checkpoint, Fingerprint, Run, fingerprint};
use crate::args::TrainArgs;
use crate::console::{note, with_hint};
use crate::data::Data;
use crate::models::Model;
use crate::weights::Weights;

/// The settings that must be the saved run's. The others say where to stop, or say how to read
/// files, whose content is compared instead.
const FIXED: &[&str] = &[
    "model",
    "hold-out",
    "batch-size",
    "lr",
    "momentum",
    "standardise",
    "calibrate",
    "augment",
    "new-classes",
    "categorical",
    "ignore-columns",
    "dtype",
    "seed",
    "rng",
    "transpose",
];

impl Checkpoint {
    pub fn context(&self) -> String {
        format!("cannot resume from {}", self.path.display())
    }

    /// The `given` options, with the saved settings for those that are missing.
    pub fn merge(&self, given: &TrainArgs) -> Result<TrainArgs> {
        let saved = TrainArgs::from_map(&self.run.settings).with_context(|| self.context())?;
        self.check_settings(given, &saved)?;
        let mut settings = saved.to_map();
        settings.extend(given.to_map());
        if saved.hold_out.is_some() && given.test_data.is_some() {
            let difference = "--test-data is given, but the saved run held out its test images";
            return Err(self.refuse(&[difference.into()]));
        }
        let mut args = TrainArgs::from_map(&settings).with_context(|| self.context())?;
        // Paths that were given needn't be UTF-8, so they don't go through the map.
        args.data = given
            .data
            .clone()
            .or(saved.data.map(|path| self.locate(path)));
        args.test_data = given
            .test_data
            .clone()
            .or(saved.test_data.map(|path| self.locate(path)));
        args.reading.legacy_pictures = self.run.legacy_files;
        args.reading.legacy_splits = self.run.legacy_files;
        args.save.clone_from(&given.save);
        args.report.clone_from(&given.report);
        args.resume.clone_from(&given.resume);
        args.checkpoint.clone_from(&given.checkpoint);
        for (name, path, given) in [
            ("data", &args.data, &given.data),
            ("test-data", &args.test_data, &given.test_data),
        ] {
            if let Some(path) = path
                .as_ref()
                .filter(|path| given.is_none() && !path.exists())
            {
                let problem = format!(
                    "{}: its data is no longer at {}",
                    self.context(),
                    path.display()
                );
                return Err(with_hint(
                    problem,
                    format!("give the new place with --{name}"),
                ));
            }
        }
        Ok(args)
    }

    /// A saved path, as seen from the folder that the run was in, or else from this one.
    fn locate(&self, path: PathBuf) -> PathBuf {
        let folder = Path::new(&self.run.folder);
        let moved = std::env::current_dir().is_ok_and(|here| here != folder);
        Some(folder.join(&path))
            .filter(|full| moved && full.exists())
            .unwrap_or(path)
    }

    fn check_settings(&self, given: &TrainArgs, saved: &TrainArgs) -> Result<()> {
        let mut differences = Vec::new();
        for (new, old) in given.settings().into_iter().zip(saved.settings()) {
            let same = new == old || (new.value.as_deref(), &old.value) == (Some("no"), &None);
            if new.value.is_none() || same {
                continue;
            }
            let difference = format!("{new} is given, but the saved run has {old}");
            match new.name {
                "epochs" if saved.model.is_some_and(Model::has_schedule) => {
                    differences.push(difference + ", which its learning-rate schedule spans");
                }
                "epochs" => note(format_args!("Going on to {new}; the saved run had {old}")),
                "load" if old.value.is_none() => differences.push(difference),
                name if FIXED.contains(&name) => differences.push(difference),
                _ => {}
            }
        }
        if let (Some(path), Some(loaded)) = (&given.load, &self.run.loaded)
            && fingerprint(&Weights::read(path, saved.model)?)? != *loaded
        {
            let path = path.display();
            differences.push(format!(
                "--load {path} doesn't hold the weights that the saved run started from"
            ));
        }
        ensure!(differences.is_empty(), self.refuse(&differences));
        Ok(())
    }

    /// Compares the data of the `new` run with the saved run's.
    pub fn check_data(&self, new: &Run, data: &Data) -> Result<()> {
        let compare = |(title, new, old): (&String, &Fingerprint, &Fingerprint)| {
            let how = if new.images == old.images {
                let values = data.train.set.images().map_or("values", |_| "pixels");
                format!("in their {values}, labels or order")
            } else {
                format!("in number, {} against {}", new.images, old.images)
            };
            (new != old).then(|| {
                format!("the data isn't the same: {title} differ from the saved run's {how}")
            })
        };
        let parts = [
            (&data.train.title, &new.train, &self.run.train),
            (&data.test.title, &new.test, &self.run.test),
        ];
        let differences: Vec<_> = parts.into_iter().filter_map(compare).collect();
        ensure!(differences.is_empty(), self.refuse(&differences));
        if new.build != self.run.build {
            note(format_args!(
                "warning: the run was saved by {}, and this is {}, so the last bits of the weights may differ",
                self.run.build, new.build
            ));
        }
        Ok(())
    }

    fn refuse(&self, differences: &[String]) -> Error {
        with_hint(
            format!("{}:\n  {}", self.context(), differences.join("\n  ")),
            "--resume alone goes on as saved; --load starts a new run from a checkpoint's weights",
        )
    }
}
