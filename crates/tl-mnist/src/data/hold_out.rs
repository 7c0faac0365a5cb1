//! Setting samples aside for testing, where the data has no test split.

use anyhow::Result;
use tl_nn::prelude::Rng;

use crate::args::TrainArgs;
use crate::console::{note, with_hint};

const DEFAULT_SHARE: f64 = 0.2;

pub struct HoldOut {
    pub share: f64,
    /// A generator of its own, so that the split is the same for every model.
    pub rng: Rng,
    seed: u64,
    was_asked: bool,
    total: usize,
    noun: &'static str,
}

impl HoldOut {
    /// `None` if nothing is to be held out. This writes the share into `args`, and adds it to the
    /// `titles` of the two parts.
    pub fn settle(
        args: &mut TrainArgs,
        total: usize,
        noun: &'static str,
        titles: &mut [String; 2],
    ) -> Result<Option<Self>> {
        let was_asked = args.hold_out.is_some();
        let share = *args.hold_out.get_or_insert(DEFAULT_SHARE);
        if share == 0.0 {
            return Ok(None);
        }
        if total < 2 {
            let problem = format!("{} are too few to hold any out for testing", titles[0]);
            return Err(with_hint(problem, "add --test-data"));
        }
        titles[0] += " (training share)";
        titles[1] += " (held-out share)";
        let seed = args.seed.unwrap_or(0);
        Ok(Some(Self {
            share,
            rng: Rng::new(seed),
            seed,
            was_asked,
            total,
            noun,
        }))
    }

    pub fn announce(&self, held: usize) {
        let Self {
            share,
            seed,
            total,
            noun,
            ..
        } = self;
        let reason = match self.was_asked {
            true => "As asked,",
            false => "There is no test split, so",
        };
        note(format_args!(
            "{reason} {held} of the {total} {noun} are held out for testing (--hold-out {share} --seed {seed})"
        ));
    }
}
