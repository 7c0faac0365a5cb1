//! Parameter groups, warm-up, and optimizers with a rule of the user's.

use tl_nn::prelude::*;
use tl_nn::{CustomOptimizer, OptimizerRule, StepContext};

use crate::support::*;

#[derive(Debug)]
struct Adagrad;

impl OptimizerRule for Adagrad {
    const NAME: &str = "Adagrad";
    const MOMENTS: &[&str] = &["sum"];

    fn update(
        &self,
        p: &Tensor,
        grad: &Tensor,
        sum: &mut [Tensor],
        step: &StepContext,
    ) -> Result<Tensor> {
        let grad = grad + p * step.weight_decay();
        sum[0] = grad.mul_add(&grad, &sum[0])?;
        Ok(p - grad / (sum[0].sqrt()? + 1e-10) * step.lr())
    }
}

/// Two layers' weights and biases. The first layer's name begins the second's.
struct Net {
    body: [Param; 2],
    body2: [Param; 2],
}
impl_module!(Net { body, body2 });

impl Net {
    fn new(dtype: DType) -> Self {
        let layer = |weight, bias| {
            [
                tensor(&[weight], &[1, 1], dtype),
                tensor(&[bias], &[1], dtype),
            ]
            .map(|x| Param::new(x).unwrap())
        };
        Self {
            body: layer(1.0, -2.0),
            body2: layer(0.5, 3.0),
        }
    }

    fn params(&self) -> impl Iterator<Item = &Param> {
        self.body.iter().chain(&self.body2)
    }

    fn values(&self) -> Vec<f64> {
        self.params().flat_map(|param| values(param)).collect()
    }

    fn train(
        &mut self,
        optimizer: &mut dyn Optimizer,
        steps: std::ops::Range<usize>,
    ) -> Result<()> {
        let schedule = Warmup::new(3, CosineAnnealing::new(0.1, 7, 0.0)?);
        for step in steps {
            let mut grads = Gradients::new();
            for param in self.params() {
                grads.accumulate(gradients(param, param))?;
            }
            optimizer.set_lr(schedule.lr(step));
            optimizer.step(self, &grads)?;
        }
        Ok(())
    }
}

fn slow() -> ParamGroup {
    ParamGroup::named("body").lr_scale(0.25)
}

fn undecayed() -> ParamGroup {
    ParamGroup::matching(|_, param| param.ndim() < 2).weight_decay(0.0)
}

/// Optimizers with both groups, and where PyTorch's take the net in ten steps.
#[rustfmt::skip]
fn grouped() -> [(Box<dyn Optimizer>, [f64; 4]); 4] {
    [
        (Box::new(Sgd::new(0.0).momentum(0.9).weight_decay(0.1).group(slow()).group(undecayed())),
         [0.10230621765401791, -0.27194163883989525, -0.3750175958240876, -2.251600063211412]),
        (Box::new(AdamW::new(0.0).group(undecayed()).group(slow()).weight_decay(0.1)),
         [0.8503274409591964, -1.8627877954019727, -0.015483632263911766, 2.4534081042078872]),
        (Box::new(RmsProp::new(0.0).weight_decay(0.1).group(slow().lr_scale(9.0)).group(slow()).group(undecayed())),
         [0.4315991386397516, -1.3673023900592343, -5.342959742992962e-05, 0.9053198958770131]),
        (Box::new(CustomOptimizer::new(Adagrad, 0.0).weight_decay(0.1).group(slow()).group(undecayed())),
         [0.9325935350457578, -1.9320440747578838, 0.26399670787855944, 2.731855963660328]),
    ]
}

#[test]
fn groups_under_a_warm_up_are_pytorchs() -> Result<()> {
    for (dtype, tolerance) in [(DType::F64, 1e-13), (DType::F32, 2e-6), (DType::F16, 3e-3)] {
        for (mut optimizer, expected) in grouped() {
            let mut net = Net::new(dtype);
            net.train(&mut *optimizer, 0..10)?;
            assert_within(&net.values(), &expected, tolerance);
        }
    }
    Ok(())
}

fn blank() -> [Box<dyn Optimizer>; 4] {
    [
        Box::new(Sgd::new(0.0)),
        Box::new(AdamW::new(0.0).group(ParamGroup::named("body2").lr_scale(7.0))),
        Box::new(RmsProp::new(0.0)),
        Box::new(CustomOptimizer::new(Adagrad, 0.0)),
    ]
}

#[test]
fn groups_are_saved_even_before_the_first_step() -> Result<()> {
    for pause in [0, 4] {
        for ((mut first, expected), mut second) in grouped().into_iter().zip(blank()) {
            let (mut net, mut resumed) = (Net::new(DType::F64), Net::new(DType::F64));
            net.train(&mut *first, 0..pause)?;
            let saved = StateDict::from_bytes(&first.state_dict(&net)?.to_bytes()?)?;
            resumed.load_state_dict(&net.state_dict())?;
            second.load_state_dict(&resumed, &saved)?;
            assert_eq!(
                second.state_dict(&resumed)?.to_bytes()?,
                first.state_dict(&net)?.to_bytes()?
            );
            resumed.train(&mut *second, pause..10)?;
            assert_within(&resumed.values(), &expected, 1e-13);
        }
    }
    Ok(())
}

/// The fixture holds the net and its `AdamW` after four steps.
#[test]
fn version_2_still_opens() -> Result<()> {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/checkpoint-2.safetensors"
    );
    let (saved, mut net, mut optimizer) = (
        StateDict::load(path)?,
        Net::new(DType::F64),
        AdamW::new(0.0),
    );
    net.load_state_dict(&saved.strip_prefix("model."))?;
    optimizer.load_state_dict(&net, &saved.strip_prefix("optimizer."))?;
    net.train(&mut optimizer, 4..10)?;
    assert_within(&net.values(), &grouped()[1].1, 1e-13);
    Ok(())
}

#[test]
fn a_state_without_groups_is_version_1_and_leaves_the_optimizers_own() -> Result<()> {
    let mut net = Net::new(DType::F64);
    let plain = Sgd::new(0.0)
        .momentum(0.9)
        .weight_decay(0.1)
        .state_dict(&net)?;
    assert_eq!(plain.get("format_version").unwrap().item::<i64>()?, 1);
    let other = Sgd::new(0.0).group(slow().lr_scale(3.0)).state_dict(&net)?;
    let mut optimizer = Sgd::new(0.0).group(slow()).group(undecayed());
    optimizer.load_state_dict(&net, &other)?;
    optimizer.load_state_dict(&net, &plain)?;
    net.train(&mut optimizer, 0..10)?;
    assert_within(&net.values(), &grouped()[0].1, 1e-13);
    Ok(())
}

#[test]
fn a_group_can_be_added_between_steps() -> Result<()> {
    let (mut net, mut optimizer) = (Net::new(DType::F64), Sgd::new(0.0).group(slow()));
    net.train(&mut optimizer, 0..1)?;
    let before = net.values();
    net.train(
        &mut optimizer.group(ParamGroup::named("body2.1").lr_scale(0.0)),
        1..2,
    )?;
    let moved: Vec<_> = before
        .iter()
        .zip(net.values())
        .map(|(&a, b)| a != b)
        .collect();
    assert_eq!(moved, [true, true, true, false]);
    Ok(())
}

/// Goes wrong at the first bias, in the way of that number.
#[derive(Debug)]
struct Faulty<const FAULT: u8>;

impl<const FAULT: u8> OptimizerRule for Faulty<FAULT> {
    const NAME: &str = "Faulty";
    const MOMENTS: &[&str] = match FAULT {
        0 => &["a", "b", "c", "d"],
        1 => &["step"],
        _ => &["a"],
    };

    fn update(
        &self,
        p: &Tensor,
        _: &Tensor,
        moments: &mut [Tensor],
        _: &StepContext,
    ) -> Result<Tensor> {
        if FAULT == 2 && p.ndim() == 1 {
            moments[0] = p.to_dtype(DType::F32)?;
        }
        (p + 1).reshape([1, 1])
    }
}

#[test]
fn a_refused_step_changes_nothing() -> Result<()> {
    let mut net = Net::new(DType::F64);
    let optimizers: [&mut dyn Optimizer; 6] = [
        &mut Adam::new(0.0).group(ParamGroup::named("bod")),
        &mut Adam::new(0.0).group(slow().lr_scale(f64::NAN)),
        &mut Sgd::new(0.0).group(undecayed().weight_decay(-1.0)),
        &mut CustomOptimizer::new(Faulty::<0>, 0.0),
        &mut CustomOptimizer::new(Faulty::<1>, 0.0),
        &mut CustomOptimizer::new(Faulty::<2>, 0.0),
    ];
    let mut errors = optimizers
        .map(|optimizer| net.train(optimizer, 0..1).unwrap_err().to_string())
        .to_vec();
    assert_eq!(net.values(), Net::new(DType::F64).values());

    let mut saved = Sgd::new(0.0).group(slow()).state_dict(&net)?;
    saved.insert("state.body.0.lr_scale", tensor(&[-1.0], &[], DType::F64));
    errors.push(
        Sgd::new(0.0)
            .load_state_dict(&net, &saved)
            .unwrap_err()
            .to_string(),
    );
    errors.push(
        Warmup::new(1, 0.1)
            .start_factor(2.0)
            .unwrap_err()
            .to_string(),
    );
    insta::assert_snapshot!(errors.join("\n"));
    Ok(())
}

#[test]
fn a_warm_up_of_no_steps_is_the_schedule_itself() {
    let schedule = Warmup::new(0, |step| 1.0 / (step + 1) as f64);
    assert_eq!([0, 1, 3].map(|step| schedule.lr(step)), [1.0, 0.5, 0.25]);
}
