//! A variational autoencoder on the bundled digits. It draws new ones to `vae_samples.png`. Takes an
//! optional seed.
//!
//! The encoder maps a digit to a small Gaussian code, and the decoder maps a code to the chance of
//! ink at each pixel. The loss is a bound on how improbable the model finds the digit.

use anyhow::{Result, ensure};
use tl_data::{ImageDataset, Split};
use tl_nn::prelude::*;

const SIDE: usize = 28;
const PIXELS: usize = SIDE * SIDE;
const HIDDEN: usize = 256;
const CODE: usize = 10;
const EPOCHS: usize = 40;
const BATCH: usize = 100;
/// The picture has this many digits each way.
const GRID: usize = 10;
const PICTURE: &str = "vae_samples.png";

struct Vae {
    encoder: Sequential,
    decoder: Sequential,
}
impl_module!(Vae { encoder, decoder });

fn mlp(inputs: usize, outputs: usize, rng: &mut Rng) -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Linear::new(inputs, HIDDEN, rng)?)
        .then(Relu)
        .then(Linear::new(HIDDEN, outputs, rng)?))
}

impl Vae {
    /// The negative evidence lower bound, in nats per digit.
    fn loss(&self, digits: &Tensor, rng: &mut Rng) -> Result<Tensor> {
        let halves = self
            .encoder
            .forward(digits, &mut Mode::train(rng))?
            .chunk(2, 1)?;
        let (mean, log_variance) = (&halves[0], &halves[1]);
        // Drawing the noise apart from the mean and the spread lets gradients reach both.
        let code = mean + (0.5 * log_variance).exp()? * mean.randn_like(rng)?;
        let logits = self.decoder.forward(&code, &mut Mode::train(rng))?;
        let divergence = 0.5 * (mean.square()? + log_variance.exp()? - log_variance - 1);
        Ok(surprise(&logits, digits)? + divergence.sum(1)?.mean(0)?)
    }
}

/// Minus the log-probability of a digit, when each pixel has ink with these logits.
fn surprise(logits: &Tensor, digits: &Tensor) -> Result<Tensor> {
    Ok(binary_cross_entropy_with_logits(logits, digits)? * PIXELS as f64)
}

/// Rows of pixels that are 0 or 1.
fn digits(split: Split) -> Result<Tensor> {
    let set = ImageDataset::mnist_sample(split);
    let (images, _) = set.batch(&Vec::from_iter(0..set.len()), DType::F32)?;
    Ok(images.flatten(1)?.gt(0.5)?.to_dtype(DType::F32)?)
}

/// The held-out loss of a model that knows only how often each pixel has ink.
fn independent_pixels(train: &Tensor, held_out: &Tensor) -> Result<f32> {
    let chance = (train.sum(0)? + 0.5) / (train.shape()[0] as f64 + 1.0);
    let logits = (&chance / (1.0 - &chance))
        .log()?
        .expand(held_out.shape())?;
    Ok(surprise(&logits, held_out)?.item()?)
}

fn draw_samples(decoder: &Sequential, rng: &mut Rng) -> Result<()> {
    let ink = decoder
        .predict(&Tensor::randn([GRID * GRID, CODE], DType::F32, rng)?)?
        .sigmoid()?;
    let sheet = ink.reshape([GRID, GRID, SIDE, SIDE])?.transpose(1, 2)?;
    let grey = sheet
        .map(|ink: f32| (255.0 * (1.0 - ink)) as u8)?
        .to_vec::<u8>()?;

    let (mut bytes, side) = (Vec::new(), (GRID * SIDE) as u32);
    png::Encoder::new(&mut bytes, side, side)
        .write_header()?
        .write_image_data(&grey)?;
    let unfinished = format!("{PICTURE}.tmp");
    std::fs::write(&unfinished, bytes)?;
    Ok(std::fs::rename(unfinished, PICTURE)?)
}

fn main() -> Result<()> {
    let rng = &mut Rng::new(std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    let (train, held_out) = (digits(Split::Train)?, digits(Split::Test)?);
    let mut vae = Vae {
        encoder: mlp(PIXELS, 2 * CODE, rng)?,
        decoder: mlp(CODE, PIXELS, rng)?,
    };
    let mut optimizer = Adam::new(0.002);

    let mut bound = f32::NAN;
    for epoch in 1..=EPOCHS {
        for rows in &Tensor::randperm(train.shape()[0], rng)?.split(BATCH, 0)? {
            let grads = vae.loss(&train.index_select(0, rows)?, rng)?.backward()?;
            optimizer.step(&mut vae, &grads)?;
        }
        bound = no_grad(|| vae.loss(&held_out, rng))?.item()?;
        if epoch % 10 == 0 {
            println!("epoch {epoch}: held-out bound {bound:.1} nats per digit");
        }
    }

    draw_samples(&vae.decoder, rng)?;
    let baseline = independent_pixels(&train, &held_out)?;
    println!("independent pixels: {baseline:.1} nats per digit\nsamples: {PICTURE}");
    ensure!(bound < baseline, "the independent pixels won");
    Ok(())
}
