//! Random numbers, from an explicit generator.

mod init;
mod twister;

use std::fmt::{self, Debug};

use rand_core::{Rng as _, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::error::{Result, bail};
use twister::Twister;

/// A seeded source of random numbers. There is no global one, and none is seeded by the system.
///
/// A seed gives the same numbers on every machine, and a clone continues as the original would.
/// It isn't suitable for cryptography.
#[derive(Clone)]
pub struct Rng(Stream);

#[derive(Clone)]
enum Stream {
    Pcg(Pcg64Mcg),
    Torch(Box<Twister>),
}

impl Rng {
    /// A PCG generator: small and fast.
    pub fn new(seed: u64) -> Self {
        Self(Stream::Pcg(Pcg64Mcg::seed_from_u64(seed)))
    }

    /// Draws what PyTorch's CPU generator does after `torch.manual_seed(seed)`.
    ///
    /// As there, only the low 32 bits of the seed count.
    pub fn torch(seed: u64) -> Self {
        Self(Stream::Torch(Box::new(Twister::new(seed as u32))))
    }

    /// A number from 0 up to, but not including, 1: `torch.rand((), dtype=torch.float64)`.
    pub fn rand(&mut self) -> f64 {
        (self.next_u64() & ((1 << 53) - 1)) as f64 / (1u64 << 53) as f64
    }

    /// A whole number from 0 up to, but not including, `high`: `torch.randint(high, ())`.
    pub fn randint(&mut self, high: usize) -> Result<usize> {
        if high == 0 {
            bail!(
                InvalidArgument,
                "randint: expected a bound of at least 1, got 0"
            );
        }
        // Where PyTorch starts to draw two words.
        Ok(self.below(high, high < 1 << 28))
    }

    /// PyTorch takes a `small` bound's remainder of one word, bias and all.
    fn below(&mut self, bound: usize, small: bool) -> usize {
        match &mut self.0 {
            Stream::Torch(twister) if small => twister.next_word() as usize % bound,
            _ => (self.next_u64() % bound as u64) as usize,
        }
    }

    fn rand_f32(&mut self) -> f32 {
        let word = match &mut self.0 {
            Stream::Pcg(pcg) => pcg.next_u32(),
            Stream::Torch(twister) => twister.next_word(),
        };
        (word & ((1 << 24) - 1)) as f32 / (1 << 24) as f32
    }

    fn next_u64(&mut self) -> u64 {
        match &mut self.0 {
            Stream::Pcg(pcg) => pcg.next_u64(),
            Stream::Torch(twister) => {
                (u64::from(twister.next_word()) << 32) | u64::from(twister.next_word())
            }
        }
    }
}

impl Debug for Rng {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.0 {
            Stream::Pcg(_) => "Rng(pcg)",
            Stream::Torch(_) => "Rng(torch)",
        })
    }
}
