//! Running an element-wise kernel over operands that broadcast.

use tl_simd::Float;
use tl_simd::internal::{Map, MapInput};

use crate::parallel::{GRAIN, for_each_part};
use crate::walk::Walk;

/// Fills `output` by `kernel`, which takes about `cycles` an element. Along the innermost dimension of
/// `walk`, each input has a stride of 0 or 1. One that is `None` stands for the output itself.
pub fn broadcast_map<T: Float, const N: usize>(
    walk: &Walk<N>,
    inputs: [Option<&[T]>; N],
    output: &mut [T],
    cycles: usize,
    kernel: &(dyn Fn(&mut Map<'_, T, N>) + Sync),
) {
    let (strides, row_strides) = (walk.inner_strides(), walk.row_strides());
    for_each_part(output, GRAIN, cycles, |start, part| {
        walk.for_each_block(start, part.len(), |offsets, block, cols| {
            let operands = std::array::from_fn(|i| match inputs[i] {
                None => MapInput::Output,
                Some(x) if strides[i] == 0 => MapInput::PerRow(&x[offsets[i]..], row_strides[i]),
                Some(x) => MapInput::Rows(&x[offsets[i]..], row_strides[i]),
            });
            let output = &mut part[block];
            kernel(&mut Map {
                operands,
                cols,
                output,
            });
        });
    });
}
