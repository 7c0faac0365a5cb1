//! Fits a table of numbers with batch norm and dropout, and compares that with a linear fit on rows
//! that neither has seen. Takes an optional seed.
//!
//! The table is Friedman's first benchmark: five columns matter, five don't, and the target is noisy.

use std::f64::consts::PI;

use anyhow::{Result, ensure};
use tl_nn::prelude::*;

const COLUMNS: usize = 10;
const HIDDEN: usize = 96;
const EPOCHS: usize = 60;
const BATCH: usize = 64;

struct Table {
    features: Tensor,
    targets: Tensor,
}

impl Table {
    fn draw(rows: usize, rng: &mut Rng) -> Result<Self> {
        let x = Tensor::rand([rows, COLUMNS], DType::F32, rng)?;
        let c = x.split(1, 1)?;
        let signal = 10.0 * (PI * &c[0] * &c[1]).sin()?
            + 20.0 * (&c[2] - 0.5).square()?
            + 10.0 * &c[3]
            + 5.0 * &c[4];
        // As in real tables, the columns come in very different units.
        let units = Tensor::linspace(-2.0, 7.0, COLUMNS, DType::F32)?.exp()?;
        Ok(Self {
            features: (x + 2.0) * units,
            targets: signal.randn_like(rng)? + signal,
        })
    }

    /// The root of the mean squared error. `predict` turns dropout off and uses the running statistics.
    fn error_of(&self, model: &Sequential) -> Result<f32> {
        Ok(mse_loss(&model.predict(&self.features)?, &self.targets)?
            .sqrt()?
            .item()?)
    }
}

fn fit(model: &mut Sequential, table: &Table, rng: &mut Rng) -> Result<()> {
    let schedule = StepLr::new(0.03, EPOCHS / 4, 0.3)?;
    let mut optimizer = Adam::new(0.0);
    for epoch in 0..EPOCHS {
        optimizer.set_lr(schedule.lr(epoch));
        for rows in &Tensor::randperm(table.targets.numel(), rng)?.split(BATCH, 0)? {
            let guesses = model.forward(
                &table.features.index_select(0, rows)?,
                &mut Mode::train(rng),
            )?;
            let loss = mse_loss(&guesses, &table.targets.index_select(0, rows)?)?;
            optimizer.step(model, &loss.backward()?)?;
        }
    }
    Ok(())
}

fn main() -> Result<()> {
    let rng = &mut Rng::new(std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    let (train, held_out) = (Table::draw(4096, rng)?, Table::draw(1024, rng)?);

    // A first batch norm brings the columns to one scale. In evaluation it is linear itself.
    let mut linear = Sequential::new()
        .then(BatchNorm1d::new(COLUMNS)?)
        .then(Linear::new(COLUMNS, 1, rng)?);
    let mut net = Sequential::new().then(BatchNorm1d::new(COLUMNS)?);
    for inputs in [COLUMNS, HIDDEN] {
        net = net
            .then(Linear::new(inputs, HIDDEN, rng)?)
            .then(BatchNorm1d::new(HIDDEN)?)
            .then(Silu)
            .then(Dropout::new(0.1));
    }
    net = net.then(Linear::new(HIDDEN, 1, rng)?);

    fit(&mut linear, &train, rng)?;
    fit(&mut net, &train, rng)?;
    let (linear_error, net_error) = (held_out.error_of(&linear)?, held_out.error_of(&net)?);
    println!("held-out error, where the noise alone gives 1:");
    println!("  linear fit  {linear_error:.2}\n  network     {net_error:.2}");
    ensure!(net_error < linear_error, "the linear fit won");
    Ok(())
}
