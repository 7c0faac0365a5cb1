//! Short ways to make and compare tensors.

use tl_nn::prelude::*;

pub const FLOATS: [DType; 2] = [DType::F32, DType::F64];

pub fn tensor(values: &[f64], shape: &[usize], dtype: DType) -> Tensor {
    Tensor::from_slice(values, shape)
        .unwrap()
        .to_dtype(dtype)
        .unwrap()
}

pub fn labels(values: &[i64]) -> Tensor {
    Tensor::from_slice(values, [values.len()]).unwrap()
}

pub fn random(shape: &[usize], dtype: DType, seed: u64) -> Tensor {
    Tensor::uniform(shape, -2.0, 2.0, dtype, &mut Rng::new(seed)).unwrap()
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor
        .detach()
        .to_dtype(DType::F64)
        .unwrap()
        .to_vec()
        .unwrap()
}

/// The bits of every parameter, in order.
pub fn weights(model: &dyn Module) -> Vec<u64> {
    let mut bits = Vec::new();
    model.for_each_param(&mut |_, param| bits.extend(values(param).into_iter().map(f64::to_bits)));
    bits
}

/// Gradients in which `param` has exactly `grad`.
pub fn gradients(param: &Tensor, grad: &Tensor) -> Gradients {
    (param * grad).sum_all().unwrap().backward().unwrap()
}

/// Equal to within the rounding of a few operations in `got`'s dtype.
#[track_caller]
pub fn assert_close(got: &Tensor, expected: &[f64]) {
    let tolerance = if got.dtype() == DType::F32 {
        2e-6
    } else {
        1e-13
    };
    assert_within(&values(got), expected, tolerance);
}

#[track_caller]
pub fn assert_within(got: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(got.len(), expected.len());
    for (i, (&a, &b)) in got.iter().zip(expected).enumerate() {
        let close = b.is_finite() && (a - b).abs() <= tolerance * (1.0 + b.abs());
        assert!(
            close || a == b || (a.is_nan() && b.is_nan()),
            "element {i}: {a}, expected {b}"
        );
    }
}

/// Compares the gradient of a weighted sum of `f(x)` with central differences. `x` is f64.
#[track_caller]
pub fn check_gradient(x: &Tensor, f: impl Fn(&Tensor) -> Result<Tensor>) {
    let total = |x: &Tensor| {
        let y = f(x).unwrap();
        (&y * &random(y.shape(), DType::F64, 99)).sum_all().unwrap()
    };
    let leaf = x.detach().requires_grad().unwrap();
    let grads = total(&leaf).backward().unwrap();
    let nudged = |i: usize, by: f64| {
        let mut moved = values(x);
        moved[i] += by;
        values(&total(&tensor(&moved, x.shape(), DType::F64)))[0]
    };
    let slopes: Vec<f64> = (0..x.numel())
        .map(|i| (nudged(i, 1e-5) - nudged(i, -1e-5)) / 2e-5)
        .collect();
    assert_within(&values(grads.get(&leaf).unwrap()), &slopes, 1e-7);
}
