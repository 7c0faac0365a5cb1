use tl_nn::prelude::*;

use crate::reference::{self, Geometry};
use crate::support::{Draw, assert_close, check_gradients, counting, each_kernel, leaf, values};

pub fn random_geometry(draw: &mut Draw) -> Geometry {
    let kernel = draw.pair(&[1, 2, 2, 3, 4]);
    let general = Geometry {
        kernel,
        stride: draw.pair(&[1, 2, 2, 3]),
        padding: kernel.map(|size| draw.pick(&[0, size / 2])),
        dilation: draw.pair(&[1, 1, 2]),
    };
    draw.pick(&[general, HALVING])
}

pub const HALVING: Geometry = Geometry {
    kernel: [2; 2],
    stride: [2; 2],
    padding: [0; 2],
    dilation: [1; 2],
};

#[test]
fn matches_the_reference_on_any_geometry_and_view() {
    each_kernel(|draw| {
        for _ in 0..200 {
            let geometry = random_geometry(draw);
            let options = geometry.pool().ceil_mode(draw.pick(&[false, true]));
            let [height, width] = geometry.image(draw.pair(&[0, 1, 2, 5, 8]));
            let shape = [
                draw.pick(&[0, 1, 2, 3]),
                draw.pick(&[1, 3, 6, 8, 17, 32]),
                height,
                width,
            ];
            let x = leaf(&draw.view(&shape));
            let case = format!("{shape:?} {options:?}");

            let (maxima, indices) = max_pool2d_forward(&x, options).unwrap();
            let upstream = draw.view(maxima.shape());
            let expected = reference::max_pool(&x, &upstream, &geometry);
            assert_eq!(values(&maxima), expected.0, "{case}");
            assert_eq!(indices.to_vec::<i64>().unwrap(), expected.1, "{case}");
            assert_close(
                &max_pool2d_backward(&shape, &upstream, &indices).unwrap(),
                &expected.2,
                &case,
            );

            let recorded = max_pool2d(&x, options).unwrap();
            assert_eq!(values(&recorded), expected.0, "{case}");
            assert_close(
                recorded.backward_with(&upstream).unwrap().get(&x).unwrap(),
                &expected.2,
                &case,
            );
            assert_eq!(
                values(&max_pool2d(&x.detach(), options).unwrap()),
                expected.0,
                "{case}"
            );
        }
    });
}

#[test]
fn output_sizes_are_pytorchs() -> Result<()> {
    // The image's size, the kernel, stride and padding, and the sizes without and with ceil mode.
    for [size, kernel, stride, padding, floor, ceil] in [
        [5, 2, 2, 0, 2, 3],
        [5, 2, 2, 1, 3, 3],
        [6, 3, 2, 1, 3, 4],
        [4, 1, 3, 0, 2, 2],
    ] {
        let options = MaxPool2dOptions::new(kernel)
            .stride(stride)
            .padding(padding);
        let x = counting(&[1, size, size]);
        assert_eq!(max_pool2d(&x, options)?.shape(), [1, floor, floor]);
        assert_eq!(
            max_pool2d(&x, options.ceil_mode(true))?.shape(),
            [1, ceil, ceil]
        );
    }
    Ok(())
}

#[test]
fn gradients_match_finite_differences() {
    let x = [Draw::new(DType::F64).dense(&[2, 3, 6, 5])];
    let options = MaxPool2dOptions::new([3, 2])
        .stride(2)
        .padding(1)
        .ceil_mode(true);
    check_gradients(&x, |t| max_pool2d(&t[0], options));
    check_gradients(&x, |t| max_pool2d(&t[0].relu()?, MaxPool2dOptions::new(2)));
}

#[test]
fn ties_nan_infinity_and_overlaps_follow_pytorch() {
    const NAN: f64 = f64::NAN;
    const LOWEST: f64 = f64::NEG_INFINITY;
    let cases: [[&[f64]; 3]; 4] = [
        [&[0.0; 4], &[0.0], &[1.0, 0.0, 0.0, 0.0]],
        [&[2.0, NAN, 7.0, 3.0], &[NAN], &[0.0, 1.0, 0.0, 0.0]],
        [&[LOWEST; 4], &[LOWEST], &[1.0, 0.0, 0.0, 0.0]],
        [
            &[1.0, 2.0, 1.0, 2.0, 9.0, 2.0, 1.0, 2.0, 1.0],
            &[9.0; 4],
            &[0.0, 0.0, 0.0, 0.0, 4.0, 0.0, 0.0, 0.0, 0.0],
        ],
    ];
    each_kernel(|draw| {
        for [input, maxima, grad] in cases {
            let side = input.len().isqrt();
            let x = leaf(
                &Tensor::from_slice(input, [1, 1, side, side])
                    .unwrap()
                    .to_dtype(draw.dtype)
                    .unwrap(),
            );
            let y = max_pool2d(&x, MaxPool2dOptions::new(2).stride(1)).unwrap();
            assert_eq!(format!("{:?}", values(&y)), format!("{maxima:?}"));
            assert_eq!(
                values(y.sum_all().unwrap().backward().unwrap().get(&x).unwrap()),
                grad
            );
        }
    });
}

#[test]
fn impossible_geometry_and_indices_are_errors() -> Result<()> {
    let (x, options) = (counting(&[1, 1, 4, 4]), MaxPool2dOptions::new(2));
    let indices = Tensor::from_slice(&[16i64], [1, 1, 1, 1])?;
    let cases = [
        (
            max_pool2d(&x, MaxPool2dOptions::new(5)),
            "the kernel covers [5, 5], more than the image of [4, 4]",
        ),
        (
            max_pool2d(&x, MaxPool2dOptions::new(0)),
            "the kernel size must be at least 1",
        ),
        (
            max_pool2d(&x, options.stride(0)),
            "the stride must be at least 1",
        ),
        (
            max_pool2d(&x, options.padding(2)),
            "the padding [2, 2] is more than half of the kernel size",
        ),
        (
            max_pool2d(&counting(&[4, 4]), options),
            "expected an input of [batch, channels, height, width]",
        ),
        (
            max_pool2d_backward(x.shape(), &counting(&[1; 4]), &indices),
            "index 16 is outside an image of [4, 4]",
        ),
    ];
    for (result, expected) in cases {
        let message = result.unwrap_err().to_string();
        assert!(
            message.starts_with("max_pool2d") && message.contains(expected),
            "{message}"
        );
    }
    Ok(())
}
