//! Streams audio through an LSTM in small blocks, as an effect plug-in would. Takes an optional seed.
//!
//! The net first learns to imitate an overdrive pedal. It is then compiled for one block, and a thread
//! that stands for the audio callback runs it with no allocation, lock or system call.

use std::time::Instant;

use anyhow::{Result, ensure};
use tl_nn::Runner;
use tl_nn::prelude::*;

const SAMPLE_RATE: f32 = 48_000.0;
const BLOCK: usize = 32;
const UNITS: usize = 12;
const STEPS: usize = 120;

struct Effect {
    lstm: Lstm,
    head: Linear,
}

impl_module!(Effect { lstm, head });

impl Effect {
    /// From `[samples, batch, 1]` and the state before them, to the processed samples and the state after.
    fn process(&self, x: &Tensor, state: Option<&(Tensor, Tensor)>) -> tl_nn::Result<[Tensor; 3]> {
        let (hidden, (h, c)) = self.lstm.forward_with_state(x, state, &mut Mode::eval())?;
        Ok([self.head.forward(&hidden, &mut Mode::eval())?, h, c])
    }
}

/// Two tones of random pitch.
fn chord(samples: usize, rng: &mut Rng) -> Vec<f32> {
    let [low, high] = [0.05, 0.4].map(|pitch| pitch * (1.0 + rng.rand() as f32));
    (0..samples)
        .map(|i| 0.6 * (low * i as f32).sin() + 0.3 * (high * i as f32).sin())
        .collect()
}

/// The pedal: soft clipping, and then a low-pass filter, which has a memory.
fn overdrive(signal: &[f32]) -> Vec<f32> {
    let filter = |level: &mut f32, x: &f32| {
        *level += 0.4 * ((3.0 * x).tanh() - *level);
        Some(*level)
    };
    signal.iter().scan(0.0, filter).collect()
}

fn train(rng: &mut Rng) -> Result<Effect> {
    let mut effect = Effect {
        lstm: Lstm::new(1, UNITS, rng)?,
        head: Linear::new(UNITS, 1, rng)?,
    };
    let (mut optimizer, schedule) = (Adam::new(0.0), OneCycle::new(0.06, STEPS)?);
    for step in 0..STEPS {
        let dry: Vec<_> = (0..4).map(|_| chord(64, rng)).collect();
        let wet: Vec<_> = dry.iter().map(|signal| overdrive(signal)).collect();
        let batch =
            |signals: &[Vec<f32>]| Tensor::from_vec(signals.concat(), [4, 64, 1])?.transpose(0, 1);
        let [output, ..] = effect.process(&batch(&dry)?, None)?;
        let grads = mse_loss(&output, &batch(&wet)?)?.backward()?;
        optimizer.set_lr(schedule.lr(step));
        optimizer.step(&mut effect, &grads)?;
    }
    Ok(effect)
}

/// What the audio driver would call for each block.
fn callback(runner: &mut Runner, block: &mut [f32]) -> tl_nn::Result<()> {
    runner.input_mut(0)?.copy_from_slice(block);
    runner.run()?;
    block.copy_from_slice(runner.output(0)?);
    Ok(())
}

fn main() -> Result<()> {
    let rng = &mut Rng::new(std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    let effect = train(rng)?;

    let (block, state) = (
        Tensor::zeros([BLOCK, 1, 1], DType::F32)?,
        Tensor::zeros([1, 1, UNITS], DType::F32)?,
    );
    let program = Program::compile(&[&block, &state, &state], |x| {
        effect.process(&x[0], Some(&(x[1].clone(), x[2].clone())))
    })?;
    println!("{program}\n");
    let mut runner = program.runner()?;
    runner.carry(1, 1)?;
    runner.carry(2, 2)?;

    let dry = chord(300 * BLOCK, rng);
    let (mut audio, start) = (dry.clone(), Instant::now());
    let stream = || {
        audio
            .chunks_exact_mut(BLOCK)
            .try_for_each(|block| callback(&mut runner, block))
    };
    std::thread::scope(|scope| {
        scope
            .spawn(stream)
            .join()
            .expect("the callback doesn't panic")
    })?;
    let speed = dry.len() as f32 / SAMPLE_RATE / start.elapsed().as_secs_f32();

    let streamed = Tensor::from_vec(audio, [dry.len(), 1, 1])?;
    let distance = |other: &Tensor| mse_loss(&streamed, other)?.sqrt()?.item::<f32>();
    let from_pedal = distance(&Tensor::from_vec(overdrive(&dry), streamed.shape())?)?;
    let from_whole =
        distance(&effect.process(&Tensor::from_vec(dry, streamed.shape())?, None)?[0])?;
    println!("streamed at {speed:.0} times real time");
    println!(
        "distance from the pedal: {from_pedal:.3}, and from one pass over the whole signal: {from_whole:.0e}"
    );
    ensure!(from_pedal < 0.08 && from_whole < 1e-5, "the stream is off");
    Ok(())
}
