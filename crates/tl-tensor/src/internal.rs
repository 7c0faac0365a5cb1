//! Plumbing for the sibling crates, which pin this one's exact version. Not part of the API.

pub use half::slice::HalfFloatSliceExt;
pub use tl_simd::internal::{Binary, Unary};

pub use crate::__with_real as with_real;
pub use crate::autograd::{
    Backward, BackwardContext, LeafId, Source, as_leaf, is_recording, leaf_id, new_leaf, record,
    record_from, scale_gradients,
};
pub use crate::create::{uninit, uninit_in_order};
pub use crate::dtype::{Real, not_real};
pub use crate::files::disk::replace_file;
pub use crate::kernels::copy::in_order;
pub use crate::kernels::elementwise::{binary, binary_owned, unary, unary_owned};
pub use crate::kernels::reduce::sum_to_shape;
pub use crate::matmul::{as_matrix, gemm};
pub use crate::ops::unary::{ReluBackward, TanhBackward};
pub use crate::random::dropout_mask;
pub use crate::shape::{MAX_RANK, Shape, broadcast_shape};
pub use crate::tensor::{data, data_mut, dim_order, make_writable};
