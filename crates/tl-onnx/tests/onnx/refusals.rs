//! What can't be done is an error that says why.

use prost::Message;
use tl_nn::{DType, Layer, Tensor};
use tl_onnx::Model;
use tl_onnx::internal::operator_names;

use crate::cases::fixtures;
use crate::support::{Graph, list, random};

#[test]
fn one_error_lists_all_that_is_unsupported() {
    let inner = Graph::default().output("z", DType::F32).nodes("z = Det x");
    let mut graph = Graph::new(
        "a = Det x; b = Relu a colour=3; c = Cast b to=3; d e = MaxPool c kernel_shape=[2,2]; \
         f = Resize d _ e coordinate_transformation_mode=tf_crop_and_resize; g = LeakyRelu f alpha=high; \
         h = Concat g g; i = Fused h; y = If i",
    );
    graph = graph
        .branches(inner.clone(), inner)
        .constant("text", list(&[1u8]));
    graph.0.node[7].domain = "com.example".into();
    graph.0.initializer[0].data_type = 8;
    insta::assert_snapshot!(graph.load().unwrap_err());
}

#[test]
fn damaged_graphs() {
    let no_outputs = Graph::default().input("x", DType::F32).nodes("y = Relu x");
    let uneven = Graph::new("y = If x").branches(Graph::default(), Graph::default());
    let graphs = [
        "a = Relu y; y = Relu a",
        "y = Relu z",
        "y = Relu x; y = Tanh x",
        "y = Add x",
        "y = Elu x alpha=1.0 alpha=2.0",
    ];
    let mut files: Vec<_> = graphs
        .map(Graph::new)
        .iter()
        .chain([&no_outputs, &uneven])
        .map(Graph::bytes)
        .collect();
    files.push(Graph::new("y = Relu x").proto(40).encode_to_vec());
    files.extend(
        [
            &b""[..],
            b"version https://git-lfs.github.com/spec/v1",
            b"<!DOCTYPE html>",
        ]
        .map(Vec::from),
    );
    let errors: Vec<_> = files
        .iter()
        .map(|file| Model::from_bytes(file).unwrap_err().to_string())
        .collect();
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn bad_calls() {
    let folder = fixtures()
        .into_iter()
        .find(|path| path.ends_with("sklearn_binary"))
        .unwrap();
    let (model, x) = (
        Model::load(folder.join("model.onnx")).unwrap(),
        random(&[2, 64], 0),
    );
    let gather = Graph::new("y = Gather x i").input("i", DType::I64);
    let endless = Graph::new("e = Expand x shape; y = ReduceSum e")
        .constant("shape", list(&[1i64 << 30, 1 << 30]));
    let training = Graph::new("y = Dropout x 0.5 yes").constant("yes", list(&[true]));
    let one = Tensor::ones([1], DType::F32).unwrap();
    let errors = [
        model.run(&[("x", &x)]).err(),
        model.run(&[("X", &x), ("X", &x)]).err(),
        model.run(&[("X", &x.to_dtype(DType::F64).unwrap())]).err(),
        model.run(&[("X", &random(&[2, 63], 0))]).err(),
        model.predict(&x).err(),
        gather.run(&[x.clone(), list(&[-3i64, 0])]).err(),
        gather.run(&[x.clone(), list(&[i64::MAX, 0])]).err(),
        endless.run(std::slice::from_ref(&one)).err(),
        training.run(&[one]).err(),
    ];
    insta::assert_snapshot!(errors.map(|error| error.unwrap().to_string()).join("\n"));
}

#[test]
fn the_docs_list_every_operator() {
    let page = include_str!("../../../../docs/onnx.md");
    let paragraph = page
        .split("\n\n")
        .find(|paragraph| paragraph.starts_with("Abs, "))
        .unwrap();
    let listed: Vec<_> = paragraph.split(',').map(str::trim).collect();
    let mut names: Vec<_> = operator_names().collect();
    names.sort_by_key(|name| name.to_lowercase());
    assert_eq!(listed, names);
}
