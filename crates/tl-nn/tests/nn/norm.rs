//! The norm layers. Their functions are compared with PyTorch's in the `pytorch` tests.

use tl_nn::prelude::*;

use crate::support::*;

fn train(layer: &impl Layer, x: &Tensor) -> Result<Tensor> {
    layer.forward(x, &mut Mode::train(&mut Rng::new(0)))
}

fn statistics(norm: &BatchNorm1d) -> Vec<f64> {
    let mut all = Vec::new();
    norm.for_each_buffer(&mut |_, buffer| all.extend(values(&buffer.get())));
    all
}

#[test]
fn a_large_mean_costs_no_digits() -> Result<()> {
    let x = Tensor::arange(10_000, 10_004, 1, DType::F32)?;
    let expected = [-1.341635, -0.447212, 0.447212, 1.341635];
    assert_close(&LayerNorm::new([4])?.predict(&x)?, &expected);
    assert_close(&train(&BatchNorm1d::new(1)?, &x.unsqueeze(1)?)?, &expected);
    assert_close(
        &train(&BatchNorm1d::new(1)?, &x.reshape([2, 1, 2])?)?,
        &expected,
    );
    Ok(())
}

#[test]
fn layer_norm_stays_in_the_graph() -> Result<()> {
    let x = tensor(&[1.0, 2.0, 4.0], &[3], DType::F32).requires_grad()?;
    let grads = train(&LayerNorm::new([3])?, &x)?.slice(0)?.backward()?;
    assert_close(grads.get(&x).unwrap(), &[0.229082, -0.343620, 0.114538]);
    Ok(())
}

#[test]
fn training_updates_the_running_statistics_and_evaluation_uses_them() -> Result<()> {
    let (norm, x) = (
        BatchNorm1d::new(1)?,
        tensor(&[1.0, 3.0], &[2, 1], DType::F32),
    );
    let untouched = norm.clone();
    assert_close(&train(&norm, &x)?, &[-0.999995, 0.999995]);
    assert_close(
        &norm.predict(&x)?,
        &[0.8, 2.8].map(|x| x / 1.10001f64.sqrt()),
    );
    // One value has no variance, and the refusal changes nothing.
    assert!(train(&norm, &x.slice(..1)?).is_err());
    assert_within(&statistics(&norm), &[0.2, 1.1, 1.0], 1e-6);
    assert_eq!(statistics(&untouched), [0.0, 1.0, 0.0]);

    let even = BatchNorm1d::builder(1)
        .momentum(None)
        .dtype(DType::BF16)
        .build()?;
    for batch in [&x, &(&x * 3)] {
        drop(train(&even, &batch.to_dtype(DType::BF16)?)?);
    }
    assert_eq!(statistics(&even), [4.0, 10.0, 2.0]);
    let forgetful = BatchNorm1d::builder(1).track_running_stats(false).build()?;
    assert_close(&forgetful.predict(&x)?, &[-0.999995, 0.999995]);
    Ok(())
}

#[test]
fn names_are_pytorchs() -> Result<()> {
    let model = Sequential::new()
        .then(BatchNorm2d::new(2)?)
        .then(
            BatchNorm1d::builder(2)
                .affine(false)
                .track_running_stats(false)
                .build()?,
        )
        .then(LayerNorm::builder([2, 3]).bias(false).build()?)
        .then(LayerNorm::builder([2]).elementwise_affine(false).build()?);
    let names = [
        "0.weight",
        "0.bias",
        "0.running_mean",
        "0.running_var",
        "0.num_batches_tracked",
        "2.weight",
    ];
    assert!(model.state_dict().names().eq(names));
    Ok(())
}

#[test]
fn running_statistics_keep_no_graph_alive() -> Result<()> {
    let (pool, rng) = (Pool::new(), &mut Rng::new(0));
    pool.scope(|| {
        let mut model = Sequential::new()
            .then(Linear::new(3, 4, rng)?)
            .then(BatchNorm1d::new(4)?);
        let (x, mut optimizer, mut live) =
            (random(&[8, 3], DType::F32, 1), Adam::new(0.01), Vec::new());
        for _ in 0..1000 {
            let grads = train(&model, &x)?.sin()?.sum(..)?.backward()?;
            optimizer.step(&mut model, &grads)?;
            live.push(pool.stats().live_bytes());
        }
        assert!(live[2..].iter().all(|&bytes| bytes == live[2]));
        Ok(())
    })
}

#[test]
fn batch_norm_loads_the_counts_that_pytorch_takes() -> Result<()> {
    const COUNT: &str = "num_batches_tracked";
    let mut norm = BatchNorm2d::new(2)?;
    let mut load = |count: Option<Tensor>, leave_out: &str| {
        let mut state = StateDict::new();
        for (name, tensor) in BatchNorm2d::new(2)?.state_dict().iter() {
            if ![COUNT, leave_out].contains(&name) {
                state.insert(name, tensor.clone());
            }
        }
        if let Some(count) = count {
            state.insert(COUNT, count);
        }
        norm.load_state_dict(&state)?;
        norm.state_dict().get(COUNT).unwrap().item::<i64>()
    };
    assert_eq!(load(Some(Tensor::full([], 5, DType::F16)?), "")?, 5);
    assert_eq!(load(Some(Tensor::full([1], 7, DType::I32)?), "")?, 7);
    assert_eq!(load(None, "")?, 7);
    assert!(load(Some(Tensor::full([], 0.5, DType::F32)?), "").is_err());
    assert!(load(None, "running_mean").is_err());
    Ok(())
}
