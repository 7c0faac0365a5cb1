use std::f64::consts::LN_2;

use tl_nn::prelude::*;

use crate::support::*;

const REDUCTIONS: [Reduction; 3] = [Reduction::Mean, Reduction::Sum, Reduction::None];

/// Checks the plain form, the form under autograd, and the one that records nothing.
#[track_caller]
fn expect(
    logits: &[f64],
    targets: &[i64],
    options: &CrossEntropyOptions,
    loss: &[f64],
    grad: &[f64],
) {
    for dtype in FLOATS {
        let shape = [targets.len(), logits.len() / targets.len()];
        let (logits, targets) = (tensor(logits, &shape, dtype), labels(targets));
        assert_close(
            &cross_entropy_with(&logits, &targets, options).unwrap(),
            loss,
        );

        let logits = logits.requires_grad().unwrap();
        let plain = softmax_cross_entropy_with(&logits, &targets, options).unwrap();
        assert_close(&plain.0, loss);
        assert_close(&plain.1, grad);
        assert!(
            plain.0.sum_all().unwrap().backward().is_err(),
            "the plain form recorded a graph"
        );

        let recorded = cross_entropy_with(&logits, &targets, options).unwrap();
        assert_close(&recorded, loss);
        let grads = recorded.sum_all().unwrap().backward().unwrap();
        assert_close(grads.get(&logits).unwrap(), grad);
    }
}

#[test]
fn smoothing_and_reductions_are_pytorchs() {
    let logits = [0.5, -1.25, 2.0, 3.0, 0.25, -0.75, -2.0, 1.5, 1.0];
    let grad = [
        [
            0.14348684877411097,
            -0.0026065930068969005,
            -0.14088025576721408,
        ],
        [0.0; 3],
        [-0.9148834854499434, 0.5776417178942503, 0.33724176755569296],
    ];
    for (reduction, loss, divisor) in [
        (Reduction::Mean, &[2.083493901550499][..], 2.0),
        (Reduction::Sum, &[4.166987803100998], 1.0),
        (
            Reduction::None,
            &[0.39095531643536596, 0.0, 3.7760324866656316],
            1.0,
        ),
    ] {
        let options = CrossEntropyOptions::new()
            .label_smoothing(0.1)
            .reduction(reduction);
        let grad: Vec<f64> = grad.as_flattened().iter().map(|g| g / divisor).collect();
        expect(&logits, &[2, -100, 0], &options, loss, &grad);
    }
}

#[test]
fn masked_and_large_logits() {
    let mean = CrossEntropyOptions::new();
    expect(
        &[0.0, f64::NEG_INFINITY, 0.0],
        &[0],
        &mean,
        &[LN_2],
        &[-0.5, 0.0, 0.5],
    );
    expect(&[1000.0, 0.0], &[1], &mean, &[1000.0], &[1.0, -1.0]);
}

#[test]
fn loss_and_gradient_are_reduced_alike() {
    let mean = CrossEntropyOptions::new();
    expect(
        &[0.0; 4],
        &[0, 1],
        &mean,
        &[LN_2],
        &[-0.25, 0.25, 0.25, -0.25],
    );
    let sum = mean.reduction(Reduction::Sum);
    expect(
        &[0.0; 4],
        &[0, 1],
        &sum,
        &[2.0 * LN_2],
        &[-0.5, 0.5, 0.5, -0.5],
    );
}

#[test]
fn ignored_samples_are_left_out_of_the_mean() {
    let mean = CrossEntropyOptions::new();
    let (logits, grad) = ([0.0, 0.0, f64::NAN, 3.0], [-0.5, 0.5, 0.0, 0.0]);
    expect(&logits, &[0, -100], &mean, &[LN_2], &grad);
    expect(&[0.0; 4], &[-100, -100], &mean, &[f64::NAN], &[0.0; 4]);
    expect(&logits, &[0, 1], &mean.ignore_index(1), &[LN_2], &grad);
}

#[test]
fn empty_batches() -> Result<()> {
    let logits = Tensor::zeros([0, 3], DType::F32)?;
    let (loss, grad) = softmax_cross_entropy(&logits, &labels(&[]))?;
    assert!(loss.item::<f32>()?.is_nan());
    assert_eq!(grad.shape(), [0, 3]);
    assert!(mse_loss(&logits, &logits)?.item::<f32>()?.is_nan());
    assert_eq!(
        mse_loss_with(&logits, &logits, Reduction::Sum)?.item::<f32>()?,
        0.0
    );
    Ok(())
}

#[test]
fn any_view_and_any_integer_labels() -> Result<()> {
    let logits = random(&[6, 5], DType::F32, 1)
        .narrow(0, 2, 4)?
        .transpose(0, 1)?;
    let dense = tensor(&values(&logits), &[5, 4], DType::F32);
    let expected = softmax_cross_entropy(&dense, &labels(&[3, 0, 1, 2, 1]))?;
    let pairs = Tensor::from_slice(&[9i64, 3, 9, 0, 9, 1, 9, 2, 9, 1], [5, 2])?;
    for dtype in [DType::U8, DType::U32, DType::I32, DType::I64] {
        let strided = pairs.to_dtype(dtype)?.narrow(1, 1, 1)?.squeeze(1)?;
        let (loss, grad) = softmax_cross_entropy(&logits, &strided)?;
        assert_eq!(
            (values(&loss), values(&grad)),
            (values(&expected.0), values(&expected.1))
        );
    }
    Ok(())
}

#[test]
fn classes_are_the_second_dimension_of_any_rank() -> Result<()> {
    let each = CrossEntropyOptions::new().reduction(Reduction::None);
    let logits = random(&[2, 3, 2, 2], DType::F64, 2);
    let targets = labels(&[0, 2, 1, 1, -100, 0, 2, 2]);
    let rows = logits.permute([0, 2, 3, 1])?.reshape([8, 3])?;
    let expected = values(&cross_entropy_with(&rows, &targets, &each)?);

    let targets = targets.reshape([2, 2, 2])?;
    let losses = cross_entropy_with(&logits, &targets, &each)?;
    assert_eq!(
        (losses.shape(), values(&losses)),
        (&[2, 2, 2][..], expected.clone())
    );
    check_gradient(&logits, |x| cross_entropy_with(x, &targets, &each));

    let (row, target) = (rows.narrow(0, 1, 1)?.squeeze(0)?, labels(&[2]).squeeze(0)?);
    assert_close(&cross_entropy(&row, &target)?, &expected[1..2]);
    check_gradient(&row, |x| cross_entropy_with(x, &target, &each));
    Ok(())
}

#[test]
fn gradients_match_finite_differences() {
    for reduction in REDUCTIONS {
        for (classes, smoothing) in [(5, 0.0), (5, 0.2), (37, 0.2)] {
            let options = CrossEntropyOptions::new()
                .label_smoothing(smoothing)
                .reduction(reduction);
            let (logits, targets) = (random(&[3, classes], DType::F64, 3), labels(&[4, -100, 0]));
            check_gradient(&logits, |x| cross_entropy_with(x, &targets, &options));
        }
        let a = random(&[3, 5], DType::F64, 4).transpose(0, 1).unwrap();
        let b = random(&[5, 3], DType::F64, 5);
        check_gradient(&a, |a| mse_loss_with(a, &b, reduction));
        check_gradient(&b, |b| mse_loss_with(&a, b, reduction));
    }
}

#[test]
fn squared_error_values() -> Result<()> {
    for dtype in FLOATS {
        let input = tensor(&[1.0, 2.0, 3.0, 4.0], &[2, 2], dtype).transpose(0, 1)?;
        let target = tensor(&[0.0, 1.0, 5.0, 4.0], &[2, 2], dtype);
        assert_close(
            &mse_loss_with(&input, &target, Reduction::None)?,
            &[1.0, 4.0, 9.0, 0.0],
        );
        assert_close(&mse_loss_with(&input, &target, Reduction::Sum)?, &[14.0]);
        let (loss, grad) = mse_loss_and_grad(&input, &target)?;
        assert_close(&loss, &[3.5]);
        assert_close(&grad, &[0.5, 1.0, -1.5, 0.0]);
    }
    let many = Tensor::ones([20_000_000], DType::F32)?;
    assert_close(
        &mse_loss(&many, &Tensor::zeros([20_000_000], DType::F32)?)?,
        &[1.0],
    );
    Ok(())
}

#[test]
fn a_confident_logit_keeps_its_small_loss() -> Result<()> {
    for logit in [10.0f64, 15.0, 20.0] {
        let (x, target) = (
            Tensor::full([], logit, DType::F32)?,
            Tensor::ones([], DType::F32)?,
        );
        let loss = binary_cross_entropy_with_logits(&x, &target)?.item::<f32>()?;
        assert!(
            (f64::from(loss) / (-logit).exp().ln_1p() - 1.0).abs() < 1e-5,
            "{logit}: {loss}"
        );
    }
    Ok(())
}
