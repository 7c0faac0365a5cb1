//! Parameters whose learning rate or weight decay differs from their optimizer's.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use tl_tensor::internal::LeafId;
use tl_tensor::{Error, ErrorKind, Result};

use crate::check::{self, Allowed};
use crate::{Module, Param};

/// Some of a model's parameters, with a learning rate or a weight decay of their own.
///
/// The rate is a multiple of the optimizer's, so one schedule drives all groups. A parameter may be
/// in several groups; where two give it the same setting, the later one wins. Its groups are found
/// once, when the optimizer first sees it.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let optimizer = AdamW::new(1e-3)
///     .weight_decay(0.1)
///     // No decay on biases and norms.
///     .group(ParamGroup::matching(|_name, param| param.ndim() < 2).weight_decay(0.0))
///     .group(ParamGroup::named("backbone").lr_scale(0.1));
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "param_groups")]
pub struct ParamGroup {
    members: Members,
    overrides: Overrides,
}

type Predicate = dyn Fn(&str, &Param) -> bool + Send + Sync;

#[derive(Clone)]
enum Members {
    Named(String),
    Matching(Arc<Predicate>),
}

impl ParamGroup {
    /// The parameter of this dotted name, or all those of the module of this name.
    ///
    /// The optimizer's first step is an error if the model has neither.
    pub fn named(name: impl Into<String>) -> Self {
        Self {
            members: Members::Named(name.into()),
            overrides: Overrides::default(),
        }
    }

    /// The parameters, if any, that `predicate` accepts. It is given each one's dotted name too.
    pub fn matching(predicate: impl Fn(&str, &Param) -> bool + Send + Sync + 'static) -> Self {
        Self {
            members: Members::Matching(Arc::new(predicate)),
            overrides: Overrides::default(),
        }
    }

    /// The group's learning rate, as a multiple of the optimizer's. Default: 1.
    pub fn lr_scale(mut self, lr_scale: f64) -> Self {
        self.overrides.lr_scale = Some(lr_scale);
        self
    }

    /// The group's weight decay. Default: the optimizer's.
    pub fn weight_decay(mut self, weight_decay: f64) -> Self {
        self.overrides.weight_decay = Some(weight_decay);
        self
    }

    fn contains(&self, name: &str, param: &Param) -> bool {
        match &self.members {
            Members::Named(path) => name
                .strip_prefix(path)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('.')),
            Members::Matching(predicate) => predicate(name, param),
        }
    }

    /// Refuses settings that are out of range, and a name that `model` doesn't have.
    fn check(&self, op: &str, model: &dyn Module) -> Result<()> {
        self.overrides.check(&format!("{op}: a group"))?;
        let Members::Named(path) = &self.members else {
            return Ok(());
        };
        let (mut is_found, mut names) = (false, Vec::new());
        model.for_each_param(&mut |name, param| {
            let name = name.to_string();
            is_found |= self.contains(&name, param);
            names.push(name);
        });
        if is_found {
            return Ok(());
        }
        names.truncate(4);
        let message = format_args!(
            "{op}: a group is named {path:?}, but no parameter or module with parameters is; the model's names begin with {names:?}"
        );
        Err(Error::new(ErrorKind::InvalidArgument, message))
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) => name.fmt(f),
            Self::Matching(_) => f.write_str("<predicate>"),
        }
    }
}

/// The settings that a parameter doesn't take from its optimizer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Overrides {
    pub lr_scale: Option<f64>,
    pub weight_decay: Option<f64>,
}

impl Overrides {
    pub fn check(&self, op: &str) -> Result<()> {
        let [lr_scale, weight_decay] = [self.lr_scale, self.weight_decay].map(|x| x.unwrap_or(0.0));
        check::settings(
            op,
            &[
                ("lr_scale", lr_scale, Allowed::NonNegative),
                ("weight_decay", weight_decay, Allowed::NonNegative),
            ],
        )
    }

    fn or(self, earlier: Self) -> Self {
        Self {
            lr_scale: self.lr_scale.or(earlier.lr_scale),
            weight_decay: self.weight_decay.or(earlier.weight_decay),
        }
    }
}

/// An optimizer's groups, and what they come to for each parameter that it has seen.
#[derive(Clone, Default)]
pub(super) struct Groups {
    list: Vec<ParamGroup>,
    /// How many of `list` have passed their check.
    checked: usize,
    /// Kept because matching a name allocates, which a warm step must not.
    assigned: BTreeMap<LeafId, Assignment>,
}

#[derive(Clone, Copy, Default)]
struct Assignment {
    overrides: Overrides,
    /// How many of the groups it accounts for. More can be added between steps.
    groups: usize,
}

impl Groups {
    pub fn push(&mut self, group: ParamGroup) {
        self.list.push(group);
    }

    /// Works out the overrides of those of `model`'s parameters that are new.
    pub fn assign(&mut self, op: &str, model: &dyn Module) -> Result<()> {
        if self.list.is_empty() {
            return Ok(());
        }
        for group in &self.list[self.checked..] {
            group.check(op, model)?;
        }
        self.checked = self.list.len();
        model.for_each_param(&mut |name, param| {
            let Assignment { overrides, groups } = self.assigned.entry(param.id()).or_default();
            for group in &self.list[*groups..] {
                if group.contains(&name.to_string(), param) {
                    *overrides = group.overrides.or(*overrides);
                }
            }
            *groups = self.list.len();
        });
        Ok(())
    }

    /// The overrides of a parameter that has been through [`assign`](Self::assign).
    pub fn overrides(&self, param: LeafId) -> Overrides {
        let assignment = self.assigned.get(&param);
        assignment.map(|found| found.overrides).unwrap_or_default()
    }

    /// Gives `param` its `saved` overrides, or else leaves it to the present groups.
    pub fn restore(&mut self, param: LeafId, saved: Option<Overrides>) {
        let groups = self.list.len();
        match saved {
            Some(overrides) => self
                .assigned
                .insert(param, Assignment { overrides, groups }),
            None => self.assigned.remove(&param),
        };
    }
}

impl fmt::Debug for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.list.fmt(f)
    }
}
