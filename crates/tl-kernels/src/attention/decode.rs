//! The forward pass for too few queries to fill the lanes, as in decoding with a cache. Each query gets a
//! whole row of scores.

use tl_simd::Float;
use tl_simd::internal::{Addend, Matrix, Output, Rhs, matmul_dots, matmul_tiles, softmax};

use super::block::{rows, scale, to_additive};
use super::{Attention, AttentionMask, Sizes, nth_matrix};
use crate::Result;
use crate::machine::Machine;

impl<T: Float> Attention<'_, T> {
    /// Whether the queries are few, and all rows can be read as vectors.
    pub(super) fn suits_decoding(&self, sizes: &Sizes) -> bool {
        let inputs = [self.query, self.key, self.value];
        sizes.queries <= (sizes.lanes / 4).max(1)
            && sizes.value_width.is_multiple_of(sizes.lanes)
            && inputs.iter().all(|input| input.matrix().strides[1] == 1)
            && self.settings.dropout.is_none()
    }

    pub(super) fn decode(&self, machine: &Machine, sizes: &Sizes, output: &mut [T]) -> Result<()> {
        let mut scratch = sizes.scratch::<T>(machine, 1, 2 * sizes.queries * sizes.keys)?;
        let heads = self.head_outputs(sizes, output).enumerate();
        tl_par::for_each_with(scratch.parts(), heads, |scratch, (head, output)| {
            self.decode_head(sizes, head, scratch, output)
        });
        Ok(())
    }

    fn decode_head(&self, sizes: &Sizes, head: usize, scratch: &mut [T], mut output: Output<T>) {
        let [query, key, value] = self.head(head);
        let (queries, keys) = (sizes.queries, sizes.keys_seen(sizes.queries));
        let (scores, weights) = scratch[..2 * queries * keys].split_at_mut(queries * keys);
        let mut product = Output::matrix(scores, queries, keys, keys);
        matmul_dots(
            query,
            rows(key, (0, keys)),
            Addend::Zero.into(),
            &mut product,
        );
        scale(scores, self.settings.scale);

        let minus_infinity = T::narrowed(f64::NEG_INFINITY);
        let per_query = scores.chunks_mut(keys).zip(weights.chunks_mut(keys));
        for (query, (scores, weights)) in per_query.enumerate() {
            if let Some(mask) = self.mask {
                let (corner, size) = ([query, 0], [1, keys]);
                let mask = match mask {
                    AttentionMask::Additive(mask) => nth_matrix(mask, head).part(corner, size),
                    AttentionMask::Allowed(mask) => {
                        to_additive(nth_matrix(mask, head).part(corner, size), weights)
                    }
                };
                for (key, score) in scores.iter_mut().enumerate() {
                    *score += mask.data[key * mask.strides[1]];
                }
            }
            scores[sizes.keys_seen(query + 1)..].fill(minus_infinity);
            match scores.iter().all(|&score| score == minus_infinity) {
                true => weights.fill(T::ZERO),
                false => softmax(false, scores, keys, weights),
            }
        }
        matmul_tiles(
            &Matrix::row_major(weights, queries, keys, keys).into(),
            Rhs::Rows(value.data, value.strides[0]),
            Addend::Zero.into(),
            &mut output,
        );
    }
}
