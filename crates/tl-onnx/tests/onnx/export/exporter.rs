//! Names, metadata, dtypes and corners that the table of ops doesn't reach.

use tl_nn::prelude::*;
use tl_onnx::{Exporter, Model};

use super::{assert_refused, check_layer, fault};
use crate::support::{assert_close, list, random};

#[test]
fn an_exported_model_is_fine_tuned_as_the_original() -> Result<()> {
    let rng = &mut Rng::new(0);
    let mut net = Sequential::new()
        .then(Conv1d::new(2, 4, 3, rng)?)
        .then(Gelu)
        .then(Gru::builder(3, 2).batch_first(true).build(rng)?);
    let x = random(&[3, 2, 5], 0);
    let mut model = Model::from_bytes(&Model::from_layer(&net, &x)?.to_bytes()?)?;
    for layer in [&mut net as &mut dyn Layer, &mut model] {
        let grads = layer
            .forward(&x, &mut Mode::eval())?
            .square()?
            .sum_all()?
            .backward()?;
        Sgd::new(0.1).step(layer, &grads)?;
    }
    let tuned = model.state_dict();
    for (name, expected) in net.state_dict().iter() {
        assert_close(tuned.get(name).unwrap(), expected);
    }
    Ok(())
}

#[test]
fn names_and_metadata_are_stored() -> Result<()> {
    let x = random(&[2, 3], 0);
    let exporter = Exporter::new()
        .input("x", &x)
        .metadata("classes", "old")
        .metadata("classes", "cat,dog");
    let twice = |inputs: &[Tensor]| Ok(vec![inputs[0].clone(), inputs[0].clone()]);
    let model = Model::from_bytes(&exporter.export(twice)?.to_bytes()?)?;
    assert_eq!(
        (
            model.metadata_value("classes"),
            model.metadata_value("other")
        ),
        (Some("cat,dog"), None)
    );
    assert_eq!(model.outputs()[1].to_string(), "output_1: f32 [batch, 3]");
    assert_eq!(fault("identity", &model, &twice, &[vec![x.clone()]])?, None);

    assert_refused(
        exporter.clone().output_names(["y"]).export(twice),
        "1 outputs are named, but the function returns 2",
    );
    assert_refused(
        exporter.clone().output_names(["y", "x"]).export(twice),
        "a name of its own",
    );
    assert_refused(exporter.export(|_| Ok([])), "returns no tensor");
    assert_refused(
        exporter.input("z", &x).export_layer(&Relu),
        "one input, got 2",
    );
    assert_refused(Exporter::new().export(twice), "there is no input");
    Ok(())
}

#[test]
fn what_cannot_be_traced_is_refused() -> Result<()> {
    let (exporter, scale) = (
        Exporter::new().input("x", &random(&[2, 3], 0)),
        Linear::new(1, 1, &mut Rng::new(0))?,
    );
    assert_refused(
        exporter.export(|x| Ok([&x[0] * x[0].sum_all()?.item::<f32>()?])),
        "can't read the elements",
    );
    assert_refused(
        exporter.export(|x| Ok([mse_loss(&x[0], &x[0])?])),
        "the loss mse_loss",
    );
    let scaled = |x: &[Tensor]| Ok([&x[0] * scale.weight().exp()?.item::<f32>()?]);
    assert_refused(
        exporter.clone().parameters(&scale).export(scaled),
        "without `parameters`",
    );
    assert_eq!(exporter.export(scaled)?.param_count(), 0);
    Ok(())
}

#[test]
fn padding_indices_read_zeros_and_add_nothing() -> Result<()> {
    let function = |inputs: &[Tensor]| {
        let (x, index) = (&inputs[0], &inputs[1]);
        let each = index.unsqueeze(0)?.expand(x.shape())?;
        let rows = embedding(index, &random(&[3, 2], 0), None)?;
        Ok(vec![
            x.index_select(1, index)?,
            x.index_add(1, index, x)?,
            x.gather(1, &each)?,
            x.scatter_add(1, &each, x)?,
            rows,
        ])
    };
    for index in [
        list(&[2, i64::MAX, 0]),
        list(&[2, i32::MAX, 0]),
        list(&[2, u32::MAX, 0]),
    ] {
        let model = Exporter::new()
            .input("x", &random(&[2, 3], 0))
            .input_with_batch_dim("index", &index.zeros_like()?, None)
            .export(function)?;
        assert_eq!(
            fault(
                &format!("padding {}", index.dtype()),
                &model,
                &function,
                &[vec![random(&[4, 3], 1), index]]
            )?,
            None
        );
    }
    Ok(())
}

#[test]
fn a_query_that_sees_no_key_gets_zeros() -> Result<()> {
    let attend = |inputs: &[Tensor]| {
        let options = AttentionOptions::new()
            .attn_mask(&inputs[1])
            .is_causal(true);
        Ok(vec![scaled_dot_product_attention(
            &inputs[0],
            &inputs[0],
            &inputs[0],
            options,
            &mut Mode::eval(),
        )?])
    };
    let (x, mask) = (random(&[2, 3, 4], 0), list(&[false, true, true]));
    let model = Exporter::new()
        .input("x", &x)
        .input_with_batch_dim("mask", &mask, None)
        .export(attend)?;
    assert_eq!(
        fault("blind query", &model, &attend, &[vec![x, mask]])?,
        None
    );
    Ok(())
}

#[test]
fn windows_may_hang_over_the_edge() -> Result<()> {
    for size in 4..8 {
        let images = &|batch| random(&[batch, 2, size, size + 1], 0);
        let dilated = MaxPool2d::new(2)
            .stride(3)
            .dilation([3, 1])
            .padding(1)
            .ceil_mode(true);
        check_layer(&format!("max over the edge {size}"), &dilated, images)?;
        check_layer(
            &format!("mean over the edge {size}"),
            &AvgPool2d::new(3)
                .stride([2, 3])
                .padding([0, 1])
                .ceil_mode(true),
            images,
        )?;
    }
    Ok(())
}

#[test]
fn every_dtype_comes_back() -> Result<()> {
    let function = |inputs: &[Tensor]| {
        let x = &inputs[0];
        let moved = Tensor::cat(
            &[
                x.flip([1])?,
                x.pad([1, 0])?.index_select(1, &list(&[0i64, 3]))?,
            ],
            1,
        )?;
        Ok(vec![
            moved.transpose(0, 1)?.expand([2, -1, -1])?,
            x.gt(0)?.where_cond(x, x.flip([0])?)?.maximum(x)?,
            x.amax(0)?,
            x.argmax(1)?,
            x.sum(1)?,
        ])
    };
    for dtype in [
        DType::Bool,
        DType::U8,
        DType::U32,
        DType::I32,
        DType::I64,
        DType::F16,
        DType::BF16,
        DType::F64,
    ] {
        let x = |batch| {
            Tensor::randint([batch, 3], 0, 9, DType::I64, &mut Rng::new(0))?.to_dtype(dtype)
        };
        let model = Exporter::new().input("x", &x(2)?).export(function)?;
        assert_eq!(
            fault(&format!("dtype {dtype}"), &model, &function, &[vec![x(4)?]])?,
            None,
            "{dtype}"
        );
    }
    Ok(())
}
