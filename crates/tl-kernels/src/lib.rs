#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod algorithm;
mod attention;
mod conv;
mod copy;
mod dtype;
mod elementwise;
mod epilogue;
mod fusion;
mod gemm;
mod layout;
mod loss;
mod machine;
mod norm;
mod op;
mod parallel;
mod partials;
mod pieces;
mod pool;
mod recurrent;
mod reduce;
mod resample;
mod shape;
mod update;
mod view;
mod walk;
mod window;

pub use dtype::DType;
pub use machine::{set_strict_numerics, strict_numerics};
pub use op::{PadMode, Reduction};

type Result<T> = std::result::Result<T, tl_mem::AllocError>;

/// Kernels for the sibling crates. Not part of the API: anything here may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use tl_par::internal::serially;
    pub use tl_simd::internal::{
        AdamStep, Binary, Cell, Matrix, RmsPropStep, SgdStep, Unary, UpdateRule, Windows,
    };

    pub use crate::algorithm::Algorithm;
    pub use crate::attention::{
        Attention, AttentionGrads, AttentionMask, AttentionSettings, HashedDropout,
    };
    pub use crate::conv::{Conv, ConvPass, PackedWeights};
    pub use crate::copy::{copy_cached, copy_dense};
    pub use crate::elementwise::broadcast_map;
    pub use crate::epilogue::Epilogue;
    pub use crate::fusion::fuse;
    pub use crate::gemm::{Gemm, PackedMatrix, batched_gemm};
    pub use crate::layout::{Layout, Region};
    pub use crate::loss::softmax_cross_entropy;
    pub use crate::machine::Machine;
    pub use crate::norm::{ChannelNorm, LayerNorm};
    pub use crate::op::{Comparison, ConvOptions, Fold, Op};
    pub use crate::parallel::{GRAIN, for_each_part, task_count};
    pub use crate::pool::{AvgPool, MaxPool};
    pub use crate::recurrent::{Recurrent, RecurrentGrads, RecurrentOutputs, RecurrentSaved};
    pub use crate::reduce::{column_sums, l2_norm, sum_of_squares};
    pub use crate::resample::{Interpolation, Resample, Sampling};
    pub use crate::shape::{MAX_RANK, Reduced, Shape};
    pub use crate::update::Update;
    pub use crate::view::View;
    pub use crate::walk::Walk;
    pub use crate::window::{CHANNELS_LAST, Window};
}
