//! External data, and the limits on a file.

use std::fs;
use std::path::Path;

use prost::encoding::{WireType, encode_key, encode_varint};
use tl_nn::{DType, Layer, Result, Tensor};
use tl_onnx::Model;
use tl_onnx::internal::{StringStringEntryProto, TensorProto};

use crate::support::{Graph, list, values};

/// `x + w`, where `w` is two f32s in another file.
fn with_external(entries: &[(&str, &str)]) -> Graph {
    let mut graph = Graph::new("y = Add x w").constant("w", list(&[0f32; 2]));
    let entry = |&(key, value): &(&str, &str)| StringStringEntryProto {
        key: key.into(),
        value: value.into(),
    };
    let weight = &mut graph.0.initializer[0];
    weight.raw_data.clear();
    (weight.data_location, weight.external_data) =
        (TensorProto::EXTERNAL, entries.iter().map(entry).collect());
    graph
}

fn load_in(folder: &Path, graph: &Graph) -> Result<Model> {
    fs::write(folder.join("model.onnx"), graph.bytes()).unwrap();
    Model::load(folder.join("model.onnx"))
}

fn write_floats(path: &Path) {
    fs::write(path, [1f32, 2.0, 3.0].map(f32::to_le_bytes).concat()).unwrap();
}

#[track_caller]
fn assert_refused(model: Result<Model>, cause: &str) {
    let message = model.unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
}

#[test]
fn external_data_is_read_and_saved_inside() {
    let folder = tempfile::tempdir().unwrap();
    write_floats(&folder.path().join("w.bin"));
    let graph = with_external(&[("location", "w.bin"), ("offset", "4"), ("length", "8")]);
    let saved = load_in(folder.path(), &graph).unwrap().to_bytes().unwrap();
    let y = Model::from_bytes(&saved)
        .unwrap()
        .predict(&list(&[10f32, 20.0]))
        .unwrap();
    assert_eq!(values(&y), [12.0, 23.0]);
    assert_refused(graph.load(), "use `Model::load`");
}

#[test]
fn external_data_stays_within_its_file_and_folder() {
    let outer = tempfile::tempdir().unwrap();
    let (folder, outside) = (outer.path().join("model"), outer.path().join("w.bin"));
    fs::create_dir(&folder).unwrap();
    write_floats(&outside);
    write_floats(&folder.join("w.bin"));
    let load = |entries: &[_]| load_in(&folder, &with_external(entries));
    assert_refused(load(&[("location", "../w.bin")]), "own folder");
    assert_refused(
        load(&[("location", outside.to_str().unwrap())]),
        "own folder",
    );
    assert_refused(load(&[("location", ".")]), "directory");
    assert_refused(load(&[("location", "missing.bin")]), "missing.bin");
    assert_refused(load(&[("location", "w.bin"), ("offset", "8")]), "too few");
    assert_refused(
        load(&[("location", "w.bin"), ("length", "12")]),
        "takes 8 bytes",
    );
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(&outside, folder.join("link.bin")).unwrap();
        assert_refused(load(&[("location", "link.bin")]), "own folder");
    }
}

#[test]
fn a_shape_is_checked_against_its_data_before_any_allocation() {
    let mut graph = Graph::new("y = Add x w").constant("w", list(&[0f32; 2]));
    graph.0.initializer[0].dims = vec![1 << 40, 1 << 40];
    assert_refused(graph.load(), "but it has 8");
}

#[test]
fn subgraphs_may_be_16_deep() {
    let nested = |depth: usize| {
        let leaf = Graph::default().output("y", DType::F32).nodes("y = Neg x");
        let wrap = |inner| {
            Graph::default()
                .output("y", DType::F32)
                .nodes("y = If c")
                .branches(inner, leaf.clone())
        };
        (0..depth)
            .fold(leaf.clone(), |inner, _| wrap(inner))
            .input("x", DType::F32)
            .constant("c", list(&[true]))
    };
    assert_eq!(
        values(
            &nested(16)
                .run(&[Tensor::ones([1], DType::F32).unwrap()])
                .unwrap()
        ),
        [-1.0]
    );
    assert_refused(nested(19).load(), "nested too deeply");
}

#[test]
fn a_small_file_of_many_empty_nodes_is_too_large() {
    let nodes = [0x0a, 0].repeat(600_000);
    let mut file = Vec::new();
    encode_key(7, WireType::LengthDelimited, &mut file);
    encode_varint(nodes.len() as u64, &mut file);
    file.extend(nodes);
    assert_refused(Model::from_bytes(&file), "too large");
}

#[test]
#[cfg(unix)]
fn a_file_of_2_gib_is_refused_unread() {
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(1 << 31).unwrap();
    assert_refused(Model::load(sparse.path()), "less than 2 GiB");
}
