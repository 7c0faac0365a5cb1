//! The cart and pole of Barto, Sutton and Anderson, with the constants of Gymnasium's `CartPole-v1`.

use tl_nn::prelude::*;

/// An episode earns 1 for each step, and is cut off after this many.
pub const MAX_STEPS: usize = 500;

const GRAVITY: f32 = 9.8;
const POLE_MASS: f32 = 0.1;
const TOTAL_MASS: f32 = 1.1;
const HALF_LENGTH: f32 = 0.5;
const PUSH: f32 = 10.0;
const SECONDS_PER_STEP: f32 = 0.02;

pub struct CartPole {
    /// The cart's position and speed, then the pole's angle and its rate of turning.
    pub state: [f32; 4],
    pub steps: usize,
}

impl CartPole {
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            state: [(); 4].map(|()| 0.1 * rng.rand() as f32 - 0.05),
            steps: 0,
        }
    }

    /// Action 0 pushes the cart to the left, and 1 to the right.
    pub fn step(&mut self, action: i64) {
        let [_, speed, angle, turning] = self.state;
        let force = if action == 1 { PUSH } else { -PUSH };
        let (sin, cos) = angle.sin_cos();
        let drive = (force + POLE_MASS * HALF_LENGTH * turning * turning * sin) / TOTAL_MASS;
        let inertia = HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS);
        let swing = (GRAVITY * sin - cos * drive) / inertia;
        let acceleration = drive - POLE_MASS * HALF_LENGTH * swing * cos / TOTAL_MASS;
        for (value, rate) in self
            .state
            .iter_mut()
            .zip([speed, acceleration, turning, swing])
        {
            *value += SECONDS_PER_STEP * rate;
        }
        self.steps += 1;
    }

    pub fn has_failed(&self) -> bool {
        self.state[0].abs() > 2.4 || self.state[2].abs() > 12f32.to_radians()
    }

    pub fn is_over(&self) -> bool {
        self.has_failed() || self.steps == MAX_STEPS
    }
}

/// The states as a batch.
pub fn observe(carts: &[CartPole]) -> Result<Tensor> {
    Tensor::from_vec(
        carts.iter().flat_map(|cart| cart.state).collect(),
        [carts.len(), 4],
    )
}
