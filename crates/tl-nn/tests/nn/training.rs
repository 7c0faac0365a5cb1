use tl_nn::prelude::*;

use crate::support::*;

/// The losses and final weights of a few steps, on sizes at which every part is threaded.
fn train(dtype: DType, optimizer: &mut dyn Optimizer) -> Result<Vec<u64>> {
    let rng = &mut Rng::new(0);
    let mut model = Sequential::new()
        .then(Conv2d::builder(3, 34, 1).dtype(dtype).build(rng)?)
        .then(Relu)
        // Wide enough to skip the zeros that ReLU leaves.
        .then(
            Conv2d::builder(34, 70, 3)
                .stride(2)
                .padding(1)
                .dtype(dtype)
                .build(rng)?,
        )
        .then(Relu)
        .then(Conv2d::builder(70, 10, 2).dtype(dtype).build(rng)?)
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(
            Conv2d::builder(10, 17, 3)
                .padding(1)
                .dtype(dtype)
                .build(rng)?,
        )
        .then(Tanh)
        .then(Flatten::new())
        .then(Linear::builder(17 * 9, 301).dtype(dtype).build(rng)?)
        .then(Relu)
        .then(Linear::builder(301, 1501).dtype(dtype).build(rng)?);
    let x = random(&[101, 3, 14, 14], dtype, 1);
    let targets = labels(&(0..101).map(|i| i * 13).collect::<Vec<_>>());
    let anchors = random(&[101, 1501], dtype, 2);
    let options = CrossEntropyOptions::new().label_smoothing(0.1);
    let mut losses = Vec::new();
    for _ in 0..3 {
        let logits = model.forward(&x, &mut Mode::train(rng))?;
        let loss = cross_entropy_with(&logits, &targets, &options)? + mse_loss(&logits, &anchors)?;
        optimizer.step(&mut model, &loss.backward()?)?;
        losses.push(values(&loss)[0]);
    }
    assert!(losses[2] < losses[0], "{losses:?}");
    Ok(losses
        .into_iter()
        .map(f64::to_bits)
        .chain(weights(&model))
        .collect())
}

// The only test here that sets the thread count, which is global.
#[test]
fn results_are_bit_identical_at_any_thread_count() -> Result<()> {
    tl_par::internal::assume_cores(16);
    for dtype in FLOATS {
        let run = |threads| -> Result<_> {
            set_num_threads(threads);
            let few_classes =
                softmax_cross_entropy(&random(&[9001, 10], dtype, 3), &labels(&[7; 9001]))?;
            Ok((
                train(dtype, &mut Sgd::new(0.05).momentum(0.9))?,
                train(dtype, &mut AdamW::new(0.001))?,
                [values(&few_classes.0), values(&few_classes.1)],
            ))
        };
        let alone = run(1)?;
        for threads in [2, 3, 7, 16] {
            assert!(
                run(threads)? == alone,
                "{dtype} differs at {threads} threads"
            );
        }
    }
    Ok(())
}

#[test]
fn a_pool_that_runs_out_anywhere_in_a_step_leaves_the_weights() -> Result<()> {
    let rng = &mut Rng::new(0);
    let initial = Sequential::new()
        .then(Linear::new(300, 200, rng)?)
        .then(Relu)
        .then(Linear::new(200, 4, rng)?);
    let (x, targets) = (random(&[128, 300], DType::F32, 1), labels(&[1; 128]));
    let step = |model: &mut Sequential| {
        let loss = cross_entropy(&model.forward(&x, &mut Mode::eval())?, &targets)?;
        Adam::new(0.01).step(model, &loss.backward()?)
    };
    let mut expected = initial.clone();
    step(&mut expected)?;

    let mut model = initial.clone();
    let mut limit = 0;
    while let Err(error) = Pool::with_limit(limit).scope(|| step(&mut model)) {
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert!(
            weights(&model) == weights(&initial),
            "changed under a limit of {limit}"
        );
        limit += 32 << 10;
        assert!(limit < 64 << 20);
    }
    assert!(limit > 0 && weights(&model) == weights(&expected));
    Ok(())
}

#[test]
fn forward_passes_without_backward_keep_no_memory() -> Result<()> {
    let rng = &mut Rng::new(0);
    let model = Sequential::new().then(Linear::new(4, 3, rng)?).then(Tanh);
    let (x, targets) = (random(&[2, 4], DType::F32, 1), labels(&[0, 2]));
    let pool = Pool::new();
    for _ in 0..10_000 {
        let loss =
            pool.scope(|| cross_entropy(&model.forward(&x, &mut Mode::train(rng))?, &targets))?;
        assert!(loss.tracks_grad());
    }
    assert!(pool.stats().peak_bytes() > 0);
    assert_eq!(pool.stats().live_bytes(), 0);
    Ok(())
}
