//! Trains a small convolutional net as WebAssembly, and checks the result. `run.mjs` calls it.

#![cfg(target_arch = "wasm32")]

use tl_nn::prelude::*;
use tl_nn::{Isa, isa};

const SIDE: usize = 12;
const CLASSES: usize = 4;

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    /// Prints UTF-8 text.
    safe fn log(start: *const u8, len: usize);
}

fn print(line: &str) {
    log(line.as_ptr(), line.len());
}

/// Traps, after printing why, unless the net learns.
#[unsafe(no_mangle)]
pub extern "C" fn train(seed: u32) {
    std::panic::set_hook(Box::new(|panic| print(&panic.to_string())));
    assert_eq!(isa(), Isa::Simd128);
    set_num_threads(4);
    assert_eq!(num_threads(), 1);
    for dtype in [DType::F32, DType::F64] {
        learn(dtype, &mut Rng::new(seed.into())).unwrap();
    }
    run_onnx().unwrap();
    // What a browser lacks is an error, and not a trap.
    let kind = |error: Error| error.kind();
    assert_eq!(
        StateDict::load("w").map(drop).map_err(kind),
        Err(ErrorKind::Io)
    );
    assert_eq!(StateDict::new().save("w").map_err(kind), Err(ErrorKind::Io));
    let huge = Tensor::zeros([1 << 15, 1 << 15], DType::F64);
    assert_eq!(huge.map(drop).map_err(kind), Err(ErrorKind::OutOfMemory));
}

fn learn(dtype: DType, rng: &mut Rng) -> Result<()> {
    let mut model = new_model(dtype, rng)?;
    let mut optimizer = Adam::new(0.01);
    for _ in 0..60 {
        let (images, labels) = stripes(32, dtype, rng)?;
        let logits = model.forward(&images, &mut Mode::train(rng))?;
        optimizer.step(&mut model, &cross_entropy(&logits, &labels)?.backward()?)?;
    }
    // There are no files here, so weights travel as bytes.
    let bytes = model.state_dict().to_bytes()?;
    let mut loaded = new_model(dtype, rng)?;
    loaded.load_state_dict(&StateDict::from_bytes(&bytes)?)?;

    let (images, labels) = stripes(200, dtype, rng)?;
    let guesses = loaded.predict(&images)?.argmax(-1)?.to_vec::<i64>()?;
    let labels = labels.to_vec::<i64>()?;
    let right = guesses
        .iter()
        .zip(labels)
        .filter(|(guess, label)| **guess == *label)
        .count();
    print(&format!(
        "{dtype} on {}: {right} of 200 new images right",
        isa()
    ));
    assert!(right >= 190);
    Ok(())
}

/// Loads, compiles and runs a model that has learned sin(3x).
fn run_onnx() -> Result<()> {
    let file = include_bytes!("../../../crates/tl-onnx/examples/finetune/sensor.onnx");
    let x = Tensor::linspace(-1.0, 1.0, 50, DType::F32)?.unsqueeze(1)?;
    let y = tl_onnx::Model::from_bytes(file)?.predict(&x)?;
    let error = mse_loss(&y, &(x * 3.0).sin()?)?.item::<f32>()?;
    print(&format!("ONNX model: mean squared error {error:.5}"));
    assert!(error < 1e-3);
    Ok(())
}

fn new_model(dtype: DType, rng: &mut Rng) -> Result<Sequential> {
    Ok(Sequential::new()
        .then(Conv2d::builder(1, 8, 3).dtype(dtype).build(rng)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Flatten::new())
        .then(
            Linear::builder(8 * 5 * 5, CLASSES)
                .dtype(dtype)
                .build(rng)?,
        ))
}

/// Noisy stripes, whose class is their direction.
fn stripes(count: usize, dtype: DType, rng: &mut Rng) -> Result<(Tensor, Tensor)> {
    let shape = [count, 1, SIDE, SIDE];
    let pixel = |index: usize| {
        let (image, y, x) = (index / (SIDE * SIDE), index / SIDE % SIDE, index % SIDE);
        let across = [x, y, x + y, x + SIDE - y][image % CLASSES];
        f32::from((across + image / CLASSES).is_multiple_of(4))
    };
    let clean = Tensor::from_vec((0..count * SIDE * SIDE).map(pixel).collect(), shape)?;
    let labels = (0..count).map(|image| (image % CLASSES) as i64).collect();
    Ok((
        clean.to_dtype(dtype)? + Tensor::randn(shape, dtype, rng)? * 0.4,
        Tensor::from_vec(labels, [count])?,
    ))
}
