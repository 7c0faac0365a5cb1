//! Spelled-out ops are recognised, and compute what their nodes would.

use tl_nn::{DType, Tensor};
use tl_onnx::internal::node_names;

use crate::support::{Graph, assert_close, list, random};

/// Checks what the graph fuses to, and compares it with a copy in which no pattern can be seen.
#[track_caller]
fn check(graph: Graph, inputs: &[Tensor], expected: &[&str]) {
    assert_eq!(node_names(&graph.load().unwrap()), expected);
    let mut plain = graph.clone();
    for i in 0..graph.0.node.len() {
        let name = plain.0.node[i].output[0].clone();
        plain.0.node[i].output[0] += "'";
        plain = plain.nodes(&format!("{name} = Max {name}'"));
    }
    assert_eq!(
        node_names(&plain.load().unwrap()).len(),
        2 * graph.0.node.len()
    );
    assert_close(&graph.run(inputs).unwrap(), &plain.run(inputs).unwrap());
}

#[test]
fn activations() {
    let tanh = "m = Mul c 0.044715; s = Add x m; u = Mul s 0.7978846; t = Tanh u; g = Add t 1.0";
    for (nodes, expected) in [
        (
            "u = Div x 1.4142135; e = Erf u; g = Add e 1.0; p = Mul x g; y = Mul p 0.5",
            &["gelu"][..],
        ),
        (
            "u = Mul 0.70710677 x; e = Erf u; g = Add 1.0 e; h = Mul 0.5 g; y = Mul x h",
            &["gelu"],
        ),
        (
            &format!("c = Pow x 3.0; {tanh}; h = Mul x 0.5; y = Mul h g"),
            &["gelu_tanh"],
        ),
        (
            &format!("q = Mul x x; c = Mul x q; {tanh}; p = Mul x g; y = Mul 0.5 p"),
            &["gelu_tanh"],
        ),
        ("g = Sigmoid x; y = Mul g x", &["silu"]),
        (
            "g = HardSigmoid x alpha=0.16666667; y = Mul x g",
            &["hardswish"],
        ),
        (
            "s = Add x 3.0; g = Clip s 0.0 6.0; p = Mul x g; y = Div p 6.0",
            &["hardswish"],
        ),
        // Near misses.
        ("g = HardSigmoid x; y = Mul x g", &["HardSigmoid", "Mul"]),
        (
            "u = Mul x 1.702; g = Sigmoid u; y = Mul x g",
            &["Mul", "Sigmoid", "Mul"],
        ),
        (
            "u = Div x 1.41; e = Erf u; g = Add e 1.0; p = Mul x g; y = Mul p 0.5",
            &["Div", "Erf", "Add", "Mul", "Mul"],
        ),
    ] {
        check(Graph::new(nodes), &[random(&[3, 7], 0) * 3.0], expected);
    }
}

#[test]
fn norms_and_softmax_along_any_axis() {
    for (axis, weight_shape) in [
        (-1, &[5][..]),
        (2, &[1, 1, 5]),
        (1, &[4, 1]),
        (-1, &[3, 2, 4, 5]),
    ] {
        let root = format!("v = ReduceMean q axes=[{axis}]; e = Add v 0.01; r = Sqrt e");
        let center = format!("m = ReduceMean x axes=[{axis}]; d = Sub x m");
        let softmax = format!(
            "m = ReduceMax x axes=[{axis}]; d = Sub x m; e = Exp d; s = ReduceSum e axis; y = Div e s"
        );
        for (nodes, expected) in [
            (
                format!("{center}; q = Pow d 2.0; {root}; n = Div d r; p = Mul n w; y = Add p b"),
                &["layer_norm"][..],
            ),
            (
                format!("{center}; c = Sub x m; q = Pow c 2.0; {root}; y = Div d r"),
                &["layer_norm"],
            ),
            (
                format!("q = Mul x x; {root}; i = Div 1.0 r; n = Mul x i; y = Mul w n"),
                &["rms_norm"],
            ),
            (
                format!("q = Pow x 2.0; {root}; i = Reciprocal r; n = Mul x i; y = Add n b"),
                &["rms_norm", "Add"],
            ),
            (softmax, &["softmax"]),
        ] {
            let graph = Graph::new(&nodes).constant("axis", list(&[axis as i64]));
            let graph = graph
                .constant("w", random(weight_shape, 1))
                .constant("b", random(weight_shape, 2));
            check(graph, &[random(&[2, 4, 5], 0)], expected);
        }
    }
}

#[test]
fn products_with_any_bias() {
    for bias in [&[4][..], &[1, 4], &[1], &[3, 1], &[1, 1, 1, 4]] {
        let graph = Graph::new("p = MatMul x w; y = Add b p").constant("w", random(&[5, 4], 1));
        check(
            graph.constant("b", random(bias, 2)),
            &[random(&[2, 3, 5], 0)],
            &["linear"],
        );
    }
}

#[test]
fn attention_with_scales_and_masks() {
    let guarded = "q = Mul x 0.7; t = Mul k 0.7; s = MatMul q t; m = Add s bias; p = Softmax m; n = IsNaN p; w = Where n 0.0 p";
    let lowest = f32::MIN;
    // The second sample sees no key.
    let seen = list(&[true, false, true, true, false, false, false, false])
        .reshape([2, 1, 1, 4])
        .unwrap();
    let biases = [
        random(&[3, 5, 4], 3),
        seen.where_cond(0.0, lowest).unwrap(),
        random(&[2, 2, 3, 5, 4], 3),
    ];
    for weights in [
        "s = MatMul x k; w = Softmax s",
        "s = MatMul x k; w = Softmax s axis=2",
        "s = MatMul x k; d = Div s 2.0; m = Add bias d; p = Softmax m axis=3; w = Cast p to=1",
        "s = MatMul x k; m = Where seen s -2.0; d = Mul m 0.3; w = Softmax d",
        &format!("s = MatMul x k; d = Mul s -0.3; m = Where seen d {lowest}; w = Softmax m"),
        &format!("s = MatMul x k; a = Add s bias; m = Where seen {lowest} a; w = Softmax m"),
        guarded,
    ] {
        for bias in &biases {
            let graph = Graph::new(&format!("{weights}; y = MatMul w v"));
            let graph = graph
                .input("k", DType::F32)
                .input("v", DType::F32)
                .input("bias", DType::F32)
                .input("seen", DType::Bool);
            let [query, key, value] = [[2, 3, 5, 6], [2, 3, 6, 4], [2, 3, 4, 7]]
                .map(|shape| random(&shape, shape[3] as u64));
            check(
                graph,
                &[query, key, value, bias.clone(), seen.clone()],
                &["attention"],
            );
        }
    }
}

#[test]
fn attention_whose_weights_are_an_output_is_left_alone() {
    let graph = Graph::new("s = MatMul x x; w = Softmax s; y = MatMul w x").output("w", DType::F32);
    check(
        graph,
        &[random(&[4, 4], 0)],
        &["MatMul", "Softmax", "MatMul"],
    );
}
