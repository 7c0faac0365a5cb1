use tl_simd::internal::{Binary, Map, MapInput, Unary, binary, unary, unary_backward};
use tl_simd::{Float, add, dot, fma, maximum, mul_scalar, sum};

use crate::{LENGTHS, quarters};

crate::on_every_width!(
    sums_match_a_loop,
    maps_match_a_loop_and_stay_in_bounds,
    rows_take_their_own_operands,
    nan_is_kept
);

fn sums_match_a_loop<T: Float>() {
    for len in LENGTHS {
        // Starting at 1 takes the slices off the vectors' alignment.
        let (a, b) = (&quarters::<T>(len + 1, 1)[1..], &quarters::<T>(len, 2));
        let products = a.iter().zip(b).map(|(&a, &b)| (a * b).widened());
        assert_eq!(dot(a, b).unwrap().widened(), products.sum::<f64>(), "{len}");
        assert_eq!(
            sum(a).widened(),
            a.iter().map(|a| a.widened()).sum::<f64>(),
            "{len}"
        );
    }
}

fn maps_match_a_loop_and_stay_in_bounds<T: Float>() {
    let (guard, factor) = (T::narrowed(99.0), T::narrowed(-1.5));
    for len in LENGTHS {
        let [a, b, c] = &[1, 2, 3].map(|seed| quarters::<T>(len, seed));
        let check = |kernel: &dyn Fn(&mut [T]), expected: &dyn Fn(usize) -> T| {
            let mut out = [&[guard], &c[..], &[guard; 16]].concat();
            kernel(&mut out[1..=len]);
            let expected: Vec<T> = (0..len).map(expected).collect();
            assert_eq!(out, [&[guard], &expected[..], &[guard; 16]].concat());
        };
        let larger = |a, b| if a > b { a } else { b };
        check(&|out| add(a, b, out).unwrap(), &|i| a[i] + b[i]);
        check(&|out| maximum(a, b, out).unwrap(), &|i| larger(a[i], b[i]));
        check(&|out| mul_scalar(a, factor, out).unwrap(), &|i| {
            a[i] * factor
        });
        check(&|out| fma(a, b, c, out).unwrap(), &|i| a[i] * b[i] + c[i]);
        check(
            &|out| unary(Unary::Neg, &mut Map::flat([MapInput::Slice(a)], out)),
            &|i| -a[i],
        );
        check(
            &|out| unary(Unary::Relu, &mut Map::flat([MapInput::Output], out)),
            &|i| larger(c[i], T::ZERO),
        );

        let both = [MapInput::Output, MapInput::Slice(a)];
        let in_place = |op| move |out: &mut [T]| unary_backward(op, &mut Map::flat(both, out));
        check(
            &|out| binary(Binary::Sub, &mut Map::flat(both, out)),
            &|i| c[i] - a[i],
        );
        check(&in_place(Unary::Tanh), &|i| c[i] * (T::ONE - a[i] * a[i]));
        check(&in_place(Unary::Relu), &|i| {
            if a[i] > T::ZERO { c[i] } else { T::ZERO }
        });
        check(
            &|out| {
                binary(
                    Binary::Div,
                    &mut Map::flat([MapInput::Output, MapInput::Scalar(factor)], out),
                )
            },
            &|i| c[i] / factor,
        );
    }
}

fn rows_take_their_own_operands<T: Float>() {
    for (rows, cols) in [(1, 1), (5, 1), (4, 3), (3, 8), (2, 37)] {
        let (a, b) = (
            quarters::<T>(rows * (cols + 2), 1),
            quarters::<T>(3 * rows, 2),
        );
        let mut output = vec![T::ONE; rows * cols + 1];
        let operands = [MapInput::Rows(&a, cols + 2), MapInput::PerRow(&b, 3)];
        binary(
            Binary::Sub,
            &mut Map {
                operands,
                cols,
                output: &mut output[..rows * cols],
            },
        );
        let expected =
            (0..rows * cols).map(|i| a[i / cols * (cols + 2) + i % cols] - b[i / cols * 3]);
        assert_eq!(output, expected.chain([T::ONE]).collect::<Vec<_>>());
    }
}

fn nan_is_kept<T: Float>() {
    let values = [f64::NAN, -1.0, 0.0, 2.0].map(T::narrowed);
    let (ones, mut out) = ([T::ONE; 4], [T::ZERO; 4]);
    for (a, b) in [(&values, &ones), (&ones, &values)] {
        maximum(a, b, &mut out).unwrap();
        assert_eq!(format!("{out:?}"), "[NaN, 1.0, 1.0, 2.0]");
    }
    unary(
        Unary::Relu,
        &mut Map::flat([MapInput::Slice(&values)], &mut out),
    );
    assert_eq!(format!("{out:?}"), "[NaN, 0.0, 0.0, 2.0]");
    let mut grad = ones;
    unary_backward(
        Unary::Relu,
        &mut Map::flat([MapInput::Output, MapInput::Slice(&out)], &mut grad),
    );
    assert_eq!(format!("{grad:?}"), "[1.0, 0.0, 0.0, 1.0]");
}

#[test]
fn an_f32_sum_passes_two_to_the_24() {
    let ones = vec![1.0f32; 20_000_000];
    tl_simd::internal::each_isa(|| assert_eq!(sum(&ones), 2e7));
}

#[test]
fn unequal_lengths_are_named_and_nothing_is_written() {
    let mut out = [7.0; 2];
    let error = fma(&[1.0; 2], &[1.0; 2], &[1.0; 3], &mut out).unwrap_err();
    assert_eq!(error.to_string(), "fma: `a` has 2 elements but `c` has 3");
    assert!(add(&[1.0], &[1.0], &mut out).is_err() && dot(&out, &[]).is_err());
    assert_eq!(out, [7.0; 2]);
}
