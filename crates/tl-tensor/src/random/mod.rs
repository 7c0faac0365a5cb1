//! Random numbers, from an explicit generator.

mod dropout;
mod float;
mod init;
mod multinomial;
mod normal;
mod orthogonal;
mod state;
mod twister;
mod uniform;

use std::fmt::{self, Debug};

use rand_core::{Rng as _, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::dtype::DType;
use crate::error::{Result, bail};
pub use dropout::dropout_mask;
use float::Sample;
use tl_kernels::internal::task_count;
use twister::Twister;

/// Fills go through the stack this many elements at a time. Threads get whole blocks.
const BLOCK: usize = 128;

/// The bound from which PyTorch draws two words for an integer.
const TWO_WORDS_FROM: usize = 1 << 28;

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
    /// As there, only the low 32 bits of the seed count. Normal draws take the same words, but
    /// may differ in their last bits. Unlike [`new`](Self::new), it fills tensors on one thread.
    pub fn torch(seed: u64) -> Self {
        Self(Stream::Torch(Box::new(Twister::new(seed as u32))))
    }

    /// A number from 0 up to, but not including, 1: `torch.rand((), dtype=torch.float64)`.
    pub fn rand(&mut self) -> f64 {
        f64::unit(self.next_u64())
    }

    /// A whole number from 0 up to, but not including, `high`: `torch.randint(high, ())`.
    pub fn randint(&mut self, high: usize) -> Result<usize> {
        if high == 0 {
            bail!(
                InvalidArgument,
                "randint: expected a bound of at least 1, got 0"
            );
        }
        Ok(self.below(high, high < TWO_WORDS_FROM))
    }

    /// PyTorch takes a `small` bound's remainder of one word, bias and all.
    fn below(&mut self, bound: usize, small: bool) -> usize {
        match &mut self.0 {
            Stream::Torch(twister) if small => twister.next_word() as usize % bound,
            _ => (self.next_u64() % bound as u64) as usize,
        }
    }

    fn next_u64(&mut self) -> u64 {
        match &mut self.0 {
            Stream::Pcg(pcg) => pcg.next_u64(),
            Stream::Torch(twister) => twister.next_two_words(),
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

/// A generator of the same kind as `parent`, seeded with one of its draws.
pub fn child_rng(parent: &mut Rng) -> Rng {
    let seed = parent.next_u64();
    match parent.0 {
        Stream::Pcg(_) => Rng::new(seed),
        Stream::Torch(_) => Rng::torch(seed),
    }
}

/// Whether `rng` is [`Rng::torch`], so that an op must draw from it just as PyTorch does.
pub fn follows_torch(rng: &Rng) -> bool {
    matches!(rng.0, Stream::Torch(_))
}

/// 64 random bits, for a kernel that makes its own random numbers.
pub fn draw_seed(rng: &mut Rng) -> u64 {
    rng.next_u64()
}

/// The dtype in which floats of `dtype` are drawn.
fn drawn_as(op: &str, dtype: DType) -> Result<DType> {
    match dtype {
        DType::F64 => Ok(DType::F64),
        _ if dtype.is_floating_point() => Ok(DType::F32),
        _ => bail!(
            DType,
            "{op}: expected a floating-point dtype, got {dtype}; for whole numbers, use `randint`"
        ),
    }
}

/// Has `fill` draw `output`, on several threads if that pays, with the result of a single call.
///
/// `fill` must take exactly `words(len)` words for `len` elements, so that each part can start
/// from a generator that has jumped ahead. An element costs about `cycles`.
fn fill_in_parts<T: Send>(
    pcg: &mut Pcg64Mcg,
    output: &mut [T],
    words: impl Fn(usize) -> usize,
    cycles: usize,
    fill: impl Fn(&mut Pcg64Mcg, &mut [T]) + Sync,
) {
    let tasks = task_count(output.len().saturating_mul(cycles));
    if tasks <= 1 {
        return fill(pcg, output);
    }
    let len = output.len().div_ceil(tasks).next_multiple_of(BLOCK);
    let parts = output.chunks_mut(len).map(|part| {
        let start = pcg.clone();
        pcg.advance(words(part.len()) as u128);
        (start, part)
    });
    tl_par::for_each(parts, |(mut pcg, part)| fill(&mut pcg, part));
}
