//! Writing small models by hand, and comparing outputs.

use prost::Message;
use tl_nn::{DType, Element, Result, Rng, Tensor};
use tl_onnx::Model;
use tl_onnx::internal::*;

#[derive(Clone, Copy)]
pub struct Tolerance {
    absolute: f64,
    relative: f64,
}

impl Tolerance {
    pub const ROUNDING: Self = Self {
        absolute: 2e-5,
        relative: 1e-4,
    };
    /// That of ONNX's own test runner.
    pub const NODE_TESTS: Self = Self {
        absolute: 1e-7,
        relative: 1e-3,
    };
    pub const WHOLE_MODELS: Self = Self {
        absolute: 1e-3,
        relative: 0.0,
    };
}

pub fn values(x: &Tensor) -> Vec<f64> {
    x.to_dtype(DType::F64).unwrap().to_vec().unwrap()
}

/// Describes the first difference beyond the tolerance.
pub fn difference(found: &Tensor, expected: &Tensor, tolerance: Tolerance) -> Option<String> {
    let [kind, expected_kind] = [found, expected].map(|x| format!("{} {:?}", x.dtype(), x.shape()));
    if kind != expected_kind {
        return Some(format!("got {kind}, expected {expected_kind}"));
    }
    let is_float = found.dtype().is_floating_point();
    let agree = |&(a, b): &(f64, f64)| {
        let is_close =
            b.is_finite() && (a - b).abs() <= tolerance.absolute + tolerance.relative * b.abs();
        a == b || a.is_nan() && b.is_nan() || is_float && is_close
    };
    let mut pairs = values(found).into_iter().zip(values(expected)).enumerate();
    pairs
        .find(|(_, pair)| !agree(pair))
        .map(|(i, (a, b))| format!("element {i} is {a}, expected {b}"))
}

#[track_caller]
pub fn assert_close(found: &Tensor, expected: &Tensor) {
    assert_eq!(difference(found, expected, Tolerance::ROUNDING), None);
}

pub fn named<'a>(model: &'a Model, inputs: &'a [Tensor]) -> Vec<(&'a str, &'a Tensor)> {
    model
        .inputs()
        .iter()
        .map(|info| info.name())
        .zip(inputs)
        .collect()
}

pub fn random(shape: &[usize], seed: u64) -> Tensor {
    Tensor::randn(shape, DType::F32, &mut Rng::new(seed)).unwrap()
}

pub fn list<T: Element>(values: &[T]) -> Tensor {
    Tensor::from_slice(values, [values.len()]).unwrap()
}

pub fn scalar<T: Element>(value: T) -> Tensor {
    Tensor::from_slice(&[value], []).unwrap()
}

#[derive(Clone, Default)]
pub struct Graph(pub GraphProto);

fn value_info(name: &str, dtype: DType) -> ValueInfoProto {
    let elem_type = encode_tensor("", &Tensor::zeros([], dtype).unwrap())
        .unwrap()
        .data_type;
    let tensor_type = Some(TensorTypeProto {
        elem_type,
        shape: None,
    });
    ValueInfoProto {
        name: name.into(),
        r#type: Some(TypeProto {
            tensor_type,
            ..TypeProto::default()
        }),
    }
}

fn attribute(text: &str) -> AttributeProto {
    let (name, value) = text.split_once('=').unwrap();
    let mut attribute = AttributeProto {
        name: name.into(),
        ..AttributeProto::default()
    };
    if let Some(items) = value.strip_prefix('[') {
        attribute.ints = items
            .trim_end_matches(']')
            .split(',')
            .map(|n| n.parse().unwrap())
            .collect();
        attribute.r#type = AttributeProto::INTS;
    } else if let Ok(n) = value.parse() {
        (attribute.r#type, attribute.i) = (AttributeProto::INT, Some(n));
    } else if let Ok(x) = value.parse() {
        (attribute.r#type, attribute.f) = (AttributeProto::FLOAT, Some(x));
    } else {
        (attribute.r#type, attribute.s) = (AttributeProto::STRING, Some(value.into()));
    }
    attribute
}

impl Graph {
    /// A graph with the f32 input `x` and the f32 output `y`. See [`nodes`](Self::nodes).
    pub fn new(nodes: &str) -> Self {
        Self::default()
            .input("x", DType::F32)
            .output("y", DType::F32)
            .nodes(nodes)
    }

    /// Adds nodes such as `a = Pow x 2.0; y = Transpose a perm=[1,0]`. A number is a scalar.
    pub fn nodes(mut self, nodes: &str) -> Self {
        for node in nodes.split(';') {
            let (outputs, rest) = node.split_once(" = ").unwrap();
            let mut words = rest.split_whitespace();
            let op_type = words.next().unwrap().into();
            let (attributes, inputs): (Vec<_>, Vec<_>) = words.partition(|word| word.contains('='));
            for name in &inputs {
                let is_new = self.0.initializer.iter().all(|tensor| tensor.name != *name);
                if let (Ok(number), true) = (name.parse::<f32>(), is_new) {
                    self = self.constant(name, scalar(number));
                }
            }
            self.0.node.push(NodeProto {
                op_type,
                input: inputs
                    .into_iter()
                    .map(|name| name.trim_matches('_').into())
                    .collect(),
                output: outputs.split_whitespace().map(String::from).collect(),
                attribute: attributes.into_iter().map(attribute).collect(),
                ..NodeProto::default()
            });
        }
        self
    }

    pub fn input(mut self, name: &str, dtype: DType) -> Self {
        self.0.input.push(value_info(name, dtype));
        self
    }

    pub fn output(mut self, name: &str, dtype: DType) -> Self {
        self.0.output.push(value_info(name, dtype));
        self
    }

    pub fn constant(mut self, name: &str, value: Tensor) -> Self {
        self.0
            .initializer
            .push(encode_tensor(name, &value).unwrap());
        self
    }

    /// Gives the last node, an If, its branches.
    pub fn branches(mut self, if_true: Self, if_false: Self) -> Self {
        let branch = |(name, graph): (&str, Self)| AttributeProto {
            name: name.into(),
            r#type: AttributeProto::GRAPH,
            g: Some(Box::new(graph.0)),
            ..AttributeProto::default()
        };
        let branches = [("then_branch", if_true), ("else_branch", if_false)].map(branch);
        self.0.node.last_mut().unwrap().attribute.extend(branches);
        self
    }

    pub fn proto(&self, opset: i64) -> ModelProto {
        let opset_import = vec![OperatorSetIdProto {
            domain: String::new(),
            version: opset,
        }];
        ModelProto {
            ir_version: 8,
            graph: Some(self.0.clone()),
            opset_import,
            ..ModelProto::default()
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.proto(17).encode_to_vec()
    }

    pub fn load(&self) -> Result<Model> {
        Model::from_bytes(&self.bytes())
    }

    /// The first output.
    pub fn run(&self, inputs: &[Tensor]) -> Result<Tensor> {
        let model = self.load()?;
        Ok(model.run(&named(&model, inputs))?[0].clone())
    }
}
