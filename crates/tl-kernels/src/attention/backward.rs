//! The backward pass. A task is one head of keys and values with all its query heads, so that each of
//! their gradients is summed by one thread in a fixed order.

use tl_simd::Float;
use tl_simd::internal::{
    Addend, Matrix, Output, Rhs, column_dots, matmul_tiles, pack, softmax_block_backward,
    transpose_into,
};

use super::block::{Queries, rows, scale};
use super::{Attention, KEY_BLOCK, QUERY_BLOCK, Sizes, nth_matrix, take};
use crate::Result;
use crate::machine::Machine;
use crate::view::View;

/// Where the gradients of the query, key and value go, each as `[samples, positions, heads, width]`.
pub enum AttentionGrads<'a, T> {
    /// To memory of their own.
    Separate([&'a mut [T]; 3]),
    /// Side by side at each position, as one projection makes the three inputs.
    Packed(&'a mut [T]),
}

/// What the forward pass left, and the gradient of its output.
struct Given<'a, T> {
    output: View<'a, T>,
    statistics: &'a [T],
    grad: View<'a, T>,
}

/// One task's part of the gradients.
struct Targets<'a, T> {
    query: Output<'a, T>,
    key: Output<'a, T>,
    value: Output<'a, T>,
    scores: Option<&'a mut [T]>,
}

impl<T: Float> Attention<'_, T> {
    /// Writes the gradients, from the `output` and `statistics` of [`forward`](Self::forward) and that
    /// output's `grad`. `score_grads`, for an additive mask, is `[.., queries, keys]` and starts as zeros.
    pub fn backward(
        &self,
        [output, grad]: [View<'_, T>; 2],
        statistics: &[T],
        grads: AttentionGrads<'_, T>,
        score_grads: Option<&mut [T]>,
    ) -> Result<()> {
        let machine = Machine::current();
        let sizes = self.sizes(&machine);
        let padded_widths = sizes.width + sizes.value_width + 2 * sizes.lanes;
        let len = QUERY_BLOCK * (3 * padded_widths + 2 * KEY_BLOCK + 3);
        let mut scratch = sizes.scratch::<T>(&machine, 3, len)?;

        let widths = [self.group * sizes.width, sizes.width, sizes.value_width];
        let cols = widths.map(|width| self.heads / self.group * width);
        let [query, key, value] = match grads {
            AttentionGrads::Separate([query, key, value]) => {
                [(query, cols[0]), (key, cols[1]), (value, cols[2])].map(matrix)
            }
            AttentionGrads::Packed(all) => {
                let [query, rest] = matrix((all, cols.iter().sum())).split_at_col(cols[0]);
                let [key, value] = rest.split_at_col(cols[1]);
                [query, key, value]
            }
        };
        let mut scores =
            score_grads.map(|all| all.chunks_mut(self.group * sizes.queries * sizes.keys));
        let tasks = (query.grid(sizes.queries, widths[0]))
            .zip(key.grid(sizes.keys, widths[1]))
            .zip(value.grid(sizes.keys, widths[2]))
            .map(|((query, key), value)| Targets {
                query: query.1,
                key: key.1,
                value: value.1,
                scores: scores.as_mut().and_then(Iterator::next),
            });
        let given = Given {
            output,
            statistics,
            grad,
        };
        tl_par::for_each_with(scratch.parts(), tasks.enumerate(), |scratch, task| {
            self.backward_group(&sizes, &given, task, scratch)
        });
        Ok(())
    }

    fn backward_group(
        &self,
        sizes: &Sizes,
        given: &Given<'_, T>,
        (key_head, mut targets): (usize, Targets<'_, T>),
        scratch: &mut [T],
    ) {
        for unseen in sizes.keys_seen(sizes.queries)..sizes.keys {
            targets.key.row(unseen).fill(T::ZERO);
            targets.value.row(unseen).fill(T::ZERO);
        }
        // The last queries see the most keys. So they go first, and write what the others add to.
        let mut addend = Addend::Zero;
        for head in key_head * self.group..(key_head + 1) * self.group {
            for start in (0..sizes.queries).step_by(sizes.query_block).rev() {
                let len = sizes.query_block.min(sizes.queries - start);
                let queries = Queries::new(head, start, len, sizes.lanes);
                self.backward_block(sizes, given, queries, addend, &mut targets, scratch);
                addend = Addend::Output;
            }
        }
    }

    fn backward_block(
        &self,
        sizes: &Sizes,
        given: &Given<'_, T>,
        queries: Queries,
        addend: Addend<'_, T>,
        targets: &mut Targets<'_, T>,
        mut scratch: &mut [T],
    ) {
        let (Queries { head, padded, .. }, settings) = (queries, &self.settings);
        let (width, value_width, member) = (sizes.width, sizes.value_width, head % self.group);
        let [query, key, value] = self.head(head);
        let [query, grad, output] = [
            query,
            nth_matrix(given.grad, head),
            nth_matrix(given.output, head),
        ]
        .map(|matrix| queries.rows(matrix));
        let mut block = |height| take(&mut scratch, height * padded);
        let [scaled, query_grad] = [width; 2].map(&mut block);
        let [grad_block, output_block] = [value_width; 2].map(&mut block);
        let [weights, score_grads] = [KEY_BLOCK; 2].map(&mut block);
        let [maxima, inverse_sums, means] = [1; 3].map(&mut block);
        let [packed_query, packed_grad] = [width, value_width].map(|width| {
            take(
                &mut scratch,
                width.next_multiple_of(sizes.lanes) * queries.len,
            )
        });

        queries.load(query, scaled);
        scale(scaled, settings.scale);
        pack(query, packed_query);
        scale(packed_query, settings.scale);
        queries.load(grad, grad_block);
        pack(grad, packed_grad);
        // Σ weight × its gradient, over all keys, equals output · its gradient.
        queries.load(output, output_block);
        column_dots(output_block, grad_block, means);
        let saved = &given.statistics[2 * (head * sizes.queries + queries.start)..];
        for (to, from) in [&mut *maxima, &mut *inverse_sums]
            .into_iter()
            .zip(saved.chunks(queries.len))
        {
            to[..queries.len].copy_from_slice(from);
            to[queries.len..].fill(T::ZERO);
        }

        for keys @ (first_key, len) in sizes.key_blocks(queries.end()) {
            let (weights, score_grads) = (
                &mut weights[..len * padded],
                &mut score_grads[..len * padded],
            );
            let key = rows(key, keys);
            let drop = |block: &mut [T]| {
                if let Some(dropout) = &settings.dropout {
                    dropout.apply_to_block(block, queries, first_key);
                }
            };
            self.scores(queries, scaled, (first_key, key), weights, score_grads);
            queries.multiply(rows(value, keys), grad_block, Addend::Zero, score_grads);
            drop(score_grads);
            softmax_block_backward(weights, score_grads, maxima, inverse_sums, means);
            drop(weights);

            for (block, packed, target) in [
                (&*weights, &*packed_grad, &mut targets.value),
                (&*score_grads, &*packed_query, &mut targets.key),
            ] {
                let lhs = Matrix::row_major(block, len, queries.len, padded).into();
                let mut part = target.part(first_key..first_key + len, 0..target.size()[1]);
                matmul_tiles(&lhs, Rhs::Packed(packed), addend.into(), &mut part);
            }
            let so_far = if first_key == 0 {
                Addend::Zero
            } else {
                Addend::Output
            };
            queries.multiply(key.transposed(), score_grads, so_far, query_grad);
            if let Some(all) = &mut targets.scores {
                let corner = (member * sizes.queries + queries.start) * sizes.keys + first_key;
                let mut part = Output::matrix(&mut all[corner..], queries.len, len, sizes.keys);
                transpose_into(score_grads, padded, &mut part);
            }
        }

        scale(query_grad, settings.scale);
        let cols = member * width..(member + 1) * width;
        let mut part = targets.query.part(queries.start..queries.end(), cols);
        transpose_into(query_grad, padded, &mut part);
    }
}

/// Values as rows of this many columns.
fn matrix<T>((values, cols): (&mut [T], usize)) -> Output<'_, T> {
    Output::matrix(values, values.len() / cols, cols, cols)
}
