//! A whole sequence as one op: allocating, saving, and calling the kernels.

use tl_kernels::internal::{Cell, Machine, Op, Recurrent, RecurrentGrads, View};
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
            input: view(self.input)?,
            weight_ih: view(self.weights[0])?,
            weight_hh: view(self.weights[1])?,
            lengths: lengths.map(data).transpose()?,
            machine: Machine::current(),
        })
    }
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
    let mut output = uninit(&[steps, batch, units], input.dtype())?;
    let mut last = [
        new_if(true, &[batch, units])?,
        new_if(cell == Cell::Lstm, &[batch, units])?,
    ];
    let mut saved = new_if(
        ctx.is_recorded(),
        &[steps, batch, cell.saved_slots(), units],
    )?;
    with_real!(cell.name(), input.dtype(), T => Ok(sequence.kernel::<T>(lengths.as_ref())?.forward(
        views(sequence.biases)?,
        views(sequence.initial)?,
        data_mut(&mut output)?,
        slices(&mut last)?,
        saved.as_mut().map(data_mut).transpose()?,
    )?))?;
    ctx.save_inputs(0..INPUTS)?;
    saved.map_or(Ok(()), |saved| ctx.save_extra(&saved))?;
    for part in last.into_iter().flatten() {
        ctx.push_output(part, false)?;
    }
    Ok(output)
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
        Ok(sequence.kernel::<T>(lengths.as_ref())?.backward(
            data(ctx.extra(0))?,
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
