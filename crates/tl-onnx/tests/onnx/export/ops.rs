//! Every op of the table that is compared with PyTorch, and the slopes that `grad` adds to a trace.

#[allow(dead_code)]
#[path = "../../../../tl-nn/tests/pytorch/inputs.rs"]
mod inputs;
#[path = "../../../../tl-nn/tests/pytorch/table.rs"]
mod table;

use inputs::{Cases, Op, Sizes};
use serde_json::json;
use table::{OPS, Run};
use tl_nn::prelude::*;
use tl_onnx::Exporter;

use super::{Function, fault};

/// They read elements.
const REFUSED: &[&str] = &[
    "map",
    "multinomial",
    "multinomial replaced",
    "cross_entropy weights",
    "cross_entropy all",
    "cross_entropy smooth weights",
    "nll_loss",
    "nll_loss weights",
    "nll_loss one sample",
];
/// They draw numbers for each sample, or use the batch size in no simple way.
const ONLY_FIXED: &[&str] = &[
    "linspace",
    "arange integers",
    "prod keep",
    "dropout",
    "rand",
    "randn",
    "randint",
];

/// The table's letter `a` serves as the batch size.
fn inputs(op: &Op, batch: usize) -> Result<Vec<Tensor>> {
    let letters = json!({"a": batch, "b": 3, "c": 5, "k": 2, "h": 3, "w": 5});
    let sizes = json!({"name": "odd", "letters": letters, "coarse": true, "broadcast": false, "special": false});
    let sizes: Sizes = serde_json::from_value(sizes).unwrap();
    Ok(op
        .inputs(&sizes, DType::F32)?
        .iter()
        .map(Tensor::detach)
        .collect())
}

fn call(run: Run, inputs: &[Tensor]) -> Result<Tensor> {
    run(inputs, &mut Mode::train(&mut Rng::torch(0)))
}

fn check(name: &str, op: &Op, function: Function, is_open: bool) -> Result<Option<String>> {
    let (examples, larger) = (inputs(op, 3)?, inputs(op, 8)?);
    let mut exporter = Exporter::new();
    for (number, (example, other)) in examples.iter().zip(&larger).enumerate() {
        let batch_dim =
            (0..example.ndim()).find(|&dim| is_open && example.shape()[dim] != other.shape()[dim]);
        // Other values than the test's, so that one which is frozen into the graph shows.
        let reversed = example.flatten(0)?.flip([0])?.reshape(example.shape())?;
        exporter = exporter.input_with_batch_dim(format!("x{number}"), &reversed, batch_dim);
    }
    let sets = if is_open {
        vec![inputs(op, 1)?, larger]
    } else {
        vec![examples]
    };
    let sets: Vec<_> = sets
        .into_iter()
        .filter(|set| function(set).is_ok())
        .collect();
    assert!(!sets.is_empty(), "{name}");
    fault(name, &exporter.export(function)?, function, &sets)
}

/// A fused loss, or an activation that has just been added.
fn lacks_a_translation(error: &Error) -> bool {
    let message = error.to_string();
    message.starts_with("ONNX export: the loss ") || message.contains("has no translation")
}

fn each_op(mut check: impl FnMut(&Op, Run) -> Option<String>) {
    let mut failures = Vec::new();
    for op in Cases::committed().ops {
        let (_, run) = OPS.iter().find(|(name, _)| *name == op.name).unwrap();
        failures.extend(check(&op, *run).map(|why| format!("{}: {why}", op.name)));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn every_op_comes_back_or_is_refused() {
    each_op(|op, run| {
        let (name, function) = (op.name.as_str(), &|inputs: &[Tensor]| {
            Ok(vec![call(run, inputs)?])
        });
        let verdict = match check(name, op, function, true) {
            Err(error) if REFUSED.contains(&name) || lacks_a_translation(&error) => return None,
            Err(error)
                if ONLY_FIXED.contains(&name)
                    && error.to_string().contains("can't be left open") =>
            {
                check(name, op, function, false)
            }
            Ok(_) if REFUSED.contains(&name) || ONLY_FIXED.contains(&name) => {
                return Some("it needn't be listed".into());
            }
            verdict => verdict,
        };
        verdict.unwrap_or_else(|error| Some(error.to_string()))
    });
}

#[test]
fn every_gradient_that_can_be_traced_comes_back() {
    let mut count = 0;
    each_op(|op, run| {
        let gradient = |inputs: &[Tensor]| {
            let x = inputs[0].detach().requires_grad()?;
            let y = call(run, &[std::slice::from_ref(&x), &inputs[1..]].concat())?;
            Ok(vec![grad(&y.sin()?.sum_all()?, &x)?.detach()])
        };
        let examples = inputs(op, 3).unwrap();
        if REFUSED.contains(&op.name.as_str())
            || Program::compile(&Vec::from_iter(&examples), gradient).is_err()
        {
            return None;
        }
        count += 1;
        let verdict = check(
            &format!("gradient of {}", op.name),
            op,
            &gradient,
            !ONLY_FIXED.contains(&op.name.as_str()),
        );
        verdict.unwrap_or_else(|error| (!lacks_a_translation(&error)).then(|| error.to_string()))
    });
    assert!(count > 150, "{count}");
}
