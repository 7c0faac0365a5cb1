use tl_simd::Float;
use tl_simd::internal::{Output, softmax_columns, softmax_columns_backward, sum_rows, transpose};

use crate::quarters;

crate::on_every_width!(
    transposing_matches_a_loop_and_leaves_the_gaps,
    row_sums_match_a_loop,
    softmax_of_columns_matches_a_loop
);

fn sizes() -> impl Iterator<Item = (usize, usize)> {
    const SIDES: [usize; 11] = [0, 1, 2, 3, 4, 7, 8, 9, 17, 40, 131];
    SIDES
        .into_iter()
        .flat_map(|rows| SIDES.map(|cols| (rows, cols)))
}

fn transposing_matches_a_loop_and_leaves_the_gaps<T: Float>() {
    for (rows, cols) in sizes() {
        let (from_stride, to_stride) = (cols + 3, rows + 2);
        let from: Vec<T> = (0..rows * from_stride)
            .map(|i| T::narrowed(i as f64))
            .collect();
        let mut to = vec![-T::ONE; cols * to_stride];
        let mut expected = to.clone();
        for (r, c) in (0..rows).flat_map(|r| (0..cols).map(move |c| (r, c))) {
            expected[c * to_stride + r] = from[r * from_stride + c];
        }
        transpose(&from, from_stride, &mut to, to_stride, rows, cols);
        assert_eq!(to, expected, "{rows} × {cols}");
    }
}

fn row_sums_match_a_loop<T: Float>() {
    for (rows, cols) in sizes() {
        for stride in [cols, cols + 3, 1024] {
            let (matrix, mut sums) = (quarters::<T>(rows * stride, 1), quarters::<T>(cols, 2));
            let column = |c| (0..rows).fold(sums[c], |sum, r| sum + matrix[r * stride + c]);
            let expected: Vec<T> = (0..cols).map(column).collect();
            sum_rows(&matrix, stride, rows, &mut sums);
            assert_eq!(sums, expected, "{rows} × {cols}");
        }
    }
}

fn softmax_of_columns_matches_a_loop<T: Float>() {
    for (len, cols) in [(1, 1), (2, 9), (7, 16), (3, 531)] {
        for log in [false, true] {
            let (rows, stride) = (2 * len, cols + 3);
            let [x, grad] = [1, 2].map(|seed| quarters::<T>(rows * stride, seed));
            let [mut y, mut grad_x] = [(); 2].map(|()| vec![T::ONE; rows * stride]);
            softmax_columns(
                log,
                &x,
                [len, stride],
                &mut Output::matrix(&mut y, rows, cols, stride),
            );
            let result = &mut Output::matrix(&mut grad_x, rows, cols, stride);
            softmax_columns_backward(log, &y, &grad, [len, stride], result);
            for at in 0..rows * stride {
                let column =
                    (0..len).map(|row| (at / stride / len * len + row) * stride + at % stride);
                let total: f64 = column.clone().map(|i| x[i].widened().exp()).sum();
                let (p, g) = (
                    |i: usize| x[i].widened().exp() / total,
                    |i: usize| grad[i].widened(),
                );
                let expected = match log {
                    _ if at % stride >= cols => [1.0; 2],
                    true => [p(at).ln(), g(at) - p(at) * column.map(g).sum::<f64>()],
                    false => [
                        p(at),
                        p(at) * (g(at) - column.map(|i| p(i) * g(i)).sum::<f64>()),
                    ],
                };
                for (found, expected) in [y[at], grad_x[at]].into_iter().zip(expected) {
                    let tolerance = if T::IS_F32 { 1e-5 } else { 1e-13 };
                    assert!(
                        (found.widened() - expected).abs() < tolerance,
                        "{len} × {cols} at {at}"
                    );
                }
            }
        }
    }
}
