//! A recurrent layer that reads a series and predicts one number.

use tl_nn::prelude::*;

use super::Net;

pub const LSTM: Net = Net {
    model: |rng| forecaster(Lstm::builder(8, 64).batch_first(true).build(rng)?, rng),
    batch: |rng| {
        Ok((
            Tensor::rand([32, 50, 8], DType::F32, rng)?,
            Tensor::rand([32, 1], DType::F32, rng)?,
        ))
    },
    loss: |model, (x, y), mode| mse_loss(&model.forward(x, mode)?, y),
};

pub const GRU: Net = Net {
    model: |rng| forecaster(Gru::builder(8, 64).batch_first(true).build(rng)?, rng),
    ..LSTM
};

struct Forecaster {
    rnn: Box<dyn Layer>,
    head: Linear,
}
impl_module!(Forecaster { rnn, head });

fn forecaster(rnn: impl Layer + 'static, rng: &mut Rng) -> Result<Box<dyn Layer>> {
    Ok(Box::new(Forecaster {
        rnn: Box::new(rnn),
        head: Linear::new(64, 1, rng)?,
    }))
}

impl Layer for Forecaster {
    fn forward(&self, x: &Tensor, mode: &mut Mode<'_>) -> Result<Tensor> {
        self.head
            .forward(&self.rnn.forward(x, mode)?.select(1, -1)?, mode)
    }
}
