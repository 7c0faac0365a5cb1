//! Computation on tensors of any layout. Nothing here records a graph.

pub(crate) mod border;
pub(crate) mod broadcast;
pub(crate) mod cast;
pub(crate) mod copy;
pub(crate) mod elementwise;
pub(crate) mod index;
pub(crate) mod place;
pub(crate) mod plain;
pub(crate) mod rank;
pub(crate) mod reduce;
pub(crate) mod softmax;
mod walk;

/// Cuts fall on multiples of this many elements, so that no two threads write one cache line.
pub(crate) const GRAIN: usize = 64;

/// Calls `f(start, part)` on consecutive parts of `output`, on several threads if that pays.
///
/// Parts are whole multiples of `grain`, and an element costs about `cycles`. The cut depends on
/// the number of threads, so the results must not depend on the cut.
pub fn for_each_part<T: Send>(
    output: &mut [T],
    grain: usize,
    cycles: usize,
    f: impl Fn(usize, &mut [T]) + Sync,
) {
    if output.is_empty() {
        return;
    }
    match tl_par::internal::task_count(output.len().saturating_mul(cycles)) {
        0 | 1 => f(0, output),
        tasks => {
            let len = output.len().div_ceil(tasks).next_multiple_of(grain);
            tl_par::for_each(output.chunks_mut(len).enumerate(), |(i, part)| {
                f(i * len, part)
            });
        }
    }
}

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
