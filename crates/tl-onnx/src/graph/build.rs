//! Turns a file's messages into a [`Network`], checking all that can be checked without inputs.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt::Display;
use std::ops::RangeInclusive;

use tl_nn::{DType, ErrorKind, Param, Result, Tensor};

use super::order::{self, label};
use super::unsupported::Unsupported;
use super::{Action, Graph, Id, Network, Node, Source, fusion, weights};
use crate::error::{Text, bail, error, within};
use crate::file::ExternalData;
use crate::ops::{self, Attribute, Attributes, Call, InputSet, Operator, Spec};
use crate::proto::{AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto};
use crate::value_info::ValueInfo;

/// The versions of the default domain whose operators are known.
const OPSETS: RangeInclusive<i64> = 7..=27;

/// The network, and its weights by name. `model` is left sorted, and with its external data inside.
pub(crate) fn build(
    model: &mut ModelProto,
    data: ExternalData,
) -> Result<(Network, Vec<(String, Param)>)> {
    let Some(main) = &mut model.graph else {
        bail!(Format, "it has no graph, so it isn't an ONNX model");
    };
    let imported = model
        .opset_import
        .iter()
        .find(|set| ops::is_default_domain(&set.domain));
    let mut builder = Builder {
        opset: imported.map(|set| set.version),
        data,
        ..Builder::default()
    };
    // Before version 4, every initializer is an input too.
    if model.ir_version >= 4 {
        weights::lift_constants(main);
    }
    let mut scope = Scope::default();
    let inputs = builder.inputs(main, &mut scope)?;
    let mut graph = builder.graph(main, &mut scope)?;
    let outputs = builder.outputs(main)?;
    let Builder {
        opset,
        mut sources,
        operators,
        unsupported,
        ..
    } = builder;
    unsupported.into_result()?;

    graph.prune();
    let initializers = main
        .initializer
        .iter()
        .map(|tensor| (&*tensor.name, scope.own[&tensor.name]));
    let weights = weights::extract(&graph, initializers, &mut sources)?;
    let opset = opset.unwrap_or_default();
    fusion::fuse(&mut graph, &sources, opset);
    Ok((
        Network {
            inputs,
            outputs,
            opset,
            operators,
            sources,
            graph,
        },
        weights,
    ))
}

/// The values that a graph can name: its own, and those of the graphs around it.
#[derive(Default)]
struct Scope<'a> {
    own: HashMap<String, Id>,
    outer: Option<&'a Scope<'a>>,
}

impl Scope<'_> {
    fn find(&self, name: &str) -> Result<Id> {
        match (self.own.get(name), self.outer) {
            (Some(&id), _) => Ok(id),
            (None, Some(outer)) => outer.find(name),
            (None, None) => bail!(
                Format,
                "nothing in the graph gives the value \"{}\"",
                Text(name)
            ),
        }
    }

    fn bind(&mut self, name: &str, id: Id) -> Result<Id> {
        if self.own.insert(name.into(), id).is_some() {
            bail!(Format, "the graph gives the value \"{}\" twice", Text(name));
        }
        Ok(id)
    }
}

#[derive(Default)]
struct Builder {
    opset: Option<i64>,
    data: ExternalData,
    sources: Vec<Source>,
    operators: BTreeMap<&'static str, usize>,
    unsupported: Unsupported,
}

/// Stands for the result of something unsupported, so that the rest can still be checked.
const UNKNOWN: Source = Source::Input(0);

impl Builder {
    fn define(&mut self, name: &str, source: Source, scope: &mut Scope) -> Result<Id> {
        self.sources.push(source);
        scope.bind(name, self.sources.len() - 1)
    }

    fn inputs(&mut self, graph: &GraphProto, scope: &mut Scope) -> Result<Vec<ValueInfo>> {
        // Older files list their initializers among the inputs.
        let initialized: HashSet<_> = graph
            .initializer
            .iter()
            .map(|tensor| &tensor.name)
            .collect();
        let mut inputs = Vec::new();
        for input in graph
            .input
            .iter()
            .filter(|input| !initialized.contains(&input.name))
        {
            self.define(&input.name, Source::Input(inputs.len()), scope)?;
            match ValueInfo::from_proto(input) {
                Ok(info) => inputs.push(info),
                Err(feature) => self
                    .unsupported
                    .add(feature, format_args!("input \"{}\"", Text(&input.name))),
            }
        }
        Ok(inputs)
    }

    fn outputs(&mut self, graph: &GraphProto) -> Result<Vec<ValueInfo>> {
        if graph.output.is_empty() {
            bail!(Format, "the graph has no outputs");
        }
        let mut outputs = Vec::new();
        for output in &graph.output {
            match ValueInfo::from_output(output) {
                Ok(info) => outputs.push(info),
                Err(feature) => self
                    .unsupported
                    .add(feature, format_args!("output \"{}\"", Text(&output.name))),
            }
        }
        Ok(outputs)
    }

    fn graph(&mut self, proto: &mut GraphProto, scope: &mut Scope) -> Result<Graph> {
        if !proto.sparse_initializer.is_empty() {
            self.unsupported.add("sparse initializers", "the graph");
            return Ok(Graph::default());
        }
        for initializer in &mut proto.initializer {
            let place = format!("initializer \"{}\"", Text(&initializer.name));
            let source = self
                .tensor(initializer, place)?
                .map_or(UNKNOWN, Source::Constant);
            self.define(&initializer.name, source, scope)?;
        }
        order::sort(&mut proto.node)?;
        let results = proto.output.iter().map(|output| output.name.as_str());
        let read = proto.node.iter().flat_map(order::names_read).chain(results);
        let used: HashSet<String> = read
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        let mut nodes = Vec::new();
        for node in &mut proto.node {
            let label = label(node);
            nodes.extend(
                self.node(node, &label, &used, scope)
                    .map_err(within(&label))?,
            );
        }
        let outputs = proto.output.iter().map(|output| scope.find(&output.name));
        Ok(Graph {
            nodes,
            outputs: outputs.collect::<Result<_>>()?,
        })
    }

    fn subgraph(&mut self, proto: &mut GraphProto, outer: &Scope) -> Result<Graph> {
        let mut scope = Scope {
            own: HashMap::new(),
            outer: Some(outer),
        };
        // Only the bodies of loops have inputs. They are built just to list what else they need.
        for input in &proto.input {
            self.define(&input.name, UNKNOWN, &mut scope)?;
        }
        self.graph(proto, &mut scope)
    }

    /// None if the tensor is of an unsupported kind.
    fn tensor(&mut self, proto: &mut TensorProto, place: impl Display) -> Result<Option<Tensor>> {
        match self.data.load(proto) {
            Err(feature) if feature.kind() == ErrorKind::DType => {
                self.unsupported.add(feature, place);
                Ok(None)
            }
            loaded => loaded.map(Some).map_err(within(place)),
        }
    }

    /// None if there is nothing to run: for a constant, an identity, or something unsupported.
    fn node(
        &mut self,
        proto: &mut NodeProto,
        label: &str,
        used: &HashSet<String>,
        scope: &mut Scope,
    ) -> Result<Option<Node>> {
        let mut node = self.unbound_node(proto, label, used, scope)?;
        match (&node, &proto.output[..]) {
            (
                Some(Node {
                    op: "Identity",
                    inputs,
                    ..
                }),
                [name],
            ) if !name.is_empty() => {
                return scope
                    .bind(name, inputs[0].expect("it is required"))
                    .map(|_| None);
            }
            (
                Some(Node {
                    op: "Constant",
                    action: Action::Kernel(kernel),
                    ..
                }),
                [name],
            ) if !name.is_empty() => {
                let value = kernel(&mut Call {
                    inputs: &[],
                    rng: None,
                    steering: &Cell::default(),
                })?
                .remove(0);
                return self
                    .define(name, Source::Constant(value), scope)
                    .map(|_| None);
            }
            _ => {}
        }
        let read = node
            .iter()
            .filter(|node| !node.reads_only_shapes())
            .flat_map(Node::reads);
        let depends_on = read.fold(InputSet::default(), |all, id| {
            all | self.sources[id].depends_on()
        });
        let define = |name: &String| {
            (!name.is_empty())
                .then(|| self.define(name, Source::Node(depends_on), scope))
                .transpose()
        };
        let outputs = proto.output.iter().map(define).collect::<Result<_>>()?;
        if let Some(node) = &mut node {
            node.outputs = outputs;
        }
        Ok(node)
    }

    /// A node that has no outputs yet, unless it is unsupported.
    fn unbound_node(
        &mut self,
        proto: &mut NodeProto,
        label: &str,
        used: &HashSet<String>,
        scope: &Scope,
    ) -> Result<Option<Node>> {
        let find = |name: &String| (!name.is_empty()).then(|| scope.find(name)).transpose();
        let inputs: Vec<Option<Id>> = proto.input.iter().map(find).collect::<Result<_>>()?;
        let (mut attributes, mut subgraphs) = (Attributes::new(), HashMap::new());
        for attribute in &mut proto.attribute {
            let value = self.attribute(attribute, label)?;
            if attributes.insert(attribute.name.clone(), value).is_some() {
                bail!(
                    Format,
                    "it has the attribute {} twice",
                    Text(&attribute.name)
                );
            }
            if let Some(graph) = &mut attribute.g {
                subgraphs.insert(attribute.name.clone(), self.subgraph(graph, scope)?);
            }
        }
        let Some(operator) = self.operator(proto, label)? else {
            return Ok(None);
        };
        let present = inputs.iter().map(Option::is_some).collect();
        let wanted = proto
            .output
            .iter()
            .map(|name| used.contains(name))
            .collect();
        let mut spec = Spec::new(self.opset.unwrap_or_default(), &attributes, present, wanted);
        spec.number = self.sources.len();
        operator.check_inputs(&mut spec)?;
        let kernel = (operator.build)(&mut spec);
        let refusals = spec.into_refusals();
        for feature in &refusals {
            self.unsupported
                .add(format_args!("{} with {feature}", operator.name), label);
        }
        let action = match ["then_branch", "else_branch"].map(|name| subgraphs.remove(name)) {
            _ if !refusals.is_empty() => return Ok(None),
            [Some(a), Some(b)]
                if [&a, &b]
                    .iter()
                    .any(|branch| branch.outputs.len() != proto.output.len()) =>
            {
                bail!(
                    Format,
                    "its branches must each have as many outputs as it has"
                )
            }
            [Some(if_true), Some(if_false)] => Action::If(kernel, [if_true, if_false]),
            _ => Action::Kernel(kernel),
        };
        let (op, label, outputs, last_uses) = (operator.name, label.into(), Vec::new(), Vec::new());
        Ok(Some(Node {
            op,
            label,
            attributes,
            inputs,
            outputs,
            action,
            last_uses,
        }))
    }

    fn operator(&mut self, node: &NodeProto, label: &str) -> Result<Option<&'static Operator>> {
        if ops::is_default_domain(&node.domain) {
            let opset = self
                .opset
                .ok_or_else(|| error!(Format, "the model imports no opset for it"))?;
            if !OPSETS.contains(&opset) {
                let (first, last) = OPSETS.into_inner();
                self.unsupported.add(
                    format_args!("opset {opset} (it reads {first} to {last})"),
                    label,
                );
            }
        }
        let operator = ops::find(&node.domain, &node.op_type);
        match (operator, Text(&node.op_type), node.domain.as_str()) {
            (Some(operator), ..) => *self.operators.entry(operator.name).or_default() += 1,
            (None, name, "") => self
                .unsupported
                .add(format_args!("the operator {name}"), label),
            (None, name, domain) => self.unsupported.add(
                format_args!("the operator {name} of {}", Text(domain)),
                label,
            ),
        }
        Ok(operator)
    }

    fn attribute(&mut self, proto: &mut AttributeProto, label: &str) -> Result<Attribute> {
        let text = |bytes: &Vec<u8>| String::from_utf8_lossy(bytes).into_owned();
        Ok(match (proto.r#type, &mut proto.t, &mut proto.g) {
            (AttributeProto::FLOAT, None, None) => {
                Attribute::Float(proto.f.unwrap_or_default().into())
            }
            (AttributeProto::INT, None, None) => Attribute::Int(proto.i.unwrap_or_default()),
            (AttributeProto::STRING, None, None) => {
                Attribute::String(proto.s.as_ref().map(text).unwrap_or_default())
            }
            (AttributeProto::FLOATS, None, None) => {
                Attribute::Floats(proto.floats.iter().map(|&x| x.into()).collect())
            }
            (AttributeProto::INTS, None, None) => Attribute::Ints(proto.ints.clone()),
            (AttributeProto::STRINGS, None, None) => {
                Attribute::Strings(proto.strings.iter().map(text).collect())
            }
            (AttributeProto::TENSOR, Some(tensor), None) => match self.tensor(tensor, label)? {
                Some(tensor) => Attribute::Tensor(tensor),
                // It is in the list already.
                None => Attribute::Tensor(Tensor::zeros([1], DType::F32)?),
            },
            (AttributeProto::GRAPH, None, Some(graph)) if graph.input.is_empty() => {
                Attribute::Branch
            }
            _ => Attribute::Other,
        })
    }
}
