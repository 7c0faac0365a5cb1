//! MT19937, the Mersenne Twister of Matsumoto and Nishimura, which PyTorch uses on the CPU.

const WORDS: usize = 624;
/// How far ahead the recurrence looks.
const LAG: usize = 397;

#[derive(Clone)]
pub(super) struct Twister {
    state: [u32; WORDS],
    used: usize,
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
        Self { state, used: WORDS }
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
