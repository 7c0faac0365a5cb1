//! Copying any view into dense memory.

use tl_kernels::internal::{Layout, Shape, copy_dense};

use crate::create::check_order;
use crate::error::Result;
use crate::tensor::Tensor;

/// The same values, untracked and dense, with the dimensions in `order`, outermost first.
///
/// Shares the storage if it already lies that way. Dimensions of size 1 don't matter for that, and
/// get the strides of a new tensor.
pub fn in_order(tensor: &Tensor, order: &[usize]) -> Result<Tensor> {
    check_order(order, tensor.shape())?;
    if !tensor.layout.is_dense_in(order) {
        return copy_in_order(tensor, order);
    }
    let layout = Layout::dense(tensor.shape(), order).at(tensor.layout.offset());
    Ok(tensor.with_layout(layout))
}

/// As [`in_order`], but always into new storage.
pub(crate) fn copy_in_order(tensor: &Tensor, order: &[usize]) -> Result<Tensor> {
    let mut copy = Tensor::allocate(Layout::dense(tensor.shape(), order), tensor.dtype())?;
    let size = tensor.dtype().size_in_bytes();
    copy_dense(
        tensor.bytes(),
        &tensor.layout,
        size,
        order,
        copy.dense_bytes_mut(),
    );
    Ok(copy)
}

/// Writes `source` to `target`, which has its shape and dtype, is contiguous and shares no storage.
#[inline]
pub fn copy_to(source: &Tensor, target: &mut Tensor) {
    if source.is_contiguous() {
        return target
            .dense_bytes_mut()
            .copy_from_slice(source.dense_bytes());
    }
    let (size, order) = (
        source.dtype().size_in_bytes(),
        Shape::row_major(source.ndim()),
    );
    copy_dense(
        source.bytes(),
        &source.layout,
        size,
        &order,
        target.dense_bytes_mut(),
    );
}
