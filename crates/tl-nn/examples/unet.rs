//! A U-Net that removes noise from the bundled digits. It draws some that it has never seen to
//! `unet_denoised.png`: noisy, restored and clean. Takes an optional seed.
//!
//! The net halves the image to see whole strokes, and enlarges it again. A skip connection carries
//! the fine detail past the narrow part.

use anyhow::{Result, ensure};
use tl_data::{ImageDataset, Split};
use tl_nn::prelude::*;

const WIDTH: usize = 16;
/// The standard deviation of the noise, where paper is 0 and ink is 1.
const NOISE: f64 = 0.5;
const STEPS: usize = 400;
const BATCH: usize = 16;
const SHOWN: usize = 12;
const PICTURE: &str = "unet_denoised.png";

struct Unet {
    down: Sequential,
    middle: Sequential,
    grow: ConvTranspose2d,
    up: Sequential,
    head: Conv2d,
}
impl_module!(Unet {
    down,
    middle,
    grow,
    up,
    head
});

/// Two convolutions that keep the image's size.
fn stage(inputs: usize, outputs: usize, rng: &mut Rng) -> Result<Sequential> {
    let mut layers = Sequential::new();
    for inputs in [inputs, outputs] {
        layers = layers
            .then(Conv2d::builder(inputs, outputs, 3).padding(1).build(rng)?)
            .then(GroupNorm::new(4, outputs)?)
            .then(Silu);
    }
    Ok(layers)
}

impl Unet {
    fn new(rng: &mut Rng) -> Result<Self> {
        Ok(Self {
            down: stage(1, WIDTH, rng)?,
            middle: stage(WIDTH, 2 * WIDTH, rng)?,
            grow: ConvTranspose2d::builder(2 * WIDTH, WIDTH, 2)
                .stride(2)
                .build(rng)?,
            up: stage(2 * WIDTH, WIDTH, rng)?,
            head: Conv2d::new(WIDTH, 1, 1, rng)?,
        })
    }
}

impl Layer for Unet {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> tl_nn::Result<Tensor> {
        let fine = self.down.forward(x, mode)?;
        let halved = MaxPool2d::new(2).forward(&fine, mode)?;
        let coarse = self
            .grow
            .forward(&self.middle.forward(&halved, mode)?, mode)?;
        let both = Tensor::cat(&[fine, coarse], 1)?;
        self.head.forward(&self.up.forward(&both, mode)?, mode)
    }
}

/// Images of shape `[count, 1, 28, 28]`.
fn digits(split: Split) -> Result<Tensor> {
    let set = ImageDataset::mnist_sample(split);
    Ok(set.batch(&Vec::from_iter(0..set.len()), DType::F32)?.0)
}

fn with_noise(images: &Tensor, rng: &mut Rng) -> Result<Tensor> {
    Ok(images + NOISE * images.randn_like(rng)?)
}

/// Draws the first images of each batch as one row, at twice their size.
fn draw(batches: [&Tensor; 3]) -> Result<()> {
    let rows = Tensor::cat(&batches, 1)?.narrow(0, 0, SHOWN)?;
    let large = interpolate(&rows, InterpolateOptions::scale_factor(2.0))?;
    let sheet = large
        .flatten(1)?
        .unflatten(1, (-1, large.size(-1)?))?
        .transpose(0, 1)?
        .flatten(1)?;
    let grey = sheet
        .map(|ink: f32| (255.0 * (1.0 - ink)) as u8)?
        .to_vec::<u8>()?;

    let mut bytes = Vec::new();
    png::Encoder::new(&mut bytes, sheet.size(1)? as u32, sheet.size(0)? as u32)
        .write_header()?
        .write_image_data(&grey)?;
    Ok(std::fs::write(PICTURE, bytes)?)
}

fn main() -> Result<()> {
    let rng = &mut Rng::new(std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    let (train, held_out) = (digits(Split::Train)?, digits(Split::Test)?);
    let mut unet = Unet::new(rng)?;
    let (mut optimizer, schedule) = (AdamW::new(0.01), CosineAnnealing::new(0.01, STEPS, 0.0)?);

    for step in 0..STEPS {
        let rows = Tensor::randint([BATCH], 0, train.size(0)? as i64, DType::I64, rng)?;
        let clean = train.index(0, &rows)?;
        // The noise is new each time, so the net can't learn it by heart.
        let noisy = with_noise(&clean, rng)?;
        let loss = mse_loss(&unet.forward(&noisy, &mut Mode::train(rng))?, &clean)?;
        optimizer.set_lr(schedule.lr(step));
        optimizer.step(&mut unet, &loss.backward()?)?;
        if (step + 1) % 100 == 0 {
            println!("step {}: loss {:.4}", step + 1, loss.item::<f32>()?);
        }
    }

    let noisy = with_noise(&held_out, rng)?;
    let restored = unet.predict(&noisy)?;
    draw([&noisy, &restored, &held_out])?;

    let error = |images: &Tensor| mse_loss(&images.clamp(0, 1)?, &held_out)?.item::<f32>();
    let blurred = AvgPool2d::new(3).stride(1).padding(1).predict(&noisy)?;
    let (before, by_blur, by_net) = (error(&noisy)?, error(&blurred)?, error(&restored)?);
    println!("held-out squared error: noisy {before:.4}, blurred {by_blur:.4}, U-Net {by_net:.4}");
    println!("picture: {PICTURE}");
    ensure!(
        by_net < 0.6 * by_blur,
        "the net isn't much better than a blur"
    );
    Ok(())
}
