use tl_simd::Float;
use tl_simd::internal::{Binary, Map, MapInput, Unary, binary, unary};

crate::on_every_width!(
    functions_are_within_four_units_in_the_last_place,
    rounding_and_remainders_are_exact,
    erf_keeps_its_digits_near_zero,
    gelu_is_within_a_few_units_of_its_input,
    powers_match_the_standard_library
);

/// From subnormal to huge, most densely where the functions bend, and at multiples of π/2.
fn inputs<T: Float>() -> Vec<T> {
    let magnitudes = (-3000..900)
        .chain((900..3850).step_by(10))
        .map(|i| 10f64.powf(f64::from(i) / 100.0));
    let magnitudes = magnitudes.chain((0..4000).map(|i| f64::from(i) / 331.0));
    let magnitudes =
        magnitudes.chain((1..1700).map(|i| f64::from(i * i) * std::f64::consts::FRAC_PI_2));
    let magnitudes = magnitudes.chain([1e-320, 1e-42, 1e38, 1e300, f64::INFINITY, f64::NAN]);
    magnitudes.flat_map(|x| [x, -x]).map(T::narrowed).collect()
}

fn is_within<T: Float>(units: f64, y: T, exact: f64) -> bool {
    let (epsilon, smallest) = match T::IS_F32 {
        true => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        false => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let (y, exact) = (y.widened(), T::narrowed(exact).widened());
    let close =
        exact.is_finite() && (y - exact).abs() <= units * epsilon * exact.abs().max(smallest);
    close || y == exact || (y.is_nan() && exact.is_nan())
}

fn functions_are_within_four_units_in_the_last_place<T: Float>() {
    let inputs = inputs::<T>();
    for (op, exact) in [
        (Unary::Exp, f64::exp as fn(f64) -> f64),
        (Unary::Tanh, f64::tanh),
        (Unary::Log, f64::ln),
        (Unary::Expm1, f64::exp_m1),
        (Unary::Log1p, f64::ln_1p),
        (Unary::Sin, f64::sin),
        (Unary::Cos, f64::cos),
        (Unary::Sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
        (Unary::Elu(1.0), |x| if x > 0.0 { x } else { x.exp_m1() }),
        (Unary::Softplus(1.0, 50.0), |x| {
            if x > 50.0 { x } else { x.exp().ln_1p() }
        }),
    ] {
        let mut outputs = inputs.clone();
        unary(op, &mut Map::flat([MapInput::Output], &mut outputs));
        for (x, y) in inputs.iter().zip(outputs) {
            let exact = exact(x.widened());
            // There the sigmoid is subnormal, and its denominator overflows.
            let flushed = op == Unary::Sigmoid && y == T::ZERO && x.widened() < -88.0 && T::IS_F32;
            assert!(
                flushed || is_within(4.0, y, exact),
                "{op:?}({x}) is {y}, not {exact}"
            );
        }
    }
}

fn rounding_and_remainders_are_exact<T: Float>() {
    let mut inputs = inputs::<T>();
    inputs.extend([0.5, -0.5, 1.5, 2.5, 8388607.5, 4503599627370495.5].map(T::narrowed));
    for (op, exact) in [
        (Unary::Floor, f64::floor as fn(f64) -> f64),
        (Unary::Ceil, f64::ceil),
        (Unary::Round, f64::round_ties_even),
        (Unary::Trunc, f64::trunc),
    ] {
        let mut outputs = inputs.clone();
        unary(op, &mut Map::flat([MapInput::Output], &mut outputs));
        for (x, y) in inputs.iter().zip(outputs) {
            assert!(
                is_within(0.0, y, exact(x.widened())),
                "{op:?} of {x} is {y}"
            );
        }
    }
    for divisor in [0.1, -3.0, 1e-30, 0.0, f64::INFINITY].map(T::narrowed) {
        let (mut outputs, operands) = (
            inputs.clone(),
            [MapInput::Output, MapInput::Scalar(divisor)],
        );
        binary(Binary::Fmod, &mut Map::flat(operands, &mut outputs));
        for (x, y) in inputs.iter().zip(outputs) {
            let exact = x.widened() % divisor.widened();
            assert!(is_within(0.0, y, exact), "{x} % {divisor} is {y}");
        }
    }
}

/// 2/√π · exp(−x²) · Σ 2ⁿ x²ⁿ⁺¹ / (2n + 1)!!, whose terms don't cancel.
fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let terms = (1..200).rev().map(|n| 2.0 * x * x / f64::from(2 * n + 1));
    let series = terms.fold(1.0, |sum, ratio| 1.0 + ratio * sum);
    std::f64::consts::FRAC_2_SQRT_PI * (-x * x).exp() * x * series
}

fn gelu_is_within_a_few_units_of_its_input<T: Float>() {
    let inputs = inputs::<T>();
    let mut outputs = inputs.clone();
    unary(
        Unary::Gelu,
        &mut Map::flat([MapInput::Output], &mut outputs),
    );
    for (x, y) in inputs.iter().map(|x| x.widened()).zip(outputs) {
        let exact = x * (0.5 + 0.5 * erf(x / std::f64::consts::SQRT_2));
        let tolerance = x.abs().min(6.0) * if T::IS_F32 { 2e-7 } else { 1e-14 };
        assert!(
            (y.widened() - exact).abs() <= tolerance || is_within(2.0, y, exact),
            "gelu({x}) is {y}"
        );
    }
}

fn erf_keeps_its_digits_near_zero<T: Float>() {
    let inputs = inputs::<T>();
    let mut outputs = inputs.clone();
    unary(Unary::Erf, &mut Map::flat([MapInput::Output], &mut outputs));
    for (x, y) in inputs.iter().map(|x| x.widened()).zip(outputs) {
        // In f64, the series itself is only this good.
        assert!(
            is_within(if T::IS_F32 { 4.0 } else { 32.0 }, y, erf(x)),
            "erf({x}) is {y}"
        );
    }
}

fn powers_match_the_standard_library<T: Float>() {
    let bases: Vec<T> = inputs()
        .into_iter()
        .step_by(7)
        .chain([0.0, -0.0, 1.0, -1.0, f64::NAN].map(T::narrowed))
        .collect();
    for exponent in [
        0.0,
        1.0,
        -1.0,
        0.3,
        -2.5,
        3.0,
        4.0,
        -7.0,
        41.0,
        3e7,
        f64::INFINITY,
        f64::NAN,
    ] {
        let (exponent, mut outputs) = (T::narrowed(exponent), bases.clone());
        binary(
            Binary::Pow,
            &mut Map::flat([MapInput::Output, MapInput::Scalar(exponent)], &mut outputs),
        );
        for (x, y) in bases.iter().zip(outputs) {
            let exact = x.widened().powf(exponent.widened());
            let units = 3.0 + exponent.widened().abs().min(100.0) / 2.0;
            assert!(
                is_within(units, y, exact),
                "{x} to the {exponent} is {y}, not {exact}"
            );
        }
    }
}
