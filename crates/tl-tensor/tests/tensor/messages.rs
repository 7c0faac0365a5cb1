//! What users read: printed tensors and error messages.

use std::cell::RefCell;
use std::panic;

use tl_tensor::{BackwardContext, CustomOp, DType, ForwardContext, Result, Rng, StateDict, Tensor};

use crate::support::*;

#[test]
fn printing() -> Result<()> {
    let matrix = leaf(&[1.0, -2.5, 30.0, f64::NAN], &[2, 2]);
    let tensors = [
        tensor(&[0.5], &[]),
        counting(&[2, 0]),
        Tensor::from_slice(&[true, false], [2])?,
        tensor(&[1e-7, 2.0, f64::INFINITY], &[3]).to_dtype(DType::F32)?,
        matrix.transpose(0, 1)?,
        counting(&[2, 2, 3]).to_dtype(DType::I64)?,
        counting(&[100, 100]).to_dtype(DType::U32)?,
    ];
    let mut text = tensors
        .map(|tensor| format!("{tensor:?}\n{tensor}\n\n"))
        .concat();
    let state: StateDict = [("0.weight", matrix.clone())].into_iter().collect();
    text += &format!(
        "{matrix:#.1?}\n{state:?}\n{:?}",
        matrix.sum_all()?.backward()?
    );
    insta::assert_snapshot!(text);
    Ok(())
}

/// The identity, with whatever derivative it is given.
struct Faulty(fn(&mut BackwardContext, Tensor) -> Result<()>);

impl CustomOp for Faulty {
    fn name(&self) -> &'static str {
        "faulty"
    }

    fn forward(&mut self, _: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor> {
        Ok(inputs[0].clone())
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        self.0(ctx, grad)
    }
}

#[test]
fn errors() -> Result<()> {
    let (x, rng) = (counting(&[2, 3]), &mut Rng::new(0));
    let (bytes, weight) = (x.to_dtype(DType::U8)?, x.clone().requires_grad()?);
    let loss = weight.sum_all()?;
    drop(loss.backward()?);
    let faulty = |op: Faulty| op.apply(&[&weight])?.backward_with(&x);
    let errors = [
        Tensor::zeros([1; 7], DType::F32).err(),
        Tensor::from_slice(&[1u8], [2, 3]).err(),
        Tensor::full([1], 256, DType::U8).err(),
        Tensor::full([1], f64::NAN, DType::I64).err(),
        Tensor::rand([1], DType::I32, rng).err(),
        Tensor::uniform([1], 2.0, 1.0, DType::F32, rng).err(),
        Tensor::uniform([1], 0.0, 1e300, DType::F32, rng).err(),
        Tensor::kaiming_uniform([3], 0.0, DType::F32, rng).err(),
        rng.randint(0).err(),
        x.item::<f64>().err(),
        x.to_vec::<f32>().err(),
        x.transpose(0, 1)?.as_slice::<f64>().err(),
        x.reshape([4, -1]).err(),
        x.reshape([-1, -1]).err(),
        x.reshape([usize::MAX, 2]).err(),
        x.reshape([1, 1, 1, 1, 1, 2, 3]).err(),
        counting(&[0]).reshape([0, -1]).err(),
        counting(&[1; 6]).unsqueeze(0).err(),
        x.transpose(0, -3).err(),
        x.permute([1, 1]).err(),
        x.narrow(1, 2, usize::MAX).err(),
        x.expand([4, 3]).err(),
        x.try_add(counting(&[2])).err(),
        x.try_mul(&bytes).err(),
        bytes.tanh().err(),
        counting(&[0]).argmax(0).err(),
        bytes.requires_grad().err(),
        loss.clone().requires_grad().err(),
        loss.clone().fill(0).err(),
        x.sum_all()?.backward().err(),
        weight.backward().err(),
        weight.backward_with(&counting(&[3])).err(),
        loss.backward().err(),
        faulty(Faulty(|_, _| Ok(()))).err(),
        faulty(Faulty(|ctx, grad| ctx.set_grad(0, grad.flatten(0)?))).err(),
        faulty(Faulty(|ctx, grad| {
            ctx.set_grad(0, grad.to_dtype(DType::F32)?)
        }))
        .err(),
        faulty(Faulty(|ctx, grad| ctx.set_grad(1, grad))).err(),
        faulty(Faulty(|ctx, _| ctx.saved(0).map(drop))).err(),
    ];
    insta::assert_snapshot!(
        errors
            .map(|error| format!("{:?}", error.unwrap()))
            .join("\n")
    );
    Ok(())
}

#[test]
fn operators_panic_with_the_error_at_the_callers_line() {
    thread_local! {
        static PLACE: RefCell<(String, u32)> = RefCell::default();
    }
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        let place = info.location().unwrap();
        PLACE.set((place.file().into(), place.line()));
        report(info);
    }));
    let (mismatch, line) = (|| counting(&[2]) - counting(&[3]), line!());
    let result = panic::catch_unwind(mismatch);
    let message = result.unwrap_err().downcast::<String>().unwrap();
    assert!(message.starts_with("sub: shapes [2] and [3] don't broadcast"));
    let (file, reported) = PLACE.take();
    assert_eq!((file.as_str(), reported), (file!(), line));
}
