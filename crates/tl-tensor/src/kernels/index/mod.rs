//! Reading and adding at the positions that a tensor of indices names.

mod add;
mod read;

use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use add::{add_elements, add_rows};
pub(crate) use read::{read_elements, read_rows};
use tl_simd::internal::vectorized;

use super::cast::cast;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::tensor::{Tensor, data, data_mut};
use tl_kernels::internal::task_count;

/// An i64 tensor, each of whose values is either below the size that it indexes, or padding.
#[derive(Clone)]
pub(crate) struct Indices(pub Tensor);

impl Indices {
    /// Checks `index` against dimension `dim`, of `size`.
    pub fn new(op: &str, index: &Tensor, dim: usize, size: usize) -> Result<Self> {
        let padding = match index.dtype() {
            // No u8 has this value.
            DType::U8 | DType::I64 => i64::MAX,
            DType::U32 => u32::MAX.into(),
            DType::I32 => i32::MAX.into(),
            other => bail!(
                DType,
                "{op}: expected indices of an integer dtype, got {other}"
            ),
        };
        if size as u64 > padding as u64 {
            let dtype = index.dtype();
            bail!(
                DType,
                "{op}: {dtype} indices can't span a dimension of size {size}; convert them to i64"
            );
        }
        // An index is often expanded to the shape of the values, and its repeats needn't be visited.
        let distinct = index.with_layout(index.layout.without_repeats());
        let mut distinct = cast(&distinct, DType::I64)?.dense()?;
        let values = &data::<i64>(&distinct)?[..distinct.numel()];
        let is_bad = move |value: i64| (value as u64 >= size as u64) & (value != padding);
        let any_bad = AtomicBool::new(false);
        let share = values.len().div_ceil(task_count(values.len() / 2)).max(1);
        tl_par::for_each(values.chunks(share), |part| {
            if vectorized(
                #[inline(always)]
                || part.iter().fold(false, |any, &value| any | is_bad(value)),
            ) {
                any_bad.store(true, Ordering::Relaxed);
            }
        });
        if any_bad.into_inner()
            && let Some(bad) = values.iter().find(|&&value| is_bad(value))
        {
            bail!(
                InvalidArgument,
                "{op}: index {bad} is out of range for dimension {dim}, of size {size}"
            );
        }
        // A derivative passes these on as i64 indices.
        if padding != i64::MAX {
            data_mut::<i64>(&mut distinct)?
                .iter_mut()
                .for_each(|value| *value = if *value == padding { i64::MAX } else { *value });
        }
        distinct.layout = distinct.layout.broadcast_to(index.shape());
        Ok(Self(distinct))
    }

    /// The values of a list of indices, which are then contiguous.
    fn list(&self) -> Result<Tensor> {
        self.0.row_major()
    }
}

/// The position that a checked index names in a dimension of `size`, unless it is padding.
#[inline(always)]
fn position(index: i64, size: usize) -> Option<usize> {
    ((index as u64) < size as u64).then_some(index as usize)
}

/// The number of elements that one step along `dim` covers in a dense tensor of this `order`.
fn row_len(shape: &[usize], order: &[usize], dim: usize) -> usize {
    let inside = order.iter().rev().take_while(|&&other| other != dim);
    inside.map(|&other| shape[other]).product()
}
