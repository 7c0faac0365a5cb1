//! Forecasts a chaotic series with an LSTM, and compares that with a linear fit on a stretch that
//! neither has seen. Takes an optional seed.
//!
//! The series is Mackey and Glass's model of blood cells, whose production follows their number
//! with a delay. It never repeats, and one value says little about the future: a model needs memory.

use anyhow::{Result, ensure};
use tl_nn::prelude::*;

/// How many steps ahead the forecast is.
const HORIZON: usize = 12;
/// The steps in a training sequence, and how many of them only fill the model's memory.
const WINDOW: usize = 96;
const WARM_UP: usize = 32;
const HIDDEN: usize = 48;
const BATCH: usize = 32;
const UPDATES: usize = 600;

/// `len` readings as `[len, 1]`, scaled to about ±2.
fn mackey_glass(len: usize) -> Result<Tensor> {
    const DELAY: usize = 170;
    const TICKS_PER_READING: usize = 30;
    let mut cells = vec![1.2f32; DELAY + 1];
    for now in DELAY..DELAY + len * TICKS_PER_READING {
        let past = cells[now - DELAY];
        cells.push(cells[now] + 0.02 * past / (1.0 + past.powi(10)) - 0.01 * cells[now]);
    }
    let readings = cells[DELAY..].iter().step_by(TICKS_PER_READING).take(len);
    Ok((Tensor::from_vec(readings.copied().collect(), [len, 1])? - 0.9) * 4.0)
}

#[derive(Clone)]
struct Forecaster {
    lstm: Lstm,
    head: Linear,
}
impl_module!(Forecaster { lstm, head });

impl Layer for Forecaster {
    /// From readings of `[batch, steps, 1]` to the forecast that is made after each.
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> tl_nn::Result<Tensor> {
        self.head.forward(&self.lstm.forward(x, mode)?, mode)
    }
}

/// The baseline: a weighted sum of the last `WARM_UP` readings.
#[derive(Clone)]
struct Autoregression {
    filter: Conv1d,
}
impl_module!(Autoregression { filter });

impl Layer for Autoregression {
    fn forward(&self, x: &Tensor, mode: &mut Mode) -> tl_nn::Result<Tensor> {
        let past = x.transpose(1, 2)?.pad([WARM_UP - 1, 0])?;
        self.filter.forward(&past, mode)?.transpose(1, 2)
    }
}

/// Each reading of `[batch, steps, 1]` that has a future, and that future.
fn inputs_and_targets(series: &Tensor) -> Result<(Tensor, Tensor)> {
    let steps = series.shape()[1] - HORIZON;
    Ok((
        series.narrow(1, 0, steps)?,
        series.narrow(1, HORIZON, steps)?,
    ))
}

fn loss_after_warm_up(forecasts: &Tensor, targets: &Tensor) -> Result<Tensor> {
    let scored = |series: &Tensor| series.slice((.., WARM_UP..));
    Ok(mse_loss(&scored(forecasts)?, &scored(targets)?)?)
}

fn fit(model: &mut impl Layer, series: &Tensor, rng: &mut Rng) -> Result<()> {
    let schedule = CosineAnnealing::new(0.01, UPDATES, 0.0)?;
    let mut optimizer = Adam::new(0.0);
    let span = WINDOW + HORIZON;
    let offsets = Tensor::arange(0, span as i64, 1, DType::I64)?;
    for update in 0..UPDATES {
        let starts = Tensor::randint(
            [BATCH, 1],
            0,
            (series.numel() - span) as i64,
            DType::I64,
            rng,
        )?;
        let windows = series.index_select(0, &(starts + &offsets).flatten(0)?)?;
        let (inputs, targets) = inputs_and_targets(&windows.reshape([BATCH, span, 1])?)?;

        let forecasts = model.forward(&inputs, &mut Mode::train(rng))?;
        let mut grads = loss_after_warm_up(&forecasts, &targets)?.backward()?;
        // A gradient that has come through many steps is now and then huge.
        clip_grad_norm(model, &mut grads, 1.0)?;
        optimizer.set_lr(schedule.lr(update));
        optimizer.step(model, &grads)?;
    }
    Ok(())
}

/// Forecasts as a deployed model does: one reading at a time, with the past kept in the state.
fn stream(model: &Forecaster, readings: &Tensor) -> Result<Tensor> {
    let (mut state, mut forecasts) = (None, Vec::new());
    for reading in &readings.split(1, 1)? {
        let (hidden, next) =
            model
                .lstm
                .forward_with_state(reading, state.as_ref(), &mut Mode::eval())?;
        forecasts.push(model.head.predict(&hidden)?);
        state = Some(next);
    }
    Ok(Tensor::cat(&forecasts, 1)?)
}

/// Draws the last steps. A forecast that hits its target hides it.
fn plot(forecasts: &Tensor, targets: &Tensor) -> Result<()> {
    const COLUMNS: usize = 72;
    const ROWS: usize = 14;
    let mut lines = [[' '; COLUMNS]; ROWS];
    for (series, mark) in [(targets, '.'), (forecasts, 'o')] {
        let values = series.to_vec::<f32>()?;
        for (column, value) in values[values.len() - COLUMNS..].iter().enumerate() {
            let row = (1.6 - value) / 3.6 * ROWS as f32;
            lines[(row as usize).min(ROWS - 1)][column] = mark;
        }
    }
    println!("the forecast (o), and the truth (.) where it differs:");
    for line in lines {
        println!("  {}", String::from_iter(line).trim_end());
    }
    Ok(())
}

fn main() -> Result<()> {
    let rng = &mut Rng::new(std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    let series = mackey_glass(5000)?;
    // Split by time: shuffled windows would overlap, and leak the answers.
    let (train, held_out) = (series.slice(..4000)?, series.slice(4000..)?);

    let mut linear = Autoregression {
        filter: Conv1d::new(1, 1, WARM_UP, rng)?,
    };
    let mut model = Forecaster {
        lstm: Lstm::builder(1, HIDDEN).batch_first(true).build(rng)?,
        head: Linear::new(HIDDEN, 1, rng)?,
    };
    fit(&mut linear, &train, rng)?;
    fit(&mut model, &train, rng)?;

    let (inputs, targets) = inputs_and_targets(&held_out.unsqueeze(0)?)?;
    // Without `no_grad`, the state would keep the graph of every step so far.
    let forecasts = no_grad(|| stream(&model, &inputs))?;
    plot(&forecasts, &targets)?;

    let error = |forecasts: &Tensor| -> Result<f32> {
        Ok(loss_after_warm_up(forecasts, &targets)?.sqrt()?.item()?)
    };
    let (linear_error, lstm_error) = (error(&linear.predict(&inputs)?)?, error(&forecasts)?);
    println!("held-out error, {HORIZON} steps ahead:");
    println!("  no change   {:.3}", error(&inputs)?);
    println!("  linear fit  {linear_error:.3}\n  LSTM        {lstm_error:.3}");
    ensure!(
        lstm_error < linear_error / 4.0,
        "the LSTM should be far better than the linear fit"
    );

    let gap = (forecasts - model.predict(&inputs)?).abs()?.amax(..)?;
    ensure!(
        gap.item::<f32>()? < 1e-3,
        "streaming differs from reading the series at once"
    );
    Ok(())
}
