use tl_nn::prelude::*;

use crate::support::*;

#[derive(Clone, Debug)]
struct Scale {
    factor: Param,
    calls: Buffer,
}
impl_module!(Scale { factor, calls });

impl Scale {
    fn new(factor: f64) -> Self {
        Self {
            factor: Param::new(tensor(&[factor], &[1], DType::F32)).unwrap(),
            calls: Buffer::new(labels(&[0])),
        }
    }

    fn calls(&self) -> f64 {
        values(&self.calls.get())[0]
    }
}

impl Layer for Scale {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        if mode.is_training() {
            self.calls.set(&labels(&[self.calls() as i64 + 1]))?;
        }
        x.try_mul(&*self.factor)
    }
}

struct Everything<L> {
    list: Vec<L>,
    absent: Option<L>,
    r#final: Option<Box<dyn Layer>>,
    pair: (Param, [Param; 1]),
    width: usize,
    #[allow(dead_code)]
    mask: Tensor,
}
impl_module!([L: Module] Everything<L> { list, absent, r#final, pair, width, } skip { mask });

fn names(model: &dyn Module) -> String {
    model.state_dict().names().collect::<Vec<_>>().join(" ")
}

#[test]
fn names_follow_fields_and_positions() {
    let mut model = Everything {
        list: vec![Scale::new(1.0), Scale::new(2.0)],
        absent: None,
        r#final: Some(Box::new(Sequential::new().then(Relu).then(Scale::new(3.0)))),
        pair: (Scale::new(4.0).factor, [Scale::new(5.0).factor]),
        width: 3,
        mask: labels(&[1]),
    };
    let expected = "list.0.factor list.0.calls list.1.factor list.1.calls \
                    final.1.factor final.1.calls pair.0 pair.1.0";
    assert_eq!(names(&model), expected);
    assert_eq!(model.param_count(), 5);

    let (mut params, mut buffers) = (Vec::new(), Vec::new());
    model.for_each_param_mut(&mut |name, _| params.push(name.to_string()));
    model.for_each_buffer(&mut |name, _| buffers.push(format!("{name:>14}")));
    assert_eq!(
        params,
        [
            "list.0.factor",
            "list.1.factor",
            "final.1.factor",
            "pair.0",
            "pair.1.0"
        ]
    );
    assert_eq!(
        buffers,
        ["  list.0.calls", "  list.1.calls", " final.1.calls"]
    );
}

#[test]
fn clones_and_snapshots_are_independent() -> Result<()> {
    let mut model = Sequential::new().named("scale", Scale::new(2.0));
    let (clone, snapshot) = (model.clone(), model.state_dict());
    let x = tensor(&[3.0], &[1], DType::F32);
    let grads = model
        .forward(&x, &mut Mode::train(&mut Rng::new(0)))?
        .sum_all()?
        .backward()?;
    Sgd::new(1.0).step(&mut model, &grads)?;

    let [trained, cloned] = [&model, &clone].map(|model| model.get::<Scale>("scale").unwrap());
    assert_eq!((values(&trained.factor)[0], trained.calls()), (-1.0, 1.0));
    assert_eq!((values(&cloned.factor)[0], cloned.calls()), (2.0, 0.0));
    assert!(grads.get(&trained.factor).is_some() && grads.get(&cloned.factor).is_none());
    assert_eq!(values(snapshot.get("scale.factor").unwrap()), [2.0]);
    assert_eq!(values(snapshot.get("scale.calls").unwrap()), [0.0]);
    Ok(())
}

#[test]
fn predict_evaluates_without_a_graph() -> Result<()> {
    let (layer, x) = (Scale::new(2.0), tensor(&[3.0], &[1], DType::F32));
    assert!(layer.predict(&x)?.sum_all()?.backward().is_err());
    assert!(
        layer
            .forward(&x, &mut Mode::eval())?
            .sum_all()?
            .backward()
            .is_ok()
    );
    assert_eq!(layer.calls(), 0.0);
    assert!(Mode::eval().rng().is_none() && Mode::train(&mut Rng::new(0)).rng().is_some());
    Ok(())
}

#[test]
fn loading_converts_floats_and_keeps_identities() -> Result<()> {
    for dtype in [DType::F16, DType::BF16, DType::F32, DType::F64] {
        let mut model = Scale::new(1.0);
        let grads = gradients(&model.factor, &tensor(&[1.0], &[1], DType::F32));
        let mut state = StateDict::new();
        state.insert("calls", labels(&[7]));
        state.insert("factor", tensor(&[0.5], &[1], dtype));
        model.load_state_dict(&state)?;
        assert_eq!(
            (model.factor.to_vec::<f32>()?, model.calls()),
            (vec![0.5], 7.0)
        );

        Sgd::new(1.0).step(&mut model, &grads)?;
        assert_eq!(values(&model.factor), [-0.5]);
        assert_eq!(values(state.get("factor").unwrap()), [0.5]);
    }
    Ok(())
}

#[test]
fn a_failed_load_changes_nothing() -> Result<()> {
    let model_of =
        |seed, dtype, len| [2, len].map(|len| Param::new(random(&[len], dtype, seed)).unwrap());
    let mut model = model_of(1, DType::F32, 1 << 19);
    let before = weights(&model);
    assert!(
        model
            .load_state_dict(&model_of(2, DType::F32, 3).state_dict())
            .is_err()
    );

    // Converting the second tensor doesn't fit.
    let wider = model_of(2, DType::F64, 1 << 19).state_dict();
    let refused = Pool::with_limit(1 << 20).scope(|| model.load_state_dict(&wider));
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert!(weights(&model) == before);
    Ok(())
}

#[test]
fn stored_values_carry_no_graph() -> Result<()> {
    let source = Scale::new(3.0).factor;
    let computed = &*source * 2.0;
    let (made, mut assigned) = (Param::new(computed.clone())?, Scale::new(0.0).factor);
    assigned.set(&computed)?;
    let buffer = Buffer::new(computed.clone());
    let initial = buffer.get();
    buffer.set(&computed)?;
    let total = &(&*made + &*assigned) + &(&initial + &buffer.get());
    assert_eq!(values(&total), [24.0]);
    let grads = total.sum_all()?.backward()?;
    assert!(grads.get(&made).is_some() && grads.get(&assigned).is_some());
    assert!(grads.get(&source).is_none());
    Ok(())
}

#[test]
fn sequential_applies_and_finds_its_layers() -> Result<()> {
    let x = tensor(&[-1.0, 2.0], &[2], DType::F32);
    assert_eq!(values(&Sequential::new().predict(&x)?), [-1.0, 2.0]);
    let mut model = Sequential::new()
        .then(Scale::new(-1.0))
        .then(Relu)
        .named("last", Scale::new(3.0));
    assert_eq!(values(&model.predict(&x)?), [3.0, 0.0]);
    assert!(model.get::<Relu>("1").is_some() && model.get::<Tanh>("1").is_none());
    assert!(model.get::<Scale>("2").is_none());
    *model.get_mut("last").unwrap() = Scale::new(5.0);
    assert_eq!(values(&model.clone().predict(&x)?), [5.0, 0.0]);
    Ok(())
}

#[test]
fn a_repeated_name_loses_no_tensor() {
    let model = (0..3).fold(Sequential::new(), |model, _| {
        model.named("a", Scale::new(1.0))
    });
    assert_eq!(
        names(&model),
        "a.factor a.calls a.factor#2 a.calls#2 a.factor#3 a.calls#3"
    );
}

#[test]
fn partial_loading_returns_the_names_and_still_checks_shapes() -> Result<()> {
    let rng = &mut Rng::new(0);
    let mut model = (Linear::new(2, 3, rng)?, BatchNorm1d::new(3)?);
    let bias = values(model.0.bias().unwrap());
    let mut state = StateDict::new();
    state.insert("other", labels(&[1]));
    state.insert("0.weight", Tensor::ones([3, 2], DType::F64)?);
    state.insert("1.weight", Tensor::ones([4], DType::F32)?);

    let before = weights(&model);
    let error = model.load_partial_state_dict(&state).unwrap_err();
    assert_eq!((error.kind(), weights(&model)), (ErrorKind::Shape, before));

    state.remove("1.weight");
    let keys = model.load_partial_state_dict(&state)?;
    let missing = [
        "0.bias",
        "1.weight",
        "1.bias",
        "1.running_mean",
        "1.running_var",
    ];
    assert_eq!(keys.missing_keys, missing);
    assert_eq!(keys.unexpected_keys, ["other"]);
    assert_eq!(values(model.0.weight()), [1.0; 6]);
    assert_eq!(values(model.0.bias().unwrap()), bias);
    Ok(())
}

#[test]
fn tying_fills_in_either_name_and_refuses_weights_that_differ() -> Result<()> {
    let weight = tensor(&[1.0, 2.0, f64::NAN, 4.0], &[2, 2], DType::F32);
    for present in [&["a"][..], &["b"], &["a", "b"]] {
        let mut state: StateDict = present.iter().map(|&name| (name, weight.clone())).collect();
        state.tie("a", "b")?;
        assert!(state.len() == 2 && state.iter().all(|(_, tied)| tied.shares_storage(&weight)));
    }
    for other in [weight.transpose(0, 1)?, weight.reshape([4])?] {
        let mut state = StateDict::from_iter([("a", weight.clone()), ("b", other)]);
        assert!(state.tie("a", "b").is_err() && state.tie("c", "d").is_err());
    }
    Ok(())
}
