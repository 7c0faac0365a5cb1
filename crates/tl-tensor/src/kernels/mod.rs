//! Computation on tensors of any layout. Nothing here records a graph.

pub(crate) mod cast;
pub(crate) mod copy;
pub(crate) mod elementwise;
pub(crate) mod reduce;
mod walk;

/// Cuts fall on multiples of this many elements, so that no two threads write one cache line.
const GRAIN: usize = 64;

/// Calls `f(start, part)` on consecutive parts of `output`, on several threads if that pays.
///
/// Parts are whole multiples of `grain`, and an element costs about `cycles`. The cut depends on
/// the number of threads, so the results must not depend on the cut.
fn for_each_part<T: Send>(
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
