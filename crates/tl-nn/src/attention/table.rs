//! The fused attention op on tensors: laying out its results, and calling the kernel.

use tl_kernels::internal::{
    Attention, AttentionGrads, AttentionMask, AttentionSettings, Layout, Op, Shape, View,
};
use tl_tensor::internal::{
    Backward, Forward, OpTable, Real, data, data_mut, strided_view, uninit, uninit_in_order, view,
    with_real,
};
use tl_tensor::{DType, Result, Tensor};

use super::{OP, decomposed, heads, last_two};

pub(super) const ATTENTION: OpTable = OpTable {
    forward,
    backward,
    recorded_backward,
};

fn forward(op: &Op, ctx: &mut Forward<'_, '_>) -> Result<Tensor> {
    let call = Call::new(op, [0, 1, 2].map(|i| ctx.input(i)), ctx.optional(3));
    let [query, _, value] = call.inputs;
    let shape = with_last(query.shape(), last_two(value.shape())[1]);
    let mut output = uninit_in_order(&shape, &call.order(), query.dtype())?;
    let statistics = ctx
        .is_recorded()
        .then(|| uninit(&with_last(&shape, 2), query.dtype()));
    let mut statistics = statistics.transpose()?;
    with_real!(OP, query.dtype(), T => {
        let statistics = statistics.as_mut().map(data_mut).transpose()?;
        Ok(call.kernel::<T>()?.forward(data_mut(&mut output)?, statistics)?)
    })?;
    ctx.save_inputs(0..4)?;
    statistics.map_or(Ok(()), |statistics| ctx.save_extra(&statistics))?;
    ctx.save_output(output)
}

fn backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let call = Call::new(op, [0, 1, 2].map(|i| ctx.input(i)), ctx.optional(3));
    let grad = ctx.grad();
    let score_grads = ctx
        .needs_grad(3)
        .then(|| Tensor::zeros(call.scores_shape(), grad.dtype()));
    let mut score_grads = score_grads.transpose()?;
    let grads = with_real!(OP, grad.dtype(), T => {
        let (kernel, given) = (call.kernel::<T>()?, [view(ctx.output(0))?, view(&grad)?]);
        let (statistics, mut scores) = (data(ctx.extra(0))?, score_grads.as_mut().map(data_mut).transpose()?);
        call.new_grads(&mut |grads| Ok(kernel.backward(given, statistics, grads, scores.take())?))
    })?;
    for (index, grad) in grads.into_iter().enumerate() {
        ctx.set_grad(index, grad)?;
    }
    score_grads.map_or(Ok(()), |grads| ctx.set_grad_with(3, || Ok(grads)))
}

fn recorded_backward(op: &Op, ctx: &mut Backward<'_>) -> Result<()> {
    let Op::Attention(settings) = *op else {
        unreachable!()
    };
    ctx.differentiate(|[query, key, value, mask]| {
        let [query, key, value] = [query, key, value].map(|input| input.expect("it was saved"));
        let mut weights = decomposed::weights(query, key, mask, &settings)?;
        if let Some(dropout) = settings.dropout {
            let mut factors = Tensor::ones(weights.shape(), weights.dtype())?;
            with_real!(OP, factors.dtype(), T => {
                data_mut::<T>(&mut factors).map(|all| dropout.apply(all, last_two(weights.shape())))
            })?;
            weights = weights.try_mul(factors)?;
        }
        Ok([decomposed::mix(&weights, value)?])
    })
}

/// The op's checked arguments.
struct Call<'a> {
    inputs: [&'a Tensor; 3],
    /// The mask, and its layout when broadcast to the scores.
    mask: Option<(&'a Tensor, Layout)>,
    settings: AttentionSettings,
}

impl<'a> Call<'a> {
    fn new(op: &Op, inputs: [&'a Tensor; 3], mask: Option<&'a Tensor>) -> Self {
        let Op::Attention(settings) = *op else {
            unreachable!()
        };
        let mut call = Self {
            inputs,
            mask: None,
            settings,
        };
        call.mask = mask.map(|mask| {
            let dims = mask.shape().iter().zip(mask.strides());
            let layout = Layout::from_dims(0, dims.map(|(&size, &stride)| (size, stride)));
            (mask, layout.broadcast_to(&call.scores_shape()))
        });
        call
    }

    fn scores_shape(&self) -> Shape {
        with_last(self.inputs[0].shape(), last_two(self.inputs[1].shape())[0])
    }

    fn group(&self) -> usize {
        heads(self.inputs[0]) / heads(self.inputs[1])
    }

    /// Whether dimension -3 is taken for heads. The first of three is more often the batch.
    fn has_heads(&self) -> bool {
        self.inputs[0].ndim() > 3 || self.group() > 1
    }

    /// The memory order of results: positions outside heads, so that joining the heads is a view.
    fn order(&self) -> Shape {
        let rank = self.inputs[0].ndim();
        let mut order = Shape::row_major(rank);
        if self.has_heads() {
            order.swap(rank - 3, rank - 2);
        }
        order
    }

    fn kernel<T: Real>(&self) -> Result<Attention<'_, T>> {
        let [query, key, value] = self.inputs;
        let mask = self.mask.as_ref().map(|(mask, layout)| match mask.dtype() {
            DType::Bool => data(mask).map(|data| AttentionMask::Allowed(View { data, layout })),
            _ => data(mask).map(|data| AttentionMask::Additive(View { data, layout })),
        });
        Ok(Attention {
            query: view(query)?,
            key: view(key)?,
            value: view(value)?,
            mask: mask.transpose()?,
            heads: if self.has_heads() { heads(query) } else { 1 },
            group: self.group(),
            settings: self.settings,
        })
    }

    /// Allocates the inputs' gradients, and has `fill` write them. Those of inputs that were cut from one
    /// tensor lie side by side, so that the backward pass of the split has nothing to copy.
    fn new_grads<T: Real>(
        &self,
        fill: &mut dyn FnMut(AttentionGrads<'_, T>) -> Result<()>,
    ) -> Result<[Tensor; 3]> {
        let ([query, key, value], order) = (self.inputs, self.order());
        let positions = |input: &Tensor| last_two(input.shape())[0];
        let is_packed = query.shares_storage(key) && query.shares_storage(value);
        if !is_packed || positions(query) != positions(key) {
            let new = |input: &Tensor| uninit_in_order(input.shape(), &order, T::DTYPE);
            let [mut query, mut key, mut value] = [new(query)?, new(key)?, new(value)?];
            let grads = [
                data_mut(&mut query)?,
                data_mut(&mut key)?,
                data_mut(&mut value)?,
            ];
            fill(AttentionGrads::Separate(grads))?;
            return Ok([query, key, value]);
        }

        let cols = self.inputs.map(|input| {
            last_two(input.shape())[1] * if self.has_heads() { heads(input) } else { 1 }
        });
        let all_cols: usize = cols.iter().sum();
        let mut all = uninit(&[query.numel() / cols[0], all_cols], T::DTYPE)?;
        fill(AttentionGrads::Packed(data_mut(&mut all)?))?;
        let (all, rank) = (all.flatten(0)?, query.ndim());
        let part = |index: usize| {
            let (shape, start) = (
                self.inputs[index].shape(),
                cols[..index].iter().sum::<usize>(),
            );
            let mut strides = Shape::of(Layout::dense(shape, &order).strides());
            // The dimensions outside a position's columns step over those of all three.
            for &dim in &order[..rank - 1 - usize::from(self.has_heads())] {
                strides[dim] = strides[dim] / cols[index] * all_cols;
            }
            strided_view(&all.narrow(0, start, all.numel() - start)?, shape, &strides)
        };
        Ok([part(0)?, part(1)?, part(2)?])
    }
}

fn with_last(shape: &[usize], last: usize) -> Shape {
    let mut shape = Shape::of(shape);
    let rank = shape.len();
    shape[rank - 1] = last;
    shape
}
