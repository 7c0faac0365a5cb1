//! What an operator can know of a node at load: its attributes, and which inputs and outputs it has.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use tl_nn::{DType, Result, Tensor};

use super::call::Call;
use crate::error::{Text, error};
use crate::file::{dtype_of, type_name};

pub(crate) type Attributes = BTreeMap<String, Attribute>;

pub(crate) enum Attribute {
    Float(f64),
    Int(i64),
    String(String),
    Tensor(Tensor),
    Floats(Vec<f64>),
    Ints(Vec<i64>),
    Strings(Vec<String>),
    /// A subgraph without inputs.
    Branch,
    Other,
}

/// The type of a subgraph's attribute. The node holds the subgraph itself.
#[derive(Default)]
pub(super) struct Branch;

/// A type that an attribute can be read as.
pub(crate) trait FromAttribute: Sized {
    fn from_attribute(attribute: &Attribute) -> Option<Self>;
}

macro_rules! from_attribute {
    ($($type:ty: $pattern:pat => $value:expr;)+) => {$(
        impl FromAttribute for $type {
            fn from_attribute(attribute: &Attribute) -> Option<Self> {
                if let $pattern = attribute { Some($value) } else { None }
            }
        }
    )+};
}

from_attribute! {
    f64: Attribute::Float(x) => *x;
    i64: Attribute::Int(n) => *n;
    usize: Attribute::Int(n) => usize::try_from(*n).ok()?;
    bool: Attribute::Int(n @ (0 | 1)) => *n == 1;
    String: Attribute::String(text) => text.clone();
    Tensor: Attribute::Tensor(tensor) => tensor.clone();
    Vec<f64>: Attribute::Floats(list) => list.clone();
    Vec<i64>: Attribute::Ints(list) => list.clone();
    Vec<String>: Attribute::Strings(list) => list.clone();
    Branch: Attribute::Branch => Branch;
}

/// A node, as its operator builds it. An attribute that the operator doesn't read is refused, so none is ignored.
pub(crate) struct Spec<'a> {
    pub opset: i64,
    /// Differs from node to node.
    pub number: usize,
    /// Whether each input is present.
    pub inputs: Vec<bool>,
    /// Whether anything reads each output.
    pub outputs: Vec<bool>,
    attributes: &'a Attributes,
    unread: BTreeSet<&'a str>,
    supported_outputs: usize,
    refusals: Vec<String>,
}

impl<'a> Spec<'a> {
    pub fn new(
        opset: i64,
        attributes: &'a Attributes,
        inputs: Vec<bool>,
        outputs: Vec<bool>,
    ) -> Self {
        let unread = attributes.keys().map(String::as_str).collect();
        Self {
            opset,
            number: 0,
            inputs,
            outputs,
            attributes,
            unread,
            supported_outputs: 1,
            refusals: Vec::new(),
        }
    }

    pub fn has_input(&self, index: usize) -> bool {
        self.inputs.get(index) == Some(&true)
    }

    pub fn wants_output(&self, index: usize) -> bool {
        self.outputs.get(index) == Some(&true)
    }

    /// Says how many outputs the kernel has, if that isn't one.
    pub fn gives_outputs(&mut self, count: usize) {
        self.supported_outputs = count;
    }

    /// Notes something unsupported, in words that follow "Conv with".
    pub fn refuse(&mut self, feature: impl Display) {
        self.refusals.push(feature.to_string());
    }

    pub fn get<T: FromAttribute>(&mut self, name: &str) -> Option<T> {
        self.unread.remove(name);
        let value = T::from_attribute(self.attributes.get(name)?);
        if value.is_none() {
            self.refuse(format_args!("an invalid {name}"));
        }
        value
    }

    pub fn get_or<T: FromAttribute>(&mut self, name: &str, default: T) -> T {
        self.get(name).unwrap_or(default)
    }

    pub fn required<T: FromAttribute + Default>(&mut self, name: &str) -> T {
        if !self.attributes.contains_key(name) {
            self.refuse(format_args!("no {name}"));
        }
        self.get(name).unwrap_or_default()
    }

    /// Refuses any value but `supported`.
    pub fn only<T: FromAttribute + PartialEq + Display>(&mut self, name: &str, supported: T) {
        if let Some(value) = self.get::<T>(name).filter(|value| *value != supported) {
            self.refuse(format_args!("{name} = {value}"));
        }
    }

    /// Accepts an attribute that has no effect on what is supported.
    pub fn allow(&mut self, name: &str) {
        self.unread.remove(name);
    }

    /// The meaning of a string. The first choice is the default.
    pub fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> T {
        let text = self.get_or(name, String::from(choices[0].0));
        let found = choices.iter().find(|(choice, _)| *choice == text);
        if found.is_none() {
            self.refuse(format_args!("{name} = \"{}\"", Text(&text)));
        }
        found.unwrap_or(&choices[0]).1
    }

    pub fn dtype(&mut self, name: &str) -> Option<DType> {
        let code = self.get(name)?;
        if dtype_of(code).is_none() {
            self.refuse(type_name(code));
        }
        dtype_of(code)
    }

    /// Integers that are the attribute `name` in older opsets, and an input in newer ones.
    pub fn list(&mut self, name: &'static str, input: usize) -> List {
        let attribute = self.get(name);
        if attribute.is_some() && self.has_input(input) {
            self.refuse(format_args!("{name} as both an attribute and an input"));
        }
        List {
            name,
            attribute,
            input,
        }
    }

    /// All that is unsupported about the node.
    pub fn into_refusals(mut self) -> Vec<String> {
        let unread = self
            .unread
            .iter()
            .map(|name| format!("the attribute {}", Text(name)));
        self.refusals.extend(unread);
        if let Some(index) = (self.supported_outputs..self.outputs.len()).find(|&i| self.outputs[i])
        {
            self.refuse(format_args!("its output {index}"));
        }
        self.refusals
    }
}

/// See [`Spec::list`].
pub(crate) struct List {
    name: &'static str,
    attribute: Option<Vec<i64>>,
    input: usize,
}

impl List {
    pub fn get(&self, call: &Call) -> Result<Option<Vec<i64>>> {
        match call.optional(self.input) {
            Some(_) => call.ints(self.input).map(Some),
            None => Ok(self.attribute.clone()),
        }
    }

    pub fn required(&self, call: &Call) -> Result<Vec<i64>> {
        self.get(call)?
            .ok_or_else(|| error!(Format, "it has no {}", self.name))
    }
}
