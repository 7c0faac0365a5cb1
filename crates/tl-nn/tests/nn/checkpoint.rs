//! Saving and restoring optimizers.

use std::path::Path;

use tl_nn::prelude::*;

use crate::optim::{param, stateful};
use crate::support::*;

fn add_part(checkpoint: &mut StateDict, prefix: &str, part: &StateDict) {
    for (name, tensor) in part.iter() {
        checkpoint.insert(format!("{prefix}{name}"), tensor.clone());
    }
}

fn part(checkpoint: &StateDict, prefix: &str) -> StateDict {
    let entries = checkpoint.iter();
    entries
        .filter_map(|(name, tensor)| Some((name.strip_prefix(prefix)?, tensor.clone())))
        .collect()
}

fn contents(state: &StateDict) -> Vec<(&str, Vec<f64>)> {
    state
        .iter()
        .map(|(name, tensor)| (name, values(tensor)))
        .collect()
}

/// A layer, a half-precision parameter, and one that never gets a gradient.
type Model = (Linear, Param, Param);

fn model(seed: u64) -> Result<Model> {
    let layer = Linear::new(3, 2, &mut Rng::new(seed))?;
    Ok((
        layer,
        param(&[1.0, 2.0], DType::BF16),
        param(&[1.0], DType::F64),
    ))
}

fn train(model: &mut Model, optimizer: &mut dyn Optimizer, rng: &mut Rng) -> Result<()> {
    for _ in 0..3 {
        let x = Tensor::randn([3, 3], DType::F32, rng)?;
        let y = model.0.forward(&x, &mut Mode::eval())? * model.1.to_dtype(DType::F32)?;
        optimizer.step(model, &y.tanh()?.mean_all()?.backward()?)?;
    }
    Ok(())
}

#[test]
fn a_run_resumes_from_one_file_bit_for_bit() -> Result<()> {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("run-{}.safetensors", std::process::id()));
    let blank: [&mut dyn Optimizer; 6] = [
        &mut Sgd::new(0.0),
        &mut Sgd::new(0.0),
        &mut RmsProp::new(0.0).alpha(0.1),
        &mut Sgd::new(0.0).weight_decay(1.0),
        &mut Adam::new(0.0).betas(0.1, 0.2),
        &mut AdamW::new(0.0).eps(1.0).weight_decay(0.5),
    ];
    for (mut optimizer, resumed) in stateful().into_iter().zip(blank) {
        let (mut first, mut rng) = (model(0)?, Rng::torch(0));
        train(&mut first, &mut *optimizer, &mut rng)?;
        let mut checkpoint = StateDict::new();
        add_part(&mut checkpoint, "model.", &first.state_dict());
        add_part(
            &mut checkpoint,
            "optimizer.",
            &optimizer.state_dict(&first)?,
        );
        checkpoint.insert("rng", rng.state()?);
        // The snapshot must not follow the run.
        train(&mut first, &mut *optimizer, &mut rng)?;
        checkpoint.save(&path)?;

        let (checkpoint, mut second) = (StateDict::load(&path)?, model(1)?);
        std::fs::remove_file(&path).unwrap();
        second.load_state_dict(&part(&checkpoint, "model."))?;
        resumed.load_state_dict(&second, &part(&checkpoint, "optimizer."))?;
        train(
            &mut second,
            resumed,
            &mut Rng::from_state(checkpoint.get("rng").unwrap())?,
        )?;
        assert_eq!(weights(&second), weights(&first), "{optimizer:?}");
        assert_eq!(
            contents(&resumed.state_dict(&second)?),
            contents(&optimizer.state_dict(&first)?)
        );
    }
    Ok(())
}

#[test]
fn loading_replaces_the_state_of_that_model_only() -> Result<()> {
    let (mut a, mut b, mut optimizer) = (model(0)?, model(1)?, Adam::new(0.1));
    let unstepped = optimizer.state_dict(&a)?;
    train(&mut a, &mut optimizer, &mut Rng::new(0))?;
    train(&mut b, &mut optimizer, &mut Rng::new(0))?;
    let of_b = optimizer.state_dict(&b)?;
    optimizer.load_state_dict(&a, &unstepped)?;
    assert_eq!(contents(&optimizer.state_dict(&a)?), contents(&unstepped));
    assert_eq!(contents(&optimizer.state_dict(&b)?), contents(&of_b));
    Ok(())
}

#[test]
fn a_state_that_does_not_fit_changes_nothing() -> Result<()> {
    let (mut model, mut optimizer) = (model(0)?, Adam::new(0.1));
    train(&mut model, &mut optimizer, &mut Rng::new(0))?;
    let old = optimizer.state_dict(&model)?;
    optimizer.set_lr(0.2);
    train(&mut model, &mut optimizer, &mut Rng::new(0))?;
    let before = optimizer.state_dict(&model)?;

    let with = |name: &str, value: f64, dtype| {
        let mut state = old.clone();
        state.insert(name, tensor(&[value], &[], dtype));
        state
    };
    let mut misfit = with("state.0.bias.exp_avg", 0.0, DType::F32);
    misfit.remove("state.0.weight.exp_avg_sq");
    misfit.remove("state.2.step");
    misfit.insert("state.3.step", labels(&[1]));
    misfit.insert("state.1.exp_avg", labels(&[1, 2]));
    let mut whole = StateDict::new();
    add_part(&mut whole, "adam.", &old);
    let states = [
        misfit,
        whole,
        model.state_dict(),
        AdamW::new(0.1).state_dict(&model)?,
        with("format_version", 3.0, DType::I64),
        with("state.1.step", -1.0, DType::I64),
        with("settings.beta1", 1.0, DType::F64),
    ];
    let errors = states.map(|state| {
        format!(
            "{:?}",
            optimizer.load_state_dict(&model, &state).unwrap_err()
        )
    });
    assert_eq!(contents(&optimizer.state_dict(&model)?), contents(&before));
    insta::assert_snapshot!(errors.join("\n"));

    let twice = Sequential::new()
        .named("fc", model.0.clone())
        .named("fc", model.0);
    assert!(
        optimizer
            .state_dict(&twice)
            .unwrap_err()
            .to_string()
            .contains("two parameters named \"fc.weight\"")
    );
    Ok(())
}

/// The fixture holds each optimizer halfway through the ten steps whose ends PyTorch gave.
#[test]
fn version_1_still_opens() -> Result<()> {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/checkpoint-1.safetensors"
    );
    let steepness = tensor(&[1.0, 0.25, 3.0], &[3], DType::F64);
    let checkpoint = StateDict::load(path)?;
    #[rustfmt::skip]
    let cases: [(&str, &mut dyn Optimizer, _); 4] = [
        ("sgd", &mut Sgd::new(0.0), [0.09298161835180077, 0.7431268764642952, -0.0031718430930396534]),
        ("adam", &mut Adam::new(0.0), [0.07624915560691209, -1.0245868457678529, -0.20332282813203]),
        ("adamw", &mut AdamW::new(0.0), [0.07169549708798648, -1.0097272827804322, -0.20282888701346136]),
        ("rms_prop", &mut RmsProp::new(0.0), [0.6239186069052396, -1.6070278496996533, 0.16418355431554013]),
    ];
    for (name, optimizer, expected) in cases {
        let mut model = [param(&[0.0; 3], DType::F64)];
        model.load_state_dict(&part(&checkpoint, &format!("model.{name}.")))?;
        optimizer.load_state_dict(&model, &part(&checkpoint, &format!("{name}.")))?;
        for _ in 0..5 {
            let grads = gradients(&(&*model[0] * &*model[0]), &steepness);
            optimizer.step(&mut model, &grads)?;
        }
        assert_close(&model[0], &expected);
    }

    // Both had seed 0 and made one draw, which left the twister a spare normal.
    let rng = |name| Rng::from_state(checkpoint.get(name).unwrap());
    let mut pcg = Rng::new(0);
    pcg.rand();
    assert_eq!(rng("rng.pcg")?.rand(), pcg.rand());
    let normals = Tensor::randn([2], DType::F32, &mut rng("rng.torch")?)?;
    assert_eq!(normals.to_vec::<f32>()?, [-0.2934289, -2.1787894]);
    Ok(())
}
