//! Matrix products.

use tl_kernels::internal::Algorithm::{self, *};
use tl_kernels::internal::{Epilogue, Gemm, Machine, Unary};
use tl_simd::Float;
use tl_simd::internal::Matrix;

use crate::{each_machine, numbers};

fn matrix<T>(data: &[T], [rows, cols]: [usize; 2], is_column_major: bool) -> Matrix<'_, T> {
    let strides = if is_column_major {
        [1, rows]
    } else {
        [cols, 1]
    };
    Matrix {
        data,
        size: [rows, cols],
        strides,
    }
}

/// Compares the product with plain loops, under every combination of an epilogue's parts.
fn check<T: Float>(machine: Machine, [rows, depth, cols]: [usize; 3], column_major: [bool; 2]) {
    let (a, b) = (numbers::<T>(rows * depth, 0), numbers::<T>(depth * cols, 1));
    let (lhs, rhs) = (
        matrix(&a, [rows, depth], column_major[0]),
        matrix(&b, [depth, cols], column_major[1]),
    );
    let at = |m: &Matrix<'_, T>, row: usize, col: usize| {
        m.data[row * m.strides[0] + col * m.strides[1]].widened()
    };
    let sum = |i: usize| {
        (0..depth)
            .map(|k| at(&lhs, i / cols, k) * at(&rhs, k, i % cols))
            .sum()
    };
    let sums: Vec<f64> = (0..rows * cols).map(sum).collect();
    let (bias, residual) = (numbers::<T>(cols, 3), numbers::<T>(rows * (cols + 1), 4));

    let plan = Gemm::plan(lhs, rhs, machine);
    assert_eq!(Some(plan.algorithm_for(&lhs)), machine.forced);
    let packed = plan.pack(rhs).unwrap();
    for parts in 0..16 {
        let has = |part: usize| parts >> part & 1 == 1;
        let epilogue = Epilogue {
            bias: has(1).then_some(&bias[..]),
            residual: has(2).then_some((&residual[..], cols + 1)),
            activation: has(3).then_some(if has(0) { Unary::Abs } else { Unary::Relu }),
        };
        let expected = sums.iter().enumerate().map(|(i, sum)| {
            let part = |part: usize, values: &[T], at: usize, otherwise: f64| {
                if has(part) {
                    values[at].widened()
                } else {
                    otherwise
                }
            };
            let sum = sum + part(1, &bias, i % cols, 0.0) + part(2, &residual, i + i / cols, 0.0);
            match epilogue.activation {
                Some(Unary::Abs) => sum.abs(),
                Some(_) => sum.max(0.0),
                None => sum,
            }
        });
        let mut output = vec![T::narrowed(f64::NAN); rows * cols];
        let packed = packed.as_ref().filter(|_| parts % 3 == 0);
        plan.run([lhs, rhs], packed, epilogue, &mut output).unwrap();
        assert!(
            output.iter().map(|x| x.widened()).eq(expected),
            "{machine:?}, {rows}×{depth}×{cols}, parts {parts:04b}"
        );
    }
}

#[test]
fn every_algorithm_matches_plain_loops() {
    let cases: [(Algorithm, [usize; 3], [bool; 2]); 10] = [
        (Tiles, [67, 301, 83], [false, true]),
        (Tiles, [701, 263, 21], [true, true]),
        (Tiles, [5, 270, 533], [false, false]),
        (TransposedTiles, [67, 301, 13], [false, false]),
        (Dots, [3, 301, 83], [false, true]),
        (SplitDepth, [7, 9001, 19], [true, false]),
        (HalveDepth, [3, 17_001, 5], [false, true]),
        (SkipZeros, [70, 131, 101], [false, true]),
        (SkipZeros, [261, 77, 90], [true, false]),
        (SkipIdleRows, [70, 64, 131], [true, false]),
    ];
    for (algorithm, size, column_major) in cases {
        each_machine(algorithm, |machine| {
            check::<f32>(machine, size, column_major);
            check::<f64>(machine, size, column_major);
        });
    }
}

#[test]
fn the_planner_goes_by_the_shape() {
    let plan = |[rows, depth, cols]: [usize; 3], column_major: [bool; 2]| {
        let (lhs, rhs) = (
            matrix::<f32>(&[], [rows, depth], column_major[0]),
            matrix(&[], [depth, cols], column_major[1]),
        );
        Gemm::plan(lhs, rhs, Machine::current()).algorithm
    };
    assert_eq!(plan([512, 512, 512], [false, false]), Tiles);
    assert_eq!(plan([1, 784, 128], [false, true]), Dots);
    assert_eq!(plan([16, 100_000, 16], [true, false]), SplitDepth);
    assert_eq!(plan([256, 100_000, 256], [true, false]), HalveDepth);
}
