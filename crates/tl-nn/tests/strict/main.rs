//! Strict numerics. The setting is global, so these tests have a process of their own.

use tl_nn::prelude::*;

fn bits(x: &Tensor) -> Result<Vec<u32>> {
    Ok(x.to_vec::<f32>()?.into_iter().map(f32::to_bits).collect())
}

fn is_all_nan(x: &Tensor) -> bool {
    x.to_vec::<f32>().unwrap().iter().all(|x| x.is_nan())
}

#[test]
fn zero_times_infinity_is_nan() -> Result<()> {
    set_strict_numerics(true);
    let full =
        |shape: &[usize], value: f32| Tensor::full(shape, value, DType::F32)?.requires_grad();
    type Op = fn(&Tensor, &Tensor) -> Result<Tensor>;
    let convolve: Op = |x, w| conv2d(x, w, None, Conv2dOptions::new());
    let cases: [(&[usize], &[usize], Op); 3] = [
        (&[140, 192], &[192, 192], |x, w| linear(x, w, None)),
        (&[5, 64, 7, 7], &[96, 64, 3, 3], convolve),
        (&[5, 64, 8, 8], &[96, 64, 3, 3], |x, w| {
            max_pool2d(
                &conv2d(x, w, None, Conv2dOptions::new())?,
                MaxPool2dOptions::new(2),
            )
        }),
    ];
    for (input, weight, op) in cases {
        let (x, w) = (full(input, f32::INFINITY)?, full(weight, f32::INFINITY)?);
        let output = op(&full(input, 0.0)?, &w)?;
        let grads = op(&x, &w)?.backward_with(&output.zeros_like()?)?;
        assert!(
            is_all_nan(&output)
                && is_all_nan(grads.get(&x).unwrap())
                && is_all_nan(grads.get(&w).unwrap())
        );
    }
    Ok(())
}

#[test]
fn a_result_does_not_depend_on_the_rest_of_the_batch() -> Result<()> {
    set_strict_numerics(true);
    let rng = &mut Rng::new(0);
    let model = Sequential::new()
        .then(Conv2d::new(3, 64, 3, rng)?)
        .then(Relu)
        .then(Conv2d::new(64, 96, 3, rng)?)
        .then(MaxPool2d::new(2))
        .then(Relu)
        .then(Flatten::default())
        .then(Linear::new(96 * 49, 33, rng)?)
        .then(Gelu)
        .then(LayerNorm::new([33])?)
        .then(Linear::new(33, 10, rng)?)
        .then(Softmax::default());
    let x = Tensor::randn([70, 3, 18, 18], DType::F32, rng)?;
    let among_zeros = x.narrow(0, 0, 1)?.pad([0, 0, 0, 0, 0, 0, 0, 69])?;
    let alone = bits(&model.predict(&x.narrow(0, 0, 1)?)?)?;
    for batch in [x.narrow(0, 0, 3)?, x.narrow(0, 0, 17)?, x, among_zeros] {
        assert_eq!(bits(&model.predict(&batch)?.narrow(0, 0, 1)?)?, alone);
    }
    Ok(())
}
