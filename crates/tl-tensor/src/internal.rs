//! Plumbing for the sibling crates, which pin this one's exact version. Not part of the API.

pub use crate::__with_real as with_real;
pub use crate::autograd::{
    Backward, Forward, Input, LeafId, OpTable, adjoint, is_recording, scale_gradients,
    set_gradient, with_recording,
};
pub use crate::create::{strided_view, uninit, uninit_in_order};
pub use crate::dtype::{Real, not_float, not_real};
pub use crate::error::prefixed;
pub use crate::files::disk::{open as open_file, replace_file, sync};
pub use crate::files::npy::header::parse as parse_npy_header;
pub use crate::kernels::cast::{is_half, widened};
pub use crate::kernels::copy::{copy_to, in_order};
pub use crate::kernels::matmul::gemm;
pub use crate::ops::TENSOR_OPS;
pub use crate::ops::activation::softmax_backward;
pub use crate::ops::cast::in_f32;
pub use crate::ops::derivatives::unary_backward;
pub use crate::ops::operand::{IntoSide, Side};
pub use crate::ops::operators::TakesF32OnTheLeft;
pub use crate::ops::split::{collect_tensors, tensor_list};
pub use crate::random::{child_rng, draw_seed, dropout_mask, follows_torch};
pub use crate::shape::broadcast_shape;
pub use crate::tensor::{
    bytes, bytes_mut, data, data_mut, dim_order, is_same_view, is_writable, view,
};
pub use crate::trace::{Trace, TracedOp, TracedValue, is_traced};
