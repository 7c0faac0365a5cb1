//! Seeded damage to real models gives a result or an error, and never a panic.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::{env, fs};

use prost::Message;
use tl_nn::{Pool, Rng, Tensor};
use tl_onnx::Model;
use tl_onnx::internal::{GraphProto, ModelProto, operator_names};

use crate::cases::{fixtures, folders, tensors};
use crate::support::named;

const AWKWARD: [i64; 14] = [
    0,
    1,
    2,
    3,
    5,
    7,
    -1,
    -2,
    -7,
    1 << 16,
    1 << 31,
    1 << 40,
    i64::MAX,
    i64::MIN,
];

fn pick<'a, T>(items: &'a mut [T], rng: &mut Rng) -> Option<&'a mut T> {
    items.get_mut(rng.randint(items.len()).ok()?)
}

fn damage_bytes(file: &mut Vec<u8>, rng: &mut Rng) {
    let (at, byte) = (
        rng.randint(file.len()).unwrap(),
        rng.randint(256).unwrap() as u8,
    );
    match rng.randint(8).unwrap() {
        0 => file.truncate(at),
        1 => file.insert(at, byte),
        _ => file[at] = byte,
    }
}

/// Leaves a well-formed message, so that the damage reaches the operators.
fn damage_graph(graph: &mut GraphProto, rng: &mut Rng) -> Option<()> {
    let number = *pick(&mut AWKWARD.clone(), rng)?;
    let other = pick(&mut graph.node, rng)?.input.clone();
    let node = pick(&mut graph.node, rng)?;
    match rng.randint(9).unwrap() {
        0 => node.op_type = pick(&mut operator_names().collect::<Vec<_>>(), rng)?.to_string(),
        1 => *pick(&mut node.input, rng)? = pick(&mut other.clone(), rng)?.clone(),
        2 => drop(node.input.pop()),
        3 => drop(node.attribute.pop()),
        4 => pick(&mut node.attribute, rng)?.i = Some(number),
        5 => *pick(&mut pick(&mut node.attribute, rng)?.ints, rng)? = number,
        6 => pick(&mut node.attribute, rng)?.f = Some(number as f32),
        7 => pick(&mut graph.initializer, rng)?.dims.insert(0, 1),
        _ => {
            let constants = graph
                .node
                .iter_mut()
                .flat_map(|node| &mut node.attribute)
                .filter_map(|a| a.t.as_deref_mut());
            let mut lists: Vec<_> = constants
                .chain(&mut graph.initializer)
                .filter(|tensor| tensor.data_type == 7)
                .collect();
            let tensor = pick(&mut lists, rng)?;
            let mut data = tensor.raw_data.to_vec();
            *pick(data.as_chunks_mut().0, rng)? = number.to_le_bytes();
            tensor.raw_data = data.into();
        }
    }
    Some(())
}

/// Changes a size, or for integers the values, so that lists which are inputs are damaged too.
fn damage_input(x: &mut Tensor, rng: &mut Rng) -> tl_nn::Result<()> {
    let dim = rng.randint(x.ndim().max(1))?;
    *x = match rng.randint(6)? {
        0 => x.narrow(dim, 0, rng.randint(2)?)?,
        1 => x.unsqueeze(dim)?,
        2 => x.select(dim, 0)?,
        _ => x.full_like(AWKWARD[rng.randint(AWKWARD.len())?])?,
    };
    Ok(())
}

fn survives(case: &Path, seed: u64) -> bool {
    let (mut file, mut rng) = (fs::read(case.join("model.onnx")).unwrap(), Rng::new(seed));
    let mut inputs = tensors(&case.join("test_data_set_0"), "input");
    let mut proto = ModelProto::decode(&*file).unwrap();
    let graph = proto.graph.as_mut().unwrap();
    match seed % 4 {
        0 => damage_bytes(&mut file, &mut rng),
        1 => {
            let types = graph
                .input
                .iter_mut()
                .filter_map(|input| input.r#type.as_mut()?.tensor_type.as_mut());
            types.for_each(|kind| kind.shape = None);
            file = proto.encode_to_vec();
            pick(&mut inputs, &mut rng).map(|x| damage_input(x, &mut rng));
        }
        _ => {
            (0..20).find_map(|_| damage_graph(graph, &mut rng));
            file = proto.encode_to_vec();
        }
    }
    let load_and_run =
        || Model::from_bytes(&file).and_then(|model| model.run(&named(&model, &inputs)));
    catch_unwind(AssertUnwindSafe(|| {
        Pool::with_limit(8 << 20).scope(load_and_run)
    }))
    .is_ok()
}

fn check(cases: &[PathBuf], rounds: u64) {
    let seeded = (0..)
        .zip(cases)
        .flat_map(|(i, case)| (i * rounds..(i + 1) * rounds).map(move |seed| (case, seed)));
    let panicked: Vec<_> = seeded
        .filter(|&(case, seed)| !survives(case, seed))
        .collect();
    assert_eq!(panicked, []);
}

#[test]
fn of_exported_models() {
    check(&fixtures(), 40);
}

#[test]
#[ignore = "needs the files of onnx 1.22"]
fn of_node_tests() {
    let mut cases = folders(Path::new(&env::var_os("ONNX_NODE_TESTS").unwrap()));
    cases.retain(|case| Model::load(case.join("model.onnx")).is_ok());
    check(
        &cases,
        env::var("ONNX_MUTATIONS").map_or(4, |count| count.parse().unwrap()),
    );
}
