//! A loaded model is a module that can be trained and saved.

use tl_nn::prelude::*;
use tl_onnx::Model;
use tl_onnx::internal::AttributeProto;

use crate::cases::{fixtures, tensors};
use crate::support::{Graph, assert_close, list, named, random, values};

fn convnet() -> Model {
    let graph = Graph::new(
        "c = Conv x kernel pads=[1,0,0,1]; n = BatchNormalization c gamma beta mean variance; r = Relu n; \
         p = GlobalAveragePool r; f = Flatten p; s = Mul f 2.0; m = MatMul s head; a = Add m bias; y = Add a mask",
    );
    let weights = [
        ("kernel", &[4, 1, 2, 2][..]),
        ("gamma", &[4]),
        ("beta", &[4]),
        ("mean", &[4]),
        ("head", &[4, 3]),
        ("bias", &[3]),
    ];
    let graph = (1..)
        .zip(weights)
        .fold(graph, |graph, (seed, (name, shape))| {
            graph.constant(name, random(shape, seed))
        });
    graph
        .constant("variance", list(&[1f32; 4]))
        .constant("mask", list(&[0.0, 0.0, f32::MIN]))
        .load()
        .unwrap()
}

#[test]
fn statistics_scalars_and_masks_are_no_parameters() {
    let state = convnet().state_dict();
    let mut names: Vec<_> = state.names().collect();
    names.sort();
    assert_eq!(names, ["beta", "bias", "gamma", "head", "kernel"]);
}

#[test]
fn without_initializers_the_constants_are_the_weights() -> Result<()> {
    let mut graph = Graph::new("w = Constant; y = MatMul x w").constant("w", random(&[3, 2], 0));
    let t = graph.0.initializer.pop().map(Box::new);
    let value = AttributeProto {
        name: "value".into(),
        r#type: AttributeProto::TENSOR,
        t,
        ..AttributeProto::default()
    };
    graph.0.node[0].attribute.push(value);
    let saved = graph.load()?.to_bytes()?;
    assert_close(
        Model::from_bytes(&saved)?.state_dict().get("w").unwrap(),
        &random(&[3, 2], 0),
    );
    Ok(())
}

#[test]
fn the_arc_tangent_has_a_gradient() -> Result<()> {
    let x = random(&[5], 0).requires_grad()?;
    let grads = Graph::new("y = Atan x")
        .load()?
        .forward(&x, &mut Mode::eval())?
        .sum_all()?
        .backward()?;
    assert_close(grads.get(&x).unwrap(), &(x.square()? + 1.0).reciprocal()?);
    Ok(())
}

#[test]
fn a_fine_tuned_model_is_saved_with_its_new_weights() -> Result<()> {
    let (mut model, labels) = (convnet(), list(&[0i64, 1, 0, 1]));
    let x = random(&[4, 1, 3, 3], 0) + labels.to_dtype(DType::F32)?.reshape([4, 1, 1, 1])? * 3.0;
    let (original, before) = (model.clone(), model.predict(&x)?);
    let mut optimizer = Adam::new(0.1);
    for _ in 0..40 {
        let grads = cross_entropy(&model.forward(&x, &mut Mode::eval())?, &labels)?.backward()?;
        optimizer.step(&mut model, &grads)?;
    }
    let after = model.predict(&x)?;
    let [first, last] =
        [&before, &after].map(|logits| values(&cross_entropy(logits, &labels).unwrap())[0]);
    assert!(last < 0.1 * first, "{first} to {last}");
    assert_eq!(values(&original.predict(&x)?), values(&before));

    let folder = tempfile::tempdir().unwrap();
    model.save(folder.path().join("tuned.onnx"))?;
    assert_eq!(
        values(&Model::load(folder.path().join("tuned.onnx"))?.predict(&x)?),
        values(&after)
    );
    model.load_state_dict(&original.state_dict())?;
    assert_eq!(values(&model.predict(&x)?), values(&before));
    Ok(())
}

/// A small step along the gradient changes the loss by as much as the gradient says.
#[test]
fn the_gradients_of_exported_models_predict_their_loss() -> Result<()> {
    for case in fixtures() {
        let (model, inputs) = (
            Model::load(case.join("model.onnx"))?,
            tensors(&case.join("test_data_set_0"), "input"),
        );
        let loss = |model: &Model| {
            let output = model
                .forward_named(&named(model, &inputs), &mut Mode::eval())?
                .into_iter()
                .last()
                .unwrap();
            output.try_mul(random(output.shape(), 0))?.sum_all()
        };
        let (grads, mut slope) = (loss(&model)?.backward()?, 0.0);
        model.for_each_param(&mut |name, param| {
            let grad = grads
                .get(param)
                .unwrap_or_else(|| panic!("{case:?}: {name} has no gradient"));
            slope += values(grad).iter().map(|x| x * x).sum::<f64>();
        });
        let step = 1e-3 / slope.sqrt();
        let [up, down] = [step, -step].map(|step| {
            let mut moved = model.clone();
            let mut state = StateDict::new();
            model.for_each_param(&mut |name, param| {
                drop(state.insert(
                    name.to_string(),
                    grads.get(param).unwrap() * step + param.detach(),
                ))
            });
            moved.load_state_dict(&state).unwrap();
            values(&loss(&moved).unwrap())[0]
        });
        let ratio = (up - down) / (2.0 * step * slope);
        assert!((ratio - 1.0).abs() < 0.03, "{case:?}: {ratio}");
    }
    Ok(())
}

#[test]
fn dropout_that_was_exported_for_training_draws_from_the_mode() -> Result<()> {
    let model = Graph::new("y = Dropout x 0.25 yes")
        .constant("yes", list(&[true]))
        .load()?;
    let x = random(&[50], 0);
    let expected = dropout(&x, 0.25, &mut Mode::train(&mut Rng::new(1)))?;
    assert_close(
        &model.forward(&x, &mut Mode::train(&mut Rng::new(1)))?,
        &expected,
    );
    Ok(())
}
