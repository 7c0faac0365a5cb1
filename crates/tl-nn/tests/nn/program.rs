//! Compiled inference: what is fused, what is refused, and what is shared.

use std::cell::RefCell;

use tl_nn::WeightCache;
use tl_nn::prelude::*;

fn randn(shape: &[usize], rng: &mut Rng) -> Result<Tensor> {
    Tensor::randn(shape, DType::F32, rng)
}

#[track_caller]
fn assert_near(found: &Tensor, expected: &Tensor) -> Result<()> {
    assert_eq!(found.shape(), expected.shape());
    let largest = |x: &Tensor| x.to_dtype(DType::F64)?.abs()?.amax(..)?.item::<f64>();
    let error = largest(&(found - expected))?;
    assert!(error <= 1e-5 * largest(expected)?, "off by {error}");
    Ok(())
}

/// Compiles `function`, checks it on other inputs than its examples, and returns the ops of its steps.
fn steps(
    shapes: &[&[usize]],
    function: impl Fn(&[Tensor]) -> Result<Vec<Tensor>>,
) -> Result<Vec<String>> {
    let rng = &mut Rng::new(1);
    let mut draw = || {
        shapes
            .iter()
            .map(|shape| randn(shape, rng))
            .collect::<Result<Vec<_>>>()
    };
    let program = Program::compile(&draw()?.iter().collect::<Vec<_>>(), &function)?;
    for inputs in [draw()?, draw()?] {
        let (found, expected) = (
            program.run(&inputs.iter().collect::<Vec<_>>())?,
            function(&inputs)?,
        );
        assert_eq!(found.len(), expected.len());
        found
            .iter()
            .zip(&expected)
            .try_for_each(|(found, expected)| assert_near(found, expected))?;
    }
    let ops = |line: &str| {
        line[6..]
            .split(['[', '('])
            .next()
            .unwrap()
            .trim()
            .to_string()
    };
    Ok(program.to_string().lines().skip(1).map(ops).collect())
}

fn trained_norm(channels: usize, rng: &mut Rng) -> Result<BatchNorm2d> {
    let norm = BatchNorm2d::new(channels)?;
    let batch = randn(&[2, channels, 2, 2], rng)? * 3.0 + 1.0;
    norm.forward(&batch, &mut Mode::train(rng)).map(|_| norm)
}

#[test]
fn a_residual_block_is_two_steps() -> Result<()> {
    let rng = &mut Rng::new(0);
    let mut stage = || {
        Ok::<_, Error>(
            Sequential::new()
                .then(Conv2d::builder(17, 17, 3).padding(1).build(rng)?)
                .then(trained_norm(17, rng)?),
        )
    };
    let (first, second) = (stage()?, stage()?);
    let block = |x: &[Tensor]| {
        Ok(vec![
            (&x[0] + second.predict(&first.predict(&x[0])?.clamp(0.0, 0.5)?)?).silu()?,
        ])
    };
    for side in [3, 9] {
        assert_eq!(
            steps(&[&[2, 17, side, side]], block)?,
            [
                "conv2d + batch_norm + clamp",
                "conv2d + batch_norm + add + silu"
            ]
        );
    }
    Ok(())
}

#[test]
fn pooling_joins_a_convolution_unless_a_residual_has() -> Result<()> {
    let rng = &mut Rng::new(0);
    let (conv, norm, pool) = (
        Conv2d::builder(3, 3, 3).padding(1).build(rng)?,
        trained_norm(3, rng)?,
        MaxPool2d::new(2),
    );
    let both = |x: &[Tensor]| {
        let plain = pool.predict(&norm.predict(&conv.predict(&x[0])?)?.relu()?)?;
        Ok(vec![plain, pool.predict(&(conv.predict(&x[0])? + &x[0]))?])
    };
    assert_eq!(
        steps(&[&[1, 3, 6, 5]], both)?,
        [
            "conv2d + batch_norm + relu + max_pool2d",
            "conv2d + add",
            "max_pool2d"
        ]
    );
    Ok(())
}

#[test]
fn constants_fold_and_a_value_with_two_uses_is_kept() -> Result<()> {
    let rng = &mut Rng::new(0);
    let (weight, bias) = (randn(&[70, 83], rng)?, randn(&[83], rng)?);
    for rows in [1, 3, 7, 101] {
        let scaled = |x: &[Tensor]| {
            Ok(vec![
                ((x[0].matmul(&weight.tanh()?)? - &bias) / 3.0 * bias.exp()?).gelu()?,
            ])
        };
        assert_eq!(
            steps(&[&[rows, 70]], scaled)?,
            ["matmul + sub + div + mul + gelu"]
        );
    }
    let shared = |x: &[Tensor]| {
        let (hidden, _unused) = (x[0].matmul(&weight)?, x[0].exp()?);
        Ok(vec![
            hidden.relu()?,
            &hidden * &hidden,
            hidden,
            x[0].clone(),
            bias.clone(),
        ])
    };
    assert_eq!(steps(&[&[2, 70]], shared)?, ["matmul", "relu", "mul"]);
    // These constants vary along the rows, or come first, so they are no scale and shift of the columns.
    let others = |x: &[Tensor]| {
        Ok(vec![
            x[0].matmul(&weight)? * bias.unsqueeze(1)?,
            &bias - x[0].matmul(&weight)?,
        ])
    };
    assert_eq!(
        steps(&[&[83, 70]], others)?,
        ["matmul", "mul", "matmul", "sub"]
    );
    Ok(())
}

#[test]
fn an_activation_fuses_across_a_view() -> Result<()> {
    let conv = Conv1d::new(2, 5, 3, &mut Rng::new(0))?;
    let found = steps(&[&[3, 2, 9]], |x| Ok(vec![conv.predict(&x[0])?.tanh()?]))?;
    assert!(found.contains(&"conv2d + tanh".to_string()), "{found:?}");
    Ok(())
}

#[test]
fn writes_and_derivatives_are_traced() -> Result<()> {
    let rng = &mut Rng::new(0);
    let net = Sequential::new()
        .then(Linear::new(2, 9, rng)?)
        .then(Tanh)
        .then(Linear::new(9, 1, rng)?);
    steps(&[&[5, 2]], |x| {
        let points = x[0].detach().requires_grad()?;
        let slope = grad(
            &net.forward(&points, &mut Mode::eval())?.sum_all()?,
            &points,
        )?;
        let mut total = Tensor::ones([5, 2], DType::F32)?;
        total.add_(&x[0])?;
        total.slice_assign((.., 0), x[0].select(1, 1)?)?;
        Ok(vec![grad(&slope.square()?.sum_all()?, &points)?, total])
    })
    .map(drop)
}

#[test]
fn what_a_trace_cant_repeat_is_refused() -> Result<()> {
    let x = Tensor::ones([2], DType::F32)?;
    let refusal = |function: &dyn Fn(&Tensor) -> Result<Tensor>| {
        Program::compile(&[&x], |x| Ok([function(&x[0])?]))
            .unwrap_err()
            .to_string()
    };
    let branch = refusal(&|x| {
        Ok(if x.sum_all()?.item::<f32>()? > 0.0 {
            x.clone()
        } else {
            -x
        })
    });
    assert!(
        branch.starts_with("Program::compile: item: can't read the elements"),
        "{branch}"
    );
    assert!(
        refusal(&|x| Ok(x * x.to_vec::<f32>().map_or(0.0, |values| values[0]))).contains("to_vec")
    );
    assert!(refusal(&|x| x.map(|x: f32| x + 1.0)).contains("map: can't read"));
    assert!(refusal(&|x| Ok(x * x.to_string().len() as f32)).contains("can't read"));
    assert!(
        refusal(&|x| std::thread::scope(|scope| scope
            .spawn(|| Tensor::from_slice(x.as_slice::<f32>()?, [2]))
            .join()
            .unwrap()))
        .contains("as_slice")
    );

    let cache = RefCell::new(x.clone());
    assert!(refusal(&|x| Ok(x + cache.replace(x * 2.0))).contains("take such state as an input"));
    assert_eq!((&*cache.borrow() + 1.0).to_vec::<f32>()?, [3.0, 3.0]);
    Ok(())
}

#[test]
fn bad_inputs_are_errors_and_leave_the_program_working() -> Result<()> {
    let table = Embedding::new(5, 3, &mut Rng::new(0))?;
    let tokens = |token: i64| Tensor::from_slice(&[0, token], [2]);
    let program = Program::compile(&[&tokens(1)?], |x| {
        Ok([table.predict(&(&x[0] + 1))?.exp()?])
    })?;
    let mut runner = program.runner()?;
    for (input, kind) in [
        (Tensor::zeros([3], DType::I64)?, ErrorKind::Shape),
        (Tensor::zeros([2], DType::F32)?, ErrorKind::DType),
        (tokens(4)?, ErrorKind::InvalidArgument),
    ] {
        assert_eq!(program.predict(&input).unwrap_err().kind(), kind);
        assert_near(
            &program.predict(&tokens(3)?)?,
            &table.predict(&(tokens(3)? + 1))?.exp()?,
        )?;
    }
    assert!(program.run(&[]).is_err() && runner.carry(0, 0).is_err());
    assert!(runner.input_mut::<f32>(0).is_err() && runner.output::<f32>(1).is_err());
    runner.input_mut::<i64>(0)?[1] = -7;
    assert!(runner.run().is_err());
    runner.input_mut::<i64>(0)?[1] = 3;
    runner.run()?;
    assert_eq!(
        runner.output::<f32>(0)?,
        program.predict(&tokens(3)?)?.as_slice::<f32>()?
    );
    Ok(())
}

#[test]
fn weights_that_are_packed_for_one_width_of_image_dont_serve_another() -> Result<()> {
    let (rng, cache, mut programs) = (&mut Rng::new(0), WeightCache::new(), Vec::new());
    let model = Conv2d::builder(2, 1, 3).padding(1).build(rng)?;
    for width in [8, 6, 12, 7] {
        let x = randn(&[16, 2, 16, width], rng)?;
        let program = Program::compile_with(&cache, &[&x], |x| Ok([model.predict(&x[0])?]))?;
        assert_near(&program.predict(&x)?, &model.predict(&x)?)?;
        programs.push(program);
    }
    assert!(programs[0].to_string().contains("MergedPixels"));
    Ok(())
}

#[test]
fn threads_and_shapes_share_weights_that_later_changes_dont_reach() -> Result<()> {
    let rng = &mut Rng::new(0);
    let (mut model, cache, pool) = (Linear::new(200, 200, rng)?, WeightCache::new(), Pool::new());
    let (short, long) = (randn(&[5, 200], rng)?, randn(&[9, 200], rng)?);
    let compile = |model: &Linear, x| {
        pool.scope(|| Program::compile_with(&cache, &[x], |x| Ok([model.predict(&x[0])?])))
    };
    let (programs, expected) = (
        [compile(&model, &short)?, compile(&model, &long)?],
        model.predict(&long)?,
    );
    assert!((160_000..200_000).contains(&pool.stats().live_bytes()));

    let grads = model
        .forward(&long, &mut Mode::eval())?
        .sum_all()?
        .backward()?;
    Sgd::new(1.0).step(&mut model, &grads)?;
    assert_near(
        &compile(&model, &long)?.predict(&long)?,
        &model.predict(&long)?,
    )?;
    std::thread::scope(|scope| {
        let threads = [(); 3].map(|()| {
            scope.spawn(|| {
                (0..5).try_for_each(|_| assert_near(&programs[1].predict(&long)?, &expected))
            })
        });
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap())
    })
}

#[test]
fn a_profile_has_a_line_for_each_step() -> Result<()> {
    let program = Program::compile(&[&Tensor::ones([3], DType::F32)?], |x| {
        Ok([x[0].exp()?.sum_all()?])
    })?;
    let profile = program.profile()?.to_string();
    let lines: Vec<_> = profile.lines().collect();
    assert!(
        lines.len() == 3
            && lines[0].contains("exp")
            && lines[1].contains("sum")
            && lines[2].contains("in all"),
        "{profile}"
    );
    Ok(())
}

#[test]
fn state_left_by_a_refused_trace_is_a_constant_in_the_next() -> Result<()> {
    let x = Tensor::ones([2], DType::F32)?;
    let state = RefCell::new(x.clone());
    let accumulate = |x: &[Tensor]| {
        let sum = state.borrow().try_add(&x[0])?;
        *state.borrow_mut() = sum.clone();
        Ok([sum])
    };
    for _ in 0..2 {
        assert!(Program::compile(&[&x], accumulate).is_err());
    }
    let program = Program::compile(&[&x], |x| Ok([state.borrow().try_add(&x[0])?]))?;
    assert_eq!(program.predict(&(&x * 5.0))?.to_vec::<f32>()?, [8.0, 8.0]);
    Ok(())
}

#[test]
fn one_example_may_stand_for_two_inputs() -> Result<()> {
    let (zeros, twos) = (
        Tensor::zeros([2], DType::F32)?,
        Tensor::full([2], 2, DType::F32)?,
    );
    let program = Program::compile(&[&zeros, &zeros], |x| {
        let a = x[0].detach().requires_grad()?;
        Ok([grad(&(&a * &a * &x[1]).sum_all()?, &a)?])
    })?;
    assert_eq!(
        program.run(&[&twos, &(&twos + 1.0)])?[0].to_vec::<f32>()?,
        [12.0, 12.0]
    );
    Ok(())
}

#[test]
fn a_factor_that_would_overflow_the_weights_isnt_folded() -> Result<()> {
    let (weight, x) = (
        Tensor::full([1, 1], 4, DType::F32)?,
        Tensor::zeros([1, 1], DType::F32)?,
    );
    let program = Program::compile(&[&x], |x| Ok([linear(&x[0], &weight, None)? * 1e38]))?;
    assert_eq!(program.predict(&x)?.item::<f32>()?, 0.0);
    Ok(())
}
