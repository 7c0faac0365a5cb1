use tl_simd::Float;
use tl_simd::internal::{sum_rows, transpose};

use crate::quarters;

crate::on_every_width!(
    transposing_matches_a_loop_and_leaves_the_gaps,
    row_sums_match_a_loop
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
        for stride in [cols, cols + 3] {
            let (matrix, mut sums) = (quarters::<T>(rows * stride, 1), quarters::<T>(cols, 2));
            let column = |c| (0..rows).fold(sums[c], |sum, r| sum + matrix[r * stride + c]);
            let expected: Vec<T> = (0..cols).map(column).collect();
            sum_rows(&matrix, stride, rows, &mut sums);
            assert_eq!(sums, expected, "{rows} × {cols}");
        }
    }
}
