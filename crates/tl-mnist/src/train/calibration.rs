//! Temperature scaling: one divisor of the logits that makes confidence match accuracy.
//!
//! It has to be fitted on images that the network hasn't learnt from, and the test images must stay
//! out of it, so some of the training images are set aside.

use std::collections::HashMap;

use anyhow::Result;
use tl_nn::prelude::*;

use crate::data::Samples;
use crate::eval::{MAX_BATCH, correct};

/// At most one image in this many is set aside, and at most [`MAX_IMAGES`] in all.
const MIN_STRIDE: usize = 10;
const MAX_IMAGES: usize = 2000;
/// Where the logarithm of the temperature is looked for.
const LOG_RANGE: [f64; 2] = [-5.0, 5.0];
const BISECTIONS: usize = 20;

/// The rows to train on, and those to calibrate on. Each class gives the same share, and a rare one
/// gives none. No seed is involved, so a later run on the same images spares the same ones.
pub fn split(set: &Samples) -> (Vec<usize>, Vec<usize>) {
    let stride = set.len().div_ceil(MAX_IMAGES).max(MIN_STRIDE);
    let mut seen = HashMap::new();
    (0..set.len()).partition(|&row| {
        let count = seen.entry(set.labels[row]).or_insert(0);
        *count += 1;
        *count % stride != 0
    })
}

/// The temperature at which the mean confidence on `rows` equals the accuracy. A few rows say little
/// about that, so it is drawn towards a [`Prior`].
pub fn fit(
    net: &Sequential,
    set: &Samples,
    rows: &[usize],
    dtype: DType,
    batch_size: usize,
    steps_with_smoothing: usize,
) -> Result<f64> {
    let mut logits = Vec::new();
    let mut right = 0;
    for rows in rows.chunks(batch_size.min(MAX_BATCH)) {
        let (images, labels) = set.batch(rows, dtype)?;
        let batch = net.predict(&images)?.to_dtype(DType::F64)?;
        right += correct(&batch, &labels)?;
        logits.push(batch);
    }
    let prior = Prior::new(steps_with_smoothing, right, rows.len());
    let [mut low, mut high] = LOG_RANGE;
    for _ in 0..BISECTIONS {
        let middle = low.midpoint(high);
        let mut confidence = 0.0;
        for batch in &logits {
            let (best, _) = batch.try_div(middle.exp())?.softmax(-1)?.max(-1)?;
            confidence += best.as_slice::<f64>()?.iter().sum::<f64>();
        }
        if confidence - right as f64 > prior.weight * (middle - prior.temperature.ln()) {
            low = middle;
        } else {
            high = middle;
        }
    }
    Ok((low.exp() * 1e4).round() / 1e4)
}

struct Prior {
    temperature: f64,
    /// How many answers the confidence must be off by to move the temperature by a factor of e.
    weight: f64,
}

impl Prior {
    fn new(steps_with_smoothing: usize, right: usize, images: usize) -> Self {
        if steps_with_smoothing == 0 {
            return Self {
                temperature: 1.0,
                weight: 3.0,
            };
        }
        // Label smoothing fixes the scale of the logits, so the best temperature follows the error
        // rate closely. The line was fitted on 25 sets of digits, with 1% to 35% of errors.
        let error_rate = (images - right + 1) as f64 / (images + 10) as f64;
        // After only a few steps, the logits haven't reached that scale.
        let settled = (steps_with_smoothing as f64 / 60.0).min(1.0);
        Self {
            temperature: 0.42 + 1.2 * error_rate * settled,
            weight: 24.0 * settled,
        }
    }
}
