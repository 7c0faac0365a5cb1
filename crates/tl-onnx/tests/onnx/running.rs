//! Calls whose shapes, branches and integers differ.

use std::thread;

use tl_nn::{DType, Layer, Pool, Program};
use tl_onnx::internal::program_count;

use crate::support::{Graph, assert_close, list, random, scalar, values};

#[test]
fn threads_share_a_model_at_changing_sizes() {
    let weight = random(&[3, 2], 0);
    let model = Graph::new("p = MatMul x w; y = Relu p")
        .constant("w", weight.clone())
        .load()
        .unwrap();
    thread::scope(|scope| {
        for seed in 0..3 {
            let (model, weight) = (&model, &weight);
            scope.spawn(move || {
                for rows in (0..40).chain([1, 2, 1]) {
                    let x = random(&[3, rows], seed).transpose(0, 1).unwrap();
                    assert_close(
                        &model.predict(&x).unwrap(),
                        &x.matmul(weight).unwrap().relu().unwrap(),
                    );
                }
            });
        }
    });
    assert_eq!(program_count(&model), 16);
}

#[test]
fn programs_share_packed_weights_even_if_the_graph_computes_them() {
    let weight = random(&[256, 256], 0).to_dtype(DType::F16).unwrap();
    let model = Graph::new("c = Cast w to=1; y = MatMul x c")
        .constant("w", weight)
        .load()
        .unwrap();
    let pool = Pool::new();
    let used_after = |rows| {
        drop(
            pool.scope(|| model.predict(&random(&[rows, 256], 0)))
                .unwrap(),
        );
        pool.stats().live_bytes()
    };
    let [first, .., last] = [8, 9, 10].map(used_after);
    assert!(last < first + first / 2, "{first} and then {last}");
}

#[test]
fn a_model_can_be_part_of_a_program() {
    let (model, x) = (Graph::new("y = Neg x").load().unwrap(), random(&[3], 0));
    let expected = model.predict(&x).unwrap().exp().unwrap();
    let program = Program::compile(&[&random(&[3], 1)], |inputs| {
        Ok([model.predict(&inputs[0])?.exp()?])
    });
    assert_close(&program.unwrap().predict(&x).unwrap(), &expected);
}

#[test]
fn the_values_of_inputs_choose_branches_and_shapes() {
    let branch = |nodes| Graph::default().output("z", DType::F32).nodes(nodes);
    let by_rate = Graph::new("c = Equal rate high; y = If c")
        .input("rate", DType::I64)
        .constant("high", scalar(16i64));
    let by_rate = by_rate
        .branches(branch("z = Neg x"), branch("z = Reshape x shape"))
        .input("shape", DType::I64)
        .load()
        .unwrap();
    let by_sign = Graph::new("s = ReduceSum x; c = Less s 0.0; y = If c");
    let by_sign = by_sign
        .branches(branch("z = Neg x"), branch("z = Add x x"))
        .load()
        .unwrap();
    for (round, rate) in [16i64, 8, 8, 16, 8, 16].into_iter().enumerate() {
        let (x, shape) = (
            random(&[6], round as u64),
            if round < 2 { [2i64, 3] } else { [3, 2] },
        );
        let y = by_rate
            .run(&[("shape", &list(&shape)), ("x", &x), ("rate", &scalar(rate))])
            .unwrap();
        assert_close(
            &y[0],
            &if rate == 16 {
                -&x
            } else {
                x.reshape(shape).unwrap()
            },
        );
        let is_negative = values(&x).iter().sum::<f64>() < 0.0;
        assert_close(
            &by_sign.predict(&x).unwrap(),
            &if is_negative { -&x } else { &x + &x },
        );
    }
    // One for the rate 16, and one for each shape at the rate 8.
    assert_eq!([&by_rate, &by_sign].map(program_count), [3, 0]);
}

#[test]
fn integers_divide_exactly() {
    let graph = Graph::default()
        .input("a", DType::I64)
        .input("b", DType::I64)
        .output("y", DType::I64)
        .nodes("y = Div a b");
    let (a, b) = (
        [7, -7, 7, i64::MAX, i64::MAX, i64::MIN, (1 << 60) + 1],
        [2, 2, -2, 1, 3, 7, -1],
    );
    let expected: Vec<_> = a.iter().zip(b).map(|(a, b)| a / b).collect();
    assert_eq!(
        graph
            .run(&[list(&a), list(&b)])
            .unwrap()
            .to_vec::<i64>()
            .unwrap(),
        expected
    );
    assert!(graph.run(&[list(&[1i64]), list(&[0i64])]).is_err());
}

#[test]
fn nodes_may_come_in_any_order() {
    let y = Graph::new("y = Sub b a; b = Mul a a; a = Neg x")
        .run(&[list(&[2f32])])
        .unwrap();
    assert_eq!(values(&y), [6.0]);
}
