//! Cutting work into tasks for the threads.

/// Cuts fall on multiples of this many elements, so that no two threads write one cache line.
pub const GRAIN: usize = 64;

/// Into how many tasks to cut a job of about `cycles`, at most 4 per thread.
///
/// The answer depends on the thread count, so the job's result must not depend on the cut.
#[inline]
pub fn task_count(cycles: usize) -> usize {
    // Cutting has a cost, which threads without a core of their own don't repay.
    tasks_for(cycles, tl_par::internal::parallelism())
}

#[inline]
pub(crate) fn tasks_for(cycles: usize, threads: usize) -> usize {
    // Less than this doesn't pay for moving its data to another core.
    const WORTH_A_THREAD: usize = 16_000;
    // Further tasks only even out the threads, so they must be long enough to hide their set-up.
    const WORTH_A_TASK: usize = 128_000;
    if threads == 1 || cycles < threads * WORTH_A_THREAD {
        return (cycles / WORTH_A_THREAD).clamp(1, threads);
    }
    threads * (cycles / (threads * WORTH_A_TASK)).clamp(1, 4)
}

/// Calls `f(start, part)` on consecutive parts of `output`, on several threads if that pays.
///
/// Parts are whole multiples of `grain`, and an element costs about `cycles`. The cut depends on
/// the number of threads, so the results must not depend on the cut.
#[inline]
pub fn for_each_part<T: Send>(
    output: &mut [T],
    grain: usize,
    cycles: usize,
    f: impl Fn(usize, &mut [T]) + Sync,
) {
    // Through `dyn`, so that the loop is compiled once for each `T` and `f` only once.
    #[inline(never)]
    fn run<T: Send>(
        output: &mut [T],
        grain: usize,
        cycles: usize,
        f: &(dyn Fn(usize, &mut [T]) + Sync),
    ) {
        let len = match task_count(output.len().saturating_mul(cycles)) {
            1 => return f(0, output),
            tasks => output.len().div_ceil(tasks).next_multiple_of(grain),
        };
        tl_par::for_each(output.chunks_mut(len).enumerate(), |(i, part)| {
            f(i * len, part)
        });
    }
    if !output.is_empty() {
        run(output, grain, cycles, &f);
    }
}

/// The size of nearly equal parts of `len`, about `most` at most and a multiple of `unit`.
#[inline]
pub(crate) fn even_part(len: usize, most: usize, unit: usize) -> usize {
    if len <= most {
        return len;
    }
    len.div_ceil(len.div_ceil(most)).next_multiple_of(unit)
}

/// The start and length of each part of `len`.
#[inline]
pub(crate) fn parts(len: usize, size: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = std::iter::successors(Some(0), move |start| Some(start + size));
    starts
        .take_while(move |&start| start < len)
        .map(move |start| (start, size.min(len - start)))
}

#[cfg(test)]
mod tests {
    use super::tasks_for;

    #[test]
    fn task_counts_grow_with_the_work_up_to_four_per_thread() {
        for threads in [1, 2, 3, 16] {
            let counts = (0..usize::BITS).map(|power| tasks_for(1 << power, threads));
            let counts: Vec<_> = counts.collect();
            assert!(counts.is_sorted());
            assert_eq!(counts[10], 1);
            assert_eq!(
                counts.last(),
                Some(&if threads == 1 { 1 } else { 4 * threads })
            );
            assert!(
                counts
                    .iter()
                    .all(|count| *count < threads || count % threads == 0)
            );
        }
    }
}
