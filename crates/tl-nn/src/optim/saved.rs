//! An optimizer as a [`StateDict`]. `docs/formats.md` gives the layout.
//!
//! All of it is tensors, and none is metadata, so it survives being filed under a prefix beside
//! the weights or another optimizer.

use std::collections::BTreeSet;

use tl_tensor::internal::LeafId;
use tl_tensor::{DType, Element, Error, ErrorKind, Result, StateDict, Tensor};

use super::groups::Overrides;
use super::step::{Rule, Setting, Slot, State};
use super::update::{MAX_MOMENTS, working_dtype};
use crate::Module;
use crate::module::Misfits;

const VERSION_NAME: &str = "format_version";
const VERSION: i64 = 2;
/// Written when no group overrides anything, so that earlier releases can load the state.
const VERSION_WITHOUT_GROUPS: i64 = 1;
const KIND_NAME: &str = "optimizer";

/// What is saved for a parameter besides its moments.
pub(super) const PARAM_FIELDS: [&str; 3] = [STEP, LR_SCALE, WEIGHT_DECAY];
const STEP: &str = "step";
const LR_SCALE: &str = "lr_scale";
const WEIGHT_DECAY: &str = "weight_decay";

/// The longest name that an optimizer may have.
pub(super) const MAX_KIND_BYTES: usize = 64;

/// The shape that stands for a moment which the settings call for, but no step has made yet.
const NOT_STARTED: [usize; 1] = [0];

impl State {
    pub(super) fn save<R: Rule>(&self, rule: &R, model: &dyn Module) -> Result<StateDict> {
        rule.check()?;
        let mut groups = self.groups.clone();
        groups.assign(rule.name(), model)?;
        let mut saved = StateDict::new();
        saved.insert(VERSION_NAME, scalar(VERSION_WITHOUT_GROUPS)?);
        let kind = rule.name().as_bytes();
        saved.insert(KIND_NAME, Tensor::from_slice(kind, [kind.len()])?);
        for (name, setting) in rule.clone().settings() {
            let value = match setting {
                Setting::Number(value) => scalar(*value)?,
                Setting::Flag(value) => scalar(*value)?,
            };
            saved.insert(format!("settings.{name}"), value);
        }
        let unstepped = Slot::default();
        for param in entries(rule.name(), "state_dict", model)? {
            let slot = self.slots.get(&param.id).unwrap_or(&unstepped);
            let steps = i64::try_from(slot.steps).unwrap_or(i64::MAX);
            saved.insert(param.name(STEP), scalar(steps)?);
            let own = groups.overrides(param.id);
            for (name, value) in [(LR_SCALE, own.lr_scale), (WEIGHT_DECAY, own.weight_decay)] {
                if let Some(value) = value {
                    saved.insert(param.name(name), scalar(value)?);
                    saved.insert(VERSION_NAME, scalar(VERSION)?);
                }
            }
            for (i, name) in rule.moment_names().iter().enumerate() {
                let moment = match &slot.moments[i] {
                    Some(moment) => moment.clone(),
                    None if steps > 0 && rule.moments()[i] => {
                        Tensor::zeros(NOT_STARTED, param.dtype)?
                    }
                    None => continue,
                };
                saved.insert(param.name(name), moment);
            }
        }
        Ok(saved)
    }

    pub(super) fn load<R: Rule>(
        &mut self,
        rule: &mut R,
        model: &dyn Module,
        saved: &StateDict,
    ) -> Result<()> {
        let op = format!("{}::load_state_dict", rule.name());
        let mut reader = Reader {
            saved,
            expected: BTreeSet::new(),
            misfits: Misfits::default(),
        };
        let has_groups = reader.check_origin(&op, rule.name())? > VERSION_WITHOUT_GROUPS;
        let mut new_rule = rule.clone();
        for (name, setting) in new_rule.settings() {
            let name = format!("settings.{name}");
            match setting {
                Setting::Number(value) => *value = reader.scalar(name).unwrap_or(*value),
                Setting::Flag(value) => *value = reader.scalar(name).unwrap_or(*value),
            }
        }
        let (mut slots, mut overrides) = (Vec::new(), Vec::new());
        for param in entries(rule.name(), "load_state_dict", model)? {
            let mut slot = Slot::default();
            let steps: i64 = reader.scalar(param.name(STEP)).unwrap_or(0);
            slot.steps = steps.try_into().map_err(|_| {
                let name = param.name(STEP);
                let message = format_args!("{op}: {name:?} is {steps}; expected 0 or more");
                Error::new(ErrorKind::InvalidArgument, message)
            })?;
            for (i, name) in rule.moment_names().iter().take(MAX_MOMENTS).enumerate() {
                let required = steps > 0 && new_rule.moments()[i];
                slot.moments[i] = reader.moment(param.name(name), &param, required)?;
            }
            slots.push((param.id, slot));
            let own = has_groups.then(|| reader.overrides(&op, &param));
            overrides.push((param.id, own.transpose()?));
        }
        reader.misfits.unexpected(
            saved
                .names()
                .filter(|&name| !reader.expected.contains(name)),
        );
        reader.misfits.into_result(&op)?;
        new_rule.check().map_err(|error| {
            Error::new(
                error.kind(),
                format_args!("{op}: a saved setting is out of range: {error}"),
            )
        })?;
        *rule = new_rule;
        self.slots.extend(slots);
        self.slots.retain(|_, slot| slot.steps > 0);
        for (id, own) in overrides {
            self.groups.restore(id, own);
        }
        Ok(())
    }
}

fn scalar<T: Element>(value: T) -> Result<Tensor> {
    Tensor::from_slice(&[value], [])
}

/// One of the model's parameters.
struct Entry {
    prefix: String,
    id: LeafId,
    shape: Vec<usize>,
    /// That of its moments.
    dtype: DType,
}

impl Entry {
    fn name(&self, field: &str) -> String {
        format!("{}.{field}", self.prefix)
    }
}

fn entries(optimizer: &str, op: &str, model: &dyn Module) -> Result<Vec<Entry>> {
    let (mut entries, mut names, mut clash) = (Vec::new(), BTreeSet::new(), None);
    model.for_each_param(&mut |name, param| {
        let name = name.to_string();
        entries.push(Entry {
            // A lone `Param` has no name.
            prefix: if name.is_empty() {
                "state".into()
            } else {
                format!("state.{name}")
            },
            id: param.id(),
            shape: param.shape().to_vec(),
            dtype: working_dtype(param.dtype()),
        });
        clash = clash.take().or(names.replace(name));
    });
    if let Some(name) = clash {
        let message =
            format_args!("{optimizer}::{op}: the model has two parameters named {name:?}");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(entries)
}

/// Looks tensors up, and notes what doesn't fit instead of stopping at it.
struct Reader<'a> {
    saved: &'a StateDict,
    expected: BTreeSet<String>,
    misfits: Misfits,
}

impl Reader<'_> {
    /// Refuses what isn't this kind of optimizer's state, in a version that we know. Gives that version.
    fn check_origin(&mut self, op: &str, own_kind: &str) -> Result<i64> {
        let refuse = |kind, cause: String| Err(Error::new(kind, format_args!("{op}: {cause}")));
        let version = self.scalar::<i64>(VERSION_NAME.into());
        if let Some(newer) = version.filter(|&version| version > VERSION) {
            return refuse(
                ErrorKind::Format,
                format!(
                    "the state has format version {newer}, and this torch-lite reads up to {VERSION}; upgrade torch-lite"
                ),
            );
        }
        self.expected.insert(KIND_NAME.into());
        let kind = self
            .saved
            .get(KIND_NAME)
            .filter(|kind| kind.numel() <= MAX_KIND_BYTES);
        let (Some(version @ 1..), Some(Ok(kind))) = (version, kind.map(Tensor::to_vec::<u8>))
        else {
            let prefix = self.saved.names().find_map(|name| {
                name.strip_suffix(VERSION_NAME)
                    .filter(|prefix| !prefix.is_empty())
            });
            let advice = prefix.map(|prefix| {
                format!("; take the names that start with {prefix:?}, and strip that")
            });
            return refuse(
                ErrorKind::Format,
                format!(
                    "this isn't an optimizer's state, which has a valid {VERSION_NAME:?} and {KIND_NAME:?}{}",
                    advice.unwrap_or_default()
                ),
            );
        };
        if kind != own_kind.as_bytes() {
            let kind = String::from_utf8_lossy(&kind);
            return refuse(
                ErrorKind::InvalidArgument,
                format!("the state was saved by {kind:?}, expected {own_kind:?}"),
            );
        }
        Ok(version)
    }

    fn overrides(&mut self, op: &str, param: &Entry) -> Result<Overrides> {
        let [lr_scale, weight_decay] = [LR_SCALE, WEIGHT_DECAY].map(|field| {
            let name = param.name(field);
            self.saved.get(&name).and_then(|_| self.scalar(name))
        });
        let overrides = Overrides {
            lr_scale,
            weight_decay,
        };
        overrides.check(&format!("{op}: {:?}", param.prefix))?;
        Ok(overrides)
    }

    fn scalar<T: Element>(&mut self, name: String) -> Option<T> {
        let found = self.misfits.find(self.saved, &name, &[], T::DTYPE);
        self.expected.insert(name);
        found?
            .to_dtype(T::DTYPE)
            .and_then(|value| value.item())
            .ok()
    }

    fn moment(&mut self, name: String, param: &Entry, required: bool) -> Result<Option<Tensor>> {
        let found = match self.saved.get(&name) {
            None if !required => None,
            Some(moment) if moment.shape() == NOT_STARTED => None,
            _ => self
                .misfits
                .find(self.saved, &name, &param.shape, param.dtype),
        };
        self.expected.insert(name);
        found.map(|moment| moment.to_dtype(param.dtype)).transpose()
    }
}
