//! Running an element-wise update in place, shared between threads.

use tl_par::internal::task_count;
use tl_tensor::internal::{
    HalfFloatSliceExt, Real, data, data_mut, dim_order, in_order, make_writable, with_real,
};
use tl_tensor::{DType, Element, Result, Tensor, bf16, f16};

/// The most tensors of state that an update keeps per parameter.
pub(super) const MAX_MOMENTS: usize = 3;

/// Shares are multiples of this many elements, so that no two threads write to one cache line.
const SHARE_STEP: usize = 64;

/// Half types are widened on the stack this many at a time, which hides a kernel's set-up.
const HALF_BLOCK: usize = 1024;

/// A parameter's tensors of state, or parts of them, each at a place that the update gives it.
pub(super) type Moments<T> = [T; MAX_MOMENTS];

/// An element-wise update of a parameter.
pub(super) trait Update: Sync {
    /// Roughly the CPU cycles that 32 bytes of a parameter take.
    fn cycles(&self) -> usize;
    /// Updates part of a parameter. Unused moments are empty.
    fn update<T: Real>(&self, param: &mut [T], grad: &[T], moments: Moments<&mut [T]>);
}

/// The dtype in which a parameter of `dtype` is updated, and its moments are kept.
pub(super) fn working_dtype(dtype: DType) -> DType {
    match dtype {
        DType::F16 | DType::BF16 => DType::F32,
        _ => dtype,
    }
}

/// Makes `param` and `moments` writable and lays them out alike, without changing a value.
/// Returns `grad`, which must be like `param`, in the same layout.
pub(super) fn prepare(
    param: &mut Tensor,
    grad: &Tensor,
    moments: Moments<Option<&mut Tensor>>,
) -> Result<Tensor> {
    make_writable(param)?;
    let order = dim_order(param);
    for moment in moments.into_iter().flatten() {
        *moment = in_order(moment, &order)?;
        make_writable(moment)?;
    }
    in_order(grad, &order)
}

/// Can't fail on floats that [`prepare`] has been through.
pub(super) fn apply(
    update: &impl Update,
    param: &mut Tensor,
    grad: &Tensor,
    moments: Moments<Option<&mut Tensor>>,
) -> Result<()> {
    let cycles = update.cycles();
    match param.dtype() {
        DType::F16 => in_shares(param, grad, moments, cycles, |param, grad, moments| {
            widened::<f16>(update, param, grad, moments);
        }),
        DType::BF16 => in_shares(param, grad, moments, cycles, |param, grad, moments| {
            widened::<bf16>(update, param, grad, moments);
        }),
        dtype => with_real!("step", dtype, T => {
            in_shares(param, grad, moments, cycles, |param, grad, moments| {
                update.update::<T>(param, grad, moments);
            })
        }),
    }
}

fn in_shares<P: Element, M: Real>(
    param: &mut Tensor,
    grad: &Tensor,
    moments: Moments<Option<&mut Tensor>>,
    cycles: usize,
    f: impl Fn(&mut [P], &[P], Moments<&mut [M]>) + Sync,
) -> Result<()> {
    let param = data_mut::<P>(param)?;
    let grad = &data::<P>(grad)?[..param.len()];
    let mut slices: Moments<&mut [M]> = Default::default();
    for (slice, moment) in slices.iter_mut().zip(moments) {
        if let Some(moment) = moment {
            *slice = data_mut(moment)?;
        }
    }
    let tasks = task_count(grad.len() * size_of::<M>() / 32 * cycles);
    let share = grad
        .len()
        .div_ceil(tasks)
        .max(1)
        .next_multiple_of(SHARE_STEP);
    tl_par::for_each(
        parts(param, grad, slices, share),
        |(param, grad, moments)| {
            f(param, grad, moments);
        },
    );
    Ok(())
}

fn widened<H>(update: &impl Update, param: &mut [H], grad: &[H], moments: Moments<&mut [f32]>)
where
    [H]: HalfFloatSliceExt,
{
    let mut blocks = [[0.0; HALF_BLOCK]; 2];
    for (param, grad, moments) in parts(param, grad, moments, HALF_BLOCK) {
        let [wide_param, wide_grad] = blocks.each_mut().map(|block| &mut block[..grad.len()]);
        param.convert_to_f32_slice(wide_param);
        grad.convert_to_f32_slice(wide_grad);
        update.update(wide_param, wide_grad, moments);
        param.convert_from_f32_slice(wide_param);
    }
}

/// Cuts all the slices at the same places, `len` apart.
fn parts<'a, P, M>(
    param: &'a mut [P],
    grad: &'a [P],
    moments: Moments<&'a mut [M]>,
    len: usize,
) -> impl Iterator<Item = (&'a mut [P], &'a [P], Moments<&'a mut [M]>)> {
    let mut moments = moments.map(|moment| moment.chunks_mut(len));
    param
        .chunks_mut(len)
        .zip(grad.chunks(len))
        .map(move |(param, grad)| {
            (
                param,
                grad,
                moments
                    .each_mut()
                    .map(|parts| parts.next().unwrap_or_default()),
            )
        })
}
