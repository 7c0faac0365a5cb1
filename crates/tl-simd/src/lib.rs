#![doc = include_str!("../README.md")]
#![cfg_attr(
    not(test),
    deny(
        clippy::disallowed_types,
        clippy::disallowed_macros,
        clippy::disallowed_methods
    )
)]

#[macro_use]
mod dispatch;

mod attention;
mod boxes;
mod caches;
mod convert;
mod cross_entropy;
mod depthwise;
mod elementwise;
mod extreme;
mod float;
mod gemm;
mod math;
mod norm;
mod offsets;
mod optimizer;
mod pool;
mod pooled_conv;
mod quad;
mod recurrent;
mod reduce;
mod resample;
mod row;
mod slices;
mod softmax;
mod transpose;
mod vectors;
mod winograd;

pub use dispatch::{Isa, isa};
pub use float::Float;
pub use quad::{add4, dot4, fma4, hsum4, max4, mul_scalar4};
pub use slices::{LengthError, add, dot, fma, maximum, mul_scalar, sum};

/// Kernels for the sibling crates. Not part of the API: anything here may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::attention::{
        column_dots, hashed_dropout, online_softmax, scale_columns, softmax_block_backward,
    };
    pub use crate::boxes::{Boxes, box_means};
    pub use crate::caches::caches;
    pub use crate::convert::{narrow_to_halves, truncate_small, widen_halves};
    pub use crate::cross_entropy::{CrossEntropy, cross_entropy};
    pub use crate::depthwise::{Depthwise, depthwise};
    pub use crate::dispatch::{each_isa, vector_unit, vectorized};
    pub use crate::elementwise::{
        Binary, GELU_CUBIC, Map, MapInput, Ternary, Unary, binary, recenter, recenter_plus_product,
        ternary, unary, unary_backward,
    };
    pub use crate::extreme::{extreme, extreme_of_rows};
    pub use crate::gemm::{
        Addend, Lhs, Matrix, Output, PlanarRhs, Rhs, SPARSE_DEPTH, SPARSE_ROWS, SparseLhs,
        TileEpilogue, UnpackedRhs, density, matmul_depthwise, matmul_dots, matmul_planes,
        matmul_rows, matmul_sparse, matmul_tiles, pack, panel_vectors, sparse_panel_vectors,
    };
    pub use crate::norm::{
        LayerNorm, centered_column_sums, centered_sums, layer_norm, layer_norm_backward,
    };
    pub use crate::offsets::Offsets;
    pub use crate::optimizer::{AdamStep, RmsPropStep, SgdStep, UpdateRule};
    pub use crate::pool::{MaxPool, NO_ARGMAX, Windows, max_pool};
    pub use crate::pooled_conv::{
        MAX_WINDOWS, PASS_VECTORS, PooledGrad, gather_patches, scatter_patches,
    };
    pub use crate::recurrent::{Cell, CellGrads, CellStep, cell_grads, cell_step};
    pub use crate::reduce::{multiply_add_burst, sum_rows, sum_runs};
    pub use crate::resample::{Blend, blend_rows};
    pub use crate::softmax::{
        softmax, softmax_backward, softmax_columns, softmax_columns_backward,
    };
    pub use crate::transpose::{transpose, transpose_into};
    pub use crate::winograd::{FromPoints, Tiling, ToPoints, from_points, to_points};
}
