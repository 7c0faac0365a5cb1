//! Handing a parameter, its gradient and its moments to the update kernel.

use tl_kernels::internal::{Update, UpdateRule};
use tl_tensor::internal::{bytes, bytes_mut, dim_order, in_order, is_writable};
use tl_tensor::{DType, Result, Tensor};

pub(super) const MAX_MOMENTS: usize = 3;

/// A parameter's tensors of optimizer state. Each rule says which is which.
pub(super) type Moments<T> = [T; MAX_MOMENTS];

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
    bytes_mut(param)?;
    // The usual case is settled without working out any order.
    let is_alike = |other: &Tensor| other.is_contiguous() && param.is_contiguous();
    for moment in moments.into_iter().flatten() {
        if !(is_alike(moment) && is_writable(moment)) {
            *moment = in_order(moment, &dim_order(param))?;
            bytes_mut(moment)?;
        }
    }
    match is_alike(grad) {
        true => Ok(grad.detach()),
        false => in_order(grad, &dim_order(param)),
    }
}

/// The update of tensors that have been through [`prepare`], on which this can't fail.
pub(super) fn update<'a>(
    rule: UpdateRule,
    param: &'a mut Tensor,
    grad: &'a Tensor,
    moments: Moments<Option<&'a mut Tensor>>,
) -> Result<Update<'a>> {
    let [first, second, third] =
        moments.map(|moment| moment.map_or(Ok(Default::default()), bytes_mut));
    Ok(Update {
        rule,
        dtype: param.dtype(),
        param: bytes_mut(param)?,
        grad: bytes(grad),
        moments: [first?, second?, third?],
    })
}
