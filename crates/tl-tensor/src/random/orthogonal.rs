//! Orthogonal initialisation.

use super::normal::normal;
use super::{Rng, drawn_as};
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::tensor::{Tensor, data_mut};
use tl_kernels::internal::task_count;

/// So many finished vectors stay in the cache while they are taken out of each later one.
const PANEL: usize = 16;

/// Independent running sums of a dot product, which the compiler keeps in vectors.
const CHAINS: usize = 8;

impl Tensor {
    /// A weight of shape `[out, in...]` whose rows, or columns if there are fewer of those, are
    /// orthogonal and of length `gain`. All dimensions after the first count as one.
    ///
    /// ```
    /// # use tl_tensor::{DType, Rng, Tensor};
    /// let weight = Tensor::orthogonal([2, 5], 1.0, DType::F64, &mut Rng::new(0))?;
    /// let product = (weight.narrow(0, 0, 1)? * weight.narrow(0, 1, 1)?).sum_all()?;
    /// assert!(product.item::<f64>()?.abs() < 1e-15);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn orthogonal(
        shape: impl AsRef<[usize]>,
        gain: f64,
        dtype: DType,
        rng: &mut Rng,
    ) -> Result<Tensor> {
        orthogonal(shape.as_ref(), gain, dtype, rng)
    }
}

fn orthogonal(shape: &[usize], gain: f64, dtype: DType, rng: &mut Rng) -> Result<Tensor> {
    let &[rows, _, ..] = shape else {
        bail!(
            Shape,
            "orthogonal: expected a weight of at least two dimensions, got shape {shape:?}"
        );
    };
    if !gain.is_finite() {
        bail!(
            InvalidArgument,
            "orthogonal: expected a finite gain, got {gain:?}"
        );
    }
    let drawn = normal(
        "orthogonal",
        shape,
        0.0,
        1.0,
        drawn_as("orthogonal", dtype)?,
        rng,
    )?;
    if drawn.numel() == 0 {
        return drawn.to_dtype(dtype);
    }
    let columns = drawn.numel() / rows;
    let order = if rows < columns { [0, 1] } else { [1, 0] };
    let matrix = drawn.reshape([rows, columns])?.permute(order)?;
    let mut vectors = matrix.to_dtype(DType::F64)?.row_major()?;
    let values = data_mut::<f64>(&mut vectors)?;
    // One pass loses as many digits as the matrix is ill-conditioned, which only shows in f64.
    for _ in 0..1 + usize::from(dtype == DType::F64) {
        orthonormalise(values, rows.max(columns));
    }
    values.iter_mut().for_each(|value| *value *= gain);
    vectors
        .to_dtype(dtype)?
        .permute(order)?
        .row_major()?
        .reshape(shape)
}

/// Modified Gram–Schmidt on consecutive vectors of `len`. That gives the Q of the QR decomposition
/// whose R has a positive diagonal, as PyTorch takes it.
///
/// It avoids the matrix kernels, whose last bits depend on the CPU.
fn orthonormalise(mut vectors: &mut [f64], len: usize) {
    while !vectors.is_empty() {
        let (panel, later) = vectors.split_at_mut(vectors.len().min(PANEL * len));
        for start in (0..panel.len()).step_by(len) {
            let (finished, rest) = panel.split_at_mut(start);
            let vector = &mut rest[..len];
            take_out(finished, vector);
            let norm = dot(vector, vector).sqrt().max(f64::MIN_POSITIVE);
            vector.iter_mut().for_each(|value| *value /= norm);
        }
        let tasks = task_count(later.len().saturating_mul(PANEL));
        let share = (later.len() / len).div_ceil(tasks).max(1) * len;
        tl_par::for_each(later.chunks_mut(share), |share| {
            share
                .chunks_mut(len)
                .for_each(|vector| take_out(panel, vector));
        });
        vectors = later;
    }
}

/// Removes from `vector` its component along each of the unit vectors in `finished`.
fn take_out(finished: &[f64], vector: &mut [f64]) {
    for unit in finished.chunks(vector.len()) {
        let component = dot(unit, vector);
        for (value, unit) in vector.iter_mut().zip(unit) {
            *value -= component * unit;
        }
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<CHAINS>(), b.as_chunks::<CHAINS>());
    let mut sums = [0.0; CHAINS];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|i| sums[i] + a[i] * b[i]);
    }
    let tail = a_tail.iter().zip(b_tail).map(|(a, b)| a * b);
    sums.into_iter().chain(tail).sum()
}
