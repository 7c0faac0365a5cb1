//! The forward pass.

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::{Addend, CellStep, Matrix, Output, cell_step};

use super::step_product::StepProduct;
use super::{Plan, Recurrent, in_turn, row, row_mut};
use crate::Result;
use crate::view::View;

/// From this batch size on, one step fills the tiles as well as all of them together.
const FULL_BATCH: usize = 8;

/// Weights up to this size stay in any L2 from step to step.
const CACHED_BYTES: usize = 384 << 10;

/// The input's terms of the gates.
enum Projection<'a, T> {
    /// For all steps, from one product.
    Whole(Block<T>),
    /// Computed at each step, so that they never leave the cache.
    Stepwise(StepProduct<'a, T>),
}

/// What the tasks share.
struct Pass<'a, T> {
    op: &'a Recurrent<'a, T>,
    plan: Plan,
    /// A row for each step and sample.
    input: Matrix<'a, T>,
    projection: Projection<'a, T>,
    recurrence: StepProduct<'a, T>,
    biases: [Addend<'a, T>; 2],
}

/// The samples from `first` on that one thread takes through all steps.
struct Task<'a, T> {
    first: usize,
    state: &'a mut [T],
    output: Output<'a, T>,
    saved: Option<Output<'a, T>>,
}

impl<T: Float> Recurrent<'_, T> {
    /// Writes the hidden states `[steps, batch, units]`, which are zero for padding.
    ///
    /// `biases` are the input's and the hidden state's. `initial` and `last` are the hidden and the
    /// cell state, each `[batch, units]`. `saved` is `[steps, batch, saved slots, units]`, for
    /// [`backward`](Self::backward).
    pub fn forward(
        &self,
        biases: [Option<View<'_, T>>; 2],
        initial: [Option<View<'_, T>>; 2],
        output: &mut [T],
        last: [Option<&mut [T]>; 2],
        saved: Option<&mut [T]>,
    ) -> Result<()> {
        if output.is_empty() {
            return Ok(());
        }
        let (plan, cell) = (self.plan(), self.cell);
        let Plan {
            steps,
            batch,
            features,
            units,
            samples,
            ..
        } = plan;
        let gates = cell.gates() * units;
        let [bias_ih, bias_hh] = biases.map(|bias| bias.map(|bias| bias.dense(&[0])).transpose());
        let (bias_ih, bias_hh) = (bias_ih?, bias_hh?);
        let biases = [&bias_ih, &bias_hh].map(|bias| bias.as_ref().map(|bias| &bias[..gates]));
        let input = self.input.dense(&[0, 1, 2])?;
        let input = Matrix::row_major(&input, steps * batch, features, features);
        let [weight_ih, weight_hh] = [
            self.weight_ih.dense(&[0, 1])?,
            self.weight_hh.dense(&[0, 1])?,
        ];
        let transposed =
            |weight, depth| Matrix::row_major(weight, gates, depth, depth).transposed();
        let (weight_ih, weight_hh) = (
            transposed(&weight_ih[..], features),
            transposed(&weight_hh[..], units),
        );

        let projection = if self.projects_stepwise(&plan) {
            Projection::Stepwise(StepProduct::new(weight_ih, &plan)?)
        } else {
            let mut terms = Block::new((steps * batch).saturating_mul(gates))?;
            self.gemm([input, weight_ih], biases[0], &mut terms)?;
            Projection::Whole(terms)
        };
        let pass = Pass {
            op: self,
            plan,
            input,
            projection,
            recurrence: StepProduct::new(weight_hh, &plan)?,
            biases: biases.map(|bias| bias.map_or(Addend::Zero, Addend::ColumnBias)),
        };

        let mut state = plan.join_state(cell, initial)?;
        let threads = batch.div_ceil(samples).min(self.machine.threads);
        let mut scratch = Scratch::new(threads, 2 * samples * gates)?;
        let mut saved = saved.map(|saved| plan.divide(saved, cell.saved_slots() * units));
        let states = state.chunks_mut(samples * cell.state_slots() * units);
        let tasks =
            states
                .zip(plan.divide(output, units))
                .enumerate()
                .map(|(task, (state, output))| Task {
                    first: task * samples,
                    state,
                    output,
                    saved: saved.as_mut().and_then(Iterator::next),
                });
        tl_par::for_each_with(scratch.parts(), tasks, |terms, mut task| {
            in_turn(steps, self.reverse).for_each(|step| pass.step(step, &mut task, terms));
        });
        plan.split_state(cell, &state, last);
        Ok(())
    }

    /// The two ways round differently, so neither the real cache's size nor in strict mode the
    /// batch size may choose.
    fn projects_stepwise(&self, plan: &Plan) -> bool {
        let is_cheap = plan.batch >= FULL_BATCH && self.weight_bytes() <= CACHED_BYTES;
        (is_cheap || plan.steps == 1) && !self.machine.strict
    }
}

impl<T: Float> Pass<'_, T> {
    fn step(&self, step: usize, task: &mut Task<'_, T>, terms: &mut [T]) {
        let (
            cell,
            Plan {
                batch,
                features,
                units,
                ..
            },
        ) = (self.op.cell, self.plan);
        let [gates, state_len, saved_len] =
            [cell.gates(), cell.state_slots(), cell.saved_slots()].map(|slots| slots * units);
        let (first, count) = (task.first, task.state.len() / state_len);
        let (from_input, from_hidden) = terms.split_at_mut(terms.len() / 2);

        if let Some(running) = self.op.trimmed(step, first..first + count) {
            let (skipped, rows) = (running.start - first, running.len());
            if let Projection::Stepwise(product) = &self.projection {
                let input = self
                    .input
                    .part([step * batch + running.start, 0], [rows, features]);
                product.run(
                    input,
                    self.biases[0],
                    &mut from_input[skipped * gates..],
                    gates,
                );
            }
            let hidden =
                Matrix::row_major(&task.state[skipped * state_len..], rows, units, state_len);
            self.recurrence.run(
                hidden,
                self.biases[1],
                &mut from_hidden[skipped * gates..],
                gates,
            );
        }

        let from_input = match &self.projection {
            Projection::Whole(terms) => &terms[(step * batch + first) * gates..],
            Projection::Stepwise(_) => from_input,
        };
        let (outputs, mut saved) = (
            task.output.row(step),
            task.saved.as_mut().map(|saved| saved.row(step)),
        );
        for i in 0..count {
            let output = row_mut(outputs, i, units);
            let saved = saved.as_mut().map(|saved| row_mut(saved, i, saved_len));
            if self.op.is_padding(step, first + i) {
                output.fill(T::ZERO);
                saved.unwrap_or_default().fill(T::ZERO);
                continue;
            }
            let mut sample = CellStep {
                from_input: row(from_input, i, gates),
                from_hidden: row(from_hidden, i, gates),
                state: row_mut(task.state, i, state_len),
                output,
                saved,
            };
            cell_step(cell, &mut sample);
        }
    }
}
