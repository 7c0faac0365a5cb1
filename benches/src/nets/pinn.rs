//! A physics-informed net for Burgers' equation.

use tl_nn::prelude::*;

use super::{Batch, Net};

pub const NET: Net = Net {
    model: |rng| Ok(Box::new(field(rng)?)),
    batch: |rng| {
        Ok((
            Tensor::rand([1024, 2], DType::F32, rng)?,
            Tensor::zeros([0], DType::F32)?,
        ))
    },
    loss: burgers_loss,
};

/// u(t, x)
fn field(rng: &mut Rng) -> Result<Sequential> {
    let mut field = Sequential::new();
    for inputs in [2, 32, 32] {
        field = field.then(Linear::new(inputs, 32, rng)?).then(Tanh);
    }
    Ok(field.then(Linear::new(32, 1, rng)?))
}

/// The squared residual of u_t + u u_x = 0.01 u_xx.
fn burgers_loss(model: &dyn Layer, (points, _): &Batch, mode: &mut Mode<'_>) -> Result<Tensor> {
    let points = points.detach().requires_grad()?;
    let u = model.forward(&points, mode)?.select(1, 0)?;
    let slope = grad(&u.sum_all()?, &points)?;
    let (u_t, u_x) = (slope.select(1, 0)?, slope.select(1, 1)?);
    let u_xx = grad(&u_x.sum_all()?, &points)?.select(1, 1)?;
    (u_t + u * u_x - 0.01 * u_xx).square()?.mean_all()
}
