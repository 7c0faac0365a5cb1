//! The gates of recurrent cells: all that a step does to one sample, but for its matrix products.
//!
//! Each slice is a run of slots, one for each gate or state, and a slot has a value for each unit.

use crate::Float;
use crate::math::{sigmoid, tanh};
use crate::vectors::Vectors;

/// A kind of recurrent cell, with PyTorch's equations and order of gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cell {
    /// Elman's cell with tanh.
    Tanh,
    /// Elman's cell with ReLU.
    Relu,
    /// The gates are input, forget, candidate and output.
    Lstm,
    /// The gates are reset, update and candidate.
    Gru,
}

impl Cell {
    /// The name that error messages give it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tanh | Self::Relu => "rnn",
            Self::Lstm => "lstm",
            Self::Gru => "gru",
        }
    }

    /// The number of gates.
    #[inline]
    pub fn gates(self) -> usize {
        match self {
            Self::Tanh | Self::Relu => 1,
            Self::Lstm => 4,
            Self::Gru => 3,
        }
    }

    /// The slots of the state: the hidden state, and then an LSTM's cell state.
    #[inline]
    pub fn state_slots(self) -> usize {
        1 + usize::from(self == Self::Lstm)
    }

    /// The slots that a step saves: the state before it, the gates, and for a GRU the hidden
    /// state's term of the candidate.
    #[inline]
    pub fn saved_slots(self) -> usize {
        self.state_slots() + self.gates() + usize::from(self == Self::Gru)
    }

    /// The slots of the gates' gradients. The first [`gates`](Self::gates) are for the input's
    /// terms and the last for the hidden state's, which differ only in a GRU.
    #[inline]
    pub fn grad_slots(self) -> usize {
        self.gates() * (1 + usize::from(self == Self::Gru))
    }
}

/// One sample at one step of the forward pass.
#[derive(Debug)]
pub struct CellStep<'a, T> {
    /// The input's term of each gate.
    pub from_input: &'a [T],
    /// The hidden state's term of each gate.
    pub from_hidden: &'a [T],
    /// The state, which is updated.
    pub state: &'a mut [T],
    /// Gets a copy of the new hidden state.
    pub output: &'a mut [T],
    /// Gets the [saved slots](Cell::saved_slots).
    pub saved: Option<&'a mut [T]>,
}

/// One sample at one step of the backward pass.
#[derive(Debug)]
pub struct CellGrads<'a, T> {
    /// What the step saved.
    pub saved: &'a [T],
    /// The gradient of its output.
    pub output: &'a [T],
    /// The gradient of the new state. It becomes that of the old one, but for the part that goes
    /// through the hidden state's terms.
    pub state: &'a mut [T],
    /// Gets the [gates' gradients](Cell::grad_slots).
    pub gates: &'a mut [T],
    /// A state's gradient that is smaller than this counts as zero.
    pub negligible: T,
}

dispatch! {
    /// Takes one step. Panics if a slice is too short.
    pub fn cell_step(cell: Cell, step: &mut CellStep<'_, T>) = cell_step_on;
}

dispatch! {
    /// Differentiates one step. Panics if a slice is too short.
    pub fn cell_grads(cell: Cell, grads: &mut CellGrads<'_, T>) = cell_grads_on;
}

/// The units `first..first + count` of every slot of `size` units: at most a vector of them.
#[derive(Clone, Copy)]
struct Units<V> {
    v: V,
    size: usize,
    first: usize,
    count: usize,
}

impl<V: Copy> Units<V> {
    #[inline(always)]
    fn new<T: Float>(v: V, size: usize, first: usize) -> Self
    where
        V: Vectors<T>,
    {
        let count = V::LANES.min(size - first);
        Self {
            v,
            size,
            first,
            count,
        }
    }

    /// Reads the first `N` slots.
    #[inline(always)]
    fn load<T: Float, const N: usize>(self, slots: &[T]) -> [V::V; N]
    where
        V: Vectors<T>,
    {
        let mut values = [self.v.zero(); N];
        for (slot, value) in values.iter_mut().enumerate() {
            *value = self
                .v
                .load(&slots[slot * self.size + self.first..][..self.count]);
        }
        values
    }

    /// Writes the first `N` slots.
    #[inline(always)]
    fn store<T: Float, const N: usize>(self, slots: &mut [T], values: [V::V; N])
    where
        V: Vectors<T>,
    {
        for (slot, value) in values.into_iter().enumerate() {
            self.v.store(
                &mut slots[slot * self.size + self.first..][..self.count],
                value,
            );
        }
    }
}

#[inline(always)]
fn cell_step_on<T: Float, V: Vectors<T>>(v: V, cell: Cell, step: &mut CellStep<'_, T>) {
    let size = step.output.len();
    for first in (0..size).step_by(V::LANES) {
        let units = Units::new(v, size, first);
        let hidden = match cell {
            Cell::Tanh | Cell::Relu => elman_step(units, cell, step),
            Cell::Lstm => lstm_step(units, step),
            Cell::Gru => gru_step(units, step),
        };
        units.store(step.output, [hidden]);
    }
}

#[inline(always)]
fn elman_step<T: Float, V: Vectors<T>>(
    units: Units<V>,
    cell: Cell,
    step: &mut CellStep<'_, T>,
) -> V::V {
    let (v, [old]) = (units.v, units.load(step.state));
    let ([from_input], [from_hidden]) = (units.load(step.from_input), units.load(step.from_hidden));
    let sum = v.add(from_input, from_hidden);
    let hidden = if cell == Cell::Relu {
        v.relu(sum)
    } else {
        tanh(v, sum)
    };
    units.store(step.state, [hidden]);
    if let Some(saved) = &mut step.saved {
        units.store(saved, [old, hidden]);
    }
    hidden
}

#[inline(always)]
fn lstm_step<T: Float, V: Vectors<T>>(units: Units<V>, step: &mut CellStep<'_, T>) -> V::V {
    let (v, [old_hidden, old_cell]) = (units.v, units.load(step.state));
    let (x, h): ([_; 4], [_; 4]) = (units.load(step.from_input), units.load(step.from_hidden));
    let input = sigmoid(v, v.add(x[0], h[0]));
    let forget = sigmoid(v, v.add(x[1], h[1]));
    let candidate = tanh(v, v.add(x[2], h[2]));
    let output = sigmoid(v, v.add(x[3], h[3]));
    let cell = v.mul_add(forget, old_cell, v.mul(input, candidate));
    let hidden = v.mul(output, tanh(v, cell));
    units.store(step.state, [hidden, cell]);
    if let Some(saved) = &mut step.saved {
        units.store(
            saved,
            [old_hidden, old_cell, input, forget, candidate, output],
        );
    }
    hidden
}

#[inline(always)]
fn gru_step<T: Float, V: Vectors<T>>(units: Units<V>, step: &mut CellStep<'_, T>) -> V::V {
    let (v, [old]) = (units.v, units.load(step.state));
    let (x, h): ([_; 3], [_; 3]) = (units.load(step.from_input), units.load(step.from_hidden));
    let reset = sigmoid(v, v.add(x[0], h[0]));
    let update = sigmoid(v, v.add(x[1], h[1]));
    let candidate = tanh(v, v.mul_add(reset, h[2], x[2]));
    let hidden = v.mul_add(update, v.sub(old, candidate), candidate);
    units.store(step.state, [hidden]);
    if let Some(saved) = &mut step.saved {
        units.store(saved, [old, reset, update, candidate, h[2]]);
    }
    hidden
}

#[inline(always)]
fn cell_grads_on<T: Float, V: Vectors<T>>(v: V, cell: Cell, grads: &mut CellGrads<'_, T>) {
    let size = grads.output.len();
    for first in (0..size).step_by(V::LANES) {
        let units = Units::new(v, size, first);
        let ([from_output], [from_later]) = (units.load(grads.output), units.load(grads.state));
        let grad = flush(v, v.add(from_output, from_later), grads.negligible);
        match cell {
            Cell::Tanh | Cell::Relu => elman_grads(units, cell, grad, grads),
            Cell::Lstm => lstm_grads(units, grad, grads),
            Cell::Gru => gru_grads(units, grad, grads),
        }
    }
}

#[inline(always)]
fn elman_grads<T: Float, V: Vectors<T>>(
    units: Units<V>,
    cell: Cell,
    grad: V::V,
    grads: &mut CellGrads<'_, T>,
) {
    let (v, [_, hidden]) = (units.v, units.load(grads.saved));
    let for_sum = match cell {
        Cell::Relu => v.relu_backward(grad, hidden),
        _ => through_tanh(v, grad, hidden),
    };
    units.store(grads.gates, [for_sum]);
    units.store(grads.state, [v.zero()]);
}

#[inline(always)]
fn lstm_grads<T: Float, V: Vectors<T>>(units: Units<V>, grad: V::V, grads: &mut CellGrads<'_, T>) {
    let (v, [_, from_later]) = (units.v, units.load(grads.state));
    let [_, old_cell, input, forget, candidate, output] = units.load(grads.saved);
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
    units.store(grads.gates, gates);
    units.store(grads.state, [v.zero(), v.mul(for_cell, forget)]);
}

#[inline(always)]
fn gru_grads<T: Float, V: Vectors<T>>(units: Units<V>, grad: V::V, grads: &mut CellGrads<'_, T>) {
    let (v, [old, reset, update, candidate, from_hidden]) = (units.v, units.load(grads.saved));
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
    units.store(grads.gates, gates);
    units.store(grads.state, [v.mul(grad, update)]);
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
