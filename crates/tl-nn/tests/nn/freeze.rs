//! Frozen parameters.

use tl_nn::prelude::*;

use crate::optim::{param, stateful};
use crate::support::*;

#[test]
fn a_frozen_parameter_stays_frozen_and_keeps_its_identity() -> Result<()> {
    let one = tensor(&[1.0], &[1], DType::F64);
    let (mut p, mut optimizer) = (param(&[0.0], DType::F64), Sgd::new(1.0).momentum(0.5));
    let grads = gradients(&p, &one);
    optimizer.step(&mut p, &grads)?;
    p.freeze();
    p.set(&one)?;
    p.load_state_dict(&p.state_dict())?;
    assert!(p.is_frozen() && p.clone().is_frozen() && !p.tracks_grad());
    // Not even a gradient from before the freeze applies.
    optimizer.step(&mut p, &grads)?;
    assert_eq!(values(&p), [1.0]);
    p.unfreeze();
    optimizer.step(&mut p, &grads)?;
    assert_eq!(values(&p), [-0.5]);
    Ok(())
}

#[test]
fn gradients_pass_through_frozen_layers_and_optimizers_skip_them() -> Result<()> {
    let rng = &mut Rng::new(0);
    let x = random(&[2, 1, 8, 8], DType::F32, 0);
    for mut optimizer in stateful() {
        let back = Sequential::new()
            .then(Conv2d::new(2, 3, 3, rng)?)
            .then(Relu)
            .then(MaxPool2d::new(2))
            .then(Flatten::new())
            .then(Linear::new(12, 2, rng)?);
        let mut model = (Conv2d::new(1, 2, 3, rng)?, back);
        let gradients = |(front, back): &(Conv2d, Sequential)| {
            let mode = &mut Mode::eval();
            back.forward(&front.forward(&x, mode)?, mode)?
                .sum_all()?
                .backward()
        };
        let expected = values(gradients(&model)?.get(model.0.weight()).unwrap());
        model.1.freeze();
        let (before, grads) = (model.clone(), gradients(&model)?);
        assert_eq!(grads.len(), 2);
        assert_close(grads.get(model.0.weight()).unwrap(), &expected);
        optimizer.step(&mut model, &grads)?;
        assert!(weights(&model.0) != weights(&before.0) && weights(&model.1) == weights(&before.1));
    }
    Ok(())
}
