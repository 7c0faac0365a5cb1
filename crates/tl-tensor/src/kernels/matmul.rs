//! Matrix products of f32 or f64 tensors.

use tl_kernels::internal::{Binary, Epilogue, Gemm, Machine, Unary, batched_gemm};

use super::elementwise::binary;
use super::reduce::sum_to_shape;
use crate::create::uninit;
use crate::error::Result;
use crate::internal::with_real;
use crate::shape::{Shape, broadcast_shape};
use crate::tensor::{Tensor, data, data_mut, view};

/// `activation(lhs × rhs + bias)` as a tensor of `shape`, for two matrices that are each transposed
/// first if their flag is set. The bias is contiguous.
pub fn gemm(
    operands: [(&Tensor, bool); 2],
    bias: Option<&Tensor>,
    activation: Option<Unary>,
    shape: &[usize],
) -> Result<Tensor> {
    let dtype = operands[0].0.dtype();
    let mut output = uninit(shape, dtype)?;
    with_real!("matmul", dtype, T => {
        let matrix = |(tensor, transposed)| -> Result<_> {
            let matrix = view::<T>(tensor)?.matrix();
            Ok(if transposed { matrix.transposed() } else { matrix })
        };
        let (lhs, rhs) = (matrix(operands[0])?, matrix(operands[1])?);
        let epilogue = Epilogue { bias: bias.map(data).transpose()?, activation, ..Epilogue::default() };
        Gemm::plan(lhs, rhs, Machine::current()).run([lhs, rhs], None, epilogue, data_mut(&mut output)?)?;
        Ok(output)
    })
}

/// The product of each pair of matrices, whose leading dimensions broadcast.
pub(crate) fn matmul(lhs: &Tensor, rhs: &Tensor) -> Result<Tensor> {
    let ((lhs_batch, lhs_size), (rhs_batch, rhs_size)) = (
        lhs.shape().split_at(lhs.ndim() - 2),
        rhs.shape().split_at(rhs.ndim() - 2),
    );
    let batch = broadcast_shape("matmul", lhs_batch, rhs_batch)?;
    let shape: Shape = batch
        .iter()
        .copied()
        .chain([lhs_size[0], rhs_size[1]])
        .collect();
    with_real!("matmul", lhs.dtype(), T => {
        let mut output = uninit(&shape, lhs.dtype())?;
        batched_gemm::<T>([view(lhs)?, view(rhs)?], &batch, data_mut(&mut output)?)?;
        Ok(output)
    })
}

/// `lhs × rhs`, summed over the batch dimensions along which `shape` is broadcast to it.
pub(crate) fn summed_matmul(lhs: &Tensor, rhs: &Tensor, shape: &[usize]) -> Result<Tensor> {
    // A number times a vector, as in the gradient of a dot product.
    if [lhs, rhs].iter().any(|x| x.shape().ends_with(&[1, 1])) {
        return sum_to_shape(binary(Binary::Mul, lhs, rhs)?, shape);
    }
    let rank = lhs.ndim().max(rhs.ndim());
    let size = |shape: &[usize], dim: usize| {
        (dim + shape.len())
            .checked_sub(rank)
            .map_or(1, |dim| shape[dim])
    };
    let is_summed = |&dim: &usize| size(shape, dim) == 1 && size(lhs.shape(), dim) > 1;
    let (batch_dims, [row, col]) = (0..rank - 2, [rank - 2, rank - 1]);
    let summed = batch_dims.clone().filter(is_summed);
    let [m, k, n] = [size(shape, row), size(lhs.shape(), col), size(shape, col)];
    // Small products are summed afterwards, which takes less memory than copying their operands.
    if summed.clone().next().is_none() || m * n <= (m + n) * k {
        return sum_to_shape(matmul(lhs, rhs)?, shape);
    }
    // The summed dimensions join the depth, so that no product is stored for each of their positions.
    let kept = batch_dims.filter(|dim| !is_summed(dim));
    let folded = |x: &Tensor, [outer, depth]: [usize; 2]| {
        let full = Shape::from_fn(rank, |dim| size(x.shape(), dim));
        let order: Shape = kept
            .clone()
            .chain([outer])
            .chain(summed.clone())
            .chain([depth])
            .collect();
        let depth = summed.clone().map(|dim| full[dim]).product::<usize>() * k;
        let shape: Shape = kept
            .clone()
            .map(|dim| full[dim])
            .chain([full[outer], depth])
            .collect();
        x.reshape(&*full)?.permute(&*order)?.reshape(&*shape)
    };
    let product = matmul(
        &folded(lhs, [row, col])?,
        &folded(rhs, [col, row])?.transpose(-1, -2)?,
    )?;
    match product.numel() {
        0 => Tensor::zeros(shape, product.dtype()),
        _ => product.reshape(shape),
    }
}
