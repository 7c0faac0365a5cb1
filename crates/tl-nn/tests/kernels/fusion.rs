//! Merged layers against the same layers kept apart.

use tl_nn::prelude::*;

use crate::conv::Case;
use crate::pool::{HALVING, random_geometry};
use crate::reference::Geometry;
use crate::support::{
    Draw, assert_close, check_gradients, each_kernel, leaf, values, with_dirty_memory,
};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Relu,
    Pool(Geometry),
}

/// With `apart`, an identity after every op hides from the next one what made its input.
fn by_hand(conv: &Conv2d, steps: &[Step], x: &Tensor, apart: bool) -> Result<Tensor> {
    let start = conv2d(
        x,
        conv.weight(),
        conv.bias().map(|bias| &**bias),
        conv.options(),
    )?;
    steps.iter().try_fold(start, |x, step| {
        let x = if apart { x * 1.0 } else { x };
        match step {
            Step::Relu => x.relu(),
            Step::Pool(geometry) => max_pool2d(&x, geometry.pool()),
        }
    })
}

fn sequential(conv: &Conv2d, steps: &[Step]) -> Sequential {
    steps.iter().fold(
        Sequential::new().then(conv.clone()),
        |model, step| match step {
            Step::Relu => model.then(Relu),
            Step::Pool(g) => model.then(
                MaxPool2d::new(g.kernel)
                    .stride(g.stride)
                    .padding(g.padding)
                    .dilation(g.dilation),
            ),
        },
    )
}

/// False if the shapes are refused, as they must be by both forms or neither.
pub fn check(case: &Case, steps: &[Step], draw: &mut Draw) -> Result<bool> {
    let ([inputs, outputs], g) = (case.channels.map(|size| size * case.groups), case.geometry);
    let builder = Conv2d::builder(inputs, outputs, g.kernel)
        .stride(g.stride)
        .padding(g.padding)
        .dilation(g.dilation);
    let conv = builder
        .groups(case.groups)
        .dtype(draw.dtype)
        .build(&mut Rng::new(1))?;
    let model = sequential(&conv, steps);
    let conv = model.get::<Conv2d>("0").unwrap();
    let [x, ..] = case.leaves(draw);
    let merged = model.forward(&x, &mut Mode::eval());
    let Ok(apart) = by_hand(conv, steps, &x, true) else {
        assert!(merged.is_err(), "{case:?} {steps:?}");
        return Ok(false);
    };

    let what = format!("{case:?} {steps:?}");
    assert_eq!(values(&model.predict(&x)?), values(&apart), "{what}");
    let upstream = draw.view(apart.shape());
    let expected = apart.backward_with(&upstream)?;
    for output in [merged?, by_hand(conv, steps, &x, false)?] {
        assert_eq!(values(&output), values(&apart), "{what}");
        let grads = output.backward_with(&upstream)?;
        for leaf in [&x, &**conv.weight(), &**conv.bias().unwrap()] {
            let what = format!("gradient {:?} of {what}", leaf.shape());
            assert_close(
                grads.get(leaf).unwrap(),
                &values(expected.get(leaf).unwrap()),
                &what,
            );
        }
    }
    Ok(true)
}

#[test]
fn convolution_relu_and_pooling_merge_in_any_order() {
    each_kernel(|draw| {
        with_dirty_memory(|| {
            let mut compared = 0;
            for _ in 0..200 {
                let (case, pool) = (Case::random(draw), Step::Pool(random_geometry(draw)));
                let orders = [
                    &[Step::Relu][..],
                    &[pool],
                    &[Step::Relu, pool],
                    &[pool, Step::Relu],
                ];
                compared += usize::from(check(&case, draw.pick(&orders), draw).unwrap());
            }
            assert!(compared >= 120, "only {compared} cases were accepted");
        });
    });
}

#[test]
fn merged_layers_agree_when_cut_into_pieces() {
    let overlapping = Geometry {
        kernel: [3; 2],
        padding: [1; 2],
        ..HALVING
    };
    each_kernel(|draw| {
        for case in Case::large() {
            for pool in [HALVING, overlapping] {
                let steps = [Step::Relu, Step::Pool(pool)];
                assert!(with_dirty_memory(|| check(&case, &steps, draw)).unwrap());
            }
        }
    });
}

/// The most memory that `f` holds at once, in units of `len` f32 values.
fn peak(len: usize, f: impl FnOnce() -> Result<Tensor>) -> f64 {
    set_num_threads(1);
    let pool = Pool::new();
    drop(pool.scope(f).unwrap());
    pool.stats().peak_bytes() as f64 / (4 * len) as f64
}

/// Fusion changes no result, but it shows in the tensors that are never stored.
#[test]
fn fused_layers_store_nothing_in_between() -> Result<()> {
    let rng = &mut Rng::new(0);
    let (conv, x) = (
        Conv2d::new(1, 32, 3, rng)?,
        Tensor::rand([16, 1, 34, 34], DType::F32, rng)?,
    );
    let (len, pool) = (16 * 32 * 32 * 32, Step::Pool(HALVING));
    let relu_alone = sequential(&conv, &[Step::Relu]);
    assert!(peak(len, || relu_alone.predict(&x)) < 1.5);
    assert!(peak(len, || by_hand(&conv, &[Step::Relu], &x, false)) >= 2.0);
    for steps in [&[pool][..], &[Step::Relu, pool], &[pool, Step::Relu]] {
        let model = sequential(&conv, steps);
        assert!(peak(len, || model.predict(&x)) < 0.45, "{steps:?}");
        assert!(
            peak(len, || by_hand(&conv, steps, &x, false)) > 1.0,
            "{steps:?}"
        );

        // The gradient of the convolution's output isn't stored either, even for a `forward` by hand.
        let backward_peak = |output: Tensor| {
            let upstream = output.detach();
            peak(len, || {
                output.backward_with(&upstream).map(|_| upstream.clone())
            })
        };
        assert!(
            backward_peak(model.forward(&x, &mut Mode::eval())?) < 0.5,
            "{steps:?}"
        );
        assert!(
            backward_peak(by_hand(&conv, steps, &x, false)?) < 0.5,
            "{steps:?}"
        );
        assert!(
            backward_peak(by_hand(&conv, steps, &x, true)?) > 1.0,
            "{steps:?}"
        );
    }

    let (linear, x) = (
        Linear::new(4, 512, rng)?,
        Tensor::rand([1024, 4], DType::F32, rng)?,
    );
    let model = Sequential::new().then(linear.clone()).then(Relu);
    assert!(peak(1024 * 512, || model.predict(&x)) < 1.5);
    assert!(peak(1024 * 512, || linear.predict(&x)?.relu()) >= 2.0);
    Ok(())
}

#[test]
fn a_bypassed_result_still_gets_its_own_gradient() {
    let mut draw = Draw::new(DType::F64);
    let inputs = [&[2, 3, 6, 6][..], &[4, 3, 3, 3], &[4]].map(|shape| draw.dense(shape));
    check_gradients(&inputs, |t| {
        let raw = conv2d(&t[0], &t[1], Some(&t[2]), Conv2dOptions::new())?;
        let active = raw.relu()?;
        Ok(max_pool2d(&active, MaxPool2dOptions::new(2))? + active.mean_all()? * raw.mean_all()?)
    });
}

#[test]
fn linear_and_relu_merge() {
    each_kernel(|draw| {
        for [rows, inputs, outputs] in [[1, 40, 9], [5, 3, 21], [16, 300, 70], [70, 300, 3]] {
            let layer = Linear::builder(inputs, outputs)
                .dtype(draw.dtype)
                .build(&mut Rng::new(1))
                .unwrap();
            let model = Sequential::new().then(layer.clone()).then(Relu);
            let (x, upstream) = (
                leaf(&draw.view(&[rows, inputs])),
                draw.view(&[rows, outputs]),
            );
            let merged = model.forward(&x, &mut Mode::eval()).unwrap();
            let apart = layer
                .forward(&x, &mut Mode::eval())
                .unwrap()
                .relu()
                .unwrap();
            assert_eq!(values(&merged), values(&apart));
            let grad =
                |output: Tensor| values(output.backward_with(&upstream).unwrap().get(&x).unwrap());
            assert_eq!(grad(merged), grad(apart));
        }
    });
}

#[test]
fn a_merged_relu_keeps_nan() {
    each_kernel(|draw| {
        let (dtype, rng) = (draw.dtype, &mut Rng::new(0));
        let conv = Sequential::new()
            .then(Conv2d::builder(1, 3, 1).dtype(dtype).build(rng).unwrap())
            .then(Relu);
        let dense = Sequential::new()
            .then(Linear::builder(2, 20).dtype(dtype).build(rng).unwrap())
            .then(Relu);
        for model in [conv.clone(), conv.then(MaxPool2d::new(2)), dense] {
            let output = model
                .predict(&Tensor::full([1, 1, 2, 2], f64::NAN, dtype).unwrap())
                .unwrap();
            assert!(
                values(&output).iter().all(|value| value.is_nan()),
                "{model:?}"
            );
        }
    });
}
