//! The nets of `benches/peers`. Those of `nets.py` are narrower here.

#[path = "../../../../../benches/src/workloads.rs"]
mod workloads;

use tl_nn::prelude::*;
use tl_onnx::{Exporter, Model};

use super::{check_layer, fault};
use crate::support::random;

/// Also checks that the model has exactly the net's parameters.
fn check(name: &str, net: &dyn Layer, batch: &dyn Fn(usize) -> Tensor) -> Result<()> {
    assert_eq!(
        parameters(&check_layer(name, net, batch)?),
        parameters(net),
        "{name}"
    );
    Ok(())
}

fn parameters(module: &dyn Module) -> Vec<(String, Vec<usize>)> {
    let mut list = Vec::new();
    module.for_each_param(&mut |name, param| list.push((name.to_string(), param.shape().to_vec())));
    list.sort();
    list
}

fn samples(shape: &[usize]) -> impl Fn(usize) -> Tensor {
    move |batch| random(&[&[batch], shape].concat(), batch as u64)
}

#[test]
fn the_classifiers_come_back() -> Result<()> {
    let (rng, digits) = (&mut Rng::new(0), &samples(&[1, 28, 28]));
    check("tiny", &workloads::tiny(rng)?, &samples(&[8]))?;
    check("mlp", &workloads::mlp(DType::F32, rng)?, digits)?;
    check("wide", &workloads::wide(rng)?, digits)?;
    check("lenet", &workloads::lenet(rng)?, digits)?;
    check("cnn", &workloads::cnn(rng)?, digits)
}

struct Gpt {
    tokens: Embedding,
    positions: Embedding,
    blocks: TransformerEncoder,
}

impl_module!(Gpt {
    tokens,
    positions,
    blocks
});

impl Layer for Gpt {
    fn forward(&self, tokens: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        let x = self.tokens.forward(tokens, mode)?
            + self.positions.weight().slice(..tokens.size(1)?)?;
        let x = self
            .blocks
            .forward_with(&x, AttentionMasks::new().is_causal(true), mode)?;
        linear(&x, self.tokens.weight(), None)
    }
}

/// Its head is tied to its embedding, its blocks are clones, and it uses only some of its positions.
#[test]
fn a_gpt_comes_back() -> Result<()> {
    let rng = &mut Rng::new(0);
    let block = TransformerEncoderLayer::builder(16, 4)
        .dim_feedforward(32)
        .activation(Tensor::gelu)
        .norm_first(true)
        .batch_first(true)
        .build(rng)?;
    let blocks = TransformerEncoder::new(block, 2).with_norm(LayerNorm::new([16])?);
    let gpt = Gpt {
        tokens: Embedding::new(65, 16, rng)?,
        positions: Embedding::new(12, 16, rng)?,
        blocks,
    };
    check("gpt", &gpt, &|batch| {
        Tensor::randint([batch, 9], 0, 65, DType::I64, &mut Rng::new(1)).unwrap()
    })
}

struct Forecaster<L> {
    rnn: L,
    head: Linear,
}

impl_module!([L: Module] Forecaster<L> { rnn, head });

impl<L: Layer> Layer for Forecaster<L> {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        self.head
            .forward(&self.rnn.forward(x, mode)?.select(1, -1)?, mode)
    }
}

#[test]
fn the_forecasters_come_back() -> Result<()> {
    let (rng, series) = (&mut Rng::new(0), &samples(&[7, 8]));
    let rnn = Lstm::builder(8, 16).batch_first(true).build(rng)?;
    check(
        "lstm net",
        &Forecaster {
            rnn,
            head: Linear::new(16, 1, rng)?,
        },
        series,
    )?;
    let rnn = Gru::builder(8, 8)
        .batch_first(true)
        .num_layers(2)
        .bidirectional(true)
        .build(rng)?;
    check(
        "gru net",
        &Forecaster {
            rnn,
            head: Linear::new(16, 1, rng)?,
        },
        series,
    )?;
    let rnn = Lstm::builder(8, 16)
        .batch_first(true)
        .proj_size(4)
        .build(rng)?;
    check(
        "projected lstm net",
        &Forecaster {
            rnn,
            head: Linear::new(4, 1, rng)?,
        },
        series,
    )
}

/// Two branches, which are added or concatenated.
#[derive(Clone, Debug)]
struct Fork {
    body: Sequential,
    skip: Sequential,
    adds: bool,
}

impl_module!(Fork { body, skip, adds });

impl Layer for Fork {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        let (skip, body) = (self.skip.forward(x, mode)?, self.body.forward(x, mode)?);
        if self.adds {
            body.try_add(skip)
        } else {
            Tensor::cat(&[skip, body], 1)
        }
    }
}

#[test]
fn a_resnet_comes_back() -> Result<()> {
    let rng = &mut Rng::new(0);
    let mut normed = |inputs, outputs, stride: usize| -> Result<_> {
        let conv = Conv2d::builder(inputs, outputs, 3)
            .stride(stride)
            .padding(1)
            .bias(false)
            .build(rng)?;
        Ok(Sequential::new()
            .then(conv)
            .then(BatchNorm2d::new(outputs)?))
    };
    let (stem, body) = (
        normed(3, 4, 1)?.then(Relu),
        normed(4, 8, 2)?.then(Relu).then(normed(8, 8, 1)?),
    );
    let skip = Sequential::new().then(Conv2d::builder(4, 8, 1).stride(2).build(rng)?);
    let features = stem
        .then(Fork {
            body,
            skip,
            adds: true,
        })
        .then(Relu)
        .then(AdaptiveAvgPool2d::new(1));
    let resnet = features.then(Flatten::new()).then(Linear::new(8, 10, rng)?);
    // Gives the batch norms statistics.
    let _ = resnet.forward(&random(&[4, 3, 8, 8], 9), &mut Mode::train(rng))?;
    check("resnet", &resnet, &samples(&[3, 8, 8]))
}

#[test]
fn a_unet_comes_back() -> Result<()> {
    let rng = &mut Rng::new(0);
    let mut stage = |inputs, outputs| -> Result<_> {
        let conv = Conv2d::builder(inputs, outputs, 3).padding(1).build(rng)?;
        Ok(Sequential::new()
            .then(conv)
            .then(GroupNorm::new(2, outputs)?)
            .then(Silu))
    };
    let (down, middle, up) = (stage(1, 4)?, stage(4, 8)?, stage(8, 4)?);
    let grow = ConvTranspose2d::builder(8, 4, 4)
        .stride(2)
        .padding(1)
        .build(rng)?;
    let body = Sequential::new()
        .then(MaxPool2d::new(2))
        .then(middle)
        .then(grow);
    let unet = down
        .then(Fork {
            body,
            skip: Sequential::new(),
            adds: false,
        })
        .then(up)
        .then(Conv2d::new(4, 1, 1, rng)?);
    check("unet", &unet, &samples(&[1, 8, 8]))
}

/// One-dimensional layers run in another layout at batch 1.
#[test]
fn a_net_for_signals_comes_back() -> Result<()> {
    let rng = &mut Rng::new(0);
    let net = Sequential::new()
        .then(Conv1d::new(2, 4, 3, rng)?)
        .then(Relu)
        .then(MaxPool1d::new(2))
        .then(RmsNorm::new([7])?);
    check("signals", &net, &samples(&[2, 16]))
}

#[test]
fn a_pinn_comes_back_with_its_residual() -> Result<()> {
    let (rng, mut field) = (&mut Rng::new(0), Sequential::new());
    for inputs in [2, 32, 32] {
        field = field.then(Linear::new(inputs, 32, rng)?).then(Tanh);
    }
    let field = field.then(Linear::new(32, 1, rng)?);
    check("pinn", &field, &samples(&[2]))?;

    let burgers = |inputs: &[Tensor]| {
        let points = inputs[0].detach().requires_grad()?;
        let u = field.forward(&points, &mut Mode::eval())?.select(1, 0)?;
        let slope = grad(&u.sum_all()?, &points)?;
        let (u_t, u_x) = (slope.select(1, 0)?, slope.select(1, 1)?);
        let u_xx = grad(&u_x.sum_all()?, &points)?.select(1, 1)?;
        let residual = u_t + u * u_x - 0.01 * &u_xx;
        Ok(vec![residual.square()?.mean_all()?, residual, u_xx])
    };
    let model: Model = Exporter::new()
        .input("points", &random(&[3, 2], 0))
        .parameters(&field)
        .export(burgers)?;
    assert_eq!(parameters(&model), parameters(&field));
    let sets = [1, 2, 100].map(|batch| vec![random(&[batch, 2], 1)]);
    assert_eq!(fault("pinn residual", &model, &burgers, &sets)?, None);
    Ok(())
}
