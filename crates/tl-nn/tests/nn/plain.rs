//! The plain functions, which record nothing, against the layers under autograd.

use tl_nn::prelude::*;

use crate::support::*;

const WRITE: GradWrite = GradWrite::Accumulate;

/// `plain` gets the input and the output's gradient. It gives the output, the input's gradient if
/// there is one, and each parameter's gradient added to ones.
#[track_caller]
fn check(
    layer: &impl Layer,
    x: &Tensor,
    plain: impl Fn(&Tensor, &Tensor) -> Result<Vec<Tensor>>,
) -> Result<()> {
    let x = x.clone().requires_grad().unwrap_or(x.clone());
    let y = layer.forward(&x, &mut Mode::train(&mut Rng::new(0)))?;
    let upstream = random(y.shape(), y.dtype(), 9).requires_grad()?;
    let grads = y.backward_with(&upstream)?;
    let mut expected: Vec<Tensor> = [Some(&y), grads.get(&x)]
        .into_iter()
        .flatten()
        .cloned()
        .collect();
    layer.for_each_param(&mut |_, param| expected.push(grads.get(param).unwrap() + 1));
    let results = plain(&x, &upstream)?;
    assert_eq!(results.len(), expected.len());
    for (result, expected) in results.iter().zip(&expected) {
        assert!(
            !result.tracks_grad()
                && (result.shape(), result.dtype()) == (expected.shape(), expected.dtype())
        );
        assert_within(
            &values(result),
            &values(expected),
            if y.dtype() == DType::F32 { 1e-6 } else { 2e-2 },
        );
    }
    Ok(())
}

#[test]
fn activations() -> Result<()> {
    let x = &random(&[3, 11], DType::F32, 1);
    check(&Sigmoid, x, |x, g| {
        Ok(vec![
            sigmoid_forward(x)?,
            sigmoid_backward(&x.sigmoid()?, g)?,
        ])
    })?;
    check(&Silu, x, |x, g| {
        Ok(vec![silu_forward(x)?, silu_backward(x, g)?])
    })?;
    check(&Gelu, x, |x, g| {
        Ok(vec![gelu_forward(x)?, gelu_backward(x, g)?])
    })?;
    check(&GeluTanh, x, |x, g| {
        Ok(vec![gelu_tanh_forward(x)?, gelu_tanh_backward(x, g)?])
    })?;
    check(&LeakyRelu::default(), x, |x, g| {
        Ok(vec![
            leaky_relu_forward(x, 0.01)?,
            leaky_relu_backward(x, g, 0.01)?,
        ])
    })?;
    check(&Elu::default(), x, |x, g| {
        Ok(vec![elu_forward(x, 1.0)?, elu_backward(x, g, 1.0)?])
    })?;
    check(&Softplus::new(2.0, 1.0), x, |x, g| {
        Ok(vec![
            softplus_forward(x, 2.0, 1.0)?,
            softplus_backward(x, g, 2.0, 1.0)?,
        ])
    })?;
    check(&Softmax::new(0), x, |x, g| {
        Ok(vec![
            softmax_forward(x, 0)?,
            softmax_backward(&x.softmax(0)?, g, 0)?,
        ])
    })?;
    check(&LogSoftmax::default(), x, |x, g| {
        Ok(vec![
            log_softmax_forward(x, 1)?,
            log_softmax_backward(&x.log_softmax(1)?, g, 1)?,
        ])
    })?;
    [0.0, 0.4, 1.0].into_iter().try_for_each(|p| {
        check(&Dropout::new(p), x, |x, g| {
            let (y, mask) = dropout_forward(x, p, &mut Rng::new(0))?;
            Ok(vec![y, dropout_backward(&mask, g)?])
        })
    })
}

#[test]
fn pooling() -> Result<()> {
    let (images, pool) = (
        &random(&[2, 3, 7, 6], DType::F32, 1),
        AvgPool2d::new(3).stride(2).ceil_mode(true),
    );
    check(&pool, images, |x, g| {
        Ok(vec![
            avg_pool2d_forward(x, pool.options())?,
            avg_pool2d_backward(x.shape(), g, pool.options())?,
        ])
    })?;
    for size in [[1, 1], [3, 8]] {
        check(&AdaptiveAvgPool2d::new(size), images, |x, g| {
            Ok(vec![
                adaptive_avg_pool2d_forward(x, size)?,
                adaptive_avg_pool2d_backward(x.shape(), g)?,
            ])
        })?;
    }
    for batch in [1, 2] {
        let (x, mean, max) = (
            &random(&[batch, 3, 10], DType::F32, 1),
            AvgPool1d::new(3),
            MaxPool1d::new(3).stride(2),
        );
        check(&mean, x, |x, g| {
            Ok(vec![
                avg_pool1d_forward(x, mean.options())?,
                avg_pool1d_backward(x.shape(), g, mean.options())?,
            ])
        })?;
        check(&AdaptiveAvgPool1d::new(4), x, |x, g| {
            Ok(vec![
                adaptive_avg_pool1d_forward(x, 4)?,
                adaptive_avg_pool1d_backward(x.shape(), g)?,
            ])
        })?;
        check(&max, x, |x, g| {
            let (y, indices) = max_pool1d_forward(x, max.options())?;
            assert_eq!(values(&x.gather(2, &indices)?), values(&y));
            Ok(vec![y, max_pool1d_backward(x.shape(), g, &indices)?])
        })?;
    }
    Ok(())
}

#[test]
fn layers_with_parameters() -> Result<()> {
    let rng = &mut Rng::new(0);
    for batch in [1, 3] {
        let x = &random(&[batch, 4, 9], DType::F32, 1);
        let conv = Conv1d::builder(4, 6, 3)
            .stride(2)
            .padding(1)
            .groups(2)
            .build(rng)?;
        let (w, b) = (conv.weight(), &**conv.bias().unwrap());
        check(&conv, x, |x, g| {
            let (mut dw, mut db, options) = (w.ones_like()?, b.ones_like()?, conv.options());
            conv1d_backward_weight(x, g, &mut dw, Some(&mut db), options, WRITE)?;
            Ok(vec![
                conv1d_forward(x, w, Some(b), options)?,
                conv1d_backward_input(x.shape(), w, g, options)?,
                dw,
                db,
            ])
        })?;
        let (mut norm, w) = (BatchNorm1d::new(4)?, &random(&[4], DType::F32, 2));
        norm.weight_mut().unwrap().set(w)?;
        check(&norm, x, |x, g| {
            let (mut dw, mut db) = (w.ones_like()?, w.ones_like()?);
            let dx = batch_norm_backward(x, None, w, 1e-5, g, &mut dw, Some(&mut db), WRITE)?;
            Ok(vec![
                batch_norm_forward(x, None, Some(w), None, 1e-5)?.0,
                dx,
                dw,
                db,
            ])
        })?;
        let (mut norm, w) = (LayerNorm::new([4, 9])?, &random(&[4, 9], DType::F32, 2));
        norm.weight_mut().unwrap().set(w)?;
        check(&norm, x, |x, g| {
            let (mut dw, mut db) = (w.ones_like()?, w.ones_like()?);
            let dx = layer_norm_backward(x, w, 1e-5, g, &mut dw, Some(&mut db), WRITE)?;
            Ok(vec![
                layer_norm_forward(x, &[4, 9], Some(w), None, 1e-5)?,
                dx,
                dw,
                db,
            ])
        })?;
    }
    let table = Embedding::builder(4, 3).padding_idx(1).build(rng)?;
    assert_eq!(values(&table.weight().slice(1)?), [0.0; 3]);
    check(&table, &labels(&[3, 1, 3, 0]), |x, g| {
        let mut dw = table.weight().ones_like()?;
        embedding_backward(x, g, &mut dw, Some(1), WRITE)?;
        Ok(vec![embedding_forward(x, table.weight())?, dw])
    })
}

#[test]
fn linear_takes_any_mix_of_f32_and_the_half_types() -> Result<()> {
    let kinds = [DType::F16, DType::BF16, DType::F32];
    for (input, weights) in [(0, 0), (1, 1), (0, 1), (1, 2)].map(|(a, b)| (kinds[a], kinds[b])) {
        let layer = Linear::builder(300, 5)
            .dtype(weights)
            .build(&mut Rng::new(0))?;
        let (x, w, b) = (
            random(&[2, 300], input, 1),
            layer.weight(),
            &**layer.bias().unwrap(),
        );
        let [wide_x, wide_w, wide_b] = [&x, w, b].map(|x| x.to_dtype(DType::F32).unwrap());
        let rounded_once = linear(&wide_x, &wide_w, Some(&wide_b))?.to_dtype(input)?;
        assert_eq!(values(&layer.predict(&x)?), values(&rounded_once));
        check(&layer, &x, |x, g| {
            let (mut dw, mut db) = (w.ones_like()?, b.ones_like()?);
            let dx = linear_backward(x, w, g, &mut dw, Some(&mut db), WRITE)?;
            Ok(vec![linear_forward(x, w, Some(b))?, dx, dw, db])
        })?;
    }
    Ok(())
}

#[test]
fn cross_entropy_with_weights_or_soft_targets() -> Result<()> {
    let logits = random(&[3, 4], DType::F64, 1).requires_grad()?;
    let options = CrossEntropyOptions::new().weight(random(&[4], DType::F64, 2).abs()?);
    for targets in [
        labels(&[3, -100, 0]),
        random(&[3, 4], DType::F64, 3).softmax(1)?,
    ] {
        let expected = cross_entropy_with(&logits, &targets, &options)?;
        let (loss, grad) = no_grad(|| softmax_cross_entropy_with(&logits, &targets, &options))?;
        assert_close(&loss, &values(&expected));
        assert_close(&grad, &values(expected.backward()?.get(&logits).unwrap()));
    }
    Ok(())
}

#[test]
fn same_padding_puts_an_odd_zero_at_the_end() -> Result<()> {
    let rng = &mut Rng::new(0);
    let x = Tensor::randn([2, 3, 5, 6], DType::F64, rng)?.requires_grad()?;
    for (kernel, dilation, widths) in [
        ([3, 3], 1, [1, 1, 1, 1]),
        ([2, 3], 1, [1, 1, 0, 1]),
        ([4, 2], 3, [1, 2, 4, 5]),
    ] {
        let layer = Conv2d::builder(3, 4, kernel)
            .dilation(dilation)
            .padding_same();
        assert!(layer.clone().stride(2).build(rng).is_err());
        let layer = layer.bias(false).dtype(DType::F64).build(rng)?;
        let (weight, options) = (layer.weight(), layer.options());
        let expected = conv2d(&x.pad(widths)?, weight, None, options.padding(0))?;
        let upstream = expected.randn_like(rng)?;
        let grads = expected.backward_with(&upstream)?;

        let mut grad_weight = weight.zeros_like()?;
        conv2d_backward_weight(
            &x,
            &upstream,
            &mut grad_weight,
            None,
            options,
            GradWrite::Overwrite,
        )?;
        for (found, expected) in [
            (layer.predict(&x)?, &expected),
            (grad_weight, grads.get(weight).unwrap()),
            (
                conv2d_backward_input(x.shape(), weight, &upstream, options)?,
                grads.get(&x).unwrap(),
            ),
        ] {
            assert_eq!(found.shape(), expected.shape());
            assert!((found - expected).abs()?.amax(..)?.item::<f64>()? < 1e-12);
        }
    }
    Ok(())
}
