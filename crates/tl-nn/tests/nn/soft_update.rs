//! Moving a target model towards its source.

use tl_nn::prelude::*;

use crate::optim::param;
use crate::support::*;

fn model(value: f64, dtype: DType) -> (Param, Buffer, Buffer) {
    let running = tensor(
        &[value, 0.0, 2.0 * value, f64::NEG_INFINITY],
        &[2, 2],
        dtype,
    );
    (
        param(&[value, 0.1], dtype),
        Buffer::new(if value == 0.0 {
            running
        } else {
            running.transpose(0, 1).unwrap()
        }),
        Buffer::new(labels(&[value as i64])),
    )
}

#[test]
fn floats_are_blended_and_counters_copied() -> Result<()> {
    for dtype in [DType::F32, DType::F64, DType::F16, DType::BF16] {
        for tau in [0.0, 0.25, 1.0] {
            let (mut target, source) = (model(0.0, dtype), model(4.0, dtype));
            let (snapshot, grads) = (target.clone(), target.0.backward_with(&source.0.detach())?);
            target.freeze();
            soft_update(&mut target, &source, tau)?;
            assert_eq!(values(&target.0), [4.0 * tau, values(&source.0)[1]]);
            assert_eq!(
                values(&target.1.get()),
                [4.0 * tau, 8.0 * tau, 0.0, f64::NEG_INFINITY]
            );
            assert_eq!(values(&target.2.get()), [4.0]);
            assert!(target.0.is_frozen() && values(&snapshot.0)[0] == 0.0);
            target.unfreeze();
            assert!(grads.get(&target.0).is_some(), "the identity changed");
        }
    }
    Ok(())
}

#[test]
fn a_whole_update_is_an_exact_copy() -> Result<()> {
    let mut target = param(&[f64::NAN, f64::INFINITY, 0.0], DType::F32);
    let source = param(&[1e-40, 0.1, -0.0], DType::F32);
    soft_update(&mut target, &source, 1.0)?;
    assert_eq!(weights(&target), weights(&source));
    Ok(())
}

#[test]
fn a_refused_update_changes_nothing() -> Result<()> {
    let one = || param(&[1.0], DType::F32);
    let large = |value| Param::new(Tensor::full([1 << 21], value, DType::F32)?);
    let mut target = (param(&[0.0], DType::F32), large(0.0)?);
    let (before, alike) = (target.clone(), (one(), large(1.0)?));
    let errors = [
        soft_update(&mut target, &alike, 1.5),
        soft_update(&mut target, &[one()], 0.5),
        soft_update(&mut target, &(one(), large(1.0)?, one()), 0.5),
        soft_update(&mut target, &(one(), one()), 0.5),
        soft_update(&mut target, &(param(&[1.0], DType::F64), large(1.0)?), 0.5),
        soft_update(&mut target, &(one(), [large(1.0)?]), 0.5),
        soft_update(&mut target, &(one(), Buffer::new(alike.1.detach())), 1.0),
    ];
    let full = Pool::with_limit(4 << 20).scope(|| soft_update(&mut target, &alike, 0.5));
    assert_eq!(full.unwrap_err().kind(), ErrorKind::OutOfMemory);
    assert!(weights(&target) == weights(&before));
    insta::assert_snapshot!(
        errors
            .map(|outcome| format!("{:?}", outcome.unwrap_err()))
            .join("\n")
    );
    Ok(())
}
