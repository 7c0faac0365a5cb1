//! Runs a published ResNet-18 on a batch of images.
//!
//! ```sh
//! cargo run --release --example resnet -- WEIGHTS.safetensors INPUT.npy OUTPUT.npy
//! ```
//!
//! The weights are `model.safetensors` of `timm/resnet18.a1_in1k` on Hugging Face. The input is
//! `[batch, 3, height, width]`, of any size, already normalised. The output is the logits.

mod model;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use model::ResNet18;
use tl_nn::prelude::*;

const CLASSES: usize = 1000;
const IMAGES_SHOWN: usize = 8;

fn main() -> Result<()> {
    let paths: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [weights, input, output] = &paths[..] else {
        bail!("usage: resnet WEIGHTS.safetensors INPUT.npy OUTPUT.npy");
    };
    let images = Tensor::load_npy(input)?;
    ensure!(
        matches!(images.shape(), [_, 3, _, _]) && images.dtype().is_floating_point(),
        "{} holds {} of shape {:?}; expected normalised floats of shape [batch, 3, height, width]",
        input.display(),
        images.dtype(),
        images.shape()
    );
    let mut model = ResNet18::new(CLASSES, &mut Rng::new(0))?;
    model.load_state_dict(&StateDict::load(weights)?)?;

    let start = Instant::now();
    let logits = model.predict(&images.to_dtype(DType::F32)?)?;
    println!("{:?} in {:.1?}", images.shape(), start.elapsed());
    logits.save_npy(output)?;

    let (probability, class) = logits.softmax(1)?.max(1)?;
    for image in 0..class.numel().min(IMAGES_SHOWN) {
        let percent = 100.0 * probability.get::<f32>([image])?;
        println!(
            "image {image}: class {} ({percent:.0}%)",
            class.get::<i64>([image])?
        );
    }
    Ok(())
}
