//! One direction of a recurrent layer.

use tl_kernels::internal::Cell;
use tl_nn::DType;

use super::call::Call;
use crate::export::graph::{Value, attribute, axis, int, string};
use crate::proto::AttributeProto;

pub(super) fn recurrent<'g>(call: &Call<'g>, cell: Cell, reverse: bool) -> Vec<Value<'g>> {
    let (x, &[rows, hidden]) = (call.input(0), call.shape(2)) else {
        unreachable!("the weight is a matrix")
    };
    let relu = AttributeProto {
        strings: vec!["Relu".into()],
        ..attribute("activations", AttributeProto::STRINGS)
    };
    // `order[i]` is PyTorch's index of ONNX's gate `i`.
    let (op, order, setting): (_, &[usize], _) = match cell {
        Cell::Tanh => ("RNN", &[0], None),
        Cell::Relu => ("RNN", &[0], Some(relu)),
        Cell::Gru => ("GRU", &[1, 0, 2], Some(int("linear_before_reset", 1))),
        Cell::Lstm => ("LSTM", &[0, 3, 1, 2], None),
    };
    let mut attributes = vec![
        int("hidden_size", hidden as i64),
        string("direction", if reverse { "reverse" } else { "forward" }),
    ];
    attributes.extend(setting);

    let reordered = |weight: Value<'g>| {
        let gates = weight.node(
            "Split",
            &[Some(call.graph.sizes(&vec![hidden; order.len()]))],
            &[],
            order.len(),
        );
        let gates: Vec<_> = order.iter().map(|&gate| gates[gate]).collect();
        gates[0].op("Concat", &gates[1..], &[axis(0)])
    };
    let biases = [3, 4].map(|input| call.optional(input).map(reordered));
    let bias = biases.iter().any(Option::is_some).then(|| {
        let [of_input, of_state] =
            biases.map(|bias| bias.unwrap_or_else(|| call.graph.full(&[rows], 0.0, x.dtype)));
        of_input.op("Concat", &[of_state], &[axis(0)])
    });
    let (initial, lengths) = ([call.optional(5), call.optional(6)], call.optional(7));
    let directed = |value: Option<Value<'g>>| value.map(|value| value.unsqueeze(&[0]));
    let inputs = [
        directed(Some(reordered(call.input(1)))),
        directed(Some(reordered(call.input(2)))),
        directed(bias),
        lengths.map(|lengths| lengths.cast(DType::I32)),
        directed(initial[0]),
        directed(initial[1]),
    ];
    let results = x.node(op, &inputs, &attributes, call.outputs.len());
    let last_state = |(state, initial): (&Value<'g>, Option<Value<'g>>)| match initial.zip(lengths)
    {
        // ONNX Runtime gives zeros for an empty sequence.
        Some((initial, lengths)) => state
            .squeeze(&[0])
            .unless(lengths.wide().equal(0.0).unsqueeze(&[1]), initial),
        None => state.squeeze(&[0]),
    };
    [results[0].squeeze(&[1])]
        .into_iter()
        .chain(results[1..].iter().zip(initial).map(last_state))
        .collect()
}
