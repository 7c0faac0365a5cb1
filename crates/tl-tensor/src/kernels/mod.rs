//! Computation on tensors of any layout and dtype: these choose the result's layout, allocate it and
//! call the kernels. Nothing here records a graph.

pub(crate) mod border;
pub(crate) mod broadcast;
pub(crate) mod cast;
pub(crate) mod copy;
pub(crate) mod elementwise;
pub(crate) mod index;
pub(crate) mod matmul;
pub(crate) mod place;
pub(crate) mod plain;
pub(crate) mod rank;
pub(crate) mod reduce;
pub(crate) mod scan;
pub(crate) mod softmax;
pub(crate) mod statistics;
mod views;

/// Evaluates `$body` with `$B` naming an integer as large as `$dtype`, for kernels that only move bits.
macro_rules! with_bits {
    ($dtype:expr, $B:ident => $body:expr) => {
        with_bits!(@ $dtype, $B, $body, 1 => u8, 2 => u16, 4 => u32, _ => u64)
    };
    (@ $dtype:expr, $B:ident, $body:expr, $($size:pat => $type:ty),+) => {
        match $dtype.size_in_bytes() {$($size => {
            type $B = $type;
            $body
        })+}
    };
}
use with_bits;
