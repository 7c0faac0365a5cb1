//! Fine-tunes a model from PyTorch, and saves it as ONNX again.
//!
//! `sensor.onnx` has learned how a sensor responds, which was `sin(3x)`. The sensor has since drifted.

use tl_nn::prelude::*;
use tl_onnx::Model;

fn measure(count: usize, rng: &mut Rng) -> Result<(Tensor, Tensor)> {
    let x = Tensor::uniform([count, 1], -1.0, 1.0, DType::F32, rng)?;
    let y = (&x * 3.0 + 0.4).sin()? * 0.8 + 0.1;
    Ok((x, y))
}

fn main() -> Result<()> {
    let mut model = Model::from_bytes(include_bytes!("sensor.onnx"))?;
    println!("{model}\n");

    let mut rng = Rng::new(0);
    let (test_x, test_y) = measure(256, &mut rng)?;
    let error = |model: &Model| mse_loss(&model.predict(&test_x)?, &test_y)?.item::<f32>();
    let before = error(&model)?;

    // The first layer stays as it is. Parameters have their names in the file.
    model.for_each_param_mut(&mut |name, param| {
        if name.to_string().starts_with("0.") {
            param.freeze();
        }
    });
    let mut optimizer = Adam::new(0.005);
    for _ in 0..300 {
        let (x, y) = measure(32, &mut rng)?;
        let loss = mse_loss(&model.forward(&x, &mut Mode::train(&mut rng))?, &y)?;
        optimizer.step(&mut model, &loss.backward()?)?;
    }

    let path = "sensor_tuned.onnx";
    model.save(path)?;
    let after = error(&Model::load(path)?)?;
    println!("Mean squared error: {before:.5} before, and {after:.5} in {path}");
    assert!(after < 0.02 * before);
    Ok(())
}
