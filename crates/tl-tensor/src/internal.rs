//! Plumbing for the sibling crates, which pin this one's exact version. Not part of the API.

pub use half::slice::HalfFloatSliceExt;
pub use tl_simd::internal::{Binary, Unary};

pub use crate::__with_real as with_real;
pub use crate::autograd::{
    Backward, BackwardContext, LeafId, Source, as_leaf, derivative, is_recording, leaf_id,
    new_leaf, record, record_from, scale_gradients, set_gradient, with_recording,
};
pub use crate::create::{strided_view, uninit, uninit_in_order};
pub use crate::dtype::{Real, not_float, not_real};
pub use crate::files::disk::replace_file;
pub use crate::files::npy::header::{Header as NpyHeader, parse as parse_npy_header};
pub use crate::kernels::cast::{cast, is_half, widened};
pub use crate::kernels::copy::in_order;
pub use crate::kernels::elementwise::{
    binary, binary_owned, unary, unary_backward, unary_owned, zip,
};
pub use crate::kernels::for_each_part;
pub use crate::kernels::reduce::sum_to_shape;
pub use crate::matmul::{as_matrix, gemm};
pub use crate::ops::activation::softmax_backward;
pub use crate::ops::cast::in_f32;
pub use crate::ops::index::select_rows;
pub use crate::ops::operand::{IntoSide, Side};
pub use crate::ops::unary::{ReluBackward, apply};
pub use crate::random::dropout_mask;
pub use crate::shape::{MAX_RANK, Shape, broadcast_shape};
pub use crate::tensor::{data, data_mut, dim_order, make_writable};
