//! From the terms of the gates to the new state.

use super::{Cell, Units, holds_dense};
use crate::Float;
use crate::math::{quick_sigmoid, tanh};
use crate::vectors::Vectors;

/// Some samples at one step of the forward pass. Each slice has a row for each, without gaps.
#[derive(Debug)]
pub struct CellStep<'a, T> {
    /// The numbers of samples and of units.
    pub size: [usize; 2],
    /// The input's term of each gate.
    pub from_input: &'a [T],
    /// The hidden state's term of each gate.
    pub from_hidden: &'a [T],
    /// The hidden state, which is updated.
    pub hidden: &'a mut [T],
    /// An LSTM's cell state, likewise.
    pub cell: &'a mut [T],
    /// Gets a copy of the new hidden state.
    pub output: &'a mut [T],
    /// Gets the [saved slots](Cell::saved_slots), unless it is empty.
    pub saved: &'a mut [T],
}

dispatch! {
    /// Takes one step. Panics if a slice is too short.
    pub fn cell_step(cell: Cell, step: &mut CellStep<'_, T>) = cell_step_on;
}

#[inline(always)]
fn cell_step_on<T: Float, V: Vectors<T>>(v: V, cell: Cell, step: &mut CellStep<'_, T>) {
    let size = step.size;
    assert!(
        holds_dense(step.from_input, size, cell.gates())
            && holds_dense(step.from_hidden, size, cell.gates())
            && holds_dense(step.hidden, size, 1)
            && holds_dense(step.cell, size, cell.state_slots() - 1)
            && holds_dense(step.output, size, 1)
            && (step.saved.is_empty() || holds_dense(step.saved, size, cell.saved_slots()))
    );
    // A copy that no store can change stays in registers.
    let step = &mut CellStep {
        hidden: step.hidden,
        cell: step.cell,
        output: step.output,
        saved: step.saved,
        ..*step
    };
    // SAFETY: the assertion covers every row, for this kind of cell.
    unsafe {
        match cell {
            Cell::Tanh | Cell::Relu => Units::for_each(
                v,
                size,
                #[inline(always)]
                |units| elman(units, cell, step),
            ),
            Cell::Lstm => Units::for_each(
                v,
                size,
                #[inline(always)]
                |units| lstm(units, step),
            ),
            Cell::Gru => Units::for_each(
                v,
                size,
                #[inline(always)]
                |units| gru(units, step),
            ),
        }
    }
}

/// # Safety
///
/// `step` must hold these units for this kind of cell. So too below.
#[inline(always)]
unsafe fn elman<T: Float, V: Vectors<T>>(units: Units<V>, cell: Cell, step: &mut CellStep<'_, T>) {
    let v = units.v;
    // SAFETY: the caller's promise.
    unsafe {
        let ([x], [h]) = terms(units, step);
        let hidden = if cell == Cell::Relu {
            v.relu(v.add(x, h))
        } else {
            tanh(v, v.add(x, h))
        };
        finish(units, step, hidden, [hidden]);
    }
}

#[inline(always)]
unsafe fn lstm<T: Float, V: Vectors<T>>(units: Units<V>, step: &mut CellStep<'_, T>) {
    let v = units.v;
    // SAFETY: the caller's promise.
    unsafe {
        let ((x, h), [old_cell]) = (
            terms::<T, V, 4>(units, step),
            units.load(step.cell, units.size),
        );
        let candidate = tanh(v, v.add(x[2], h[2]));
        let input = quick_sigmoid(v, v.add(x[0], h[0]));
        let forget = quick_sigmoid(v, v.add(x[1], h[1]));
        let output = quick_sigmoid(v, v.add(x[3], h[3]));
        let cell = v.mul_add(forget, old_cell, v.mul(input, candidate));
        units.store(step.cell, units.size, [cell]);
        finish(
            units,
            step,
            v.mul(output, tanh(v, cell)),
            [input, forget, candidate, output, old_cell],
        );
    }
}

#[inline(always)]
unsafe fn gru<T: Float, V: Vectors<T>>(units: Units<V>, step: &mut CellStep<'_, T>) {
    let v = units.v;
    // SAFETY: the caller's promise.
    unsafe {
        let ((x, h), [old]) = (
            terms::<T, V, 3>(units, step),
            units.load(step.hidden, units.size),
        );
        let reset = quick_sigmoid(v, v.add(x[0], h[0]));
        let update = quick_sigmoid(v, v.add(x[1], h[1]));
        let candidate = tanh(v, v.mul_add(reset, h[2], x[2]));
        let hidden = v.mul_add(update, v.sub(old, candidate), candidate);
        finish(units, step, hidden, [reset, update, candidate, h[2]]);
    }
}

/// The input's and the hidden state's terms of `N` gates.
#[inline(always)]
unsafe fn terms<T: Float, V: Vectors<T>, const N: usize>(
    units: Units<V>,
    step: &CellStep<'_, T>,
) -> ([V::V; N], [V::V; N]) {
    // SAFETY: the caller's promise.
    unsafe {
        (
            units.load(step.from_input, N * units.size),
            units.load(step.from_hidden, N * units.size),
        )
    }
}

#[inline(always)]
unsafe fn finish<T: Float, V: Vectors<T>, const N: usize>(
    units: Units<V>,
    step: &mut CellStep<'_, T>,
    hidden: V::V,
    saved: [V::V; N],
) {
    // SAFETY: the caller's promise.
    unsafe {
        if !step.saved.is_empty() {
            units.store(step.saved, N * units.size, saved);
        }
        units.store(step.hidden, units.size, [hidden]);
        units.store(step.output, units.size, [hidden]);
    }
}
