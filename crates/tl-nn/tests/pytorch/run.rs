//! Running one op forward and backward, on inputs of any layout.

use tl_nn::prelude::*;

use crate::inputs::{UPSTREAM, reals};
use crate::table::Run;

/// What is wrong, if anything is.
pub type Verdict = Result<(), String>;

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    AsMade,
    Transposed,
    ChannelsLast,
    /// Without gaps, but not from the storage's start.
    Offset,
    /// Inside a larger tensor.
    Window,
    /// Every other element of a window.
    Stepped,
}

impl Layout {
    pub const VIEWS: [Self; 5] = [
        Self::Transposed,
        Self::ChannelsLast,
        Self::Offset,
        Self::Window,
        Self::Stepped,
    ];

    /// The same values, among others that would spoil a result.
    fn arrange(self, x: &Tensor) -> Result<Tensor> {
        let (values, rank) = (x.detach(), x.ndim());
        let poison = PadMode::Constant(if x.dtype().is_floating_point() {
            f64::NAN
        } else {
            99.0
        });
        let mut order: Vec<usize> = (0..rank).collect();
        let view = match self {
            Self::AsMade => return Ok(x.clone()),
            Self::Transposed | Self::ChannelsLast => {
                match self {
                    Self::Transposed => order.reverse(),
                    _ if rank > 2 => order[1..].rotate_left(1),
                    _ => {}
                }
                let mut inverse = order.clone();
                inverse.sort_by_key(|&dim| order[dim]);
                values.permute(&order)?.contiguous()?.permute(inverse)?
            }
            Self::Offset => values
                .flatten(0)?
                .pad_with([3, 2], poison)?
                .narrow(0, 3, x.numel())?
                .reshape(x.shape())?,
            Self::Window => {
                let padded = values.pad_with(vec![1; 2 * rank], poison)?;
                (0..rank).try_fold(padded, |view, dim| view.narrow(dim, 1, x.shape()[dim]))?
            }
            Self::Stepped => values
                .unsqueeze(-1)?
                .pad_with([1, 0], poison)?
                .select(-1, 1)?,
        };
        if x.tracks_grad() {
            view.requires_grad()
        } else {
            Ok(view)
        }
    }
}

pub struct Outcome {
    pub shape: Vec<usize>,
    pub dtype: DType,
    /// The output, and then the gradient of each leaf.
    pub results: Vec<Vec<f64>>,
}

pub fn values(x: &Tensor) -> Result<Vec<f64>> {
    x.detach().to_dtype(DType::F64)?.to_vec()
}

pub fn forward(run: Run, inputs: &[Tensor]) -> Result<Tensor> {
    run(inputs, &mut Mode::train(&mut Rng::torch(0)))
}

pub fn outcome(run: Run, inputs: &[Tensor], coarse: bool, layout: Layout) -> Result<Outcome> {
    let inputs = inputs
        .iter()
        .map(|x| layout.arrange(x))
        .collect::<Result<Vec<_>>>()?;
    let output = forward(run, &inputs)?;
    let mut results = vec![values(&output)?];
    let plain: Vec<Tensor> = inputs.iter().map(Tensor::detach).collect();
    assert!(
        same_bits(&values(&forward(run, &plain)?)?, &results[0]),
        "recording changes the result"
    );
    if output.tracks_grad() {
        let upstream = reals(UPSTREAM, output.shape(), coarse)?.to_dtype(output.dtype())?;
        let grads = output.backward_with(&layout.arrange(&upstream)?)?;
        for leaf in inputs.iter().filter(|x| x.tracks_grad()) {
            results.push(values(grads.get(leaf).expect("each leaf has a gradient"))?);
        }
    }
    Ok(Outcome {
        shape: output.shape().to_vec(),
        dtype: output.dtype(),
        results,
    })
}

pub fn same_bits(a: &[f64], b: &[f64]) -> bool {
    let is_same = |(a, b): (&f64, &f64)| a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan());
    // Comparing bytes is quick even in an unoptimised build.
    let [a_bytes, b_bytes] = [a, b].map(bytemuck::cast_slice::<f64, u8>);
    a_bytes == b_bytes || (a.len() == b.len() && a.iter().zip(b).all(is_same))
}

/// An element may be off by `tolerance` times its own size plus that of a typical term, since terms
/// may cancel. A small result is held to its own scale.
pub fn close(values: &[f64], expected: &[f64], tolerance: f64) -> Verdict {
    // Smaller results of these inputs are zero but for rounding, and so have no scale.
    const CANCELLED: f64 = 1e-9;
    let (mut largest, mut sum) = (0.0, 0.0);
    for &x in expected {
        let size = if x < 0.0 { -x } else { x };
        if size < 1e9 {
            (largest, sum) = (if size > largest { size } else { largest }, sum + size);
        }
    }
    let mut typical = 1.0 + sum / expected.len().max(1) as f64;
    if largest > CANCELLED {
        typical = typical.min(largest);
    }
    let allowed = tolerance * typical;
    for (i, (&a, &b)) in values.iter().zip(expected).enumerate() {
        if a - b <= allowed && b - a <= allowed {
            continue;
        }
        let near = b.is_finite() && (a - b).abs() <= tolerance * (typical + b.abs());
        // What f64 holds may overflow a narrower type.
        let overflows =
            a.is_infinite() && tolerance > 1e-9 && b.abs() > 6e4 && a.signum() == b.signum();
        if !(a == b || near || overflows || (a.is_nan() && b.is_nan())) {
            return Err(format!("element {i} is {a}, expected {b}"));
        }
    }
    Ok(())
}

impl Outcome {
    pub fn matches(&self, expected: &Self, tolerance: f64) -> Verdict {
        if self.shape != expected.shape || self.results.len() != expected.results.len() {
            return Err(format!(
                "the shape is {:?}, or gradients are missing",
                self.shape
            ));
        }
        let mut pairs = self.results.iter().zip(&expected.results).enumerate();
        pairs.try_for_each(|(index, (a, b))| {
            close(a, b, tolerance).map_err(|why| format!("result {index}: {why}"))
        })
    }
}

#[test]
fn a_small_result_that_is_all_zeros_is_noticed() {
    let gradient_of_mean = [1.0 / 150_000.0; 8];
    assert!(close(&[0.0; 8], &gradient_of_mean, 2e-2).is_err());
    assert!(close(&gradient_of_mean.map(|x| x * 1.01), &gradient_of_mean, 2e-2).is_ok());
}
