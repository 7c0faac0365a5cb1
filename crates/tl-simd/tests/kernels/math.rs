use tl_simd::Float;
use tl_simd::internal::{Unary, unary};

crate::on_every_width!(exp_and_tanh_are_within_four_units_in_the_last_place);

fn exp_and_tanh_are_within_four_units_in_the_last_place<T: Float>() {
    let (epsilon, smallest) = match T::IS_F32 {
        true => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        false => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    // From 1e-30 to beyond where the exponential overflows, most densely where both bend.
    let magnitudes = (-3000..300).map(|i| 10f64.powf(f64::from(i) / 100.0));
    let magnitudes = magnitudes.chain((0..4000).map(|i| f64::from(i) / 331.0));
    let magnitudes = magnitudes.chain([f64::INFINITY, f64::NAN]);
    let inputs: Vec<T> = magnitudes.flat_map(|x| [x, -x]).map(T::narrowed).collect();
    for (op, exact) in [
        (Unary::Exp, f64::exp as fn(f64) -> f64),
        (Unary::Tanh, f64::tanh),
    ] {
        let mut outputs = inputs.clone();
        unary(op, None, &mut outputs);
        for (x, y) in inputs.iter().zip(outputs) {
            let (y, exact) = (y.widened(), T::narrowed(exact(x.widened())).widened());
            let close =
                exact.is_finite() && (y - exact).abs() <= 4.0 * epsilon * exact.abs().max(smallest);
            assert!(
                close || y == exact || (y.is_nan() && exact.is_nan()),
                "{op:?}({x}) is {y}, not {exact}"
            );
        }
    }
}
