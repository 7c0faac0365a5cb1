//! The three passes of a convolution.

use tl_kernels::internal::Algorithm::{self, *};
use tl_kernels::internal::{
    CHANNELS_LAST, Conv, ConvPass, Epilogue, Layout, Machine, View, Window,
};
use tl_simd::Float;

use crate::{each_machine, numbers};

fn conv<T>(channels: [usize; 2], groups: usize, stride: usize, machine: Machine) -> Conv {
    let window = Window {
        kernel: [3, 2],
        stride: [stride; 2],
        padding: [1, 0],
        dilation: [1; 2],
        ceil_mode: false,
    };
    Conv {
        batch: 5,
        in_channels: channels[0],
        out_channels: channels[1],
        groups,
        windows: window.over([9, 7]).unwrap(),
        value_bytes: size_of::<T>(),
        machine,
    }
}

/// Calls `term` with the positions in the input, the weight and the output of every product.
fn for_each_term(conv: &Conv, mut term: impl FnMut([usize; 3])) {
    let ([_, inputs, kernel_height, kernel_width], w) = (conv.weight_shape(), conv.windows);
    let outputs = conv.out_channels / conv.groups;
    for at in 0..conv.output_shape().iter().product() {
        let (channel, pixel) = (at % conv.out_channels, at / conv.out_channels);
        let (sample, y, x) = (
            pixel / w.output[1] / w.output[0],
            pixel / w.output[1] % w.output[0],
            pixel % w.output[1],
        );
        for cell in 0..inputs * kernel_height * kernel_width {
            let input = channel / outputs * inputs + cell / (kernel_height * kernel_width);
            let y = (y * w.stride[0] + cell / kernel_width % kernel_height * w.dilation[0])
                .wrapping_sub(w.padding[0]);
            let x =
                (x * w.stride[1] + cell % kernel_width * w.dilation[1]).wrapping_sub(w.padding[1]);
            if y < w.input[0] && x < w.input[1] {
                let pixel = (sample * w.input[0] + y) * w.input[1] + x;
                term([
                    pixel * conv.in_channels + input,
                    channel * inputs * kernel_height * kernel_width + cell,
                    at,
                ]);
            }
        }
    }
}

fn check<T: Float>(conv: Conv, pass: ConvPass) -> Vec<T> {
    let layouts = [
        Layout::dense(&conv.input_shape(), &CHANNELS_LAST),
        Layout::contiguous(&conv.weight_shape()),
        Layout::dense(&conv.output_shape(), &CHANNELS_LAST),
    ];
    let values = [0, 1, 2].map(|i| numbers::<T>(layouts[i].numel(), i));
    let [input, weight, output_grad] = [0, 1, 2].map(|i| View {
        data: &values[i],
        layout: &layouts[i],
    });
    let (written, [a, b]) = match pass {
        ConvPass::Forward => (2, [0, 1]),
        ConvPass::InputGrad => (0, [1, 2]),
        ConvPass::WeightGrad => (1, [0, 2]),
    };
    let mut expected = vec![0.0; values[written].len()];
    for_each_term(&conv, |at| {
        expected[at[written]] += values[a][at[a]].widened() * values[b][at[b]].widened()
    });

    let algorithm = conv.algorithm_for(pass, input.data);
    assert_eq!(
        algorithm,
        conv.machine.forced.unwrap_or(algorithm),
        "{pass:?}"
    );
    let mut result = vec![T::narrowed(f64::NAN); expected.len()];
    match pass {
        ConvPass::Forward => {
            let (bias, residual) = (numbers::<T>(conv.out_channels, 5), &values[2]);
            for (i, sum) in expected.iter_mut().enumerate() {
                *sum += bias[i % bias.len()].widened() + residual[i].widened();
            }
            let epilogue = Epilogue {
                bias: Some(&bias),
                residual: Some((residual, conv.out_channels)),
                ..Epilogue::default()
            };
            conv.forward(
                input.data,
                &conv.pack(weight, algorithm).unwrap(),
                epilogue,
                &mut result,
            )
        }
        ConvPass::InputGrad => conv.input_grad(weight, output_grad, &mut result),
        ConvPass::WeightGrad => {
            let mut bias = numbers::<T>(conv.out_channels, 0);
            let done = conv.weight_grad(input.data, output_grad, [&mut result, &mut bias]);
            let sum = |channel: usize| {
                values[2][channel..]
                    .iter()
                    .step_by(bias.len())
                    .map(|x| x.widened())
                    .sum::<f64>()
            };
            assert!(
                bias.iter()
                    .map(|x| x.widened())
                    .eq((0..bias.len()).map(sum))
            );
            done
        }
    }
    .unwrap();
    // Only Winograd's transforms round on whole numbers.
    let largest = expected
        .iter()
        .fold(0.0, |largest: f64, x| largest.max(x.abs()));
    let tolerance = if algorithm == Winograd4 {
        3e-6 * largest
    } else {
        0.0
    };
    let is_near = |(x, exact): (&T, f64)| (x.widened() - exact).abs() <= tolerance;
    assert!(
        result.iter().zip(expected).all(is_near),
        "{pass:?} of {conv:?}"
    );
    result
}

#[test]
fn every_algorithm_matches_plain_loops() {
    use ConvPass::*;
    type Case<'a> = (Algorithm, &'a [ConvPass], [usize; 2], usize, usize);
    let cases: [Case; 16] = [
        (Planes, &[Forward], [13, 5], 1, 2),
        // A channel multiplier.
        (Scatter, &[InputGrad], [7, 21], 7, 2),
        (Tiles, &[WeightGrad], [7, 14], 7, 1),
        (Tiles, &[Forward, WeightGrad], [13, 37], 1, 1),
        (Tiles, &[Forward, WeightGrad], [15, 21], 3, 2),
        (SkipZeros, &[Forward, InputGrad, WeightGrad], [13, 37], 1, 2),
        (Depthwise, &[Forward, WeightGrad], [19, 19], 19, 1),
        (Depthwise, &[Forward], [3, 3], 3, 2),
        (SkipPadding, &[Forward], [13, 83], 1, 1),
        (SkipPadding, &[Forward], [15, 21], 3, 2),
        (FlippedKernel, &[InputGrad], [15, 21], 3, 1),
        (FlippedKernel, &[InputGrad], [19, 19], 19, 1),
        (Im2col, &[InputGrad, WeightGrad], [13, 37], 1, 2),
        (Polyphase, &[InputGrad], [13, 37], 1, 2),
        (Scatter, &[InputGrad], [15, 21], 3, 1),
        (Scatter, &[InputGrad], [19, 19], 19, 2),
    ];
    for (algorithm, passes, channels, groups, stride) in cases {
        each_machine(algorithm, |machine| {
            for &pass in passes {
                check::<f32>(conv::<f32>(channels, groups, stride, machine), pass);
                check::<f64>(conv::<f64>(channels, groups, stride, machine), pass);
            }
        });
    }
}

fn three_by_three(
    batch: usize,
    channels: [usize; 2],
    size: [usize; 2],
    padding: [usize; 2],
    machine: Machine,
) -> Conv {
    let window = Window {
        kernel: [3; 2],
        stride: [1; 2],
        padding,
        dilation: [1; 2],
        ceil_mode: false,
    };
    Conv {
        batch,
        windows: window.over(size).unwrap(),
        ..conv::<f32>(channels, 1, 1, machine)
    }
}

#[test]
fn winograd_matches_plain_loops_with_the_same_bits_on_any_threads() {
    use ConvPass::*;
    let shapes = [
        (2, [17, 19], [7, 5], [1, 2]),
        (1, [16, 83], [3, 4], [0, 1]),
        (1, [81, 16], [1, 2], [1, 1]),
    ];
    for (algorithm, passes) in [
        (Winograd4, &[Forward, InputGrad, WeightGrad][..]),
        (Winograd2, &[Forward, InputGrad]),
    ] {
        for ((batch, channels, size, padding), &pass) in shapes
            .iter()
            .flat_map(|&shape| passes.iter().map(move |pass| (shape, pass)))
        {
            let mut results = Vec::new();
            each_machine(algorithm, |machine| {
                results.push(check::<f32>(
                    three_by_three(batch, channels, size, padding, machine),
                    pass,
                ))
            });
            assert_eq!(results.first(), results.last());
        }
    }
}

#[test]
fn winograd_is_chosen_where_it_pays_and_never_when_strict() {
    let plan = |batch, channels, side, packs_once, strict| {
        let mut machine = Machine::current();
        (machine.packs_once, machine.strict) = (packs_once, strict);
        three_by_three(batch, [channels; 2], [side; 2], [1, 1], machine).plan(ConvPass::Forward)
    };
    assert_eq!(plan(32, 32, 32, false, false), Winograd4);
    assert_eq!(plan(32, 32, 32, false, true), Tiles);
    assert!(matches!(plan(32, 12, 32, false, false), Tiles | Planes));
    assert!(matches!(plan(1, 512, 2, false, false), Tiles | SkipPadding));
    assert_eq!(plan(1, 128, 28, true, false), Winograd4);
}

#[test]
fn kernels_of_any_width_stride_and_dilation_match_plain_loops() {
    let conv = |channels, groups, [taps, stride, dilation]: [usize; 3], width: usize, machine| {
        let window = Window {
            kernel: [2, taps],
            stride: [1, stride],
            padding: [1, taps / 2],
            dilation: [1, dilation],
            ceil_mode: false,
        };
        let input_width = (width - 1) * stride + (taps - 1) * dilation + 1 - taps / 2 * 2;
        Conv {
            batch: 2,
            windows: window.over([5, input_width]).unwrap(),
            ..conv::<f32>(channels, groups, 1, machine)
        }
    };
    for kernel in [
        [3, 1, 1],
        [3, 2, 1],
        [5, 2, 1],
        [7, 1, 1],
        [4, 3, 1],
        [3, 1, 2],
    ] {
        each_machine(Depthwise, |machine| {
            check::<f32>(conv([19, 19], 19, kernel, 11, machine), ConvPass::Forward);
        });
        each_machine(SkipPadding, |machine| {
            check::<f32>(conv([3, 5], 1, kernel, 4, machine), ConvPass::Forward);
        });
        each_machine(Im2col, |machine| {
            for pass in [ConvPass::InputGrad, ConvPass::WeightGrad] {
                check::<f32>(conv([3, 5], 1, kernel, 4, machine), pass);
            }
        });
        each_machine(Planes, |machine| {
            for (channels, groups) in [
                ([3, 1], 1),
                ([5, 7], 1),
                ([4, 4], 4),
                ([2, 6], 2),
                ([18, 18], 2),
            ] {
                check::<f32>(
                    conv(channels, groups, kernel, 19, machine),
                    ConvPass::Forward,
                );
            }
            check::<f64>(
                Conv {
                    value_bytes: 8,
                    ..conv([3, 6], 1, kernel, 5, machine)
                },
                ConvPass::Forward,
            );
        });
        each_machine(MergedPixels, |machine| {
            for outputs in [1, 2].into_iter().filter(|_| kernel[2] == 1) {
                check::<f32>(
                    conv([3, outputs], 1, kernel, 12, machine),
                    ConvPass::Forward,
                );
            }
        });
    }
}

#[test]
fn an_input_s_gradient_flips_the_kernel_of_each_forward_algorithm() {
    // Each is what the planner chooses for the convolution in the other direction.
    for (channels, side, reversed) in [
        ([1, 16], 31, Planes),
        ([2, 3], 8, MergedPixels),
        ([15, 40], 2, SkipPadding),
    ] {
        let mut conv = three_by_three(32, channels, [side; 2], [1, 1], Machine::current());
        // Which rules out skipping zeros.
        conv.machine.packs_once = true;
        let swapped = Conv {
            in_channels: channels[1],
            out_channels: channels[0],
            ..conv
        };
        assert_eq!(swapped.plan(ConvPass::Forward), reversed);
        assert_eq!(conv.plan(ConvPass::InputGrad), FlippedKernel);
        check::<f32>(conv, ConvPass::InputGrad);
    }
}

#[test]
fn few_pixels_and_many_weights_make_the_gradients_plain_products() {
    for (kernel, padding) in [([3; 2], [1; 2]), ([1; 2], [0; 2])] {
        let conv = |batch| {
            let mut conv = three_by_three(batch, [19, 40], [2; 2], [1; 2], Machine::current());
            (conv.windows.kernel, conv.windows.padding) = (kernel, padding);
            conv
        };
        for pass in [ConvPass::InputGrad, ConvPass::WeightGrad] {
            assert_eq!(conv(2).plan(pass), Im2col);
            assert_ne!(conv(512).plan(pass), Im2col);
            check::<f32>(conv(2), pass);
        }
    }
}

#[test]
fn planes_take_long_rows_columns_single_pixels_and_long_sums() {
    type Case = ([usize; 2], [usize; 2], [usize; 2], usize, usize);
    let cases: [Case; 5] = [
        ([2, 3], [2, 1100], [1, 5], 2, 3),
        ([2, 3], [2300, 1], [5, 1], 3, 2),
        ([5, 2], [37, 35], [1, 1], 1, 1),
        ([5, 2], [9, 35], [1, 1], 4, 1),
        ([70, 2], [3, 18], [3, 3], 1, 1),
    ];
    for (channels, size, kernel, stride, dilation) in cases {
        let window = Window {
            kernel,
            stride: [stride; 2],
            padding: kernel.map(|side| side / 2),
            dilation: [dilation; 2],
            ceil_mode: false,
        };
        each_machine(Planes, |machine| {
            let windows = window.over(size).unwrap();
            check::<f32>(
                Conv {
                    batch: 2,
                    windows,
                    ..conv::<f32>(channels, 1, 1, machine)
                },
                ConvPass::Forward,
            );
        });
    }
}

#[test]
fn planes_are_chosen_for_few_outputs_in_each_group() {
    let plan = |channels, groups| {
        let conv = three_by_three(8, channels, [61; 2], [1; 2], Machine::current());
        Conv { groups, ..conv }.plan(ConvPass::Forward)
    };
    assert_eq!(plan([32, 1], 1), Planes);
    assert_eq!(plan([32, 32], 32), Depthwise);
    assert_eq!(plan([3, 32], 1), Tiles);
}

#[test]
fn planes_see_only_padding_where_a_stride_skips_a_lone_column() {
    let window = Window {
        kernel: [3, 1],
        stride: [3; 2],
        padding: [1; 2],
        dilation: [1; 2],
        ceil_mode: false,
    };
    each_machine(Planes, |machine| {
        let windows = window.over([50, 1]).unwrap();
        check::<f32>(
            Conv {
                windows,
                ..conv::<f32>([1, 1], 1, 1, machine)
            },
            ConvPass::Forward,
        );
    });
}

#[test]
fn in_strict_mode_the_batch_does_not_choose_how_a_transposed_convolution_runs() {
    for (channels, groups) in [([16, 16], 16), ([3, 40], 1), ([24, 8], 2), ([64, 64], 1)] {
        let plan = |batch| {
            let mut conv = Conv {
                batch,
                ..conv::<f32>(channels, groups, 2, Machine::current())
            };
            conv.machine.strict = true;
            conv.plan(ConvPass::InputGrad)
        };
        assert_eq!([1, 4, 300].map(plan), [plan(2); 3]);
    }
}
