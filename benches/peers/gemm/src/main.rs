//! The `gemm` crate's time for a square product on one thread, into an output that already exists.

use std::error::Error;
use std::hint::black_box;
use std::time::{Duration, Instant};

/// Keep in step with Cargo.toml.
const VERSION: &str = "0.19.0";

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = pico_args::Arguments::from_env();
    let size = args.value_from_str("--size")?;
    let dtype: String = args.value_from_str("--dtype")?;
    let duration = Duration::try_from_secs_f64(args.value_from_str("--seconds")?)?;
    let median = match dtype.as_str() {
        "f32" => median_time::<f32>(size, duration),
        "f64" => median_time::<f64>(size, duration),
        _ => return Err("--dtype is f32 or f64".into()),
    };
    let micros = median.as_secs_f64() * 1e6;
    println!(r#"{{"peer":"gemm","version":"{VERSION}","threads":1,"median_us":{micros:.3}}}"#);
    Ok(())
}

fn median_time<T: Copy + From<f32> + 'static>(size: usize, duration: Duration) -> Duration {
    let len = size.checked_mul(size).expect("the size is too large");
    // Each matrix starts on a cache line, as a tensor of torch-lite does.
    let mut buffers: [Vec<T>; 3] = [7, 11, 13].map(|period| {
        (0..len + 16)
            .map(|i| T::from((i % period) as f32 / 16.0))
            .collect()
    });
    let [a, b, c] = buffers.each_mut().map(|buffer| {
        let start = buffer.as_ptr().align_offset(64);
        buffer[start..][..len].as_mut_ptr()
    });
    let (row, zero, one) = (size as isize, T::from(0.0), T::from(1.0));
    let sample = |duration, at_least| {
        let (began, mut times) = (Instant::now(), Vec::new());
        while times.len() < at_least || began.elapsed() < duration {
            let tick = Instant::now();
            // SAFETY: the three are separate row-major matrices of `size` by `size`.
            #[rustfmt::skip]
            unsafe {
                gemm::gemm(
                    size, size, size, black_box(c), 1, row, false, a, 1, row, b, 1, row,
                    zero, one, false, false, false, gemm::Parallelism::None,
                )
            };
            times.push(tick.elapsed());
        }
        times
    };
    sample(Duration::from_millis(300), 3);
    let mut times = sample(duration, 5);
    times.sort();
    times[times.len() / 2]
}
