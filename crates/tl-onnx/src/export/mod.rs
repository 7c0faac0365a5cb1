//! Export: a model is traced, and its ops become ONNX's (`ops`) in a graph of fixed sizes (`graph`). The
//! graphs of several batch sizes are merged into one for any (`batch`), and that is written out (`write`).

mod batch;
mod constants;
mod graph;
mod inputs;
mod ops;
mod value;
mod write;

use std::collections::{BTreeMap, HashSet};

use tl_nn::{Layer, Mode, Module, Result, Tensor, no_grad};
use tl_tensor::internal::Trace;

use self::inputs::Inputs;
use crate::error::{Text, bail, error, within};
use crate::file::ExternalData;
use crate::model::Model;

type Function<'a> = &'a dyn Fn(&[Tensor]) -> Result<Vec<Tensor>>;

impl Model {
    /// Exports `model` in evaluation mode, for inputs like `example` with any size in the first dimension.
    ///
    /// The input is named `input` and the output `output`. [`Exporter`] has more choices, and lists the errors.
    ///
    /// ```
    /// use tl_nn::prelude::*;
    /// use tl_onnx::Model;
    ///
    /// let rng = &mut Rng::new(0);
    /// let net = Sequential::new().then(Linear::new(4, 3, rng)?).then(Relu);
    /// let model = Model::from_layer(&net, &Tensor::randn([1, 4], DType::F32, rng)?)?;
    /// assert_eq!(model.outputs()[0].to_string(), "output: f32 [batch, 3]");
    /// assert!(model.state_dict().get("0.weight").is_some());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_layer(model: &(impl Layer + ?Sized), example: &Tensor) -> Result<Self> {
        Exporter::new().input("input", example).export_layer(model)
    }
}

/// Turns a function of tensors into an ONNX [`Model`], which [`Model::save`] then writes.
///
/// ```
/// use tl_nn::prelude::*;
/// use tl_onnx::Exporter;
///
/// let gru = Gru::new(8, 16, &mut Rng::new(0))?;
/// let model = Exporter::new()
///     .input_with_batch_dim("x", &Tensor::zeros([5, 1, 8], DType::F32)?, 1)
///     .input_with_batch_dim("state", &Tensor::zeros([1, 1, 16], DType::F32)?, 1)
///     .output_names(["y", "next_state"])
///     .parameters(&gru)
///     .metadata("sample_rate", "16000")
///     .export(|inputs| {
///         let (y, state) = gru.forward_with_state(&inputs[0], Some(&inputs[1]), &mut Mode::eval())?;
///         Ok([y, state])
///     })?;
/// assert_eq!(model.outputs()[0].to_string(), "y: f32 [5, batch, 16]");
/// assert_eq!(model.metadata_value("sample_rate"), Some("16000"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Exporter {
    inputs: Inputs,
    outputs: Option<Vec<String>>,
    parameters: Vec<(String, Tensor)>,
    metadata: BTreeMap<String, String>,
}

impl Exporter {
    /// An exporter with no inputs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an input of the dtype and shape of `example`. Its first dimension, if it has any, is the batch.
    pub fn input(self, name: impl Into<String>, example: &Tensor) -> Self {
        self.input_with_batch_dim(name, example, (example.ndim() > 0).then_some(0))
    }

    /// Adds an input whose batch is the dimension `batch_dim`. With `None`, all its sizes are fixed.
    pub fn input_with_batch_dim(
        mut self,
        name: impl Into<String>,
        example: &Tensor,
        batch_dim: impl Into<Option<usize>>,
    ) -> Self {
        self.inputs.push(name.into(), example, batch_dim.into());
        self
    }

    /// Names the outputs. By default they are `output`, or if there are several, `output_0` and so on.
    pub fn output_names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.outputs = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Stores those of the module's parameters and buffers that are used, under their `state_dict` names.
    ///
    /// They can then be fine-tuned. Any other tensor that doesn't depend on the inputs becomes a constant.
    pub fn parameters(mut self, module: &(impl Module + ?Sized)) -> Self {
        let named = &mut self.parameters;
        module.for_each_param(&mut |name, param| {
            named.push((name.to_string(), Tensor::clone(param)))
        });
        module.for_each_buffer(&mut |name, buffer| named.push((name.to_string(), buffer.get())));
        self
    }

    /// Sets an entry of the file's metadata, which [`Model::metadata_value`] reads.
    pub fn metadata(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.metadata.insert(key.into(), value.into());
        self
    }

    /// Exports `function`, which gets the inputs in the order in which they were added.
    ///
    /// It is called several times, on batches of the examples' samples. It may call [`grad`](tl_nn::grad).
    ///
    /// # Errors
    ///
    /// If the function can't be [traced](tl_nn::Program::compile), computes a loss, or depends on the batch
    /// size in a way that the graph can't follow, as a loop over the samples does.
    pub fn export<Outputs: IntoIterator<Item = Tensor>>(
        &self,
        function: impl Fn(&[Tensor]) -> Result<Outputs>,
    ) -> Result<Model> {
        let model = self.build(&|inputs| Ok(function(inputs)?.into_iter().collect()));
        model.map_err(within("ONNX export"))
    }

    /// Exports `model` in evaluation mode, with its [parameters](Self::parameters) in place of any others.
    ///
    /// # Errors
    ///
    /// As for [`export`](Self::export), and unless there is one input.
    pub fn export_layer(&self, model: &(impl Layer + ?Sized)) -> Result<Model> {
        let exporter = Self {
            parameters: Vec::new(),
            ..self.clone()
        };
        exporter.parameters(model).export(|inputs| match inputs {
            [x] => no_grad(|| Ok([model.forward(x, &mut Mode::eval())?])),
            _ => bail!(
                InvalidArgument,
                "a `Layer` has one input, got {}",
                inputs.len()
            ),
        })
    }

    fn build(&self, function: Function) -> Result<Model> {
        let Some(own_size) = self.inputs.batch_size()? else {
            let trace = self.trace(self.inputs.examples(), function)?;
            return self.model(
                &ops::translate(&trace, self.inputs.len(), self.parameters.len())?,
                &[(0, &trace)],
            );
        };
        let sizes = self.inputs.sizes_to_trace();
        let trace = |size| match self.trace(self.inputs.resized(size)?, function) {
            Ok(trace) => Ok(trace),
            Err(error) => {
                // A fault that the examples have too is not one of the batch size.
                self.trace(self.inputs.examples(), function)?;
                Err(batch::not_open(format_args!(
                    "the model fails on a batch of {size} ({error})"
                )))
            }
        };
        let traces = sizes
            .iter()
            .map(|&size| trace(size))
            .collect::<Result<Vec<_>>>()?;
        let translate = |trace| ops::translate(trace, self.inputs.len(), self.parameters.len());
        let graphs = traces.iter().map(translate).collect::<Result<Vec<_>>>()?;
        let merged = batch::merge(graphs, &sizes, &self.inputs)?;
        let model = self.model(&merged, &sizes.into_iter().zip(&traces).collect::<Vec<_>>())?;
        // At size 1 a view may change nothing and drop out of the trace, so small batches are compared by their results.
        for size in [1, 2].into_iter().chain((own_size > 2).then_some(own_size)) {
            batch::check(&model, function, &self.inputs, size)?;
        }
        Ok(model)
    }

    fn trace(&self, inputs: Vec<Tensor>, function: Function) -> Result<Trace> {
        let inputs: Vec<_> = inputs.iter().collect();
        let parameters: Vec<_> = self.parameters.iter().map(|(_, value)| value).collect();
        Trace::watching(&parameters, &inputs, function).map_err(|error| match Trace::of(&inputs, function) {
            Ok(_) => error!(
                InvalidArgument,
                "the model reads the elements of a tensor that it computes from its parameters; \
                 to make that a constant, call `Exporter::export` without `parameters`"
            ),
            Err(_) => error,
        })
    }

    /// `traces` has the batch size of each.
    fn model(&self, graph: &graph::Graph, traces: &[(usize, &Trace)]) -> Result<Model> {
        let outputs = self.names_of_outputs(traces[0].1.outputs.len())?;
        let mut seen = HashSet::new();
        let parameters = self.parameters.iter().map(|(name, _)| name.as_str());
        for name in self
            .inputs
            .names()
            .chain(outputs.iter().map(String::as_str))
            .chain(parameters)
        {
            if name.is_empty() || !seen.insert(name) {
                bail!(
                    InvalidArgument,
                    "expected a name of its own for each input, output and parameter, got \"{}\"",
                    Text(name)
                );
            }
        }
        let file = write::File {
            inputs: self.inputs.names().collect(),
            outputs,
            parameters: &self.parameters,
            metadata: &self.metadata,
        };
        Model::new(file.proto(graph, traces)?, ExternalData::default())
    }

    fn names_of_outputs(&self, count: usize) -> Result<Vec<String>> {
        match (&self.outputs, count) {
            (_, 0) => bail!(InvalidArgument, "the function returns no tensor"),
            (Some(names), _) if names.len() == count => Ok(names.clone()),
            (Some(names), _) => bail!(
                InvalidArgument,
                "{} outputs are named, but the function returns {count}",
                names.len()
            ),
            (None, 1) => Ok(vec!["output".into()]),
            (None, _) => Ok((0..count)
                .map(|number| format!("output_{number}"))
                .collect()),
        }
    }
}
