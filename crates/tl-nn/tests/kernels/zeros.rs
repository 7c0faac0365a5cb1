//! Products whose left factor has so many zeros that the kernels skip them.

use tl_nn::prelude::*;

use crate::conv::Case;
use crate::fusion::{self, Step};
use crate::linear;
use crate::pool::HALVING;
use crate::support::{each_kernel, leaf, values, with_dirty_memory};

#[test]
fn linear_matches_the_reference() {
    each_kernel(|draw| {
        draw.zeros = true;
        for _ in 0..3 {
            for [rows, inputs, outputs] in [[70, 131, 101], [261, 77, 90], [33, 200, 270]] {
                with_dirty_memory(|| linear::check(draw, &[rows], inputs, outputs));
            }
        }
    });
}

#[test]
fn convolution_matches_the_reference() {
    let mut strided = Case::plain(5, [35, 83], [9, 12], 3, 1);
    strided.geometry.stride = [2, 2];
    let mut dilated = Case::plain(4, [90, 96], [6, 7], 2, 0);
    dilated.geometry.dilation = [1, 2];
    let long = Case::plain(4, [91, 80], [1, 300], 1, 0);
    each_kernel(|draw| {
        draw.zeros = true;
        for case in [strided, dilated, long] {
            with_dirty_memory(|| case.check(draw));
        }
        assert!(
            with_dirty_memory(|| fusion::check(&strided, &[Step::Relu, Step::Pool(HALVING)], draw))
                .unwrap()
        );
    });
}

/// The documented shortcut, at sizes where every vector width takes it.
#[test]
fn a_skipped_zero_hides_infinity_but_nan_is_never_skipped() {
    each_kernel(|draw| {
        let full =
            |shape: &[usize], value: f64| leaf(&Tensor::full(shape, value, draw.dtype).unwrap());
        let convolve = |x: &Tensor, w: &Tensor| conv2d(x, w, None, Conv2dOptions::new());
        let multiply = |x: &Tensor, w: &Tensor| tl_nn::linear(x, w, None);
        type Op<'a> = &'a dyn Fn(&Tensor, &Tensor) -> Result<Tensor>;
        let cases: [(&[usize], &[usize], Op<'_>); 2] = [
            (&[5, 64, 8, 7], &[96, 64, 4, 3], &convolve),
            (&[140, 192], &[192, 192], &multiply),
        ];
        for (input, weight, op) in cases {
            let all_zero = |tensor: &Tensor| values(tensor).iter().all(|&value| value == 0.0);
            let (x, w) = (full(input, f64::INFINITY), full(weight, f64::INFINITY));
            let output = op(&full(input, 0.0), &w).unwrap();
            let grads = op(&x, &w).unwrap().backward_with(&output).unwrap();
            assert!(
                all_zero(&output)
                    && all_zero(grads.get(&x).unwrap())
                    && all_zero(grads.get(&w).unwrap())
            );

            let mut one_nan = Tensor::zeros(input, DType::F64).unwrap();
            one_nan.as_mut_slice().unwrap()[0] = f64::NAN;
            let output = op(&one_nan.to_dtype(draw.dtype).unwrap(), &full(weight, 1.0)).unwrap();
            assert_eq!(
                values(&output)
                    .iter()
                    .filter(|value| value.is_nan())
                    .count(),
                weight[0]
            );
        }
    });
}

/// A weight's gradient with dead, nearly dead and busy units. Small whole numbers sum exactly.
#[test]
fn units_that_are_hardly_ever_active_are_summed_apart() {
    each_kernel(|draw| {
        for [units, batch, inputs] in [[70, 64, 131], [301, 33, 200]] {
            let grad = |sample: usize, unit: usize| match unit % 11 {
                0 => 0.0,
                1 if !(sample + unit).is_multiple_of(7) => 0.0,
                _ => ((3 * sample + unit) % 5 + 1) as f64,
            };
            let input = |sample: usize, col: usize| ((sample * 7 + col) % 9) as f64 - 4.0;
            let matrix = |cols: usize, value: &dyn Fn(usize, usize) -> f64| {
                let values = (0..batch * cols)
                    .map(|i| value(i / cols, i % cols))
                    .collect();
                Tensor::from_vec(values, [batch, cols])
                    .and_then(|x| x.to_dtype(draw.dtype))
                    .unwrap()
            };
            let (grads, x) = (
                matrix(units, &grad).transpose(0, 1).unwrap(),
                matrix(inputs, &input),
            );
            let sum = |i: usize| {
                (0..batch)
                    .map(|n| grad(n, i / inputs) * input(n, i % inputs))
                    .sum()
            };
            let expected: Vec<f64> = (0..units * inputs).map(sum).collect();
            with_dirty_memory(|| assert!(values(&grads.matmul(&x).unwrap()) == expected));
        }
    });
}
