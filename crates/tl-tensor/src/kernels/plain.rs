//! Element-wise kernels that the compiler vectorises: comparisons, selection and integer arithmetic.

use std::borrow::Cow;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tl_kernels::internal::Comparison;
use tl_simd::internal::{Binary, vectorized};

use super::broadcast::{common_shape, result_order, walk_in_order};
use super::cast::{is_half, widened};
use super::with_bits;
use crate::dtype::{DType, not_float};
use crate::error::{Result, bail};
use crate::shape::broadcast_shape;
use crate::tensor::Tensor;
use tl_kernels::internal::{GRAIN, Layout, for_each_part};

/// Room for the copies of a value that is broadcast.
type Copies = [u64; 256];

/// An operand as slices. A value that is broadcast is written out, so that kernels need one loop.
struct Stretches<'a, T> {
    values: &'a [T],
    repeats: bool,
    copies: Copies,
    /// Which value `copies` holds, and how many times.
    copied: (usize, usize),
}

impl<'a, T: Pod> Stretches<'a, T> {
    fn new(tensor: &'a Tensor, stride: usize) -> Self {
        Self {
            values: cast_slice(tensor.bytes()),
            repeats: stride == 0,
            copies: [0; _],
            copied: (0, 0),
        }
    }

    /// The most values that [`get`](Self::get) has at a time.
    fn most(&self) -> usize {
        if self.repeats {
            size_of::<Copies>() / size_of::<T>()
        } else {
            usize::MAX
        }
    }

    /// `len` values, from `skipped` steps into the run that starts at `offset`.
    #[inline]
    fn get(&mut self, offset: usize, skipped: usize, len: usize) -> &[T] {
        if !self.repeats {
            return &self.values[offset + skipped..][..len];
        }
        let copies = &mut cast_slice_mut(&mut self.copies)[..len];
        if self.copied.0 != offset || self.copied.1 < len {
            copies.fill(self.values[offset]);
            self.copied = (offset, len);
        }
        copies
    }
}

/// Takes two operands, the distances between their rows, and an output with rows of a given length.
type Pairwise<'a, A, O> = &'a (dyn Fn([&[A]; 2], [usize; 2], usize, &mut [O]) + Sync);

/// A [`Pairwise`] kernel of an expression.
macro_rules! pairwise {
    (|$a:ident, $b:ident| $result:expr) => {
        &move |[a, b], strides, cols, output| {
            vectorized(
                #[inline(always)]
                move || {
                    for (row, output) in output.chunks_mut(cols).enumerate() {
                        let (a, b) = (&a[row * strides[0]..], &b[row * strides[1]..]);
                        for ((slot, &$a), &$b) in output.iter_mut().zip(a).zip(b) {
                            *slot = $result;
                        }
                    }
                },
            )
        }
    };
}

/// Runs `kernel` over operands whose bits are `A`, into a result of `dtype` whose bits are `O`.
fn zip<A: Pod, O: Pod + Send>(
    op: &str,
    mut operands: [Cow<Tensor>; 2],
    dtype: DType,
    kernel: Pairwise<A, O>,
) -> Result<Tensor> {
    let shape = common_shape(op, &[&operands[0], &operands[1]])?;
    let order = result_order(&shape, &operands);
    let mut output = Tensor::to_overwrite(Layout::dense(&shape, &order), dtype)?;
    if output.numel() == 0 {
        return Ok(output);
    }
    let walk = walk_in_order(&shape, &order, &mut operands)?;
    for_each_part(
        cast_slice_mut(output.dense_bytes_mut()),
        GRAIN,
        1,
        |start, part| {
            let [mut a, mut b] =
                [0, 1].map(|i| Stretches::new(&operands[i], walk.inner_strides()[i]));
            if !a.repeats && !b.repeats {
                return walk.for_each_block(start, part.len(), |[at_a, at_b], block, cols| {
                    kernel(
                        [&a.values[at_a..], &b.values[at_b..]],
                        walk.row_strides(),
                        cols,
                        &mut part[block],
                    );
                });
            }
            let most = a.most().min(b.most());
            walk.for_each_run(start, part.len(), |offsets, run| {
                for (i, output) in part[run].chunks_mut(most).enumerate() {
                    let (at, len) = (i * most, output.len());
                    kernel(
                        [a.get(offsets[0], at, len), b.get(offsets[1], at, len)],
                        [0; 2],
                        len,
                        output,
                    );
                }
            });
        },
    );
    Ok(output)
}

/// Integer arithmetic, which wraps around. Bools have a maximum and a minimum only.
pub(super) fn integer_binary(name: &str, op: Binary, operands: [Cow<Tensor>; 2]) -> Result<Tensor> {
    let dtype = operands[0].dtype();
    common_shape(name, &[&operands[0], &operands[1]])?;
    macro_rules! on {
        ($type:ty) => {{
            let kernel: Pairwise<$type, $type> = match op {
                Binary::Max => pairwise!(|a, b| a.max(b)),
                Binary::Min => pairwise!(|a, b| a.min(b)),
                Binary::Div | Binary::Pow | Binary::Prelu => return Err(not_float(name, dtype)),
                _ if dtype == DType::Bool => {
                    bail!(
                        DType,
                        "{name}: expected numbers, got bool; convert with `to_dtype`"
                    )
                }
                Binary::Add => pairwise!(|a, b| a.wrapping_add(b)),
                Binary::Sub => pairwise!(|a, b| a.wrapping_sub(b)),
                Binary::Mul => pairwise!(|a, b| a.wrapping_mul(b)),
                _ if has_zero::<$type>(&operands[1])? => {
                    bail!(InvalidArgument, "{name}: integers can't be divided by zero")
                }
                Binary::Fmod => pairwise!(|a, b| a.wrapping_rem(b)),
                Binary::Remainder => pairwise!(|a, b| match a.wrapping_rem(b) {
                    rest if rest != 0 && (rest > 0) != (b > 0) => rest + b,
                    rest => rest,
                }),
            };
            zip(name, operands, dtype, kernel)
        }};
    }
    match dtype {
        DType::Bool | DType::U8 => on!(u8),
        DType::U32 => on!(u32),
        DType::I32 => on!(i32),
        _ => on!(i64),
    }
}

fn has_zero<T: Pod + PartialEq>(x: &Tensor) -> Result<bool> {
    Ok(cast_slice(x.dense()?.dense_bytes()).contains(&T::zeroed()))
}

/// The magnitudes of i32 or i64 values. The lowest wraps around to itself.
pub(crate) fn integer_abs(x: &Tensor) -> Result<Tensor> {
    let twice = [x, x].map(Cow::Borrowed);
    match x.dtype() {
        DType::I32 => zip::<i32, i32>(
            "abs",
            twice,
            x.dtype(),
            pairwise!(|a, _same| a.wrapping_abs()),
        ),
        _ => zip::<i64, i64>(
            "abs",
            twice,
            x.dtype(),
            pairwise!(|a, _same| a.wrapping_abs()),
        ),
    }
}

/// Limits integers by bounds that are single values of their dtype.
pub(crate) fn integer_clamp(x: &Tensor, low: &Tensor, high: &Tensor) -> Result<Tensor> {
    fn on<T: Pod + Ord + Send + Sync>(x: &Tensor, bounds: [&Tensor; 2]) -> Result<Tensor> {
        let [low, high] = bounds.map(|bound| cast_slice::<u8, T>(bound.bytes())[0]);
        let kernel: Pairwise<T, T> = pairwise!(|a, _same| a.max(low).min(high));
        zip("clamp", [x, x].map(Cow::Borrowed), x.dtype(), kernel)
    }
    match x.dtype() {
        DType::Bool | DType::U8 => on::<u8>(x, [low, high]),
        DType::U32 => on::<u32>(x, [low, high]),
        DType::I32 => on::<i32>(x, [low, high]),
        _ => on::<i64>(x, [low, high]),
    }
}

pub(crate) fn compare(
    op: &str,
    comparison: Comparison,
    operands: [Cow<Tensor>; 2],
) -> Result<Tensor> {
    fn on<T: Pod + PartialOrd>(
        op: &str,
        comparison: Comparison,
        operands: [Cow<Tensor>; 2],
    ) -> Result<Tensor> {
        let kernel: Pairwise<T, u8> = match comparison {
            Comparison::Equal => pairwise!(|a, b| (a == b).into()),
            Comparison::Unequal => pairwise!(|a, b| (a != b).into()),
            Comparison::Less => pairwise!(|a, b| (a < b).into()),
            Comparison::LessOrEqual => pairwise!(|a, b| (a <= b).into()),
        };
        zip(op, operands, DType::Bool, kernel)
    }
    let [a, b] = &operands;
    if is_half(a.dtype()) && a.dtype() == b.dtype() {
        return on::<f32>(op, comparison, [widened(a)?, widened(b)?].map(Cow::Owned));
    }
    match a.dtype() {
        DType::Bool | DType::U8 => on::<u8>(op, comparison, operands),
        DType::U32 => on::<u32>(op, comparison, operands),
        DType::I32 => on::<i32>(op, comparison, operands),
        DType::I64 => on::<i64>(op, comparison, operands),
        DType::F64 => on::<f64>(op, comparison, operands),
        _ => on::<f32>(op, comparison, operands),
    }
}

/// `a` where the bool `mask` is true and `b` elsewhere, after broadcasting all three.
pub(crate) fn select(op: &str, mask: &Tensor, a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let shape = broadcast_shape(op, mask.shape(), &common_shape(op, &[a, b])?)?;
    let mut operands = [a, b, mask].map(Cow::Borrowed);
    let order = result_order(&shape, &operands);
    let mut output = Tensor::allocate(Layout::dense(&shape, &order), a.dtype())?;
    if output.numel() == 0 {
        return Ok(output);
    }
    let walk = walk_in_order(&shape, &order, &mut operands)?;
    let strides = walk.inner_strides();
    with_bits!(a.dtype(), B => for_each_part(cast_slice_mut(output.dense_bytes_mut()), GRAIN, 1, |start, part: &mut [B]| {
        let [mut a, mut b] = [0, 1].map(|i| Stretches::new(&operands[i], strides[i]));
        let mut mask = Stretches::new(&operands[2], strides[2]);
        let most = a.most().min(b.most()).min(mask.most());
        walk.for_each_run(start, part.len(), |offsets, run| {
            for (i, output) in part[run].chunks_mut(most).enumerate() {
                let (at, len) = (i * most, output.len());
                let (a, b) = (a.get(offsets[0], at, len), b.get(offsets[1], at, len));
                choose(mask.get(offsets[2], at, len), a, b, output);
            }
        });
    }));
    Ok(output)
}

fn choose<B: Copy>(mask: &[u8], a: &[B], b: &[B], output: &mut [B]) {
    vectorized(
        #[inline(always)]
        || {
            for ((slot, &mask), (&a, &b)) in output.iter_mut().zip(mask).zip(a.iter().zip(b)) {
                *slot = std::hint::select_unpredictable(mask != 0, a, b);
            }
        },
    );
}
