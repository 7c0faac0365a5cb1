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

impl<T: Copy, const N: usize> Map<'_, T, N> {
    /// Calls `kernel` on flat maps that cover this one, whose operands are slices, scalars or the output.
    #[inline]
    pub(crate) fn for_each_flat(&mut self, mut kernel: impl FnMut(&mut Map<'_, T, N>)) {
        let (cols, operands, whole) = (self.cols, self.operands, self.output.len());
        let is_gapless = |operand: &MapInput<'_, T>| match *operand {
            MapInput::Rows(_, stride) => stride == cols,
            MapInput::PerRow(_, stride) => stride == 0,
            _ => true,
        };
        let len = if operands.iter().all(is_gapless) {
            self.output.len()
        } else {
            cols
        };
        for (row, output) in self.output.chunks_mut(len.max(1)).enumerate() {
            let operands = operands.map(|operand| match operand {
                MapInput::Slice(values) if len < whole => {
                    MapInput::Slice(&values[row * len..][..len])
                }
                MapInput::Rows(values, stride) => MapInput::Slice(&values[row * stride..][..len]),
                MapInput::PerRow(values, stride) => MapInput::Scalar(values[row * stride]),
                other => other,
            });
            kernel(&mut Map::flat(operands, output));
        }
    }
}

/// [`run`] for one of the maps of [`for_each_flat`](Map::for_each_flat), in much less code.
#[inline(always)]
pub(crate) fn run_flat<T: Float, V: Vectors<T>, const N: usize, const COSTLY: bool>(
    v: V,
    map: &mut Map<'_, T, N>,
    function: impl Fn([V::V; N]) -> V::V,
) {
    let mut copies = [[T::ZERO; MAX_LANES]; N];
    let (output, len) = (map.output.as_mut_ptr(), map.output.len());
    let sources = flat_sources(&map.operands, (output, len), V::LANES, &mut copies);
    // SAFETY: every source that advances holds as many values as the output, and the others a vector.
    unsafe {
        run_row::<T, V, N, COSTLY>(
            v,
            sources,
            output,
            [len / V::LANES, len % V::LANES],
            &function,
        )
    }
}

/// Where each operand starts, and its step for each vector. A scalar gets one of the `copies`.
#[inline(never)]
fn flat_sources<T: Float, const N: usize>(
    operands: &[MapInput<'_, T>; N],
    (output, len): (*mut T, usize),
    lanes: usize,
    copies: &mut [[T; MAX_LANES]; N],
) -> [(*const T, usize); N] {
    let mut sources = [(output.cast_const(), lanes); N];
    for ((source, operand), copies) in sources.iter_mut().zip(operands).zip(copies) {
        match *operand {
            MapInput::Output => {}
            MapInput::Slice(values) if values.len() == len => source.0 = values.as_ptr(),
            MapInput::Scalar(value) => {
                copies.fill(value);
                *source = (copies.as_ptr(), 0);
            }
            _ => panic!("an operand isn't flat, or as long as the output"),
        }
    }
    sources
}

/// Computes `whole` vectors, and then `rest` values.
///
/// # Safety
///
/// `output` must be writable for those, and each source readable when it is advanced by its step.
#[inline(always)]
unsafe fn run_row<T: Float, V: Vectors<T>, const N: usize, const COSTLY: bool>(
    v: V,
    sources: [(*const T, usize); N],
    output: *mut T,
    [whole, rest]: [usize; 2],
    function: &impl Fn([V::V; N]) -> V::V,
) {
    let mut vectors = [v.zero(); N];
    macro_rules! step {
        ($i:expr, $is_whole:expr) => {
            // SAFETY: the caller's promise.
            unsafe {
                for (vector, (source, step)) in vectors.iter_mut().zip(sources) {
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
            }
        };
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
            run_row::<T, V, N, COSTLY>(v, row, output, [whole, rest], &function);
        }
        output = output.wrapping_add(cols);
    }
}

/// As [`run`], if the first operand has a value for each output and the second one for each row. It
/// spares short rows the set-up. Returns whether the operands were like that.
#[inline(always)]
pub(crate) fn run_per_row<T: Float, V: Vectors<T>>(
    v: V,
    map: &mut Map<'_, T, 2>,
    function: impl Fn([V::V; 2]) -> V::V,
) -> bool {
    let cols = map.cols;
    let [first, MapInput::PerRow(per_row, step)] = map.operands else {
        return false;
    };
    let (input, stride) = match first {
        _ if !(V::LANES..=16 * V::LANES).contains(&cols) => return false,
        MapInput::Rows(values, stride) => (Some(values), stride),
        MapInput::Output => (None, 0),
        _ => return false,
    };
    for (index, output) in map.output.chunks_exact_mut(cols).enumerate() {
        let (second, to) = (v.splat(per_row[index * step]), output.as_mut_ptr());
        let from = input.map_or(to.cast_const(), |x| x[index * stride..][..cols].as_ptr());
        // SAFETY: both rows have `cols` values, which are at least a vector.
        unsafe {
            // The last vector may overlap its neighbour, so it is read before that is written.
            let last = function([v.read(from.add(cols - V::LANES)), second]);
            let mut at = 0;
            while at + V::LANES < cols {
                v.write(to.add(at), function([v.read(from.add(at)), second]));
                at += V::LANES;
            }
            v.write(to.add(cols - V::LANES), last);
        }
    }
    true
}

/// Runs a map of a cheap expression, or of a `costly` one, by `$run` in a function called `$name`.
macro_rules! map_by {
    ($run:ident, $v:ident, $map:ident, $name:ident: $($function:tt)+) => {
        map_by!(@ $run, false, $v, $map, $name, $($function)+)
    };
    ($run:ident, $v:ident, $map:ident, costly $name:ident: $($function:tt)+) => {
        map_by!(@ $run, true, $v, $map, $name, $($function)+)
    };
    (@ $run:ident, $costly:literal, $v:ident, $map:ident, $name:ident, |$vectors:pat_param| $result:expr) => {
        outline!($v, $name, $crate::elementwise::map::$run::<T, V, _, $costly>(
            $v,
            $map,
            #[inline(always)]
            move |$vectors| $result,
        ))
    };
}

/// A map of rows.
macro_rules! map {
    ($($arguments:tt)+) => { map_by!(run, $($arguments)+) };
}

/// A flat map.
macro_rules! flat {
    ($($arguments:tt)+) => { map_by!(run_flat, $($arguments)+) };
}
