#![doc = include_str!("../README.md")]

#[macro_use]
mod dispatch;

mod boxes;
mod convert;
mod cross_entropy;
mod elementwise;
mod extreme;
mod float;
mod gemm;
mod math;
mod norm;
mod offsets;
mod optimizer;
mod pool;
mod quad;
mod reduce;
mod row;
mod slices;
mod softmax;
mod transpose;
mod vectors;
mod winners;

pub use dispatch::{Isa, isa};
pub use float::Float;
pub use quad::{add4, dot4, fma4, hsum4, max4, mul_scalar4};
pub use slices::{LengthError, add, dot, fma, maximum, mul_scalar, sum};

/// Kernels for the sibling crates. Not part of the API: anything here may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::boxes::{Boxes, Span, box_means};
    pub use crate::convert::{narrow_to_halves, truncate_small, widen_halves};
    pub use crate::cross_entropy::{CrossEntropy, cross_entropy};
    pub use crate::dispatch::{each_isa, lanes, vectorized};
    pub use crate::elementwise::{
        Binary, Map, Operand, Ternary, Unary, binary, recenter, recenter_plus_product, ternary,
        unary, unary_backward,
    };
    pub use crate::extreme::{extreme, extreme_of_rows};
    pub use crate::gemm::{
        Finish, Left, Matrix, Output, Right, SPARSE_DEPTH, SPARSE_ROWS, Sparse, Start, Unpacked,
        density, multiply, multiply_lanewise, multiply_rows, multiply_sparse, pack, panel_width,
        sparse_cycles,
    };
    pub use crate::norm::{
        LayerNorm, centered_column_sums, centered_sums, layer_norm, layer_norm_backward,
    };
    pub use crate::offsets::Offsets;
    pub use crate::optimizer::{
        AdamStep, RmsPropStep, SgdStep, adam, blend, rms_prop, sgd, sgd_momentum, sgd_with,
    };
    pub use crate::pool::{MaxPool, NO_WINNER, Windows, max_pool};
    pub use crate::reduce::{multiply_add_burst, sum_rows};
    pub use crate::softmax::{
        softmax, softmax_backward, softmax_columns, softmax_columns_backward,
    };
    pub use crate::transpose::{transpose, transpose_into};
    pub use crate::winners::{MAX_WINDOWS, PASS_VECTORS, Winners, gather_patches, scatter_patches};
}
