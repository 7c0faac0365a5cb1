//! Learns to balance a pole by proximal policy optimisation (PPO). Takes an optional seed.
//!
//! Each round plays a little with the present policy, and then nudges it towards the actions that
//! turned out better than the critic expected.

mod cartpole;

use anyhow::{Result, bail};
use cartpole::{CartPole, observe};
use tl_nn::prelude::*;

const TARGET_RETURN: f64 = 475.0;
const ROUNDS: usize = 300;
const CARTS: usize = 16;
const STEPS_PER_ROUND: usize = 128;
const EPOCHS: usize = 4;
const BATCH: usize = 256;
const DISCOUNT: f32 = 0.99;
/// How far an advantage looks ahead before it trusts the critic: λ in the literature.
const TRACE: f32 = 0.95;
/// How far one round may change an action's probability.
const CLIP: f64 = 0.2;

struct Agent {
    actor: Sequential,
    critic: Sequential,
}
impl_module!(Agent { actor, critic });

/// A small net. A low `last_gain` starts the policy close to a coin toss.
fn mlp(outputs: usize, last_gain: f64, rng: &mut Rng) -> Result<Sequential> {
    let mut linear = |inputs, outputs, gain| -> Result<Linear> {
        let mut layer = Linear::new(inputs, outputs, rng)?;
        layer.weight_mut().set(&Tensor::orthogonal(
            [outputs, inputs],
            gain,
            DType::F32,
            rng,
        )?)?;
        Ok(layer)
    };
    Ok(Sequential::new()
        .then(linear(4, 64, 2f64.sqrt())?)
        .then(Tanh)
        .then(linear(64, 64, 2f64.sqrt())?)
        .then(Tanh)
        .then(linear(64, outputs, last_gain)?))
}

/// What a round of play gave, with a row for each step of each cart.
struct Experience {
    states: Tensor,
    actions: Tensor,
    log_probs: Tensor,
    advantages: Tensor,
    returns: Tensor,
}

impl Agent {
    /// Draws an action for each state, as a column.
    fn act(&self, states: &Tensor, rng: &mut Rng) -> Result<Tensor> {
        Ok(self
            .actor
            .predict(states)?
            .softmax(1)?
            .multinomial(1, false, rng)?)
    }

    fn play(&self, carts: &mut [CartPole], rng: &mut Rng) -> Result<Experience> {
        let (mut states, mut actions, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..STEPS_PER_ROUND {
            let before = observe(carts)?;
            let chosen = self.act(&before, rng)?;
            for (cart, action) in carts.iter_mut().zip(chosen.to_vec()?) {
                cart.step(action);
            }
            // A cart that only ran out of time still has a future. Rewards are scaled to keep values near 1.
            let future = self.critic.predict(&observe(carts)?)?;
            let fallen = flags(carts, CartPole::has_failed)?;
            let worth = DISCOUNT as f64 * future.masked_fill(&fallen, 0)? + (1.0 - DISCOUNT);
            outcomes.push((
                worth - self.critic.predict(&before)?,
                flags(carts, CartPole::is_over)?,
            ));
            states.push(before);
            actions.push(chosen);
            for cart in carts.iter_mut().filter(|cart| cart.is_over()) {
                *cart = CartPole::new(rng);
            }
        }

        // An advantage is a step's surprise plus the faded surprises of the rest of its episode.
        let mut advantage = Tensor::zeros([carts.len(), 1], DType::F32)?;
        let mut advantages = Vec::new();
        for (surprise, ended) in outcomes.iter().rev() {
            advantage = advantage
                .masked_fill(ended, 0)?
                .mul_add(DISCOUNT * TRACE, surprise)?;
            advantages.push(advantage.clone());
        }
        advantages.reverse();

        let (states, actions) = (Tensor::cat(&states, 0)?, Tensor::cat(&actions, 0)?);
        let advantages = Tensor::cat(&advantages, 0)?;
        Ok(Experience {
            log_probs: self
                .actor
                .predict(&states)?
                .log_softmax(1)?
                .gather(1, &actions)?,
            returns: self.critic.predict(&states)? + &advantages,
            advantages: (&advantages - advantages.mean(..)?) / (advantages.std(..)? + 1e-8),
            states,
            actions,
        })
    }

    fn loss(&self, played: &Experience, rows: &Tensor, mode: &mut Mode) -> Result<Tensor> {
        let pick = |column: &Tensor| column.index_select(0, rows);
        let (states, advantages) = (pick(&played.states)?, pick(&played.advantages)?);
        let log_probs = self.actor.forward(&states, mode)?.log_softmax(1)?;
        let ratio =
            (log_probs.gather(1, &pick(&played.actions)?)? - pick(&played.log_probs)?).exp()?;
        let clipped = ratio.clamp(1.0 - CLIP, 1.0 + CLIP)?;
        let gain = (ratio * &advantages)
            .minimum(clipped * &advantages)?
            .mean(..)?;
        let entropy = -(log_probs.exp()? * &log_probs).sum(1)?.mean(..)?;
        let misjudgement = mse_loss(
            &self.critic.forward(&states, mode)?,
            &pick(&played.returns)?,
        )?;
        Ok(misjudgement - gain - 0.005 * entropy)
    }

    /// The mean return of 100 new episodes.
    fn evaluate(&self, rng: &mut Rng) -> Result<f64> {
        let mut carts: Vec<_> = (0..100).map(|_| CartPole::new(rng)).collect();
        while !carts.iter().all(CartPole::is_over) {
            let actions = self.act(&observe(&carts)?, rng)?.to_vec()?;
            let running = carts
                .iter_mut()
                .zip(actions)
                .filter(|(cart, _)| !cart.is_over());
            running.for_each(|(cart, action)| cart.step(action));
        }
        Ok(carts.iter().map(|cart| cart.steps as f64).sum::<f64>() / carts.len() as f64)
    }
}

/// A column of one bool for each cart.
fn flags(carts: &[CartPole], test: fn(&CartPole) -> bool) -> Result<Tensor> {
    Ok(Tensor::from_vec(
        carts.iter().map(test).collect(),
        [carts.len(), 1],
    )?)
}

fn main() -> Result<()> {
    let rng = &mut Rng::new(std::env::args().nth(1).map_or(Ok(0), |seed| seed.parse())?);
    let mut agent = Agent {
        actor: mlp(2, 0.01, rng)?,
        critic: mlp(1, 1.0, rng)?,
    };
    let mut optimizer = Adam::new(1e-3);
    let mut carts: Vec<_> = (0..CARTS).map(|_| CartPole::new(rng)).collect();

    for round in 1..=ROUNDS {
        let played = agent.play(&mut carts, rng)?;
        for _ in 0..EPOCHS {
            for rows in &Tensor::randperm(CARTS * STEPS_PER_ROUND, rng)?.split(BATCH, 0)? {
                let mut grads = agent
                    .loss(&played, rows, &mut Mode::train(rng))?
                    .backward()?;
                clip_grad_norm(&agent, &mut grads, 0.5)?;
                optimizer.step(&mut agent, &grads)?;
            }
        }
        if round % 5 == 0 {
            let mean_return = agent.evaluate(rng)?;
            println!(
                "{:>6} steps: mean return {mean_return:.0}",
                round * CARTS * STEPS_PER_ROUND
            );
            if mean_return >= TARGET_RETURN {
                return Ok(());
            }
        }
    }
    bail!("the mean return stayed below {TARGET_RETURN}")
}
