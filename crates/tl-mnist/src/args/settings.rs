//! A run's settings as the options that repeat it, which is how checkpoints and reports hold them.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::builder::BoolishValueParser;
use clap::{Arg, Parser};

use super::{Cli, TrainArgs};
use crate::text::spelling;

const SWITCHES: &[&str] = &[
    "standardise",
    "calibrate",
    "new-classes",
    "tabular",
    "transpose",
    "channels-last",
    "header",
    "index-column",
    "redraw",
    "skip-unreadable",
];

/// Lets `--header` mean yes, and `--header=no` the opposite.
pub(super) fn as_switch(arg: Arg) -> Arg {
    if !arg.get_long().is_some_and(|name| SWITCHES.contains(&name)) {
        return arg;
    }
    arg.value_name("yes|no")
        .value_parser(BoolishValueParser::new())
        .hide_possible_values(true)
        .num_args(0..=1)
        .require_equals(true)
        .default_missing_value("yes")
}

/// An option without its dashes, and its value if it has one.
#[derive(PartialEq)]
pub struct Setting {
    pub name: &'static str,
    pub value: Option<String>,
}

impl Setting {
    pub fn new(name: &'static str, value: Option<impl ToString>) -> Self {
        Self {
            name,
            value: value.map(|value| value.to_string()),
        }
    }

    pub fn switch(name: &'static str, value: Option<bool>) -> Self {
        Self::new(name, value.map(|on| if on { "yes" } else { "no" }))
    }

    pub fn path(name: &'static str, path: &Option<PathBuf>) -> Self {
        Self::new(name, path.as_ref().map(|path| path.display()))
    }
}

/// As it is typed in a POSIX shell.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name;
        let Some(value) = &self.value else {
            return write!(f, "no --{name}");
        };
        let switch = SWITCHES.contains(&name);
        if switch && value == "yes" {
            return write!(f, "--{name}");
        }
        let joint = if switch || value.starts_with('-') {
            '='
        } else {
            ' '
        };
        let quoted = shlex::Quoter::new().allow_nul(true).quote(value);
        write!(f, "--{name}{joint}{}", quoted.map_err(|_| fmt::Error)?)
    }
}

pub fn command_line(settings: &[Setting]) -> String {
    let given = settings.iter().filter(|setting| setting.value.is_some());
    given.fold("tl-mnist train".into(), |line, setting| {
        format!("{line} {setting}")
    })
}

impl TrainArgs {
    /// Every option that bears on the trained weights.
    pub fn settings(&self) -> Vec<Setting> {
        let own = [
            Setting::new("model", self.model.as_ref().map(spelling)),
            Setting::path("load", &self.load),
            Setting::switch("new-classes", self.new_classes),
            Setting::path("data", &self.data),
            Setting::path("test-data", &self.test_data),
            Setting::new("hold-out", self.hold_out),
            Setting::new("epochs", self.epochs),
            Setting::new("max-steps", self.max_steps),
            Setting::new("batch-size", self.run.batch_size),
            Setting::new("lr", self.lr),
            Setting::new("momentum", self.momentum),
            Setting::switch("standardise", self.standardise),
            Setting::switch("calibrate", self.calibrate),
            Setting::new("augment", self.augment.as_ref().map(spelling)),
            Setting::new("dtype", self.run.dtype.as_ref().map(spelling)),
            Setting::new("seed", self.seed),
            Setting::new("rng", self.rng.as_ref().map(spelling)),
        ];
        own.into_iter().chain(self.reading.settings()).collect()
    }

    /// The settings that have a value, by name.
    pub fn to_map(&self) -> BTreeMap<String, String> {
        let entry = |setting: Setting| Some((setting.name.to_owned(), setting.value?));
        self.settings().into_iter().filter_map(entry).collect()
    }

    /// Checks stored settings as if they had been typed.
    pub fn from_map(settings: &BTreeMap<String, String>) -> Result<Self> {
        let options = settings
            .iter()
            .map(|(name, value)| format!("--{name}={value}"));
        match Cli::try_parse_from(["tl-mnist".to_owned()].into_iter().chain(options)) {
            Ok(cli) => Ok(cli.train),
            Err(error) => {
                let text = error.to_string();
                let problem = text.lines().next().unwrap_or_default();
                Err(anyhow!("{}", problem.trim_start_matches("error: ")))
            }
        }
    }
}
