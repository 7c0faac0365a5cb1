use tl_nn::prelude::*;

use crate::reference::{self, Geometry};
use crate::support::{
    Draw, assert_close, check_gradients, counting, each_kernel, leaf, values, with_dirty_memory,
};

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub batch: usize,
    pub groups: usize,
    /// In and out, per group.
    pub channels: [usize; 2],
    pub image: [usize; 2],
    pub geometry: Geometry,
}

impl Case {
    pub fn random(draw: &mut Draw) -> Self {
        let geometry = Geometry {
            kernel: draw.pair(&[1, 2, 3, 3, 3, 5]),
            stride: draw.pair(&[1, 1, 1, 1, 1, 2, 3]),
            padding: draw.pair(&[0, 0, 0, 1, 1, 2, 3]),
            dilation: draw.pair(&[1, 1, 1, 1, 2]),
        };
        let (groups, channels) =
            match draw.pick(&["plain", "plain", "plain", "grouped", "depthwise"]) {
                "plain" => (1, draw.pair(&[1, 2, 3, 6, 8, 13, 16, 24, 35])),
                "grouped" => (draw.pick(&[2, 3]), draw.pair(&[1, 2, 5, 8, 18])),
                _ => (draw.pick(&[2, 7, 8, 19, 32]), [1, 1]),
            };
        let image = geometry.image(draw.pair(&[0, 1, 3, 4, 7, 10]));
        Self {
            batch: draw.pick(&[0, 1, 1, 2, 2, 3, 3, 5]),
            groups,
            channels,
            image,
            geometry,
        }
    }

    /// Stride 1, with a square kernel.
    pub fn plain(
        batch: usize,
        channels: [usize; 2],
        image: [usize; 2],
        kernel: usize,
        padding: usize,
    ) -> Self {
        let geometry = Geometry {
            kernel: [kernel; 2],
            stride: [1; 2],
            padding: [padding; 2],
            dilation: [1; 2],
        };
        Self {
            batch,
            groups: 1,
            channels,
            image,
            geometry,
        }
    }

    /// Cases that are cut into several pieces, bands or partial sums, or have many channels.
    pub fn large() -> [Self; 11] {
        let strided = |groups, channels, stride, case: Self| Self {
            groups,
            channels,
            geometry: Geometry {
                stride,
                ..case.geometry
            },
            ..case
        };
        [
            // With so few channels, a strided gradient is gathered by phases.
            strided(19, [1, 1], [2, 2], Self::plain(2, [0; 2], [9, 31], 5, 2)),
            strided(5, [2, 3], [3, 2], Self::plain(1, [0; 2], [11, 48], 4, 0)),
            strided(33, [1, 1], [2, 3], Self::plain(1, [0; 2], [8, 47], 2, 3)),
            Self::plain(70, [1, 6], [14, 14], 5, 2),
            Self::plain(37, [6, 16], [10, 10], 5, 0),
            Self::plain(2, [3, 20], [47, 61], 3, 1),
            Self::plain(3, [70, 130], [5, 6], 3, 1),
            Self::plain(9, [32, 48], [13, 12], 3, 0),
            Self::plain(1, [128, 24], [11, 9], 3, 2),
            Self::plain(1, [2, 2], [3, 2100], 2, 0),
            Self {
                groups: 40,
                ..Self::plain(5, [1, 1], [23, 24], 3, 1)
            },
        ]
    }

    pub fn options(&self) -> Conv2dOptions {
        self.geometry.conv(self.groups)
    }

    /// The input, weight and bias, as leaves.
    pub fn leaves(&self, draw: &mut Draw) -> [Tensor; 3] {
        let ([inputs, outputs], [height, width]) = (self.channels, self.geometry.kernel);
        let input = [
            self.batch,
            self.groups * inputs,
            self.image[0],
            self.image[1],
        ];
        let weight = [self.groups * outputs, inputs, height, width];
        [&input[..], &weight, &weight[..1]].map(|shape| leaf(&draw.view(shape)))
    }

    pub fn output(&self) -> [usize; 4] {
        let [height, width] = self.geometry.output(self.image);
        [self.batch, self.groups * self.channels[1], height, width]
    }

    pub fn check(&self, draw: &mut Draw) {
        let (leaves, upstream) = (self.leaves(draw), draw.view(&self.output()));
        let [x, w, b] = &leaves;
        let output = conv2d(x, w, Some(b), self.options()).unwrap();
        assert_eq!(output.shape(), self.output());
        reference::conv([x, w, b, &upstream], &self.geometry).check(
            &output,
            &leaves,
            &upstream,
            &format!("{self:?}"),
        );
    }
}

#[test]
fn matches_the_reference_on_any_geometry_and_view() {
    each_kernel(|draw| with_dirty_memory(|| (0..200).for_each(|_| Case::random(draw).check(draw))));
}

#[test]
fn matches_the_reference_when_cut_into_pieces() {
    each_kernel(|draw| {
        with_dirty_memory(|| Case::large().iter().for_each(|case| case.check(draw)))
    });
}

#[test]
fn gradients_match_finite_differences() {
    let mut draw = Draw::new(DType::F64);
    let [x, w, b] = [&[2, 4, 6, 5][..], &[6, 2, 3, 2], &[6]].map(|shape| draw.dense(shape));
    let options = Conv2dOptions::new().groups(2).padding([1, 2]);
    for options in [options, options.stride([2, 1]).dilation([1, 2])] {
        check_gradients(&[x.clone(), w.clone(), b.clone()], |t| {
            conv2d(&t[0], &t[1], Some(&t[2]), options)
        });
    }
    check_gradients(&[draw.dense(&[4, 5, 5]), w], |t| {
        conv2d(&t[0], &t[1], None, options)
    });
}

#[test]
fn plain_functions_overwrite_or_accumulate() -> Result<()> {
    let mut draw = Draw::new(DType::F64);
    for _ in 0..20 {
        let case = Case::random(&mut draw);
        let ([x, w, b], g, options) = (
            case.leaves(&mut draw),
            draw.view(&case.output()),
            case.options(),
        );
        let expected = reference::conv([&x, &w, &b, &g], &case.geometry);
        let output = conv2d_forward(&x, &w, Some(&b), options)?;
        let dx = conv2d_backward_input(x.shape(), &w, &g, options)?;
        assert!(!output.tracks_grad() && !dx.tracks_grad());
        assert_close(&output, &expected.output, "output");
        assert_close(&dx, &expected.grad_input, "input");
        let (mut dw, mut db) = (draw.view(w.shape()), draw.view(b.shape()));
        for write in [GradWrite::Overwrite, GradWrite::Accumulate] {
            conv2d_backward_weight(&x, &g, &mut dw, Some(&mut db), options, write)?;
        }
        assert_close(&(dw / 2.0), &expected.grad_weight, "twice the weight");
        assert_close(&(db / 2.0), &expected.grad_bias, "twice the bias");
    }
    Ok(())
}

#[test]
fn a_stride_may_leave_a_remainder() -> Result<()> {
    let (x, w) = (
        leaf(&counting(&[1, 1, 4, 5])),
        leaf(&Tensor::ones([1, 1, 3, 3], DType::F32)?),
    );
    let y = conv2d(&x, &w, None, Conv2dOptions::new().stride(2))?;
    assert_eq!(values(&y), [54.0, 72.0]);
    let grads = y.sum_all()?.backward()?;
    let row = [1.0, 1.0, 2.0, 1.0, 1.0];
    assert_eq!(
        values(grads.get(&x).unwrap()),
        [row, row, row, [0.0; 5]].concat()
    );
    assert_eq!(
        values(grads.get(&w).unwrap()),
        [2.0, 4.0, 6.0, 12.0, 14.0, 16.0, 22.0, 24.0, 26.0]
    );
    Ok(())
}

#[test]
fn the_weight_may_be_an_offset_view() -> Result<()> {
    let (x, w) = (
        leaf(&(counting(&[1, 2, 1, 1]) + 1.0)),
        leaf(&counting(&[2, 3, 1, 1])),
    );
    let y = conv2d(&x, &w.narrow(1, 1, 2)?, None, Conv2dOptions::new())?;
    assert_eq!(values(&y), [5.0, 14.0]);
    let grads = y.sum_all()?.backward()?;
    assert_eq!(values(grads.get(&x).unwrap()), [5.0, 7.0]);
    assert_eq!(
        values(grads.get(&w).unwrap()),
        [0.0, 1.0, 2.0, 0.0, 1.0, 2.0]
    );
    Ok(())
}

#[test]
fn equal_sizes_dont_confuse_the_layout() -> Result<()> {
    let x = counting(&[1, 2, 2, 2]);
    assert_eq!(
        values(&conv2d(&x, &(&x + 1.0), None, Conv2dOptions::new())?),
        [168.0]
    );
    Ok(())
}

#[test]
fn stale_scratch_stays_out_of_padded_lanes() {
    each_kernel(|draw| {
        let ones = Tensor::ones([1, 3, 7, 7], draw.dtype).unwrap();
        let sum = with_dirty_memory(|| conv2d(&ones, &ones, None, Conv2dOptions::new()));
        assert_eq!(values(&sum.unwrap()), [147.0]);
    });
}

#[test]
fn impossible_geometry_is_an_error() {
    let (x, w, options) = (
        counting(&[1, 2, 4, 4]),
        counting(&[2, 2, 3, 3]),
        Conv2dOptions::new(),
    );
    let cases = [
        (
            options.dilation(2),
            "the kernel covers [5, 5], more than the image of [4, 4]",
        ),
        (
            options.stride([1, 0]),
            "the stride must be at least 1, got [1, 0]",
        ),
        (options.dilation(0), "the dilation must be at least 1"),
        (options.padding(usize::MAX), "the padding must be smaller"),
        (
            options.padding(1 << (usize::BITS / 2 - 2)),
            "can't fit in memory",
        ),
        (options.groups(0), "multiples of the number of groups (0)"),
        (
            options.groups(2),
            "has 2 channels, but a weight of [2, 2, 3, 3] with groups = 2 expects 4",
        ),
    ];
    for (options, expected) in cases {
        let message = conv2d(&x, &w, None, options).unwrap_err().to_string();
        assert!(
            message.starts_with("conv2d: ") && message.contains(expected),
            "{message}"
        );
    }
}
