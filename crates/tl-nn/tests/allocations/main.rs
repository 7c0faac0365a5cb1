//! After warm-up, a training step makes no heap allocation on any thread.
//!
//! The counter is global, so this binary holds one test and nothing runs beside it.

mod counting;
#[allow(dead_code)]
#[path = "../pytorch/inputs.rs"]
mod inputs;
mod runner;
#[path = "../pytorch/table.rs"]
mod table;

use std::sync::atomic::Ordering;

use counting::ALLOCATIONS;
use tl_nn::prelude::*;
use tl_nn::{CustomOptimizer, OptimizerRule, StepContext};

const BATCH: usize = 64;
const SIDE: usize = 20;

/// Grows with every heap call, and with the pool, whose chunks bypass the heap.
fn taken() -> usize {
    ALLOCATIONS.load(Ordering::Relaxed) + Pool::current().stats().reserved_bytes()
}

struct HandWritten {
    convs: Vec<Conv2d>,
    head: Linear,
}
impl_module!(HandWritten { convs, head });

impl Layer for HandWritten {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        let mut x = x.clone();
        for conv in &self.convs {
            x = max_pool2d(&conv.forward(&x, mode)?.relu()?, MaxPool2dOptions::new(2))?;
        }
        self.head.forward(&x.flatten(1)?, mode)
    }
}

fn models(dtype: DType, rng: &mut Rng) -> Result<[(&'static str, Box<dyn Layer>); 3]> {
    let mut linear = |from, to| Linear::builder(from, to).dtype(dtype).build(rng);
    let mlp = Sequential::new()
        .then(Flatten::new())
        .then(linear(SIDE * SIDE, 256)?)
        .then(Relu)
        .then(linear(256, 32)?)
        .then(Tanh)
        .then(linear(32, 10)?);
    let head = linear(16 * 4 * 4, 10)?;
    let first = Conv2d::builder(1, 6, 5)
        .padding(2)
        .dtype(dtype)
        .build(rng)?;
    let second = Conv2d::builder(6, 16, 3).dtype(dtype).build(rng)?;
    let stack = Sequential::new()
        .then(first.clone())
        .then(Relu)
        .then(MaxPool2d::new(2))
        .then(second.clone())
        .then(MaxPool2d::new(2))
        .then(Relu)
        .then(Flatten::new())
        .then(head.clone());
    let by_hand = HandWritten {
        convs: vec![first, second],
        head,
    };
    Ok([
        ("mlp", Box::new(mlp)),
        ("conv stack", Box::new(stack)),
        ("conv by hand", Box::new(by_hand)),
    ])
}

/// Descends along a moving average of the gradient.
#[derive(Debug)]
struct Averaged;

impl OptimizerRule for Averaged {
    const NAME: &str = "Averaged";
    const MOMENTS: &[&str] = &["mean"];

    fn update(
        &self,
        param: &Tensor,
        grad: &Tensor,
        mean: &mut [Tensor],
        step: &StepContext,
    ) -> Result<Tensor> {
        mean[0] = (&mean[0] + grad) * 0.5;
        Ok(param - &mean[0] * step.lr())
    }
}

fn check_steps(dtype: DType, setting: &str) -> Result<()> {
    let rng = &mut Rng::new(0);
    let x = Tensor::rand([BATCH, 1, SIDE, SIDE], dtype, rng)?;
    let labels = Tensor::from_slice(&[3u8; BATCH], [BATCH])?;
    let anchors = Tensor::zeros([BATCH, 10], dtype)?;
    let schedule = OneCycle::new(0.01, 6)?;
    let biases = ParamGroup::matching(|name, _| name.ends_with("bias")).lr_scale(0.5);
    let loader = DataLoader::new([&x, &labels], BATCH)?.shuffle(true);
    for (name, mut model) in models(dtype, rng)? {
        let optimizers: [&mut dyn Optimizer; 4] = [
            &mut Sgd::new(0.0),
            &mut Sgd::new(0.0).momentum(0.9),
            &mut AdamW::new(0.0).group(biases.clone()),
            &mut CustomOptimizer::new(Averaged, 0.0).group(biases.clone()),
        ];
        for optimizer in optimizers {
            let mut allocations_in = |steps: std::ops::Range<usize>| -> Result<usize> {
                let before = taken();
                for step in steps {
                    let [x, labels] = loader.epoch(rng)?.next().unwrap()?;
                    let logits = model.forward(&x, &mut Mode::train(rng))?;
                    let loss = cross_entropy(&logits, &labels)? + mse_loss(&logits, &anchors)?;
                    optimizer.set_lr(schedule.lr(step));
                    optimizer.step(&mut model, &loss.backward()?)?;
                    assert!(
                        loss.detach()
                            .to_dtype(DType::F64)?
                            .item::<f64>()?
                            .is_finite()
                    );
                    assert_eq!(model.predict(&x)?.argmax(-1)?.shape(), [BATCH]);
                }
                Ok(taken() - before)
            };
            // The optimizer's first step allocates, which shows that the counter counts.
            assert!(allocations_in(0..3)? > 0);
            assert_eq!(
                allocations_in(3..6)?,
                0,
                "{name}, {dtype}, {setting}, {optimizer:?}"
            );
        }
    }
    Ok(())
}

/// Kernels skip zeros where there are enough, which may start or stop at any step.
fn check_change_of_zeros() -> Result<()> {
    let rng = &mut Rng::new(0);
    let model = Sequential::new()
        .then(Conv2d::builder(48, 96, 3).padding(1).build(rng)?)
        .then(Flatten::new())
        .then(Linear::new(96 * 36, 200, rng)?);
    let shape = [40, 48, 6, 6];
    let mut draw = |shape: &[usize]| -> Result<[Tensor; 2]> {
        Ok([
            Tensor::rand(shape, DType::F32, rng)?,
            Tensor::zeros(shape, DType::F32)?,
        ])
    };
    let (inputs, upstreams) = (draw(&shape)?, draw(&[40, 200])?);
    for warm in [0, 1] {
        let pool = Pool::new();
        let step = |which: usize| -> Result<_> {
            let output =
                model.forward(&inputs[which].detach().requires_grad()?, &mut Mode::eval())?;
            drop(output.backward_with(&upstreams[which])?);
            Ok((taken(), pool.stats().peak_bytes()))
        };
        pool.scope(|| -> Result<()> {
            step(warm)?;
            assert_eq!(step(warm)?, step(1 - warm)?);
            Ok(())
        })?;
    }
    Ok(())
}

/// With dropout and both kinds of mask.
fn check_transformer() -> Result<()> {
    let rng = &mut Rng::new(0);
    let layer = TransformerDecoderLayer::builder(16, 2)
        .dim_feedforward(8)
        .build(rng)?;
    let (x, padding) = (
        Tensor::rand([70, 3, 16], DType::F32, rng)?,
        Tensor::zeros([3, 70], DType::Bool)?,
    );
    let masks = AttentionMasks::new();
    let mut step = || -> Result<usize> {
        let (before, mode) = (taken(), &mut Mode::train(rng));
        let output = layer.forward_with(
            &x,
            &x,
            masks.is_causal(true),
            masks.key_padding_mask(&padding),
            mode,
        )?;
        drop(output.sum_all()?.backward()?);
        Ok(taken() - before)
    };
    step()?;
    step()?;
    assert_eq!(step()?, 0);
    Ok(())
}

/// Forward and backward of each line of the table that is compared with PyTorch.
fn check_every_op(threads: usize) -> Result<()> {
    let (cases, mut rng) = (inputs::Cases::committed(), Rng::new(0));
    let (name, dtype) = if threads == 1 {
        ("wide", DType::BF16)
    } else {
        ("large", DType::F32)
    };
    let sizes = cases
        .tested
        .iter()
        .find(|sizes| sizes.name == name)
        .unwrap();
    for (op, (name, run)) in cases.ops.iter().zip(table::OPS) {
        let inputs = op.inputs(sizes, dtype)?;
        let mut step = || -> Result<usize> {
            let before = taken();
            let output = run(&inputs, &mut Mode::train(&mut rng))?;
            if output.tracks_grad() {
                drop(output.backward_with(&output.detach())?);
            }
            Ok(taken() - before)
        };
        step()?;
        step()?;
        assert_eq!(step()?, 0, "{name} on {threads} threads");
    }
    Ok(())
}

#[test]
fn a_warm_step_never_allocates() -> Result<()> {
    tl_par::internal::assume_cores(3);
    for threads in [1, 3] {
        set_num_threads(threads);
        check_change_of_zeros()?;
        check_transformer()?;
        check_every_op(threads)?;
        for dtype in [DType::F32, DType::F64] {
            check_steps(dtype, &format!("{threads} threads, default pool"))?;
            let setting = format!("{threads} threads, in a scope");
            Pool::with_limit(256 << 20).scope(|| check_steps(dtype, &setting))?;
        }
    }
    runner::check()
}
