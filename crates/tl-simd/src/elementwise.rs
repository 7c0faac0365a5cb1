//! Element-wise maps over slices.

use crate::vectors::{MAX_LANES, Vectors};
use crate::{Float, math};

/// A function of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unary {
    /// `-x`
    Neg,
    /// `max(x, 0)`, keeping NaN.
    Relu,
    /// The hyperbolic tangent.
    Tanh,
    /// `eˣ`
    Exp,
}

/// A function of two values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    /// `a + b`
    Add,
    /// `a - b`
    Sub,
    /// `a * b`
    Mul,
    /// `a / b`
    Div,
    /// The larger one, or NaN if either is.
    Max,
    /// The gradient of ReLU's input, from `(grad, output)`.
    ReluBackward,
    /// The gradient of tanh's input, from `(grad, output)`.
    TanhBackward,
}

/// Where one side of a map comes from.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a, T> {
    /// A slice as long as the output.
    Slice(&'a [T]),
    /// The same value everywhere.
    Scalar(T),
    /// The output's own contents.
    Output,
}

dispatch! {
    /// `output[i] = op(input[i])`, in place when `input` is `None`. Panics if the lengths differ.
    pub fn unary(op: Unary, input: Option<&[T]>, output: &mut [T]) = unary_on;
}

dispatch! {
    /// `output[i] = op(a[i], b[i])`. Panics if the lengths differ.
    pub fn binary(op: Binary, a: Operand<'_, T>, b: Operand<'_, T>, output: &mut [T]) = binary_on;
}

dispatch! {
    /// `output[i] = a[i] * b[i] + c[i]`, rounded once. Panics if the lengths differ.
    pub fn fused_multiply_add(operands: [Operand<'_, T>; 3], output: &mut [T]) = fma_on;
}

/// Sets `output` to an expression of one vector from each operand.
macro_rules! map {
    ($v:ident, $operands:expr, $output:expr, |$vectors:pat_param| $result:expr) => {
        map(
            $v,
            $operands,
            $output,
            #[inline(always)]
            |$vectors| $result,
        )
    };
}

#[inline(always)]
fn unary_on<T: Float, V: Vectors<T>>(v: V, op: Unary, input: Option<&[T]>, output: &mut [T]) {
    let input = [input.map_or(Operand::Output, Operand::Slice)];
    match op {
        Unary::Neg => map!(v, input, output, |[x]| v.xor(x, v.constant(-0.0))),
        Unary::Relu => map!(v, input, output, |[x]| v.relu(x)),
        Unary::Tanh => map!(v, input, output, |[x]| math::tanh(v, x)),
        Unary::Exp => map!(v, input, output, |[x]| math::exp(v, x)),
    }
}

#[inline(always)]
fn binary_on<T: Float, V: Vectors<T>>(
    v: V,
    op: Binary,
    a: Operand<'_, T>,
    b: Operand<'_, T>,
    output: &mut [T],
) {
    let both = [a, b];
    match op {
        Binary::Add => map!(v, both, output, |[a, b]| v.add(a, b)),
        Binary::Sub => map!(v, both, output, |[a, b]| v.sub(a, b)),
        Binary::Mul => map!(v, both, output, |[a, b]| v.mul(a, b)),
        Binary::Div => map!(v, both, output, |[a, b]| v.div(a, b)),
        Binary::Max => map!(v, both, output, |[a, b]| v.max(a, b)),
        Binary::ReluBackward => map!(v, both, output, |[grad, y]| v.relu_backward(grad, y)),
        Binary::TanhBackward => map!(v, both, output, |[grad, y]| {
            let minus_y = v.xor(y, v.constant(-0.0));
            v.mul(grad, v.mul_add(minus_y, y, v.constant(1.0)))
        }),
    }
}

#[inline(always)]
fn fma_on<T: Float, V: Vectors<T>>(v: V, operands: [Operand<'_, T>; 3], output: &mut [T]) {
    map!(v, operands, output, |[a, b, c]| v.fused_mul_add(a, b, c));
}

/// One loop serves every kind of operand: a scalar is a pointer to its copies that never advances.
#[inline(always)]
pub(crate) fn map<T: Float, V: Vectors<T>, const N: usize>(
    v: V,
    operands: [Operand<'_, T>; N],
    output: &mut [T],
    function: impl Fn([V::V; N]) -> V::V,
) {
    let len = output.len();
    let output = output.as_mut_ptr();
    let mut copies = [[T::ZERO; MAX_LANES]; N];
    let mut sources = [(output.cast_const(), V::LANES); N];
    for ((operand, source), copies) in operands.iter().zip(&mut sources).zip(&mut copies) {
        match *operand {
            Operand::Slice(values) => {
                assert_eq!(values.len(), len, "operand and output lengths differ");
                source.0 = values.as_ptr();
            }
            Operand::Scalar(value) => {
                v.store(copies, v.splat(value));
                *source = (copies.as_ptr(), 0);
            }
            Operand::Output => {}
        }
    }

    let (whole, rest) = (len / V::LANES, len % V::LANES);
    let mut vectors = [v.zero(); N];
    // SAFETY: the output and every source that advances hold `len` values; the others one vector.
    unsafe {
        for i in 0..whole {
            for (vector, (source, step)) in vectors.iter_mut().zip(sources) {
                *vector = v.read(source.add(i * step));
            }
            v.write(output.add(i * V::LANES), function(vectors));
        }
        if rest > 0 {
            for (vector, (source, step)) in vectors.iter_mut().zip(sources) {
                *vector = v.read_first(source.add(whole * step), rest);
            }
            v.write_first(output.add(whole * V::LANES), rest, function(vectors));
        }
    }
}
