use tl_simd::internal::{Binary, Operand, Unary, binary, unary};
use tl_simd::{Float, add, dot, fma, maximum, mul_scalar, sum};

use crate::{LENGTHS, quarters};

crate::on_every_width!(
    sums_match_a_loop,
    maps_match_a_loop_and_stay_in_bounds,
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
        check(&|out| unary(Unary::Neg, Some(a), out), &|i| -a[i]);
        check(&|out| unary(Unary::Relu, None, out), &|i| {
            larger(c[i], T::ZERO)
        });

        let in_place =
            |op| move |out: &mut [T]| binary(op, Operand::Output, Operand::Slice(a), out);
        check(&in_place(Binary::Sub), &|i| c[i] - a[i]);
        check(&in_place(Binary::TanhBackward), &|i| {
            c[i] * (T::ONE - a[i] * a[i])
        });
        check(&in_place(Binary::ReluBackward), &|i| {
            if a[i] > T::ZERO { c[i] } else { T::ZERO }
        });
        check(
            &|out| binary(Binary::Div, Operand::Output, Operand::Scalar(factor), out),
            &|i| c[i] / factor,
        );
    }
}

fn nan_is_kept<T: Float>() {
    let values = [f64::NAN, -1.0, 0.0, 2.0].map(T::narrowed);
    let (ones, mut out) = ([T::ONE; 4], [T::ZERO; 4]);
    for (a, b) in [(&values, &ones), (&ones, &values)] {
        maximum(a, b, &mut out).unwrap();
        assert_eq!(format!("{out:?}"), "[NaN, 1.0, 1.0, 2.0]");
    }
    unary(Unary::Relu, Some(&values), &mut out);
    assert_eq!(format!("{out:?}"), "[NaN, 0.0, 0.0, 2.0]");
    let mut grad = ones;
    binary(
        Binary::ReluBackward,
        Operand::Output,
        Operand::Slice(&out),
        &mut grad,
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
