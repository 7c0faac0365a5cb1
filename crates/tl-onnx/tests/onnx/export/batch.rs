//! What follows the batch size, and what is refused for that.

use tl_nn::prelude::*;
use tl_onnx::Exporter;

use super::{assert_refused, fault};
use crate::support::random;

type Rule = fn(&Tensor, usize) -> Result<Tensor>;

fn count(len: usize) -> Result<Tensor> {
    Tensor::arange(0, len as i64, 1, DType::F32)
}

fn with_batch_size(rule: Rule) -> impl Fn(&[Tensor]) -> Result<Vec<Tensor>> {
    move |inputs| Ok(vec![rule(&inputs[0], inputs[0].size(0)?)?])
}

#[test]
fn sizes_and_constants_follow_the_batch() -> Result<()> {
    let rules: [(_, Rule); _] = [
        ("merged", |x, n| x.reshape([2 * n, 2])),
        ("pairs", |x, n| {
            (x.unsqueeze(0)? - x.unsqueeze(1)?).reshape([n * n, 4])
        }),
        ("twice in a shape", |x, n| {
            x.matmul(&x.transpose(0, 1)?)?.reshape([n, 1, n])
        }),
        ("all but the last", |x, _| x.slice(..-1)),
        ("every other", |x, _| x.slice(Step(.., 2))),
        ("zeros", |x, n| {
            Tensor::cat(&[x, &Tensor::zeros([n, 3], DType::F32)?], 1)
        }),
        ("count", |x, n| {
            x.try_add(count(n)?.flip([0])?.unsqueeze(1)?)
        }),
        ("tiled", |x, n| {
            x.flatten(0)?.try_mul(count(4)?.repeat([n])?)
        }),
        ("divided", |x, n| x.try_div(n as f64 + 1.0)),
        ("share", |x, n| x.try_mul(0.3 / n as f64)),
        ("scaled", |x, n| x.try_mul(0.3 * n as f64)),
        ("only a constant", |_, n| Tensor::ones([n], DType::Bool)),
    ];
    let sets = [1, 3, 20].map(|batch| vec![random(&[batch, 4], 1)]);
    for (name, rule) in rules {
        let model = Exporter::new()
            .input("x", &random(&[1, 4], 0))
            .export(with_batch_size(rule))?;
        assert_eq!(
            fault(
                &format!("batch {name}"),
                &model,
                &with_batch_size(rule),
                &sets
            )?,
            None,
            "{name}"
        );
    }
    Ok(())
}

#[test]
fn any_other_use_of_the_batch_size_is_refused_and_can_be_fixed() -> Result<()> {
    let rules: [(_, Rule); _] = [
        ("other ops", |x, n| {
            (1..n).try_fold(x.slice(0)?, |sum, i| sum.try_add(x.slice(i)?))
        }),
        ("no simple rule", |x, n| x.try_mul((n as f64).sqrt())),
        ("no simple rule", |x, n| x.slice(..n / 2)),
        ("no simple rule", |x, _| {
            x.try_add(x.randn_like(&mut Rng::new(0))?)
        }),
        ("fails on a batch of 5", |x, _| x.reshape([120])),
        ("for a batch of 1", |x, _| x.squeeze(0)),
        (
            "for a batch of 1",
            |x, n| if n == 1 { x.exp() } else { x.tanh() },
        ),
        (
            "for a batch of 30",
            |x, n| if n > 16 { x.exp() } else { x.tanh() },
        ),
    ];
    let x = random(&[30, 4], 0);
    for (number, (cause, rule)) in rules.into_iter().enumerate() {
        assert_refused(
            Exporter::new().input("x", &x).export(with_batch_size(rule)),
            cause,
        );
        let fixed = Exporter::new()
            .input_with_batch_dim("x", &x, None)
            .export(with_batch_size(rule))?;
        assert_eq!(fixed.inputs()[0].to_string(), "x: f32 [30, 4]");
        assert_eq!(
            fault(
                &format!("fixed {number}"),
                &fixed,
                &with_batch_size(rule),
                &[vec![random(&[30, 4], 1)]]
            )?,
            None
        );
    }
    Ok(())
}

#[test]
fn a_state_has_its_batch_in_another_dimension() -> Result<()> {
    let lstm = Lstm::builder(3, 4)
        .batch_first(true)
        .bidirectional(true)
        .build(&mut Rng::new(0))?;
    let step = |inputs: &[Tensor]| {
        let state = (inputs[2].clone(), inputs[3].clone());
        let (y, (h, c)) =
            lstm.forward_with_lengths(&inputs[0], &inputs[1], Some(&state), &mut Mode::eval())?;
        Ok(vec![y, h, c])
    };
    let inputs = |lengths: &[i64]| {
        let n = lengths.len();
        vec![
            random(&[n, 5, 3], 0),
            Tensor::from_slice(lengths, [n]).unwrap(),
            random(&[2, n, 4], 1),
            random(&[2, n, 4], 2),
        ]
    };
    let [x, lengths, h, c] = &inputs(&[5])[..] else {
        unreachable!()
    };
    let exporter = Exporter::new()
        .input("x", x)
        .input("lengths", lengths)
        .input_with_batch_dim("h", h, 1)
        .input_with_batch_dim("c", c, 1);
    let model = exporter
        .output_names(["y", "hn", "cn"])
        .parameters(&lstm)
        .export(step)?;
    assert_eq!(model.outputs()[1].to_string(), "hn: f32 [2, batch, 4]");
    assert_eq!(
        fault(
            "lstm with state",
            &model,
            &step,
            &[inputs(&[2]), inputs(&[3, 0, 5, 1])]
        )?,
        None
    );
    assert_refused(
        Exporter::new().input("x", x).input("h", h).export(step),
        "\"h\" has a batch of 2 in dimension 0",
    );
    assert_refused(
        Exporter::new().input_with_batch_dim("x", x, 3).export(step),
        "expected samples along dimension 3",
    );
    Ok(())
}

#[test]
fn a_branch_for_one_sample_shows_even_on_zeros() -> Result<()> {
    let centred = with_batch_size(|x, n| {
        if n == 1 {
            Ok(x.clone())
        } else {
            x.try_sub(x.mean(0)?)
        }
    });
    let exporter = Exporter::new().input("x", &Tensor::zeros([1, 4], DType::F32)?);
    let error = exporter.export(centred).unwrap_err().to_string();
    assert!(error.contains("in another way for a batch of 1"), "{error}");
    Ok(())
}
