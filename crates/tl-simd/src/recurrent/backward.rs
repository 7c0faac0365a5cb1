//! From the gradient of the new state to those of the gates.

use super::{Cell, Units, holds, holds_dense};
use crate::Float;
use crate::gemm::Matrix;
use crate::math::tanh;
use crate::vectors::Vectors;

/// Some samples at one step of the backward pass. The rows of the matrices are contiguous.
#[derive(Debug)]
pub struct CellGrads<'a, T> {
    /// The hidden state before the step.
    pub old_hidden: Matrix<'a, T>,
    /// What the step saved.
    pub saved: &'a [T],
    /// The gradient of its output.
    pub output: Matrix<'a, T>,
    /// The gradient of the new hidden state. It becomes that of the old one, but for the part that
    /// goes through the hidden state's terms.
    pub hidden: &'a mut [T],
    /// The gradient of an LSTM's new cell state, which becomes that of the old one.
    pub cell: &'a mut [T],
    /// Gets the [gates' gradients](Cell::grad_slots), in rows this far apart.
    pub gates: (&'a mut [T], usize),
    /// A state's gradient that is smaller than this counts as zero.
    pub negligible: T,
}

dispatch! {
    /// Differentiates one step. Panics if a slice is too short.
    pub fn cell_grads(cell: Cell, grads: &mut CellGrads<'_, T>) = cell_grads_on;
}

#[inline(always)]
fn cell_grads_on<T: Float, V: Vectors<T>>(v: V, cell: Cell, grads: &mut CellGrads<'_, T>) {
    let size = grads.output.size;
    assert!(
        holds(grads.old_hidden.data, size, 1, grads.old_hidden.strides[0])
            && holds_dense(grads.saved, size, cell.saved_slots())
            && holds(grads.output.data, size, 1, grads.output.strides[0])
            && holds_dense(grads.hidden, size, 1)
            && holds_dense(grads.cell, size, cell.state_slots() - 1)
            && holds(grads.gates.0, size, cell.grad_slots(), grads.gates.1)
    );
    // A copy that no store can change stays in registers.
    let grads = &mut CellGrads {
        hidden: grads.hidden,
        cell: grads.cell,
        gates: (grads.gates.0, grads.gates.1),
        ..*grads
    };
    // SAFETY: the assertion covers every row, for this kind of cell.
    unsafe {
        match cell {
            Cell::Tanh | Cell::Relu => Units::for_each(
                v,
                size,
                #[inline(always)]
                |units| elman(units, cell, grads),
            ),
            Cell::Lstm => Units::for_each(
                v,
                size,
                #[inline(always)]
                |units| lstm(units, grads),
            ),
            Cell::Gru => Units::for_each(
                v,
                size,
                #[inline(always)]
                |units| gru(units, grads),
            ),
        }
    }
}

/// # Safety
///
/// `grads` must hold these units for this kind of cell. So too below.
#[inline(always)]
unsafe fn elman<T: Float, V: Vectors<T>>(
    units: Units<V>,
    cell: Cell,
    grads: &mut CellGrads<'_, T>,
) {
    let v = units.v;
    // SAFETY: the caller's promise.
    unsafe {
        let (grad, [hidden]) = start(units, grads);
        let for_sum = match cell {
            Cell::Relu => v.relu_backward(grad, hidden),
            _ => through_tanh(v, grad, hidden),
        };
        units.store(grads.gates.0, grads.gates.1, [for_sum]);
        units.store(grads.hidden, units.size, [v.zero()]);
    }
}

#[inline(always)]
unsafe fn lstm<T: Float, V: Vectors<T>>(units: Units<V>, grads: &mut CellGrads<'_, T>) {
    let v = units.v;
    // SAFETY: the caller's promise.
    unsafe {
        let (grad, [input, forget, candidate, output, old_cell]) = start(units, grads);
        let [from_later] = units.load(grads.cell, units.size);
        // Computing this again is quicker than a trip through memory.
        let squashed = tanh(v, v.mul_add(forget, old_cell, v.mul(input, candidate)));
        let from_hidden = through_tanh(v, v.mul(grad, output), squashed);
        let for_cell = flush(v, v.add(from_later, from_hidden), grads.negligible);
        let gates = [
            through_sigmoid(v, v.mul(for_cell, candidate), input),
            through_sigmoid(v, v.mul(for_cell, old_cell), forget),
            through_tanh(v, v.mul(for_cell, input), candidate),
            through_sigmoid(v, v.mul(grad, squashed), output),
        ];
        units.store(grads.gates.0, grads.gates.1, gates);
        units.store(grads.hidden, units.size, [v.zero()]);
        units.store(grads.cell, units.size, [v.mul(for_cell, forget)]);
    }
}

#[inline(always)]
unsafe fn gru<T: Float, V: Vectors<T>>(units: Units<V>, grads: &mut CellGrads<'_, T>) {
    let v = units.v;
    // SAFETY: the caller's promise.
    unsafe {
        let (grad, [reset, update, candidate, from_hidden]) = start(units, grads);
        let [old] = units.load(grads.old_hidden.data, grads.old_hidden.strides[0]);
        let for_candidate = through_tanh(v, v.mul(grad, v.sub(v.constant(1.0), update)), candidate);
        let for_reset = through_sigmoid(v, v.mul(for_candidate, from_hidden), reset);
        let for_update = through_sigmoid(v, v.mul(grad, v.sub(old, candidate)), update);
        let past_reset = v.mul(for_candidate, reset);
        let gates = [
            for_reset,
            for_update,
            for_candidate,
            for_reset,
            for_update,
            past_reset,
        ];
        units.store(grads.gates.0, grads.gates.1, gates);
        units.store(grads.hidden, units.size, [v.mul(grad, update)]);
    }
}

/// The whole gradient of the new hidden state, and the saved slots.
#[inline(always)]
unsafe fn start<T: Float, V: Vectors<T>, const N: usize>(
    units: Units<V>,
    grads: &CellGrads<'_, T>,
) -> (V::V, [V::V; N]) {
    let v = units.v;
    // SAFETY: the caller's promise.
    unsafe {
        let [from_output] = units.load(grads.output.data, grads.output.strides[0]);
        let [from_later] = units.load(grads.hidden, units.size);
        (
            flush(v, v.add(from_output, from_later), grads.negligible),
            units.load(grads.saved, N * units.size),
        )
    }
}

/// The gradient before a sigmoid that gave `y`.
#[inline(always)]
fn through_sigmoid<T: Float, V: Vectors<T>>(v: V, grad: V::V, y: V::V) -> V::V {
    v.mul(grad, v.mul(y, v.sub(v.constant(1.0), y)))
}

/// The gradient before a tanh that gave `y`.
#[inline(always)]
fn through_tanh<T: Float, V: Vectors<T>>(v: V, grad: V::V, y: V::V) -> V::V {
    v.mul(grad, v.mul_add(v.neg(y), y, v.constant(1.0)))
}

#[inline(always)]
fn flush<T: Float, V: Vectors<T>>(v: V, x: V::V, negligible: T) -> V::V {
    v.select(v.less(v.abs(x), v.splat(negligible)), v.zero(), x)
}
