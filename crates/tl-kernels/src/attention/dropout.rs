//! Dropout whose mask is a function of a seed and the position, so that it is never stored.

use tl_simd::Float;
use tl_simd::internal::hashed_dropout;

use super::block::Queries;
use super::{KEY_BLOCK, QUERY_BLOCK};
use crate::parallel::parts;

/// Drops attention weights.
#[derive(Clone, Copy, Debug)]
pub struct HashedDropout {
    /// The probability of dropping one.
    pub p: f64,
    /// What decides which.
    pub seed: u64,
}

impl HashedDropout {
    /// Applies the mask to all `weights`, which are laid out as `[heads, queries, keys]`.
    pub fn apply<T: Float>(&self, weights: &mut [T], [queries, keys]: [usize; 2]) {
        for (row, weights) in weights.chunks_mut(keys.max(1)).enumerate() {
            let (head, query) = (row / queries, row % queries);
            let query_seed = self.seeds::<1>(2 * head, query);
            for (start, len) in parts(keys, KEY_BLOCK) {
                let key_seeds = self.seeds::<KEY_BLOCK>(2 * head + 1, start);
                self.drop(&mut weights[start..][..len], &query_seed, &key_seeds[..len]);
            }
        }
    }

    /// Applies the mask to a block whose rows are the keys from `first_key` on.
    pub(super) fn apply_to_block<T: Float>(
        &self,
        block: &mut [T],
        queries: Queries,
        first_key: usize,
    ) {
        let query_seeds = self.seeds::<QUERY_BLOCK>(2 * queries.head, queries.start);
        let key_seeds = self.seeds::<KEY_BLOCK>(2 * queries.head + 1, first_key);
        self.drop(block, &key_seeds, &query_seeds[..queries.padded]);
    }

    fn drop<T: Float>(&self, block: &mut [T], row_seeds: &[u32], column_seeds: &[u32]) {
        let threshold = (self.p * (1u64 << 32) as f64) as u32;
        let factor = if self.p < 1.0 {
            1.0 / (1.0 - self.p)
        } else {
            0.0
        };
        let factor = T::narrowed(factor);
        hashed_dropout(block, row_seeds, column_seeds, threshold, factor);
    }

    /// The words from `start` on of a random stream. Each head has one for queries and one for keys.
    fn seeds<const N: usize>(&self, stream: usize, start: usize) -> [u32; N] {
        let stream = split_mix(self.seed, stream);
        std::array::from_fn(|i| split_mix(stream, start + i) as u32)
    }
}

/// Word `index` of the SplitMix64 generator.
fn split_mix(seed: u64, index: usize) -> u64 {
    let word = seed.wrapping_add((index as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}
