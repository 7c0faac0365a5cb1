use tl_nn::prelude::*;

use crate::support::*;

fn report(outcomes: impl IntoIterator<Item = Option<Error>>) -> String {
    let line = |error: Option<Error>| {
        let error = error.expect("a call succeeded");
        format!("{:?}: {error}\n", error.kind())
    };
    outcomes.into_iter().map(line).collect()
}

fn zeros(shape: &[usize]) -> Tensor {
    Tensor::zeros(shape, DType::F32).unwrap()
}

#[test]
fn losses() {
    let (logits, good) = (zeros(&[2, 2]), labels(&[0, 1]));
    let smoothing = |share| CrossEntropyOptions::new().label_smoothing(share);
    insta::assert_snapshot!(report([
        cross_entropy(&logits, &labels(&[0, 2])).err(),
        cross_entropy(&logits, &labels(&[-1, 0])).err(),
        cross_entropy(&logits, &labels(&[0, 1, 0])).err(),
        cross_entropy(&logits, &good.reshape([2, 1]).unwrap()).err(),
        cross_entropy(&zeros(&[2, 0]), &good).err(),
        cross_entropy(&zeros(&[]), &good).err(),
        cross_entropy(&logits, &zeros(&[2])).err(),
        cross_entropy(&logits, &logits.to_dtype(DType::F64).unwrap()).err(),
        cross_entropy_with(&logits, &good, &smoothing(0.0).weight(zeros(&[3]))).err(),
        nll_loss(&logits, &labels(&[0, 2])).err(),
        l1_loss(&zeros(&[2, 1]), &zeros(&[2])).err(),
        huber_loss_with(&logits, &logits, 0.0, Reduction::Sum).err(),
        binary_cross_entropy_with_logits(&zeros(&[2]), &good).err(),
        binary_cross_entropy_with_logits_with(
            &logits,
            &logits,
            &BceWithLogitsOptions::new().pos_weight(zeros(&[3]))
        )
        .err(),
        cross_entropy(&good.reshape([2, 1]).unwrap(), &good).err(),
        cross_entropy_with(&logits, &good, &smoothing(1.5)).err(),
        cross_entropy_with(&logits, &good, &smoothing(f64::NAN)).err(),
        mse_loss(&zeros(&[2, 1]), &zeros(&[2])).err(),
        mse_loss(&zeros(&[2]), &good).err(),
        mse_loss(&good, &good).err(),
    ]));
}

#[test]
fn optimizers() {
    let step = |optimizer: &mut dyn Optimizer| {
        let mut param = Param::new(zeros(&[2])).unwrap();
        let grads = gradients(&param, &zeros(&[2]));
        optimizer.step(&mut param, &grads).err()
    };
    insta::assert_snapshot!(report([
        step(&mut Sgd::new(-0.1)),
        step(&mut Sgd::new(f64::INFINITY)),
        step(&mut Sgd::new(0.1).momentum(f64::NAN)),
        step(&mut Adam::new(0.1).betas(1.0, 0.9)),
        step(&mut Adam::new(0.1).betas(0.9, -0.5)),
        step(&mut Adam::new(0.1).eps(-1.0)),
        step(&mut AdamW::new(0.1).weight_decay(-1.0)),
        sgd_step(&mut zeros(&[2, 3]), &zeros(&[3, 2]), 0.1).err(),
        sgd_step(&mut labels(&[1]), &labels(&[1]), 0.1).err(),
        sgd_step_momentum(&mut zeros(&[1]), &zeros(&[1]), &mut labels(&[0]), 0.1, 0.9).err(),
        OneCycle::new(-1.0, 10).err(),
        OneCycle::builder(0.1, 10).pct_start(30.0).build().err(),
        OneCycle::builder(0.1, 10).div_factor(0.0).build().err(),
    ]));
}

#[test]
fn layers() {
    let rng = &mut Rng::new(0);
    let chain = |name| {
        Sequential::new()
            .named(name, Relu)
            .then(Relu)
            .predict(&zeros(&[1]))
            .err()
    };
    insta::assert_snapshot!(report([
        Linear::builder(2, 2).dtype(DType::I64).build(rng).err(),
        Conv1d::builder(3, 4, 2).groups(2).build(rng).err(),
        Conv1d::new(3, 4, 6, rng)
            .unwrap()
            .predict(&zeros(&[2, 3, 5]))
            .err(),
        MaxPool1d::new(2).predict(&zeros(&[4])).err(),
        AvgPool2d::new(2)
            .padding(2)
            .predict(&zeros(&[1, 4, 4]))
            .err(),
        AvgPool2d::new(2)
            .divisor_override(0)
            .predict(&zeros(&[1, 4, 4]))
            .err(),
        AdaptiveAvgPool2d::new([0, 1])
            .predict(&zeros(&[1, 4, 4]))
            .err(),
        BatchNorm1d::builder(3).momentum(1.5).build().err(),
        BatchNorm1d::new(3).unwrap().predict(&zeros(&[2, 4])).err(),
        BatchNorm2d::new(3).unwrap().predict(&zeros(&[2, 3])).err(),
        BatchNorm1d::new(3)
            .unwrap()
            .forward(&zeros(&[1, 3]), &mut Mode::train(rng))
            .err(),
        LayerNorm::new([3]).unwrap().predict(&zeros(&[3, 2])).err(),
        Dropout::new(1.5).predict(&zeros(&[2])).err(),
        Embedding::builder(3, 2).padding_idx(3).build(rng).err(),
        Embedding::new(3, 2, rng)
            .unwrap()
            .predict(&labels(&[3]))
            .err(),
        Embedding::new(3, 2, rng)
            .unwrap()
            .predict(&zeros(&[1]))
            .err(),
        chain("1"),
        chain("a.b"),
        chain(""),
        relu_backward(&zeros(&[2, 2]), &zeros(&[2])).err(),
        tanh_backward(&labels(&[1]), &labels(&[1])).err(),
        Param::new(labels(&[1])).err(),
        Param::new(zeros(&[2])).unwrap().set(&zeros(&[3])).err(),
        Buffer::new(zeros(&[1])).set(&labels(&[1])).err(),
    ]));
    assert!(Linear::new(usize::MAX, usize::MAX, rng).is_err());
    assert!(Conv2d::builder(4, 6, 3).groups(0).build(rng).is_err());
    assert!(Conv2d::builder(4, 6, 3).groups(3).build(rng).is_err());
    assert!(Conv2d::builder(4, 6, 3).stride(0).build(rng).is_err());
}

#[test]
fn loading() -> Result<()> {
    let rng = &mut Rng::new(0);
    let (first, second) = (Linear::new(2, 3, rng)?, Linear::new(3, 1, rng)?);
    let mut state = StateDict::new();
    state.insert("fc1.weight", zeros(&[2, 3]));
    // f32 has no such number.
    state.insert("fc1.bias", labels(&[1, 2, (1 << 24) + 1]));
    state.insert("head.weight", zeros(&[1, 3]));
    state.insert("head.bias", zeros(&[1]));
    let mut model = Sequential::new()
        .named("fc1", first.clone())
        .named("fc2", second);
    let mut twice = Sequential::new()
        .named("fc", first.clone())
        .named("fc", first);
    insta::assert_snapshot!(report([
        model.load_state_dict(&state).err(),
        twice.load_state_dict(&twice.state_dict()).err(),
    ]));
    Ok(())
}

#[test]
fn attention() {
    let attend = |shapes: [&[usize]; 3], options: AttentionOptions| {
        let [query, key, value] = shapes.map(zeros);
        scaled_dot_product_attention(&query, &key, &value, options, &mut Mode::eval()).err()
    };
    let (plain, x, rng) = (AttentionOptions::new(), &[4, 3, 2][..], &mut Rng::new(0));
    let layer = MultiheadAttention::new(2, 2, rng).unwrap();
    let masked = |masks: AttentionMasks| {
        let x = zeros(x);
        layer
            .forward_with(&x, &x, &x, masks, &mut Mode::eval())
            .err()
    };
    insta::assert_snapshot!(report([
        attend([&[2], x, x], plain),
        attend([x, &[4, 3, 5], x], plain),
        attend([x, x, &[4, 5, 2]], plain),
        attend([x, &[2, 3, 2], &[2, 3, 2]], plain),
        attend([x, &[3, 3, 2], &[3, 3, 2]], plain),
        attend([x, &[3, 3, 2], &[3, 3, 2]], plain.enable_gqa(true)),
        attend([x; 3], plain.attn_mask(&zeros(&[3, 2]))),
        attend([x; 3], plain.attn_mask(&labels(&[1, 1, 0]))),
        attend([x; 3], plain.dropout_p(1.5)),
        MultiheadAttention::new(6, 4, rng).err(),
        MultiheadAttention::new(6, 0, rng).err(),
        layer.predict(&zeros(&[4, 3, 5])).err(),
        masked(AttentionMasks::new().attn_mask(&zeros(&[3, 3]))),
        masked(AttentionMasks::new().key_padding_mask(&zeros(&[4, 3]))),
    ]));
}
