//! Clipping and scaling gradients.

use tl_nn::prelude::*;

use crate::support::*;

/// A parameter for each of `grads`, and gradients that give it that very view.
fn with_gradients(grads: &[Tensor]) -> Result<(Vec<Param>, Gradients)> {
    let (mut params, mut all) = (Vec::new(), Gradients::new());
    for grad in grads {
        let param = Param::new(grad.clone())?;
        all.accumulate(param.backward_with(grad)?)?;
        params.push(param);
    }
    Ok((params, all))
}

#[test]
fn one_norm_covers_the_models_gradients_and_no_others() -> Result<()> {
    for dtype in FLOATS {
        let given = [&[3.0, -4.0][..], &[12.0], &[99.0]].map(|x| tensor(x, &[x.len()], dtype));
        let (mut model, mut grads) = with_gradients(&given)?;
        let other = model.pop().unwrap();
        model.push(other.clone());
        for loose in [13.1, f64::INFINITY] {
            assert_eq!(clip_grad_norm(&model, &mut grads, loose)?, 13.0);
        }
        assert_eq!(clip_grad_norm(&model, &mut grads, 2.0)?, 13.0);
        // PyTorch's.
        assert_close(
            grads.get(&model[0]).unwrap(),
            &[0.46153842603550577, -0.615384568047341],
        );
        assert_close(grads.get(&model[1]).unwrap(), &[1.846153704142023]);
        assert_eq!(values(grads.get(&other).unwrap()), [99.0]);
        assert_eq!(values(&given[1]), [12.0]);
        assert!(
            [-1.0, f64::NAN]
                .iter()
                .all(|&bad| clip_grad_norm(&model, &mut grads, bad).is_err())
        );
    }
    assert_eq!(clip_grad_norm(&Relu, &mut Gradients::new(), 1.0)?, 0.0);
    Ok(())
}

#[test]
fn any_view_and_dtype_is_measured_and_scaled() -> Result<()> {
    for (dtype, tolerance) in [
        (DType::F64, 1e-13),
        (DType::F32, 1e-6),
        (DType::F16, 1e-3),
        (DType::BF16, 1e-2),
    ] {
        let given = [
            random(&[90, 101], dtype, 1).transpose(0, 1)?,
            random(&[9, 7], dtype, 2).narrow(1, 2, 3)?,
            random(&[9, 7], dtype, 3).narrow(0, 2, 3)?,
            random(&[5], dtype, 4).expand([4, 5])?,
            random(&[0, 2], dtype, 5),
        ];
        let norm = given
            .iter()
            .flat_map(values)
            .map(|x| x * x)
            .sum::<f64>()
            .sqrt();
        let (model, mut grads) = with_gradients(&given)?;
        assert_within(&[clip_grad_norm(&model, &mut grads, 20.0)?], &[norm], 1e-6);
        grads.scale(-2.0)?;
        assert!(grads.scale(f64::INFINITY).is_err());
        for (param, given) in model.iter().zip(&given) {
            let expected: Vec<_> = values(given)
                .iter()
                .map(|x| x * -40.0 / (norm + 1e-6))
                .collect();
            assert_within(&values(grads.get(param).unwrap()), &expected, tolerance);
        }
    }
    Ok(())
}

#[test]
fn squares_neither_overflow_nor_vanish() -> Result<()> {
    for (dtype, size) in [
        (DType::F32, 3e38),
        (DType::F32, 1e-30),
        (DType::F64, 1e300),
        (DType::F64, 1e-300),
    ] {
        let (model, mut grads) = with_gradients(&[Tensor::full([10_000], size, dtype)?])?;
        assert_within(
            &[clip_grad_norm(&model, &mut grads, 1.0)? / size],
            &[100.0],
            1e-6,
        );
        let ratio = values(grads.get(&model[0]).unwrap())[0] / size.min(0.01);
        assert_within(&[ratio], &[1.0], 1e-6);
    }
    Ok(())
}

#[test]
fn a_norm_that_is_not_finite_is_returned() -> Result<()> {
    for (bad, scaled) in [(f64::NAN, [f64::NAN; 2]), (f64::INFINITY, [f64::NAN, 0.0])] {
        let (model, mut grads) = with_gradients(&[tensor(&[bad, 1.0], &[2], DType::F32)])?;
        assert_within(&[clip_grad_norm(&model, &mut grads, 1.0)?], &[bad], 0.0);
        assert_within(&values(grads.get(&model[0]).unwrap()), &scaled, 0.0);
    }
    Ok(())
}

#[test]
fn a_failed_scaling_changes_nothing() -> Result<()> {
    let given = [1, 2, 1 << 21, 3].map(|len| Tensor::ones([len], DType::F32).unwrap());
    let (model, mut grads) = with_gradients(&given)?;
    Pool::with_limit(4 << 20).scope(|| {
        assert_eq!(grads.scale(2.0).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert!(clip_grad_norm(&model, &mut grads, 1.0).is_err());
    });
    assert!(
        model
            .iter()
            .all(|param| values(grads.get(param).unwrap())[0] == 1.0)
    );
    Ok(())
}
