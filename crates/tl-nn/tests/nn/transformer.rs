//! The attention layers, against the answers that `benches/peers/transformer_fixtures.py` recorded.

use tl_nn::prelude::*;

use crate::support::{assert_within, values};

fn rand(shape: &[usize], mode: &mut Mode) -> Result<Tensor> {
    Tensor::rand(shape, DType::F32, mode.rng().unwrap())
}

fn padding() -> Result<Tensor> {
    let last_two = [false, false, false, true, true];
    Tensor::from_slice([[false; 5], last_two].as_flattened(), [2, 5])
}

/// Compares the names, the initial weights, the output and the gradients.
fn check<M: Module>(
    case: &str,
    build: impl FnOnce(&mut Rng) -> Result<M>,
    run: impl FnOnce(&M, &mut Mode) -> Result<Tensor>,
) -> Result<()> {
    let answers = StateDict::from_bytes(include_bytes!("../fixtures/transformer.safetensors"))?;
    let answer = |part: &str| answers.get(&format!("{case}.{part}")).unwrap();
    let rng = &mut Rng::torch(0);
    let mut model = build(rng)?;
    let (mode, mut names, mut initial) = (&mut Mode::train(rng), Vec::new(), Vec::new());
    model.for_each_param_mut(&mut |name, param| {
        names.push(name.to_string());
        initial.extend(values(param));
        let change = rand(param.shape(), mode).unwrap() - 0.5;
        param.set(&(change + &**param)).unwrap();
    });
    assert_eq!(
        names.join(" ").as_bytes(),
        answer("names").as_slice::<u8>()?
    );
    assert_eq!(initial, values(answer("initial")));

    let output = run(&model, mode)?;
    assert_eq!(output.shape(), answer("output").shape());
    assert_within(&values(&output), &values(answer("output")), 1e-5);
    let (grads, mut flat) = (
        output.backward_with(&rand(output.shape(), mode)?)?,
        Vec::new(),
    );
    model.for_each_param(&mut |_, param| flat.extend(values(grads.get(param).unwrap())));
    assert_within(&flat, &values(answer("grads")), 1e-4);
    Ok(())
}

#[test]
fn causal_self_attention() -> Result<()> {
    let build = |rng: &mut Rng| MultiheadAttention::new(4, 2, rng);
    check("self", build, |model, mode| {
        let x = rand(&[3, 2, 4], mode)?;
        model.forward_with(&x, &x, &x, AttentionMasks::new().is_causal(true), mode)
    })
}

#[test]
fn cross_attention_with_other_widths_and_both_masks() -> Result<()> {
    let builder = MultiheadAttention::builder(4, 2)
        .kdim(3)
        .vdim(6)
        .batch_first(true);
    check(
        "cross",
        |rng| builder.build(rng),
        |model, mode| {
            let query = rand(&[2, 3, 4], mode)?;
            let (key, value) = (rand(&[2, 5, 3], mode)?, rand(&[2, 5, 6], mode)?);
            let (mask, padding) = (rand(&[4, 3, 5], mode)?.lt(0.2)?, padding()?);
            let masks = AttentionMasks::new()
                .attn_mask(&mask)
                .key_padding_mask(&padding);
            model.forward_with(&query, &key, &value, masks, mode)
        },
    )
}

#[test]
fn weights_without_a_batch() -> Result<()> {
    let builder = MultiheadAttention::builder(4, 2).dropout(0.25).bias(false);
    check(
        "weights",
        |rng| builder.build(rng),
        |model, mode| {
            let (x, memory) = (rand(&[3, 4], mode)?, rand(&[5, 4], mode)?);
            let (mask, padding) = (rand(&[2, 3, 5], mode)?, rand(&[5], mode)?);
            let masks = AttentionMasks::new()
                .attn_mask(&mask)
                .key_padding_mask(&padding);
            let (output, weights) = model.forward_and_weights(&x, &memory, &memory, masks, mode)?;
            Tensor::cat(&[output.flatten(0)?, weights.flatten(0)?], 0)
        },
    )
}

#[test]
fn an_encoder_layer_with_dropout() -> Result<()> {
    let builder = TransformerEncoderLayer::builder(4, 2).dim_feedforward(6);
    check(
        "layer",
        |rng| builder.build(rng),
        |model, mode| model.forward(&rand(&[3, 2, 4], mode)?, mode),
    )
}

#[test]
fn an_encoder_with_every_option() -> Result<()> {
    let layer = TransformerEncoderLayer::builder(4, 2)
        .dim_feedforward(6)
        .dropout(0.0)
        .activation(Tensor::gelu)
        .layer_norm_eps(0.1)
        .batch_first(true)
        .norm_first(true)
        .bias(false);
    let build = |rng: &mut Rng| {
        Ok(TransformerEncoder::new(layer.build(rng)?, 2).with_norm(LayerNorm::new([4])?))
    };
    check("encoder", build, |model, mode| {
        let (x, padding) = (rand(&[2, 5, 4], mode)?, padding()?);
        model.forward_with(&x, AttentionMasks::new().key_padding_mask(&padding), mode)
    })
}

#[test]
fn a_decoder() -> Result<()> {
    let layer = TransformerDecoderLayer::builder(4, 2).dim_feedforward(6);
    let build = |rng: &mut Rng| Ok(TransformerDecoder::new(layer.build(rng)?, 2));
    check("decoder", build, |model, mode| {
        let (x, memory, padding) = (rand(&[3, 2, 4], mode)?, rand(&[5, 2, 4], mode)?, padding()?);
        let masks = AttentionMasks::new();
        model.forward_with(
            &x,
            &memory,
            masks.is_causal(true),
            masks.key_padding_mask(&padding),
            mode,
        )
    })
}

#[test]
fn empty_batches_and_sequences_pass_through() -> Result<()> {
    let layer = TransformerEncoderLayer::builder(4, 2).dim_feedforward(6);
    let (layer, rng) = (layer.build(&mut Rng::new(0))?, &mut Rng::new(0));
    for shape in [[0, 2, 4], [3, 0, 4]] {
        let x = Tensor::zeros(shape, DType::F32)?;
        let padding = Tensor::zeros([shape[1], shape[0]], DType::Bool)?;
        let masks = AttentionMasks::new()
            .key_padding_mask(&padding)
            .is_causal(true);
        let output = layer.forward_with(&x, masks, &mut Mode::train(rng))?;
        assert_eq!(output.shape(), shape);
        let grads = output.sum_all()?.backward()?;
        layer.for_each_param(&mut |name, param| {
            assert!(
                values(grads.get(param).unwrap())
                    .iter()
                    .all(|&grad| grad == 0.0),
                "{name}"
            );
        });
    }
    Ok(())
}
