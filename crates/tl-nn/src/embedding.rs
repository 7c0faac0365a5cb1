//! Looking up rows of a table, and its gradient.

use tl_kernels::internal::{MAX_RANK, Op, Shape};
use tl_tensor::internal::TENSOR_OPS;
use tl_tensor::{Error, ErrorKind, Result, Tensor, no_grad};

use crate::check;
use crate::grad_write::GradWrite;

const OP: &str = "embedding";

/// The rows of `weight`, which is `[num_embeddings, embedding_dim]`, that `indices` of any shape
/// name. Recorded for autograd, in which the row `padding_idx` gets no gradient.
///
/// Indices are as for [`Tensor::index_select`].
pub fn embedding(indices: &Tensor, weight: &Tensor, padding_idx: Option<usize>) -> Result<Tensor> {
    let shape = output_shape(OP, indices, weight, padding_idx)?;
    let op = Op::Embedding {
        padding_row: padding_idx,
    };
    TENSOR_OPS
        .apply(op, [Some(weight), Some(&indices.flatten(0)?)])?
        .reshape(&*shape)
}

/// [`embedding`] without a graph.
pub fn embedding_forward(indices: &Tensor, weight: &Tensor) -> Result<Tensor> {
    no_grad(|| embedding(indices, weight, None))
}

/// Writes the gradient of the weight of [`embedding_forward`], given that of its output. If it
/// fails, nothing is written.
pub fn embedding_backward(
    indices: &Tensor,
    grad_output: &Tensor,
    grad_weight: &mut Tensor,
    padding_idx: Option<usize>,
    write: GradWrite,
) -> Result<()> {
    const OP: &str = "embedding_backward";
    let shape = output_shape(OP, indices, grad_weight, padding_idx)?;
    check::operand(
        OP,
        "the output's gradient",
        grad_output,
        &shape,
        grad_weight.dtype(),
    )?;
    let rows = grad_output
        .detach()
        .reshape([indices.numel(), grad_weight.shape()[1]])?;
    let mut grad = grad_weight
        .zeros_like()?
        .index_add(0, &indices.flatten(0)?, &rows)?;
    if let Some(row) = padding_idx {
        grad.slice_assign(row, 0)?;
    }
    *grad_weight = write.combine(grad, grad_weight)?;
    Ok(())
}

pub(crate) fn check_padding_idx(op: &str, padding_idx: Option<usize>, rows: usize) -> Result<()> {
    if let Some(row) = padding_idx.filter(|&row| row >= rows) {
        let message = format_args!("{op}: padding_idx {row} is out of range for {rows} embeddings");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}

fn output_shape(
    op: &str,
    indices: &Tensor,
    weight: &Tensor,
    padding_idx: Option<usize>,
) -> Result<Shape> {
    let (table, shape) = (weight.shape(), indices.shape());
    if table.len() != 2 || shape.len() == MAX_RANK {
        let message = format_args!(
            "{op}: expected a weight of [num_embeddings, embedding_dim] and indices of under {MAX_RANK} dimensions, got {table:?} and {shape:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    check_padding_idx(op, padding_idx, table[0])?;
    Ok(shape.iter().copied().chain([table[1]]).collect())
}
