//! Products whose depth is cut into parts, by the shape alone.

use tl_mem::{Block, Scratch};
use tl_simd::Float;
use tl_simd::internal::{Addend, Matrix, Output};

use super::Gemm;
use super::blocking::KC;
use super::cost::Problem;
use crate::algorithm::Algorithm;
use crate::epilogue::Epilogue;
use crate::machine::Machine;
use crate::{Result, partials};

/// A longer depth is halved, so that the rounding error grows only with its logarithm.
const LONGEST_SUM: usize = 16_384;

/// An output with no longer side has too few tiles for many threads.
const SMALL_SIDE: usize = 64;

/// The least depth of a part that is summed in parallel.
const PART_DEPTH: usize = 2048;

/// Parts start on multiples of this, and so on cache lines.
const ALIGNMENT: usize = 16;

/// How to cut the depth, if it should be.
#[inline]
pub(super) fn algorithm(problem: &Problem) -> Option<Algorithm> {
    let Problem {
        rows,
        cols,
        depth,
        machine,
        ..
    } = *problem;
    match machine.forced {
        _ if depth < 2 * PART_DEPTH => None,
        Some(Algorithm::SplitDepth) => machine.forced,
        // In strict mode, the batch size mustn't change the order of a sum.
        None if rows.max(cols) <= SMALL_SIDE && !machine.strict => Some(Algorithm::SplitDepth),
        _ => (depth > LONGEST_SUM).then_some(Algorithm::HalveDepth),
    }
}

pub(super) fn split<T: Float>(
    problem: &Problem,
    [lhs, rhs]: [Matrix<'_, T>; 2],
    epilogue: Epilogue<'_, T>,
    output: &mut [T],
) -> Result<()> {
    let Problem {
        rows,
        cols,
        depth,
        machine,
        ..
    } = *problem;
    let count = 1usize << (depth / PART_DEPTH).ilog2();
    let start = |part: usize| match part == count {
        true => depth,
        false => (part as u64 * depth as u64 / count as u64) as usize / ALIGNMENT * ALIGNMENT,
    };
    let mut longest = *problem;
    (longest.depth, longest.machine) = (depth / count + 2 * ALIGNMENT, machine.single_threaded());
    let plan = Gemm::with_short_depth(longest, false);
    let tasks = machine.tasks(problem.tile_cycles(rows, cols) as usize);
    let share = count.div_ceil(tasks);
    let mut scratch = Scratch::new(tasks.min(machine.threads), plan.most_tasks_and_scratch().1)?;
    let mut sums = Block::new(count * output.len())?;
    let shares = sums.chunks_mut(share * output.len()).enumerate();
    tl_par::for_each_with(scratch.parts(), shares, |scratch, (task, sums)| {
        for (part, sums) in (task * share..).zip(sums.chunks_exact_mut(rows * cols)) {
            let operands = depth_range([lhs, rhs], start(part), start(part + 1));
            // A tile would compute a lone dot product several times over.
            if let ([sum], [a, b]) = (&mut *sums, operands)
                && [a.strides[1], b.strides[0]] == [1; 2]
                && let Ok(dot) = tl_simd::dot(&a.data[..a.size[1]], &b.data[..a.size[1]])
            {
                *sum = dot;
                continue;
            }
            let sums = &mut Output::matrix(sums, rows, cols, cols);
            plan.run_cell(
                plan.algorithm,
                operands,
                None,
                Addend::Zero.into(),
                sums,
                scratch,
            );
        }
    });
    partials::add_up(&mut sums, output.len());
    output.copy_from_slice(&sums[..output.len()]);
    epilogue.apply([0, 0], &mut Output::matrix(output, rows, cols, cols));
    Ok(())
}

pub(super) fn halve<T: Float>(
    machine: &Machine,
    operands @ [lhs, rhs]: [Matrix<'_, T>; 2],
    epilogue: Epilogue<'_, T>,
    output: &mut [T],
) -> Result<()> {
    let ([rows, depth], cols) = (lhs.size, rhs.size[1]);
    let run = |operands @ [lhs, rhs]: [Matrix<'_, T>; 2], epilogue, output: &mut [T]| {
        Gemm::plan(lhs, rhs, *machine).run(operands, None, epilogue, output)
    };
    let middle = (depth / 2).next_multiple_of(KC);
    let mut first_half = Block::new(output.len())?;
    run(
        depth_range(operands, 0, middle),
        Epilogue::default(),
        &mut first_half,
    )?;
    let plus_first_half = Epilogue {
        residual: Some((&first_half[..], cols)),
        ..Epilogue::default()
    };
    run(
        depth_range(operands, middle, depth),
        plus_first_half,
        output,
    )?;
    epilogue.apply([0, 0], &mut Output::matrix(output, rows, cols, cols));
    Ok(())
}

fn depth_range<T>([lhs, rhs]: [Matrix<'_, T>; 2], start: usize, end: usize) -> [Matrix<'_, T>; 2] {
    let (rows, cols) = (lhs.size[0], rhs.size[1]);
    [
        lhs.part([0, start], [rows, end - start]),
        rhs.part([start, 0], [end - start, cols]),
    ]
}
