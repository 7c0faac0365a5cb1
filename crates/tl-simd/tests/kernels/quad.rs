use tl_simd::internal::each_isa;
use tl_simd::{add4, dot4, fma4, hsum4, max4, mul_scalar4};

const A: [f64; 4] = [1.0, -2.0, 3.5, 8.0];
const B: [f64; 4] = [4.0, -5.0, 2.0, 0.25];

#[test]
fn every_lane_is_computed() {
    each_isa(|| {
        assert_eq!(add4(A, B), [5.0, -7.0, 5.5, 8.25]);
        assert_eq!(mul_scalar4(A, -2.0), [-2.0, 4.0, -7.0, -16.0]);
        assert_eq!(max4(A, B), [4.0, -2.0, 3.5, 8.0]);
        assert_eq!(fma4(A, B, A), [5.0, 8.0, 10.5, 10.0]);
        assert_eq!(hsum4(A), 10.5);
        assert_eq!(dot4(A, B), 23.0);
    });
}

#[test]
fn the_maximum_keeps_nan_from_either_side() {
    each_isa(|| {
        let nan = f64::NAN;
        let result = max4([nan, 1.0, nan, 2.0], [1.0, nan, nan, 3.0]);
        assert_eq!(result.map(f64::is_nan), [true, true, true, false]);
    });
}

#[test]
fn rounding_is_the_same_everywhere() {
    each_isa(|| {
        let (above, below) = (1.0 + f64::EPSILON, 1.0 - f64::EPSILON);
        let lost_by_two_roundings = -f64::EPSILON * f64::EPSILON;
        assert_eq!(
            fma4([above; 4], [below; 4], [-1.0; 4]),
            [lost_by_two_roundings; 4]
        );
        assert_eq!(hsum4([1e20, 1.0, -1e20, 1.0]), 2.0);
    });
}
