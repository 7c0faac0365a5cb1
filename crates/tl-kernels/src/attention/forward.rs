//! The forward pass. A task is one block of queries of one head.

use tl_simd::Float;
use tl_simd::internal::{Addend, Output, online_softmax, scale_columns, transpose_into};

use super::block::{Queries, rows, scale};
use super::{Attention, KEY_BLOCK, QUERY_BLOCK, Sizes, take};
use crate::Result;
use crate::machine::Machine;

impl<T: Float> Attention<'_, T> {
    /// Writes the result, and for [`backward`](Self::backward) two `statistics` for each query of each
    /// head: its largest score, and 1 / the sum of its exponentials.
    pub fn forward(&self, output: &mut [T], statistics: Option<&mut [T]>) -> Result<()> {
        let machine = Machine::current();
        let sizes = self.sizes(&machine);
        // The backward pass must get the very scores that the statistics came from.
        if statistics.is_none() && self.suits_decoding(&sizes) {
            return self.decode(&machine, &sizes, output);
        }
        let len = QUERY_BLOCK * (sizes.width + sizes.value_width + 2 * KEY_BLOCK + 2);
        let mut scratch = sizes.scratch::<T>(&machine, 1, len)?;
        let block = sizes.query_block;
        let mut statistics = statistics.map(|all| {
            let heads = all.chunks_mut(2 * sizes.queries);
            heads.flat_map(move |head| head.chunks_mut(2 * block))
        });
        let heads = self.head_outputs(&sizes, output).enumerate();
        let tasks = heads.flat_map(|(head, output)| {
            let blocks = output.grid(block, sizes.value_width);
            blocks.map(move |([start, _], output)| (head, start, output))
        });
        let tasks = tasks.map(|task| (task, statistics.as_mut().and_then(Iterator::next)));
        tl_par::for_each_with(scratch.parts(), tasks, |scratch, (task, statistics)| {
            let (head, start, output) = task;
            let queries = Queries::new(head, start, output.size()[0], sizes.lanes);
            self.forward_block(&sizes, queries, scratch, output, statistics);
        });
        Ok(())
    }

    /// Each head's part of the output.
    pub(super) fn head_outputs<'o>(
        &self,
        sizes: &Sizes,
        output: &'o mut [T],
    ) -> impl Iterator<Item = Output<'o, T>> + use<'o, T> {
        let cols = self.heads * sizes.value_width;
        let whole = Output::matrix(output, output.len() / cols, cols, cols);
        let heads = whole.grid(sizes.queries, sizes.value_width);
        heads.map(|(_, head)| head)
    }

    fn forward_block(
        &self,
        sizes: &Sizes,
        queries: Queries,
        mut scratch: &mut [T],
        mut output: Output<'_, T>,
        statistics: Option<&mut [T]>,
    ) {
        let [query, key, value] = self.head(queries.head);
        let heights = [sizes.width, sizes.value_width, KEY_BLOCK, KEY_BLOCK, 1, 1];
        let [scaled, totals, scores, spare, maxima, sums] =
            heights.map(|height| take(&mut scratch, height * queries.padded));
        queries.load(queries.rows(query), scaled);
        scale(scaled, self.settings.scale);
        let lowest = if T::IS_F32 { f32::MIN.into() } else { f64::MIN };
        maxima.fill(T::narrowed(lowest));
        sums.fill(T::ZERO);

        for keys @ (first_key, len) in sizes.key_blocks(queries.end()) {
            let scores = &mut scores[..len * queries.padded];
            self.scores(queries, scaled, (first_key, rows(key, keys)), scores, spare);
            let (earlier, addend) = match first_key {
                0 => (&mut [][..], Addend::Zero),
                _ => (&mut *totals, Addend::Output),
            };
            online_softmax(scores, maxima, sums, earlier);
            if let Some(dropout) = &self.settings.dropout {
                dropout.apply_to_block(scores, queries, first_key);
            }
            queries.multiply(rows(value, keys).transposed(), scores, addend, totals);
        }

        // A query that sees no key gets zeros.
        for sum in &mut *sums {
            *sum = if *sum == T::ZERO { *sum } else { T::ONE / *sum };
        }
        scale_columns(totals, sums);
        transpose_into(totals, queries.padded, &mut output);
        if let Some(statistics) = statistics {
            let (saved_maxima, saved_sums) = statistics.split_at_mut(queries.len);
            saved_maxima.copy_from_slice(&maxima[..queries.len]);
            saved_sums.copy_from_slice(&sums[..queries.len]);
        }
    }
}
