//! Very large and very small values, very long sums, and operands that are broadcast very far.

use tl_nn::prelude::*;

use crate::support::{Draw, assert_close, each_kernel, leaf, values};

fn alternating(size: f32, len: usize) -> Result<Tensor> {
    let values = [size, -size].into_iter().cycle().take(len);
    Tensor::from_vec(values.collect(), [len])
}

#[track_caller]
fn assert_all_near(actual: &Tensor, expected: f64, tolerance: f64, what: &str) {
    for value in values(actual) {
        let error = (value / expected - 1.0).abs();
        assert!(error <= tolerance, "{what}: {value:e}, not {expected:e}");
    }
}

#[test]
fn a_deviation_survives_squares_that_f32_cannot_hold() -> Result<()> {
    for (size, len) in [(1e18, 1000), (3e37, 1000), (1e-24, 2), (1e-36, 1000)] {
        let x = leaf(&alternating(size, len)?);
        let (size, len) = (f64::from(size), len as f64);
        let (deviation, factor) = (x.std(..)?, (len / (len - 1.0)).sqrt());
        assert_all_near(&deviation, size * factor, 1e-6, "std");
        let grads = deviation.backward()?;
        assert_all_near(
            &grads.get(&x).unwrap().abs()?,
            factor / len,
            1e-6,
            "its gradient",
        );
    }
    assert_all_near(
        &alternating(1e18, 1000)?.var_with(.., 0)?,
        1e36,
        1e-6,
        "var",
    );
    let rows = Tensor::stack(&[&alternating(1e-24, 4)?, &alternating(0.0, 4)?], 0)?;
    assert_eq!(rows.std_with(1, 0)?.to_vec::<f32>()?, [1e-24, 0.0]);
    Ok(())
}

#[test]
fn activations_are_straight_far_from_zero() {
    type Activation = fn(&Tensor) -> Result<Tensor>;
    let activations: [Activation; 4] = [
        Tensor::gelu,
        Tensor::gelu_tanh,
        Tensor::silu,
        Tensor::softplus,
    ];
    each_kernel(|draw| {
        for (which, activation) in activations.iter().enumerate() {
            for size in [1e4, 1e14, 1e20, f32::MAX] {
                let x = leaf(&alternating(size, 2).unwrap().to_dtype(draw.dtype).unwrap());
                let y = activation(&x).unwrap();
                assert_eq!(values(&y), [size.into(), 0.0], "{which} at {size:e}");
                let grads = y.sum_all().unwrap().backward().unwrap();
                assert_eq!(
                    values(grads.get(&x).unwrap()),
                    [1.0, 0.0],
                    "{which} at {size:e}"
                );
            }
        }
    });
}

/// Equal terms round the same way each time, so a sum in sequence would drift by 1e-4 or more.
#[test]
fn a_million_equal_terms_add_up_accurately() -> Result<()> {
    const N: usize = 1_000_000;
    set_num_threads(1);
    let full = |shape: &[usize], value: f64| Tensor::full(shape, value, DType::F32);
    type Op = fn(&Tensor, &Tensor, &Tensor) -> Result<Tensor>;
    let dense: Op = |x, w, b| linear(x, w, Some(b));
    let signal: Op = |x, w, b| conv1d(x, w, Some(b), Conv1dOptions::new());
    let image: Op = |x, w, b| conv2d(x, w, Some(b), Conv2dOptions::new());
    let pooled: Op = |x, w, b| {
        max_pool2d(
            &conv2d(x, w, Some(b), Conv2dOptions::new())?,
            MaxPool2dOptions::new(2),
        )
    };
    let cases: [(Op, &[usize], &[usize], f64); 5] = [
        (dense, &[N, 2], &[3, 2], 2e-7),
        (signal, &[2, 1, N / 2], &[3, 1, 1], 1e-6),
        (image, &[100, 1, 100, 100], &[3, 1, 1, 1], 1e-6),
        (image, &[N, 1, 1, 1], &[3, 1, 1, 1], 1e-6),
        (pooled, &[100, 1, 200, 200], &[3, 1, 1, 1], 5e-6),
    ];
    for (op, input, weight, tolerance) in cases {
        let (w, b) = (leaf(&full(weight, 1.0)?), leaf(&full(&[3], 0.0)?));
        let y = op(&full(input, 1.0)?, &w, &b)?;
        let grads = y.backward_with(&full(y.shape(), 0.1)?)?;
        let what = format!("a gradient for {input:?}");
        assert_all_near(grads.get(&b).unwrap(), 1e5, tolerance, &what);
        assert_all_near(grads.get(&w).unwrap(), 1e5, tolerance.max(5e-6), &what);
    }
    let (tenths, ones) = (full(&[N], 0.1)?, full(&[N], 1.0)?);
    assert_all_near(&tenths.matmul(&ones)?, 1e5, 1e-5, "a dot product");
    let filtered = signal(
        &tenths.reshape([1, 1, N])?,
        &ones.reshape([1, 1, N])?,
        &full(&[1], 0.0)?,
    )?;
    assert_all_near(&filtered, 1e5, 5e-5, "a long filter");
    Ok(())
}

#[test]
fn a_long_depth_keeps_its_bias_and_relu() {
    each_kernel(|draw| {
        let x = draw.dense(&[3, 20_001]);
        let layer = Linear::builder(20_001, 19).dtype(draw.dtype);
        let layer = layer.build(&mut Rng::new(0)).unwrap();
        let terms = x.unsqueeze(1).unwrap() * &**layer.weight();
        let expected = (terms.sum(-1).unwrap() + &**layer.bias().unwrap())
            .relu()
            .unwrap();
        let dense = Sequential::new().then(layer.clone()).then(Relu);
        assert_close(&dense.predict(&x).unwrap(), &values(&expected), "linear");

        let mut conv = Conv2d::builder(20_001, 19, 1)
            .dtype(draw.dtype)
            .build(&mut Rng::new(0))
            .unwrap();
        let mut state = layer.state_dict();
        state.insert(
            "weight",
            layer.weight().detach().reshape([19, 20_001, 1, 1]).unwrap(),
        );
        conv.load_state_dict(&state).unwrap();
        let images = x.reshape([3, 20_001, 1, 1]).unwrap();
        let conv = Sequential::new().then(conv).then(Relu);
        assert_close(&conv.predict(&images).unwrap(), &values(&expected), "conv");
    });
}

#[test]
fn a_broadcast_matrix_has_no_gradient_per_batch_item() -> Result<()> {
    let mut draw = Draw::new(DType::F64);
    let cases: [[&[usize]; 2]; 5] = [
        [&[60, 50], &[40, 50, 2]],
        [&[40, 2, 60], &[1, 60, 50]],
        [&[2, 1, 60, 50], &[1, 40, 50, 2]],
        [&[5, 1, 8, 1, 60], &[2, 1, 60, 50]],
        [&[60, 50], &[0, 50, 2]],
    ];
    for shapes in cases {
        let inputs = shapes.map(|shape| leaf(&draw.dense(shape)));
        let product = inputs[0].matmul(&inputs[1])?;
        let (upstream, pool) = (draw.dense(product.shape()), Pool::new());
        let grads = pool.scope(|| product.backward_with(&upstream))?;
        let elements = inputs[0].numel() + inputs[1].numel() + upstream.numel();
        assert!(
            pool.stats().peak_bytes() < 3 * 8 * elements,
            "{shapes:?}: {pool:?}"
        );

        let terms = inputs[0].unsqueeze(-1)? * inputs[1].unsqueeze(-3)?;
        let expected = terms.sum(-2)?.backward_with(&upstream)?;
        for input in &inputs {
            let expected = values(expected.get(input).unwrap());
            assert_close(grads.get(input).unwrap(), &expected, &format!("{shapes:?}"));
        }
    }
    Ok(())
}
