//! The time of one inference in rten: `peer-rten --model FILE --threads N --seconds S`.

use std::time::Instant;

use rten::{DataType, Dimension, ModelOptions, Value, ValueType};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, _, path, _, threads, _, seconds] = &args[..] else {
        return Err("usage: peer-rten --model FILE --threads N --seconds S".into());
    };
    // SAFETY: no other thread has started.
    unsafe { std::env::set_var("RTEN_NUM_THREADS", threads) };
    let model = ModelOptions::with_all_ops()
        .prepack_weights(true)
        .load_file(path)?;
    let mut inputs = Vec::new();
    for &id in model.input_ids() {
        let info = model.node_info(id).ok_or("an input has no description")?;
        let dims = info.shape().ok_or("an input has no shape")?;
        // Open sizes are a batch of 1, then a sequence of 32.
        let size = |(axis, dim): (usize, &Dimension)| match dim {
            Dimension::Fixed(size) => *size,
            Dimension::Symbolic(_) => [1, 32][axis.min(1)],
        };
        let shape: Vec<usize> = dims.iter().enumerate().map(size).collect();
        let count: usize = shape.iter().product();
        let value = match info.dtype() {
            Some(ValueType::Tensor(DataType::Int32)) => {
                Value::from_shape(&shape[..], vec![1i32; count])?
            }
            _ => Value::from_shape(
                &shape[..],
                (0..count).map(|i| (i % 97) as f32 / 97.0).collect(),
            )?,
        };
        inputs.push((id, value));
    }

    let (start, seconds, mut times) = (Instant::now(), seconds.parse::<f64>()?, Vec::new());
    while times.len() < 5 || start.elapsed().as_secs_f64() < 0.3 + seconds {
        let views = inputs
            .iter()
            .map(|(id, value)| (*id, value.into()))
            .collect();
        let tick = Instant::now();
        model.run(views, model.output_ids(), None)?;
        if start.elapsed().as_secs_f64() > 0.3 {
            times.push(tick.elapsed().as_secs_f64() * 1e6);
        }
    }
    times.sort_by(f64::total_cmp);
    println!(
        r#"{{"peer":"rten","version":"0.28.0","median_us":{:.2}}}"#,
        times[times.len() / 2]
    );
    Ok(())
}
