//! The loop of every element-wise kernel.

use crate::Float;
use crate::vectors::{MAX_LANES, Vectors};

/// Where one input of a map comes from. The output is a matrix whose rows follow each other.
#[derive(Clone, Copy, Debug)]
pub enum MapInput<'a, T> {
    /// A slice as long as the output.
    Slice(&'a [T]),
    /// The same value everywhere.
    Scalar(T),
    /// The output's own contents.
    Output,
    /// Rows as long as the output's, which start this far apart.
    Rows(&'a [T], usize),
    /// One value for each row, this far apart.
    PerRow(&'a [T], usize),
}

/// The operands of a map, and its output as rows of `cols` values.
#[derive(Debug)]
pub struct Map<'a, T, const N: usize> {
    /// Where the inputs come from.
    pub operands: [MapInput<'a, T>; N],
    /// The length of a row.
    pub cols: usize,
    /// The results.
    pub output: &'a mut [T],
}

impl<'a, T, const N: usize> Map<'a, T, N> {
    /// A map whose output is one row.
    #[inline]
    pub fn flat(operands: [MapInput<'a, T>; N], output: &'a mut [T]) -> Self {
        Self {
            operands,
            cols: output.len(),
            output,
        }
    }
}

/// Sets the output to `function` of one vector from each operand. With `COSTLY`, the last, partial
/// vector of a row shares the loop of the others, so that the function is compiled only once.
///
/// One loop serves every kind of operand: a scalar is a pointer to its copies that never advances.
#[inline(always)]
pub(crate) fn run<T: Float, V: Vectors<T>, const N: usize, const COSTLY: bool>(
    v: V,
    map: &mut Map<'_, T, N>,
    function: impl Fn([V::V; N]) -> V::V,
) {
    let (len, cols) = (map.output.len(), map.cols);
    if len == 0 {
        return;
    }
    let rows = if cols == len { 1 } else { len / cols };
    assert_eq!(rows * cols, len, "the output isn't whole rows");
    let mut output = map.output.as_mut_ptr();
    let mut copies = [[T::ZERO; MAX_LANES]; N];
    let copies = copies.as_mut_ptr();
    // Each operand's present row, the distance to its next, and whether that is one value.
    let mut sources = [(output.cast_const(), cols, false); N];
    let (whole, rest) = (cols / V::LANES, cols % V::LANES);
    // A whole last vector is quicker than a partial one, and the next row overwrites what it spills.
    let may_spill = const { !COSTLY && V::IS_TUNED } && rest > 0 && rows > 2 * V::LANES;
    let mut spilling_rows = if may_spill { rows - V::LANES } else { 0 };
    for (operand, source) in map.operands.iter().zip(&mut sources) {
        let (values, stride, width) = match operand {
            MapInput::Output => {
                spilling_rows = 0;
                continue;
            }
            MapInput::Slice(values) => {
                assert_eq!(values.len(), len, "operand and output lengths differ");
                (*values, cols, cols)
            }
            MapInput::Scalar(value) => (std::slice::from_ref(value), 0, 1),
            MapInput::Rows(values, stride) => (*values, *stride, cols),
            MapInput::PerRow(values, stride) => (*values, *stride, 1),
        };
        let span = (rows - 1).saturating_mul(stride).saturating_add(width);
        assert!(span <= values.len(), "rows outside an operand");
        *source = (values.as_ptr(), stride, width < cols);
        if stride == 0 && width == cols && values.len() < cols + V::LANES {
            spilling_rows = 0;
        }
    }

    let mut vectors = [v.zero(); N];
    for index in 0..rows {
        let (whole, rest) = if index < spilling_rows {
            (whole + 1, 0)
        } else {
            (whole, rest)
        };
        let mut row = [(output.cast_const(), V::LANES); N];
        // SAFETY: the output and every source that advances hold `cols` values in each of `rows`
        // rows, as was asserted. The other sources are copied to a whole vector of their own. A row that
        // spills has `LANES` rows after it, each of which adds at least one value to a source with a
        // stride. One without was checked for the room.
        unsafe {
            for (i, (next, stride, repeats)) in sources.iter_mut().enumerate() {
                row[i].0 = *next;
                if *repeats {
                    let copies = copies.add(i).cast::<T>();
                    v.write(copies, v.splat(**next));
                    row[i] = (copies, 0);
                }
                *next = next.wrapping_add(*stride);
            }
            macro_rules! step {
                ($i:expr, $is_whole:expr) => {{
                    for (vector, (source, step)) in vectors.iter_mut().zip(row) {
                        *vector = match $is_whole {
                            true => v.read(source.add($i * step)),
                            false => v.read_first(source.add($i * step), rest),
                        };
                    }
                    let result = function(vectors);
                    match $is_whole {
                        true => v.write(output.add($i * V::LANES), result),
                        false => v.write_first(output.add($i * V::LANES), rest, result),
                    }
                }};
            }
            if const { COSTLY || !V::IS_TUNED } {
                for i in 0..whole + usize::from(rest > 0) {
                    step!(i, i < whole);
                }
            } else {
                for i in 0..whole {
                    step!(i, true);
                }
                if rest > 0 {
                    step!(whole, false);
                }
            }
        }
        output = output.wrapping_add(cols);
    }
}

/// Runs a map of a cheap expression, or of a `costly` one, in a function called `$name`.
macro_rules! map {
    ($v:ident, $map:ident, $name:ident: |$vectors:pat_param| $result:expr) => {
        map!(@ false, $v, $map, $name, $vectors, $result)
    };
    ($v:ident, $map:ident, costly $name:ident: |$vectors:pat_param| $result:expr) => {
        map!(@ true, $v, $map, $name, $vectors, $result)
    };
    (@ $costly:literal, $v:ident, $map:ident, $name:ident, $vectors:pat_param, $result:expr) => {
        outline!($v, $name, $crate::elementwise::map::run::<T, V, _, $costly>(
            $v,
            $map,
            #[inline(always)]
            move |$vectors| $result,
        ))
    };
}
