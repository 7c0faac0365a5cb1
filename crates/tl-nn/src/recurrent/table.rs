//! A whole sequence as one op: allocating, saving, and calling the kernels.

use tl_kernels::internal::{
    Cell, Machine, Op, Recurrent, RecurrentGrads, RecurrentOutputs, RecurrentSaved, View,
};
use tl_tensor::internal::{
    Backward, Forward, OpTable, Real, data, data_mut, uninit, view, with_real,
};
use tl_tensor::{Result, Tensor};

use super::{Sequence, State, lengths};

const RECURRENT: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

/// In a program, the result of [`pack_weights`] follows them as one more.
const INPUTS: usize = 8;

impl<'a> Sequence<'a> {
    /// Runs checked arguments that have a batch dimension and no projection.
    pub(super) fn fused(&self) -> Result<(Tensor, State)> {
        let Self { cell, reverse, .. } = *self;
        let [weight_ih, weight_hh] = self.weights.map(Some);
        let ([bias_ih, bias_hh], [h, c]) = (self.biases, self.initial);
        let inputs = [
            Some(self.input),
            weight_ih,
            weight_hh,
            bias_ih,
            bias_hh,
            h,
            c,
            self.lengths,
        ];
        let mut outputs = RECURRENT.apply_many(Op::Recurrent { cell, reverse }, inputs)?;
        let cell = if cell == Cell::Lstm {
            outputs.pop()
        } else {
            None
        };
        let (Some(hidden), Some(output)) = (outputs.pop(), outputs.pop()) else {
            unreachable!()
        };
        Ok((output, State { hidden, cell }))
    }

    /// The arguments that [`fused`](Self::fused) made an op of.
    fn of(op: &Op, inputs: [Option<&'a Tensor>; INPUTS]) -> Self {
        let (
            &Op::Recurrent { cell, reverse },
            [
                Some(input),
                Some(weight_ih),
                Some(weight_hh),
                bias_ih,
                bias_hh,
                h,
                c,
                lengths,
            ],
        ) = (op, inputs)
        else {
            unreachable!()
        };
        Self {
            cell,
            reverse,
            input,
            weights: [weight_ih, weight_hh],
            biases: [bias_ih, bias_hh],
            projection: None,
            initial: [h, c],
            lengths,
        }
    }

    fn checked_lengths(&self) -> Result<Option<Tensor>> {
        let check = |lengths| lengths::checked(self.cell.name(), lengths, self.input);
        self.lengths.map(check).transpose()
    }

    fn kernel<T: Real>(&self, lengths: Option<&'a Tensor>) -> Result<Recurrent<'a, T>> {
        Ok(Recurrent {
            cell: self.cell,
            reverse: self.reverse,
            steps: self.input.shape()[0],
            batch: self.input.shape()[1],
            weights: [view(self.weights[0])?, view(self.weights[1])?],
            lengths: lengths.map(data).transpose()?,
            machine: Machine::current(),
        })
    }
}

/// The weights of a recurrent `op`, laid out for all inputs of `shape`.
pub(crate) fn pack_weights(op: &Op, shape: &[usize], [ih, hh]: [&Tensor; 2]) -> Result<Tensor> {
    let Op::Recurrent { cell, reverse } = *op else {
        unreachable!()
    };
    with_real!(cell.name(), ih.dtype(), T => {
        let kernel = Recurrent::<T> {
            cell,
            reverse,
            steps: shape[0],
            batch: shape[1],
            weights: [view(ih)?, view(hh)?],
            lengths: None,
            machine: Machine::current(),
        };
        let packed = kernel.pack()?;
        Tensor::from_slice(&packed, [packed.len()])
    })
}

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let sequence = Sequence::of(op, std::array::from_fn(|index| ctx.optional(index)));
    let (Sequence { cell, input, .. }, lengths) = (sequence, sequence.checked_lengths()?);
    let (steps, batch, units) = (
        input.shape()[0],
        input.shape()[1],
        sequence.state_sizes()[0],
    );
    let new_if =
        |wanted: bool, shape: &[usize]| wanted.then(|| uninit(shape, input.dtype())).transpose();
    let mut outputs = [
        new_if(true, &[steps, batch, units])?,
        new_if(true, &[batch, units])?,
        new_if(cell == Cell::Lstm, &[batch, units])?,
        new_if(
            ctx.is_recorded(),
            &[steps * batch, cell.saved_slots(), units],
        )?,
    ];
    with_real!(cell.name(), input.dtype(), T => {
        let [output, h, c, gates] = slices(&mut outputs)?.map(Option::unwrap_or_default);
        Ok(sequence.kernel::<T>(lengths.as_ref())?.forward(
            view(input)?,
            ctx.optional(INPUTS).map(data).transpose()?,
            views(sequence.biases)?,
            views(sequence.initial)?,
            RecurrentOutputs { output, last: [h, c], gates },
        )?)
    })?;
    let [Some(output), h, c, gates] = outputs else {
        unreachable!()
    };
    ctx.save_inputs(0..INPUTS)?;
    gates.map_or(Ok(()), |gates| ctx.save_extra(&gates))?;
    for part in [h, c].into_iter().flatten() {
        ctx.push_output(part, false)?;
    }
    ctx.save_output(output)
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let sequence = Sequence::of(op, std::array::from_fn(|index| ctx.optional(index)));
    let (cell, dtype, lengths) = (
        sequence.cell,
        sequence.input.dtype(),
        sequence.checked_lengths()?,
    );
    let (grad_output, grad_hidden) = (ctx.grad_of(0), ctx.grad_of(1));
    let grad_cell = if cell == Cell::Lstm {
        ctx.grad_of(2)
    } else {
        None
    };
    let mut grads = [const { None }; INPUTS];
    for index in (0..INPUTS).filter(|&index| ctx.needs_grad(index)) {
        grads[index] = Some(uninit(ctx.input_shape(index), dtype)?);
    }
    with_real!(cell.name(), dtype, T => {
        let [input, weight_ih, weight_hh, bias_ih, bias_hh, h, c, _] = slices(&mut grads)?;
        let saved = RecurrentSaved {
            input: view(sequence.input)?,
            hidden: sequence.initial[0].map(view).transpose()?,
            output: data(ctx.output(0))?,
            gates: data(ctx.extra(0))?,
        };
        Ok(sequence.kernel::<T>(lengths.as_ref())?.backward(
            &saved,
            grad_output.as_ref().map(view).transpose()?,
            views([grad_hidden.as_ref(), grad_cell.as_ref()])?,
            RecurrentGrads { input, weights: [weight_ih, weight_hh], biases: [bias_ih, bias_hh], initial: [h, c] },
        )?)
    })?;
    let mut grads = grads.into_iter().enumerate();
    grads.try_for_each(|(index, grad)| grad.map_or(Ok(()), |grad| ctx.set_grad(index, grad)))
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    match op {
        Op::Recurrent {
            cell: Cell::Lstm, ..
        } => ctx.differentiate(|inputs| {
            let (output, state) = Sequence::of(op, inputs).decomposed()?;
            let (hidden, cell) = state.into_pair();
            Ok([output, hidden, cell])
        }),
        _ => ctx.differentiate(|inputs| {
            let (output, state) = Sequence::of(op, inputs).decomposed()?;
            Ok([output, state.hidden])
        }),
    }
}

fn views<T: Real>([a, b]: [Option<&Tensor>; 2]) -> Result<[Option<View<'_, T>>; 2]> {
    Ok([a.map(view).transpose()?, b.map(view).transpose()?])
}

fn slices<T: Real, const N: usize>(
    tensors: &mut [Option<Tensor>; N],
) -> Result<[Option<&mut [T]>; N]> {
    let mut slices = [const { None }; N];
    for (slice, tensor) in slices.iter_mut().zip(tensors) {
        *slice = tensor.as_mut().map(data_mut).transpose()?;
    }
    Ok(slices)
}
