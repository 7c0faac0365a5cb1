//! The layers of a U-Net. Their functions are compared with PyTorch's in the `pytorch` tests.

use tl_nn::prelude::*;

use crate::support::*;

/// The values of `f(inputs)`, and the gradients of a weighted sum of them.
fn with_gradients(
    inputs: &[Tensor; 3],
    f: impl Fn(&[Tensor; 3]) -> Result<Tensor>,
) -> Result<Vec<f64>> {
    let leaves = inputs
        .each_ref()
        .map(|x| x.detach().requires_grad().unwrap());
    let y = f(&leaves)?;
    let grads = (&y * random(y.shape(), y.dtype(), 9)).sum(..)?.backward()?;
    let grads = leaves.iter().map(|leaf| grads.get(leaf).unwrap());
    Ok(grads.chain([&y]).flat_map(values).collect())
}

fn standardized(x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    Ok((x - x.mean(KeepDim(axes))?) * (x.var_with(KeepDim(axes), 0)? + 1e-5).rsqrt()?)
}

#[test]
fn channel_norms_match_their_formulas_however_they_are_tiled() -> Result<()> {
    // Channels last with a ragged end, and in wide rows; short planes as columns; long planes as rows.
    for (shape, is_channels_last) in [
        ([2, 4, 2203], true),
        ([2, 132, 70], true),
        ([41, 6, 3], false),
        ([41, 2, 300], true),
        ([2, 6, 1700], false),
    ] {
        let ([batch, channels, _], draw) = (shape, |shape: &[usize], seed| {
            random(shape, DType::F64, seed)
        });
        let mut x = draw(&shape, 1) + 3.0 * draw(&[channels, 1], 2);
        if is_channels_last {
            x = x.transpose(1, 2)?.contiguous()?.transpose(1, 2)?;
        }
        let inputs = [x, draw(&[channels], 3), draw(&[channels], 4)];
        let affine = |x: Tensor, weight: &Tensor, bias: &Tensor| {
            x.mul_add(weight.unsqueeze(1)?, bias.unsqueeze(1)?)
        };

        let ours = with_gradients(&inputs, |[x, weight, bias]| {
            batch_norm(x, None, Some(weight), Some(bias), 1e-5)
        })?;
        let formula = with_gradients(&inputs, |[x, weight, bias]| {
            affine(standardized(x, &[0, 2])?, weight, bias)
        })?;
        assert_within(&ours, &formula, 1e-10);

        let ours = with_gradients(&inputs, |[x, weight, bias]| {
            let y = group_norm(x, 2, Some(weight), Some(bias), 1e-5)?;
            assert_eq!(y.strides(), x.strides());
            Ok(y)
        })?;
        let formula = with_gradients(&inputs, |[x, weight, bias]| {
            affine(
                standardized(&x.reshape((batch, 2, -1))?, &[2])?.reshape(shape)?,
                weight,
                bias,
            )
        })?;
        assert_within(&ours, &formula, 1e-10);
    }
    Ok(())
}

#[test]
fn an_activation_after_group_norm_is_fused_and_changes_no_number() -> Result<()> {
    fn check(activation: impl Layer + Copy + std::fmt::Debug + 'static) -> Result<()> {
        // Small samples have a kernel of their own.
        [50, 700]
            .into_iter()
            .try_for_each(|len| check_at(activation, len))
    }
    fn check_at(
        activation: impl Layer + Copy + std::fmt::Debug + 'static,
        len: usize,
    ) -> Result<()> {
        let mut norm = GroupNorm::new(2, 6)?;
        norm.for_each_param_mut(&mut |_, param| param.set(&random(&[6], DType::F32, 2)).unwrap());
        let chain = Sequential::new().then(norm.clone()).then(activation);
        let x = random(&[3, 6, len], DType::F32, 1).requires_grad()?;
        let run = |model: &dyn Module, forward: &dyn Fn() -> Result<Tensor>| {
            let pool = Pool::new();
            let y = pool.scope(forward)?;
            let (bytes, grads) = (pool.stats().live_bytes(), y.sin()?.sum(..)?.backward()?);
            let mut numbers = [values(&y), values(grads.get(&x).unwrap())].concat();
            model.for_each_param(&mut |_, param| numbers.extend(values(grads.get(param).unwrap())));
            Result::<_>::Ok((numbers, bytes))
        };
        let fused = run(&chain, &|| chain.forward(&x, &mut Mode::eval()))?;
        let apart = run(&norm, &|| {
            activation.forward(&norm.forward(&x, &mut Mode::eval())?, &mut Mode::eval())
        })?;
        assert_eq!(fused.0, apart.0, "{activation:?}");
        assert!(fused.1 < apart.1, "{activation:?}");
        Ok(())
    }
    check(Relu)?;
    check(Tanh)?;
    check(Silu)
}

#[test]
fn names_and_initial_weights_are_pytorchs() -> Result<()> {
    let rng = &mut Rng::torch(7);
    let model = Sequential::new()
        .then(
            ConvTranspose2d::builder(4, 6, [2, 3])
                .groups(2)
                .build(rng)?,
        )
        .then(ConvTranspose1d::new(3, 2, 5, rng)?)
        .then(GroupNorm::new(2, 4)?)
        .then(InstanceNorm2d::new(4)?)
        .then(InstanceNorm1d::builder(3).affine(true).build()?)
        .then(RmsNorm::new([5])?)
        .then(Prelu::new(2)?);
    let state = model.state_dict();
    let found = Vec::from_iter(
        state
            .iter()
            .map(|(name, x)| (name, x.shape(), values(x)[0] as f32)),
    );
    let expected: [(&str, &[usize], f32); 10] = [
        ("0.weight", &[4, 3, 2, 3], 0.016462643),
        ("0.bias", &[6], 0.12905245),
        ("1.weight", &[3, 2, 5], 0.1066051),
        ("1.bias", &[2], -0.18289901),
        ("2.weight", &[4], 1.0),
        ("2.bias", &[4], 0.0),
        ("4.weight", &[3], 1.0),
        ("4.bias", &[3], 0.0),
        ("5.weight", &[5], 1.0),
        ("6.weight", &[2], 0.25),
    ];
    assert_eq!(found, expected);
    Ok(())
}

#[test]
fn instance_norm_takes_a_batch_or_one_sample() -> Result<()> {
    let (norm, x) = (
        InstanceNorm2d::new(3)?,
        random(&[2, 3, 4, 5], DType::F64, 1),
    );
    let expected = values(&standardized(&x, &[2, 3])?);
    assert_close(&norm.predict(&x)?, &expected);
    assert_close(&norm.predict(&x.select(0, 0)?)?, &expected[..60]);
    Ok(())
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let (x, rng) = (random(&[1, 4, 3, 3], DType::F32, 1), &mut Rng::new(0));
    let (double, grow) = (
        Upsample::scale_factor(2.0),
        ConvTranspose2d::builder(4, 2, 2),
    );
    for (result, expected) in [
        (
            group_norm(&x, 3, None, None, 1e-5),
            "multiple of the number of groups (3)",
        ),
        (
            group_norm(&x, 0, None, None, 1e-5),
            "multiple of the number of groups (0)",
        ),
        (
            GroupNorm::new(2, 6)?.predict(&x),
            "a weight of shape [4], got [6]",
        ),
        (
            InstanceNorm1d::new(4)?.predict(&x),
            "4 channels and a length",
        ),
        (
            RmsNorm::new([4])?.predict(&x),
            "rms_norm: expected an input whose last",
        ),
        (
            double.align_corners(true).predict(&x),
            "align_corners needs",
        ),
        (
            double.mode(InterpolateMode::Linear).predict(&x),
            "images take Bilinear",
        ),
        (
            Upsample::scale_factor(0.1).predict(&x),
            "a size of 3 would become 0",
        ),
        (
            Upsample::scale_factor(f64::NAN).predict(&x),
            "the scale factor is NaN",
        ),
        (Upsample::scale_factor(1e30).predict(&x), "too many"),
        (
            Upsample::size([2, 3]).predict(&x.select(0, 0)?),
            "a batch of images",
        ),
        (
            grow.clone().padding(2).build(rng)?.predict(&x),
            "leaves nothing",
        ),
        (
            grow.output_padding(1)
                .build(rng)
                .and_then(|layer| layer.predict(&x)),
            "less than the stride",
        ),
        (
            ConvTranspose2d::new(2, 4, 2, rng)?.predict(&x),
            "expected a weight of [4, ",
        ),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    Ok(())
}
