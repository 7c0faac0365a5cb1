//! Inputs, and references that use nothing but strides.

use proptest::test_runner::{Config, RngSeed};
use tl_tensor::internal::{data, in_order};
use tl_tensor::{DType, ErrorKind, Result, Rng, Tensor};

pub const REALS: [DType; 2] = [DType::F32, DType::F64];
pub const DTYPES: [DType; 9] = [
    DType::Bool,
    DType::U8,
    DType::U32,
    DType::I32,
    DType::I64,
    DType::F16,
    DType::BF16,
    DType::F32,
    DType::F64,
];

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

pub fn tensor(values: &[f64], shape: &[usize]) -> Tensor {
    Tensor::from_slice(values, shape).unwrap()
}

pub fn leaf(values: &[f64], shape: &[usize]) -> Tensor {
    tensor(values, shape).requires_grad().unwrap()
}

/// 0, 1, 2, … in `shape`.
pub fn counting(shape: &[usize]) -> Tensor {
    let values: Vec<f64> = (0..shape.iter().product())
        .map(|i: usize| i as f64)
        .collect();
    tensor(&values, shape)
}

pub fn values(tensor: &Tensor) -> Vec<f64> {
    tensor.to_dtype(DType::F64).unwrap().to_vec().unwrap()
}

#[track_caller]
pub fn kind<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("an error").kind()
}

/// The offset of each position of `shape` in row-major order, broadcasting `tensor` to it.
pub fn offsets(tensor: &Tensor, shape: &[usize]) -> Vec<usize> {
    let offset = |mut flat: usize| {
        let mut offset = 0;
        for ((size, own), stride) in shape
            .iter()
            .rev()
            .zip(tensor.shape().iter().rev())
            .zip(tensor.strides().iter().rev())
        {
            offset += flat % size % own * stride;
            flat /= size;
        }
        offset
    };
    (0..shape.iter().product()).map(offset).collect()
}

/// Reads an `f32` or `f64` tensor one element at a time, broadcasting it to `shape`.
pub fn read(tensor: &Tensor, shape: &[usize]) -> Vec<f64> {
    let element = |offset: usize| match tensor.dtype() {
        DType::F32 => data::<f32>(tensor).unwrap()[offset].into(),
        _ => data::<f64>(tensor).unwrap()[offset],
    };
    offsets(tensor, shape).into_iter().map(element).collect()
}

pub fn random_order(rank: usize, rng: &mut Rng) -> Vec<usize> {
    values(&Tensor::randperm(rank, rng).unwrap())
        .into_iter()
        .map(|dim| dim as usize)
        .collect()
}

/// Values from -2 to 2, in a view that is permuted, and by chance offset, gapped or expanded.
pub fn random_view(shape: &[usize], dtype: DType, rng: &mut Rng) -> Tensor {
    let stored =
        |&size: &usize| [size, size, size, size, size + 2, size.min(1)][rng.randint(6).unwrap()];
    let stored: Vec<usize> = shape.iter().map(stored).collect();
    let whole = Tensor::uniform(&stored, -2.0, 2.0, DType::F64, rng)
        .unwrap()
        .to_dtype(dtype)
        .unwrap();
    let mut view = in_order(&whole, &random_order(shape.len(), rng)).unwrap();
    for dim in (0..shape.len()).filter(|&dim| stored[dim] > shape[dim]) {
        view = view.narrow(dim, 1, shape[dim]).unwrap();
    }
    view.expand(shape).unwrap()
}

/// Up to four dimensions, of sizes around the vector widths, and now and then empty.
pub fn random_shape(rng: &mut Rng) -> Vec<usize> {
    const SIZES: [usize; 14] = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 9, 17, 19, 37];
    loop {
        let shape: Vec<usize> = (0..rng.randint(5).unwrap())
            .map(|_| SIZES[rng.randint(SIZES.len()).unwrap()])
            .collect();
        if shape.iter().product::<usize>() <= 3000 {
            return shape;
        }
    }
}

/// A shape that broadcasts to `shape`.
pub fn random_part(shape: &[usize], rng: &mut Rng) -> Vec<usize> {
    let skipped = rng.randint(2).unwrap() * rng.randint(shape.len() + 1).unwrap();
    shape[skipped..]
        .iter()
        .map(|&size| if rng.rand() < 0.3 { 1 } else { size })
        .collect()
}

#[track_caller]
pub fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (i, (a, e)) in actual.iter().zip(expected).enumerate() {
        assert!(
            (a - e).abs() <= tolerance * e.abs().max(1.0),
            "element {i} is {a}, not {e}"
        );
    }
}
