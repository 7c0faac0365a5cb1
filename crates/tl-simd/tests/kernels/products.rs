use tl_simd::Float;
use tl_simd::internal::{
    Addend, Matrix, Offsets, Output, Rhs, SparseLhs, TileEpilogue, UnpackedRhs, density,
    matmul_dots, matmul_sparse, matmul_tiles, pack,
};

use crate::quarters;

crate::on_every_width!(
    every_product_matches_a_loop_and_stays_in_bounds,
    density_is_estimated
);

fn every_product_matches_a_loop_and_stays_in_bounds<T: Float>() {
    const ROWS: [usize; 9] = [1, 2, 3, 5, 8, 14, 50, 101, 259];
    const DEPTHS: [usize; 7] = [1, 3, 16, 37, 64, 65, 131];
    // Every width of a panel, with the other sizes and options in cycles of their own.
    for (case, cols) in (1..30).chain((31..210).step_by(5)).enumerate() {
        let (rows, depth, stride) = (ROWS[case % 9], DEPTHS[case % 7], cols + case % 2 * 3);
        let mut a = quarters::<T>(rows * depth, case);
        a.iter_mut()
            .step_by(1 + case % 11)
            .for_each(|value| *value = T::ZERO);
        let (b, bias) = (
            quarters::<T>(depth * cols, 1),
            quarters::<T>(rows.max(cols), 2),
        );
        let b_turned: Vec<T> = (0..b.len())
            .map(|at| b[at % depth * cols + at / depth])
            .collect();
        let before = quarters::<T>(rows * stride + 16, 3);
        let addends = [
            Addend::Zero,
            Addend::ColumnBias(&bias[..cols]),
            Addend::RowBias(&bias[..rows]),
            Addend::Output,
            Addend::Zero,
        ];
        let epilogue = TileEpilogue {
            addend: addends[case % 5],
            bounds: (case % 4 == 1).then_some([T::ZERO, T::narrowed(f64::INFINITY)]),
        };

        let mut expected = before.clone();
        for (r, c) in (0..rows).flat_map(|r| (0..cols).map(move |c| (r, c))) {
            let start = [T::ZERO, bias[c], bias[r], before[r * stride + c], T::ZERO][case % 5];
            let sum = (0..depth).fold(start, |sum, k| sum + a[r * depth + k] * b[k * cols + c]);
            expected[r * stride + c] = if epilogue.bounds.is_some() && sum < T::ZERO {
                T::ZERO
            } else {
                sum
            };
        }
        let check = |name: &str, kernel: &dyn Fn(&mut Output<'_, T>)| {
            let mut values = before.clone();
            kernel(&mut Output::matrix(&mut values, rows, cols, stride));
            assert!(values == expected, "{name}: {rows} × {depth} × {cols}");
        };

        let lhs = Matrix::row_major(&a, rows, depth, depth);
        let mut packed = vec![T::narrowed(f64::NAN); depth * (cols + 16)];
        pack(Matrix::row_major(&b, depth, cols, cols), &mut packed);
        check("tiles", &|out| {
            matmul_tiles(&lhs.into(), Rhs::Packed(&packed), epilogue, out)
        });
        check("dots", &|out| {
            matmul_dots(
                lhs,
                Matrix::row_major(&b_turned, cols, depth, depth),
                epilogue,
                out,
            )
        });
        let lhs = SparseLhs {
            data: &a,
            rows: Offsets::spaced(rows, depth),
            depth,
        };
        for rhs in [
            UnpackedRhs::Rows(&b, Offsets::spaced(depth, cols)),
            UnpackedRhs::Columns(&b_turned, depth),
        ] {
            check("sparse", &|out| matmul_sparse(&lhs, rhs, epilogue, out));
        }
    }
}

fn density_is_estimated<T: Float>() {
    let every = |nth: usize, len: usize| -> Vec<T> {
        (0..len)
            .map(|i| if i % nth == 0 { T::ONE } else { T::ZERO })
            .collect()
    };
    assert_eq!(density(&every(1, 5)), 1.0);
    assert_eq!(density(&every(4, 100_000)), 0.25);
    assert_eq!(density::<T>(&[]), 0.0);
}
