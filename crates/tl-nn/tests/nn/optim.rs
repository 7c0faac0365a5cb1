use tl_nn::prelude::*;

use crate::support::*;

pub fn param(values: &[f64], dtype: DType) -> Param {
    Param::new(tensor(values, &[values.len()], dtype)).unwrap()
}

pub fn stateful() -> [Box<dyn Optimizer>; 6] {
    [
        Box::new(Sgd::new(0.1).momentum(0.9).dampening(0.5)),
        Box::new(Sgd::new(0.1).momentum(0.9).nesterov(true).weight_decay(0.1)),
        Box::new(RmsProp::new(0.1).momentum(0.5).centered(true)),
        Box::new(Sgd::new(0.1).momentum(0.9)),
        Box::new(Adam::new(0.1)),
        Box::new(AdamW::new(0.1)),
    ]
}

/// Ten steps down a bowl.
fn descend(optimizer: &mut dyn Optimizer, dtype: DType, schedule: Option<&OneCycle>) -> Param {
    let mut p = param(&[1.0, -2.0, 0.5], dtype);
    let steepness = tensor(&[1.0, 0.25, 3.0], &[3], dtype);
    for step in 0..10 {
        if let Some(schedule) = schedule {
            optimizer.set_lr(schedule.lr(step));
            optimizer.set_momentum(schedule.momentum(step));
        }
        let grads = gradients(&(&*p * &*p), &steepness);
        optimizer.step(&mut p, &grads).unwrap();
    }
    p
}

#[test]
fn ten_steps_are_pytorchs() {
    for dtype in FLOATS {
        let check = |optimizer: &mut dyn Optimizer, schedule, expected: [f64; 3]| {
            assert_close(&descend(optimizer, dtype, schedule), &expected);
        };
        check(
            &mut Sgd::new(0.1),
            None,
            [0.1073741824, -1.1974738784767578, 5.24288e-5],
        );
        check(
            &mut Sgd::new(0.1).momentum(0.9),
            None,
            [0.0043998706, 0.6218458213392579, -0.1907321929],
        );
        check(
            &mut Adam::new(0.1),
            None,
            [0.07624915560691209, -1.0245868457678529, -0.20332282813203],
        );
        check(
            &mut AdamW::new(0.1),
            None,
            [
                0.07169549708798648,
                -1.0097272827804322,
                -0.20282888701346136,
            ],
        );
        let mut adam = Adam::new(0.1).betas(0.8, 0.95).eps(1e-3).weight_decay(0.2);
        check(
            &mut adam,
            None,
            [
                0.10373827514715285,
                -1.0362398887467568,
                -0.13743502666922275,
            ],
        );
        let mut adamw = AdamW::new(0.1).betas(0.8, 0.95).eps(1e-3).weight_decay(0.2);
        check(
            &mut adamw,
            None,
            [
                0.028892309067771182,
                -0.7716056013409426,
                -0.12600390356563002,
            ],
        );

        let cycle = OneCycle::new(0.1, 10).unwrap();
        check(
            &mut Sgd::new(0.0),
            Some(&cycle),
            [-0.6319791648712914, -0.646342307370744, 0.09842280944262413],
        );
        check(
            &mut AdamW::new(0.0),
            Some(&cycle),
            [0.5989170922262483, -1.5886826734398432, 0.11709368029499546],
        );
    }
}

#[test]
fn ten_steps_with_options_are_pytorchs() {
    let (sgd, rms_prop) = (|| Sgd::new(0.1), || RmsProp::new(0.01));
    for dtype in FLOATS {
        #[rustfmt::skip]
        let cases: [(&mut dyn Optimizer, _); 10] = [
            (&mut sgd().weight_decay(0.2), [0.08335775831236197, -0.967964614358586, 3.139105923994109e-5]),
            (&mut sgd().momentum(0.9).dampening(0.3), [-0.3720162850663843, 0.21128344883846997, 0.1844621892298367]),
            (&mut sgd().momentum(0.9).nesterov(true), [0.05136073566290187, 0.5239849067648544, -0.004378866008727223]),
            (&mut sgd().momentum(0.9).nesterov(true).weight_decay(0.2), [0.09298161835180077, 0.7431268764642952, -0.0031718430930396534]),
            (&mut sgd().dampening(0.3), [0.1073741824, -1.1974738784767578, 5.24288e-5]),
            (&mut rms_prop(), [0.5498911190602723, -1.519793825116283, 0.11958709283795624]),
            (&mut rms_prop().alpha(0.9).eps(1e-3).weight_decay(0.2), [0.8321999778494596, -1.8295202062281264, 0.33818488887025266]),
            (&mut rms_prop().momentum(0.5), [0.2505091448881288, -1.1431371926084604, -0.01195144003406782]),
            (&mut rms_prop().centered(true), [0.5414137769524002, -1.5095859287071596, 0.11498293079685994]),
            (&mut rms_prop().alpha(0.9).momentum(0.5).centered(true).weight_decay(0.2), [0.6239186069052396, -1.6070278496996533, 0.16418355431554013]),
        ];
        for (optimizer, expected) in cases {
            assert_close(&descend(optimizer, dtype, None), &expected);
        }
    }
}

#[test]
fn a_late_velocity_starts_undamped_even_after_a_failed_step() -> Result<()> {
    let mut model = (
        param(&[1.0, -2.0, 0.5], DType::F64),
        Param::new(Tensor::zeros([1 << 20], DType::F64)?)?,
    );
    let steepness = tensor(&[1.0, 0.25, 3.0], &[3], DType::F64);
    let mut optimizer = Sgd::new(0.1).dampening(0.3);
    for step in 0..10 {
        let loss = (&*model.0 * &*model.0 * &steepness).sum_all()? + model.1.sum_all()?;
        let grads = loss.backward()?;
        if step == 4 {
            optimizer.set_momentum(0.9);
            // There is room for the first velocity only.
            let pool = Pool::with_limit(4 << 20);
            assert!(pool.scope(|| optimizer.step(&mut model, &grads)).is_err());
            optimizer.load_state_dict(&model, &optimizer.state_dict(&model)?)?;
        }
        optimizer.step(&mut model, &grads)?;
    }
    assert_close(
        &model.0,
        &[
            -0.248702154309632,
            -0.6349093804874075,
            -0.0014551928995839996,
        ],
    );
    Ok(())
}

#[test]
fn half_parameters_take_the_f32_step_and_round() -> Result<()> {
    for dtype in [DType::F16, DType::BF16] {
        for (mut narrow, mut wide) in stateful().into_iter().zip(stateful()) {
            let mut p = Param::new(random(&[2, 1500], dtype, 0))?;
            let mut twin = Param::new(p.to_dtype(DType::F32)?)?;
            for seed in 1..4 {
                let grad = random(&[1500, 2], dtype, seed).transpose(0, 1)?;
                let grads = p.backward_with(&grad)?;
                narrow.step(&mut p, &grads)?;
                let grads = twin.backward_with(&grad.to_dtype(DType::F32)?)?;
                wide.step(&mut twin, &grads)?;
                twin.set(&twin.to_dtype(dtype)?.to_dtype(DType::F32)?)?;
                assert!(
                    p.dtype() == dtype && values(&p) == values(&twin),
                    "{narrow:?}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn options_out_of_range_are_refused() {
    let optimizers: [(&mut dyn Optimizer, _); 5] = [
        (&mut Sgd::new(0.1).nesterov(true), "nesterov expects"),
        (
            &mut Sgd::new(0.1).momentum(0.9).dampening(0.1).nesterov(true),
            "nesterov expects",
        ),
        (
            &mut Sgd::new(0.1).weight_decay(-1.0),
            "Sgd: weight_decay is -1",
        ),
        (&mut RmsProp::new(0.1).alpha(1.0), "RmsProp: alpha is 1"),
        (
            &mut RmsProp::new(0.1).momentum(-1.0),
            "RmsProp: momentum is -1",
        ),
    ];
    for (optimizer, expected) in optimizers {
        let error = optimizer
            .step(&mut param(&[0.0], DType::F32), &Gradients::new())
            .unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn adams_epsilon_is_added_after_the_bias_correction() -> Result<()> {
    for dtype in FLOATS {
        let mut p = param(&[0.0], dtype);
        let grads = gradients(&p, &tensor(&[1e-8], &[1], dtype));
        Adam::new(0.1).step(&mut p, &grads)?;
        assert_close(&p, &[-0.05]);
    }
    Ok(())
}

#[test]
fn state_follows_identity_and_skips_parameters_without_a_gradient() -> Result<()> {
    let one = tensor(&[1.0], &[1], DType::F64);
    let mut optimizer = Sgd::new(1.0).momentum(0.5);
    let mut both = vec![param(&[0.0], DType::F64), param(&[0.0], DType::F64)];
    let grads = gradients(&both[0], &one);
    optimizer.step(&mut both, &grads)?;
    assert_eq!([values(&both[0]), values(&both[1])], [[-1.0], [0.0]]);

    // Moving a parameter or loading a value into it keeps its velocity; a clone has none.
    both.reverse();
    both[0] = both[1].clone();
    both.load_state_dict(&both.state_dict())?;
    let grads = gradients(&(&*both[0] + &*both[1]), &one);
    optimizer.step(&mut both, &grads)?;
    assert_eq!([values(&both[0]), values(&both[1])], [[-2.0], [-2.5]]);

    // No gradient is not a zero gradient: the velocity isn't applied.
    let grads = gradients(&both[0], &one);
    optimizer.step(&mut both, &grads)?;
    assert_eq!(values(&both[1]), [-2.5]);
    Ok(())
}

#[test]
fn a_cloned_optimizer_keeps_its_own_state() -> Result<()> {
    let mut p = param(&[0.0], DType::F64);
    let grads = gradients(&p, &tensor(&[1.0], &[1], DType::F64));
    let mut first = Sgd::new(1.0).momentum(0.5);
    first.step(&mut p, &grads)?;
    let mut second = first.clone();
    first.step(&mut p, &grads)?;
    second.step(&mut p, &grads)?;
    assert_eq!(values(&p), [-4.0]);
    Ok(())
}

#[test]
fn plain_steps_take_any_strides() -> Result<()> {
    let views = |seed| -> Result<[Tensor; 5]> {
        let random = |shape: &[usize]| random(shape, DType::F64, seed);
        Ok([
            random(&[3, 5, 2]),
            random(&[2, 3, 5]).permute([1, 2, 0])?,
            random(&[4, 5, 2]).narrow(0, 1, 3)?,
            random(&[7, 3, 2]).narrow(0, 1, 5)?.transpose(0, 1)?,
            random(&[1, 5, 1]).expand([3, 5, 2])?,
        ])
    };
    for (param, grad) in views(1)?
        .iter()
        .flat_map(|p| views(2).unwrap().map(|g| (p, g)))
    {
        let before = values(param);
        let mut moved = param.clone();
        sgd_step(&mut moved, &grad, 0.1)?;
        assert_close(&moved, &values(&(param - &(&grad * 0.1))));

        for mut velocity in views(3)? {
            let expected = &(&velocity * 0.9) + &grad;
            let mut moved = param.clone();
            sgd_step_momentum(&mut moved, &grad, &mut velocity, 0.1, 0.9)?;
            assert_close(&velocity, &values(&expected));
            assert_close(&moved, &values(&(param - &(&expected * 0.1))));
        }
        assert_eq!(
            values(param),
            before,
            "the write showed through another handle"
        );
    }
    sgd_step(
        &mut Tensor::zeros([0, 2], DType::F32)?,
        &Tensor::zeros([0, 2], DType::F32)?,
        0.1,
    )
}

#[test]
fn unshared_weights_are_not_copied_while_the_loss_lives() -> Result<()> {
    for mut optimizer in stateful() {
        let mut p = Param::new(random(&[1 << 14], DType::F32, 1))?;
        for warm in [false, true] {
            let loss = (&*p * &*p).sum_all()?;
            let grads = loss.backward()?;
            let pool = Pool::new();
            pool.scope(|| optimizer.step(&mut p, &grads))?;
            // A warm step takes only its list of updates.
            assert_eq!(pool.stats().peak_bytes() < 1 << 12, warm, "{optimizer:?}");
        }
    }
    Ok(())
}

#[test]
fn a_failed_step_changes_nothing() -> Result<()> {
    for (mut optimizer, mut undisturbed) in stateful().into_iter().zip(stateful()) {
        // The pool has room for the first parameter, but not for a copy of the second or its state.
        let mut model = (
            param(&[1.0, 2.0], DType::F32),
            Param::new(random(&[1 << 19], DType::F32, 1))?,
        );
        let mut twin = model.clone();
        let grads_of = |(a, b): &(Param, Param)| {
            ((&**a * &**a).sum_all()? + (&**b * &**b).sum_all()?).backward()
        };
        for _ in 0..3 {
            let (snapshot, grads) = (model.clone(), grads_of(&model)?);
            let refused = Pool::with_limit(1 << 20).scope(|| optimizer.step(&mut model, &grads));
            assert_eq!(refused.unwrap_err().kind(), ErrorKind::OutOfMemory);
            optimizer.set_lr(f64::NAN);
            assert!(optimizer.step(&mut model, &grads).is_err());
            optimizer.set_lr(undisturbed.lr());
            assert!(weights(&model) == weights(&snapshot));

            optimizer.step(&mut model, &grads)?;
            let grads = grads_of(&twin)?;
            undisturbed.step(&mut twin, &grads)?;
            assert!(weights(&model) == weights(&twin), "{optimizer:?}");
        }
    }
    Ok(())
}

#[test]
fn velocity_fed_zeros_reaches_zero() -> Result<()> {
    let [mut param, mut velocity] = [1.0; 2].map(|x| tensor(&[x; 9], &[9], DType::F32));
    let zeros = Tensor::zeros([9], DType::F32)?;
    for _ in 0..2000 {
        sgd_step_momentum(&mut param, &zeros, &mut velocity, 0.1, 0.9)?;
        assert!(!velocity.to_vec::<f32>()?.iter().any(|v| v.is_subnormal()));
    }
    assert_eq!(values(&velocity), [0.0; 9]);
    Ok(())
}
