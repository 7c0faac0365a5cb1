use tl_nn::prelude::*;

use crate::reference;
use crate::support::{
    Draw, assert_close, check_gradients, counting, each_kernel, leaf, values, with_dirty_memory,
};

pub fn check(draw: &mut Draw, leading: &[usize], inputs: usize, outputs: usize) {
    let input_shape = [leading, &[inputs]].concat();
    let shapes = [&input_shape[..], &[outputs, inputs], &[outputs]];
    let leaves = shapes.map(|shape| leaf(&draw.view(shape)));
    let upstream = draw.view(&[leading, &[outputs]].concat());
    let [x, w, b] = &leaves;
    let case = format!(
        "{:?} {:?} by {:?} {:?}",
        x.shape(),
        x.strides(),
        w.shape(),
        w.strides()
    );
    reference::linear([x, w, b, &upstream]).check(
        &linear(x, w, Some(b)).unwrap(),
        &leaves,
        &upstream,
        &case,
    );
}

#[test]
fn matches_the_reference_on_odd_sizes_and_views() {
    const SIZES: &[usize] = &[
        0, 1, 1, 2, 3, 4, 5, 7, 8, 11, 14, 16, 17, 23, 32, 40, 49, 70, 83,
    ];
    each_kernel(|draw| {
        with_dirty_memory(|| {
            for _ in 0..300 {
                let ([rows, inputs], outputs) = (draw.pair(SIZES), draw.pick(SIZES));
                let choices = &[&[rows][..], &[rows], &[rows], &[], &[2, rows], &[3, 1, 2]];
                let leading = draw.pick(choices);
                check(draw, leading, inputs, outputs);
            }
        });
    });
}

#[test]
fn matches_the_reference_beyond_the_cache_blocks() {
    each_kernel(|draw| {
        for [rows, inputs, outputs] in [
            [70, 530, 37],
            [300, 20, 600],
            [530, 64, 128],
            [13, 1100, 290],
            [1, 700, 300],
        ] {
            check(draw, &[rows], inputs, outputs);
        }
    });
}

#[test]
fn gradients_match_finite_differences() {
    let mut draw = Draw::new(DType::F64);
    let inputs = [
        draw.dense(&[2, 3, 5]),
        draw.dense(&[4, 5]),
        draw.dense(&[4]),
    ];
    check_gradients(&inputs, |t| linear(&t[0], &t[1], Some(&t[2])));
    check_gradients(&inputs[..2], |t| linear(&t[0], &t[1], None));
}

#[test]
fn plain_functions_overwrite_or_accumulate() -> Result<()> {
    let mut draw = Draw::new(DType::F64);
    let [x, w, b, g] = [&[6, 9][..], &[5, 9], &[5], &[6, 5]].map(|shape| draw.view(shape));
    let expected = reference::linear([&x, &w, &b, &g]);
    let output = linear_forward(&leaf(&x), &w, Some(&b))?;
    assert!(!output.tracks_grad());
    assert_close(&output, &expected.output, "output");
    assert_close(
        &linear_backward_input(&w, &g)?,
        &expected.grad_input,
        "input",
    );

    let (mut dw, mut db) = (draw.view(&[5, 9]), draw.view(&[5]));
    let dx = linear_backward(&x, &w, &g, &mut dw, Some(&mut db), GradWrite::Overwrite)?;
    assert_close(&dx, &expected.grad_input, "input");
    assert_close(&dw, &expected.grad_weight, "weight");
    linear_backward_weight(&x, &g, &mut dw, Some(&mut db), GradWrite::Accumulate)?;
    assert_close(&(&dw / 2.0), &expected.grad_weight, "twice the weight");
    assert_close(&(&db / 2.0), &expected.grad_bias, "twice the bias");

    let before = values(&dw);
    let mut wrong_bias = draw.dense(&[4]);
    assert!(
        linear_backward_weight(
            &x,
            &g,
            &mut dw,
            Some(&mut wrong_bias),
            GradWrite::Accumulate
        )
        .is_err()
    );
    assert_eq!(values(&dw), before);
    Ok(())
}

#[test]
fn matmul_takes_a_stride_of_zero() -> Result<()> {
    let left = (counting(&[2, 2]) + 1.0).expand([2, 2, 2])?;
    let product = left.matmul(&counting(&[2, 2, 2]))?;
    assert_eq!(
        values(&product),
        [4.0, 7.0, 8.0, 15.0, 16.0, 19.0, 36.0, 43.0]
    );
    Ok(())
}

#[test]
fn matmul_of_empty_tensors() -> Result<()> {
    let product = counting(&[2, 0]).matmul(&counting(&[0, 3]))?;
    assert_eq!(
        (product.shape(), values(&product)),
        (&[2, 3][..], vec![0.0; 6])
    );
    assert_eq!(
        counting(&[4, 2, 0]).matmul(&counting(&[4, 0, 3]))?.shape(),
        [4, 2, 3]
    );
    assert_eq!(
        counting(&[0, 2])
            .matmul(&counting(&[3, 4]))
            .unwrap_err()
            .kind(),
        ErrorKind::Shape
    );
    Ok(())
}

#[test]
fn matmul_broadcasts_and_differentiates() -> Result<()> {
    let mut draw = Draw::new(DType::F64);
    let cases: [[&[usize]; 3]; 6] = [
        [&[3], &[3], &[]],
        [&[3], &[2, 3, 4], &[2, 4]],
        [&[2, 4, 3], &[3], &[2, 4]],
        [&[4, 3], &[3, 5], &[4, 5]],
        [&[2, 1, 4, 3], &[3, 3, 2], &[2, 3, 4, 2]],
        [&[4, 3], &[2, 3, 1], &[2, 4, 1]],
    ];
    for [left, right, product] in cases {
        let inputs = [draw.dense(left), draw.dense(right)];
        assert_eq!(inputs[0].matmul(&inputs[1])?.shape(), product);
        check_gradients(&inputs, |t| t[0].matmul(&t[1]));
    }
    let (left, right) = (counting(&[2, 1, 1, 2]), counting(&[3, 2, 1]));
    assert_eq!(
        values(&left.matmul(&right)?),
        [1.0, 3.0, 5.0, 3.0, 13.0, 23.0]
    );
    Ok(())
}
