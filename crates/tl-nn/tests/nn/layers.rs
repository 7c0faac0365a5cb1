use tl_nn::prelude::*;

use crate::support::*;

#[test]
fn initial_weights_are_pytorchs_bit_for_bit() -> Result<()> {
    // The same layers after `torch.manual_seed(7)`, widened to f64 and hashed the same way.
    for (dtype, first, hash) in [
        (DType::F32, 0.0024944671895354986, 0x79fa19291881ca7d),
        (DType::F64, -0.015758540720971142, 0xb2189ff20596a496),
    ] {
        let rng = &mut Rng::torch(7);
        let mut model = Sequential::new()
            .then(Linear::builder(784, 128).dtype(dtype).build(rng)?)
            .then(Linear::builder(3, 5).bias(false).dtype(dtype).build(rng)?)
            .then(Conv2d::builder(1, 6, 5).dtype(dtype).build(rng)?)
            .then(
                Conv2d::builder(6, 9, [2, 3])
                    .groups(3)
                    .dtype(dtype)
                    .build(rng)?,
            );
        for fan_in in 1..60 {
            model = model.then(Linear::builder(fan_in, 2).dtype(dtype).build(rng)?);
        }
        let bits = weights(&model);
        assert_eq!(f64::from_bits(bits[0]), first);
        let mix = |hash: u64, bits: &u64| (hash.rotate_left(5) ^ bits).wrapping_mul(0x100000001b3);
        assert_eq!(bits.iter().fold(0, mix), hash, "{dtype}");
    }
    Ok(())
}

#[test]
fn a_linear_layer_without_inputs_has_a_zero_bias() -> Result<()> {
    let layer = Linear::new(0, 2, &mut Rng::new(0))?;
    assert_eq!(values(layer.bias().unwrap()), [0.0; 2]);
    Ok(())
}

#[test]
fn linear_uses_the_weights_it_is_given() -> Result<()> {
    let mut layer = Linear::new(2, 1, &mut Rng::new(0))?;
    assert_eq!((layer.in_features(), layer.out_features()), (2, 1));
    layer
        .weight_mut()
        .set(&tensor(&[2.0, 3.0], &[1, 2], DType::F32))?;
    layer
        .bias_mut()
        .unwrap()
        .set(&tensor(&[0.5], &[1], DType::F32))?;
    assert_close(
        &layer.predict(&tensor(&[1.0, 10.0], &[1, 2], DType::F32))?,
        &[32.5],
    );
    Ok(())
}

#[test]
fn layers_pass_on_their_geometry() -> Result<()> {
    let x = random(&[2, 4, 11, 12], DType::F32, 1);
    let builder = Conv2d::builder(4, 6, [3, 2])
        .stride([2, 1])
        .padding([1, 2])
        .dilation([1, 3]);
    let conv = builder.groups(2).build(&mut Rng::new(0))?;
    assert_eq!(
        (conv.in_channels(), conv.out_channels(), conv.kernel_size()),
        (4, 6, [3, 2])
    );
    let options = Conv2dOptions::new()
        .stride([2, 1])
        .padding([1, 2])
        .dilation([1, 3])
        .groups(2);
    let expected = conv2d_forward(&x, conv.weight(), conv.bias().map(|bias| &**bias), options)?;
    assert_eq!(expected.shape(), [2, 6, 6, 13]);
    assert_eq!(values(&conv.predict(&x)?), values(&expected));

    let pool = MaxPool2d::new([3, 2])
        .stride(3)
        .padding([1, 0])
        .dilation([1, 2])
        .ceil_mode(true);
    let options = MaxPool2dOptions::new([3, 2])
        .stride(3)
        .padding([1, 0])
        .dilation([1, 2])
        .ceil_mode(true);
    let x = x.narrow(3, 0, 10)?;
    assert_eq!(
        values(&pool.predict(&x)?),
        values(&max_pool2d_forward(&x, options)?.0)
    );

    assert_eq!(Flatten::new().predict(&x)?.shape(), [2, 440]);
    assert_eq!(
        Flatten::new().start_dim(-2).predict(&x)?.shape(),
        [2, 4, 110]
    );
    Ok(())
}

#[test]
fn plain_activations() -> Result<()> {
    for dtype in FLOATS {
        let x = tensor(&[f64::NAN, -1.0, 0.0, 2.0], &[2, 2], dtype).requires_grad()?;
        let grad_out = tensor(&[1.0, 3.0, 2.0, 4.0], &[2, 2], dtype).transpose(0, 1)?;

        let y = relu_forward(&x)?;
        assert_close(&y, &[f64::NAN, 0.0, 0.0, 2.0]);
        assert_close(&relu_backward(&y, &grad_out)?, &[1.0, 0.0, 0.0, 4.0]);
        assert!(y.sum_all()?.backward().is_err());

        let y = tanh_forward(&x)?;
        let expected = [f64::NAN, -1.0, 0.0, 2.0].map(f64::tanh);
        assert_close(&y, &expected);
        assert_close(&Tanh.predict(&x)?, &expected);
        let slopes = [0, 1, 2, 3].map(|i| (i + 1) as f64 * (1.0 - expected[i].powi(2)));
        assert_close(&tanh_backward(&y, &grad_out)?, &slopes);
        assert!(y.sum_all()?.backward().is_err());
    }
    Ok(())
}

#[test]
fn a_whole_stack_matches_finite_differences() -> Result<()> {
    let rng = &mut Rng::new(0);
    let model = Sequential::new()
        .then(
            Conv2d::builder(2, 3, 3)
                .padding(1)
                .dtype(DType::F64)
                .build(rng)?,
        )
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(Flatten::new())
        .then(Linear::builder(12, 5).dtype(DType::F64).build(rng)?)
        .then(Tanh);
    let x = random(&[2, 2, 4, 5], DType::F64, 1);
    check_gradient(&x, |x| {
        cross_entropy(&model.forward(x, &mut Mode::eval())?, &labels(&[4, 1]))
    });
    Ok(())
}

#[test]
fn signals_are_pooled_alike_with_and_without_a_graph() -> Result<()> {
    let mut x = random(&[2, 1, 4403], DType::F32, 1);
    x.set([1, 0, 7], f64::NAN)?;
    for (kernel, stride, padding) in [(4, 4, 0), (7, 3, 3), (2, 500, 1)] {
        let pool = MaxPool1d::new(kernel)
            .stride(stride)
            .padding(padding)
            .ceil_mode(true);
        let recorded = pool.forward(&x.clone().requires_grad()?, &mut Mode::eval())?;
        assert_close(&pool.predict(&x)?, &values(&recorded));
    }
    Ok(())
}
