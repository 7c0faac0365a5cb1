//! MT19937, the Mersenne Twister of Matsumoto and Nishimura, which PyTorch uses on the CPU.

use super::float::Sample;

const WORDS: usize = 624;
/// How far ahead the recurrence looks.
const LAG: usize = 397;

#[derive(Clone)]
pub(super) struct Twister {
    state: [u32; WORDS],
    used: usize,
    /// The second normal of a pair, which PyTorch keeps for the next short tensor.
    pub spare_normal: Option<f64>,
}

impl Twister {
    pub fn new(seed: u32) -> Self {
        let mut state = [seed; WORDS];
        for i in 1..WORDS {
            let previous = state[i - 1];
            state[i] = (previous ^ (previous >> 30))
                .wrapping_mul(1_812_433_253)
                .wrapping_add(i as u32);
        }
        Self {
            state,
            used: WORDS,
            spare_normal: None,
        }
    }

    /// The words, how many are used, and the spare normal if there is one, all little-endian.
    pub fn to_bytes(&self) -> Vec<u8> {
        let words = self.state.into_iter().chain([self.used as u32]);
        let spare = self.spare_normal.into_iter().flat_map(f64::to_le_bytes);
        words.flat_map(u32::to_le_bytes).chain(spare).collect()
    }

    /// `None` unless [`to_bytes`](Self::to_bytes) could have given `bytes`.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (words, spare) = bytes.split_at_checked((WORDS + 1) * size_of::<u32>())?;
        let word = |i: usize| u32::from_le_bytes(words.as_chunks().0[i]);
        let twister = Self {
            state: std::array::from_fn(word),
            used: word(WORDS) as usize,
            spare_normal: match spare {
                [] => None,
                _ => Some(f64::from_le_bytes(spare.try_into().ok()?)),
            },
        };
        let possible = twister.used <= WORDS
            && twister.state != [0; WORDS]
            && twister.spare_normal.is_none_or(f64::is_finite);
        possible.then_some(twister)
    }

    /// A number from 0 up to, but not including, 1: from one word in `f32`, and two in `f64`.
    #[inline]
    pub fn next_unit<T: Sample>(&mut self) -> T {
        T::unit(if T::IS_F32 {
            self.next_word().into()
        } else {
            self.next_two_words()
        })
    }

    #[inline]
    pub fn next_two_words(&mut self) -> u64 {
        (u64::from(self.next_word()) << 32) | u64::from(self.next_word())
    }

    #[inline]
    pub fn next_word(&mut self) -> u32 {
        if self.used == WORDS {
            self.refill();
        }
        let mut word = self.state[self.used];
        self.used += 1;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    fn refill(&mut self) {
        for i in 0..WORDS {
            let joined =
                (self.state[i] & 0x8000_0000) | (self.state[(i + 1) % WORDS] & 0x7fff_ffff);
            self.state[i] =
                self.state[(i + LAG) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        }
        self.used = 0;
    }
}
