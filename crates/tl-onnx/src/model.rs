//! A loaded model: running it, training it and saving it.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt::{self, Debug, Display};
use std::path::Path;
use std::sync::Arc;

use tl_nn::{Layer, Mode, Module, Param, Result, Tensor, TensorList, Visitor, VisitorMut, no_grad};
use tl_tensor::internal::collect_tensors;

use crate::error::{Text, bail, error, within};
use crate::file::{self, ExternalData, encode_tensor};
use crate::graph::{self, Network};
use crate::programs::Programs;
use crate::proto::{ModelProto, TensorProto};
use crate::value_info::ValueInfo;

/// An ONNX model. It is `Send + Sync`, so threads can share one.
///
/// It is also a [`Module`] whose parameters are the file's weights, under their names in the file.
/// Statistics, scalars and masks stay constant. A model with one input and one output is a [`Layer`].
///
/// It displays as a summary of its inputs, outputs and operators.
#[derive(Clone)]
pub struct Model {
    /// The file, without the data of the weights.
    proto: Arc<ModelProto>,
    network: Arc<Network>,
    weights: Vec<(String, Param)>,
    programs: Programs,
}

impl Model {
    /// Reads a `.onnx` file, and any external data from the same folder.
    ///
    /// # Errors
    ///
    /// If the file is damaged, or needs operators, attributes or types that aren't supported. One
    /// error lists all of those.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let model = file::read(path).and_then(|proto| Self::new(proto, ExternalData::beside(path)));
        model.map_err(within(path.display()))
    }

    /// As [`load`](Self::load), from the content of a file without external data: for
    /// `include_bytes!`, or in a browser.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let proto = file::decode(bytes, bytes.len() as u64);
        let model = proto.and_then(|proto| Self::new(proto, ExternalData::default()));
        model.map_err(within("Model::from_bytes"))
    }

    pub(crate) fn new(mut proto: ModelProto, data: ExternalData) -> Result<Self> {
        let (network, weights) = graph::build(&mut proto, data)?;
        for (initializer, _) in paired(&mut proto, &weights) {
            initializer.raw_data = Default::default();
        }
        Ok(Self {
            proto: Arc::new(proto),
            network: Arc::new(network),
            weights,
            programs: Programs::default(),
        })
    }

    /// Writes the model with its present weights, as one file.
    ///
    /// An existing file is replaced only once the new one is complete.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let written = self.to_bytes().and_then(|bytes| file::write(path, &bytes));
        written.map_err(within(path.display()))
    }

    /// The content of the file that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut proto = ModelProto::clone(&self.proto);
        for (initializer, weight) in paired(&mut proto, &self.weights) {
            *initializer = encode_tensor(&initializer.name, weight)?;
        }
        file::encode(&proto)
    }

    /// The inputs that a call must give.
    pub fn inputs(&self) -> &[ValueInfo] {
        &self.network.inputs
    }

    /// The outputs, in the order in which a call returns them.
    pub fn outputs(&self) -> &[ValueInfo] {
        &self.network.outputs
    }

    /// An entry of the file's metadata.
    pub fn metadata_value(&self, key: &str) -> Option<&str> {
        let mut entries = self.proto.metadata_props.iter();
        entries
            .find(|entry| entry.key == key)
            .map(|entry| entry.value.as_str())
    }

    /// Inference: the contiguous [outputs](Self::outputs) for inputs that are given by name, in any order.
    ///
    /// The first call with a set of shapes compiles a [`Program`](tl_nn::Program) for them. The last 16
    /// are kept, until the weights change.
    ///
    /// # Errors
    ///
    /// If an input is missing, unknown, or of a dtype or shape that the model doesn't declare, or
    /// if a node fails. The message then names the node.
    pub fn run(&self, inputs: &[(&str, &Tensor)]) -> Result<TensorList> {
        self.programs
            .run(&self.in_order(inputs)?, &|inputs, steering| {
                no_grad(|| {
                    self.network
                        .eval(inputs, &self.weights, &mut Mode::eval(), steering)
                })
            })
    }

    /// As [`run`](Self::run), but node by node and recorded for autograd: [`Layer::forward`] for any number of inputs and outputs.
    ///
    /// Batch norms use the file's statistics in either mode. RandomNormalLike, and a Dropout node that
    /// was exported for training, draw from the mode's `Rng`.
    pub fn forward_named(
        &self,
        inputs: &[(&str, &Tensor)],
        mode: &mut Mode<'_>,
    ) -> Result<TensorList> {
        let inputs = self.in_order(inputs)?;
        let outputs = self
            .network
            .eval(&inputs, &self.weights, mode, &Cell::default())?;
        collect_tensors(outputs)
    }

    fn in_order<'a>(&self, given: &[(&str, &'a Tensor)]) -> Result<Vec<&'a Tensor>> {
        let misnamed = || {
            let expected = listed(self.inputs().iter().map(ValueInfo::name));
            let found = listed(given.iter().map(|(name, _)| *name));
            error!(
                InvalidArgument,
                "expected the inputs [{expected}], got [{found}]"
            )
        };
        if given.len() != self.inputs().len() {
            return Err(misnamed());
        }
        let find = |info: &ValueInfo| {
            let (_, value) = given
                .iter()
                .find(|(name, _)| *name == info.name())
                .ok_or_else(misnamed)?;
            info.check(value).map(|()| *value)
        };
        self.inputs().iter().map(find).collect()
    }

    fn only_input(&self) -> Result<&str> {
        match (self.inputs(), self.outputs()) {
            ([input], [_]) => Ok(input.name()),
            (inputs, outputs) => bail!(
                InvalidArgument,
                "a `Layer` has one input and one output, and this model has {} and {}; use `run` or `forward_named`",
                inputs.len(),
                outputs.len()
            ),
        }
    }
}

/// What each node of the main graph computes, after fusion.
pub fn node_names(model: &Model) -> Vec<&'static str> {
    model.network.node_names()
}

/// How many compiled programs the model holds.
pub fn program_count(model: &Model) -> usize {
    model.programs.count()
}

/// Each weight with its initializer.
fn paired<'a>(
    proto: &'a mut ModelProto,
    weights: &'a [(String, Param)],
) -> impl Iterator<Item = (&'a mut TensorProto, &'a Param)> {
    let by_name: HashMap<_, _> = weights
        .iter()
        .map(|(name, weight)| (name, weight))
        .collect();
    let initializers = proto
        .graph
        .iter_mut()
        .flat_map(|graph| &mut graph.initializer);
    initializers.filter_map(move |initializer| {
        let weight = *by_name.get(&initializer.name)?;
        Some((initializer, weight))
    })
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.map(|name| format!("\"{}\"", Text(name))).collect();
    names.join(", ")
}

impl Module for Model {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        for (name, weight) in &self.weights {
            visitor.child(name, weight);
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        // Dropping them first also lets the weights be changed in place.
        self.programs = Programs::default();
        for (name, weight) in &mut self.weights {
            visitor.child(name, weight);
        }
    }
}

impl Layer for Model {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        Ok(self.forward_named(&[(self.only_input()?, x)], mode)?[0].clone())
    }

    fn predict(&self, x: &Tensor) -> Result<Tensor> {
        Ok(self.run(&[(self.only_input()?, x)])?[0].clone())
    }
}

impl Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ModelProto {
            producer_name,
            producer_version,
            ..
        } = &*self.proto;
        if !producer_name.is_empty() {
            writeln!(
                f,
                "Producer: {} {}",
                Text(producer_name),
                Text(producer_version)
            )?;
        }
        writeln!(f, "Opset: {}", self.network.opset)?;
        write!(
            f,
            "Parameters: {} in {} tensors",
            self.param_count(),
            self.weights.len()
        )?;
        for (heading, values) in [("Inputs", self.inputs()), ("Outputs", self.outputs())] {
            write!(f, "\n{heading}:")?;
            values
                .iter()
                .try_for_each(|value| write!(f, "\n  {value}"))?;
        }
        write!(f, "\nOperators:")?;
        let mut operators = self.network.operators.iter();
        operators.try_for_each(|(name, count)| write!(f, "\n  {name}: {count}"))
    }
}

impl Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Model")
            .field("inputs", &self.inputs())
            .field("outputs", &self.outputs())
            .finish_non_exhaustive()
    }
}
