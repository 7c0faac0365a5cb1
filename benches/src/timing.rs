//! The timing loop and result line of `peers/protocol.py`.

use std::num::NonZero;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::data::BATCHES;

const WARM_UP: Duration = Duration::from_millis(300);

/// The options of every timed program.
#[derive(clap::Args)]
pub struct Timing {
    /// Threads to use, the calling one included
    #[arg(long, default_value = "1")]
    pub threads: NonZero<usize>,
    /// How long to measure, after the warm-up
    #[arg(long, default_value = "1", value_parser = parse_seconds)]
    pub seconds: Duration,
}

fn parse_seconds(text: &str) -> Result<Duration> {
    Ok(Duration::try_from_secs_f64(text.parse()?)?)
}

impl Timing {
    /// Warms up, then times each call of `step`, which takes a batch index and returns the loss.
    pub fn measure(
        &self,
        workload: &str,
        mut step: impl FnMut(usize) -> tl_nn::Result<f64>,
    ) -> Result<Value> {
        let first_loss = step(0)?;
        let (mut calls, mut last_loss) = (0, first_loss);
        let mut run = |duration, at_least| -> Result<Vec<f64>> {
            let (start, mut micros) = (Instant::now(), Vec::new());
            while micros.len() < at_least || start.elapsed() < duration {
                calls += 1;
                let before = Instant::now();
                last_loss = step(calls % BATCHES)?;
                micros.push(before.elapsed().as_secs_f64() * 1e6);
            }
            Ok(micros)
        };
        run(WARM_UP, 3)?;
        let mut micros = run(self.seconds, 5)?;
        ensure!(
            last_loss.is_finite(),
            "the loss of {workload} became {last_loss}"
        );
        Ok(json!({
            "peer": "torch-lite",
            "version": env!("CARGO_PKG_VERSION"),
            "isa": tl_simd::isa().to_string(),
            "workload": workload,
            "threads": self.threads,
            "median_us": median(&mut micros),
            // Unlike the median, this shows rare long stalls.
            "mean_us": micros.iter().sum::<f64>() / micros.len() as f64,
            // The figure that other programs on the machine disturb the least.
            "least_us": micros[0],
            "steps": micros.len(),
            "first_loss": first_loss,
            "last_loss": last_loss,
        }))
    }
}

/// The median of one or more values, which it sorts.
pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

/// The median time of `call`, which runs at least three times, after one that doesn't count.
pub fn median_micros<R>(
    seconds: Duration,
    mut call: impl FnMut() -> tl_nn::Result<R>,
) -> tl_nn::Result<f64> {
    call()?;
    let (start, mut micros) = (Instant::now(), Vec::new());
    while micros.len() < 3 || start.elapsed() < seconds {
        let before = Instant::now();
        drop(std::hint::black_box(call()?));
        micros.push(before.elapsed().as_secs_f64() * 1e6);
    }
    Ok(median(&mut micros))
}
