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
            let y =
                (y * w.stride[0] + cell / kernel_width % kernel_height).wrapping_sub(w.padding[0]);
            let x = (x * w.stride[1] + cell % kernel_width).wrapping_sub(w.padding[1]);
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

fn check<T: Float>(conv: Conv, pass: ConvPass) {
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
    assert_eq!(Some(algorithm), conv.machine.forced, "{pass:?}");
    let mut padded = vec![T::ZERO; conv.padded_len().unwrap()];
    conv.pad(input, &mut padded).unwrap();
    let mut result = vec![T::narrowed(f64::NAN); expected.len()];
    match pass {
        ConvPass::Forward => {
            let (scale, residual) = (numbers::<T>(conv.out_channels, 5), &values[2]);
            for (i, sum) in expected.iter_mut().enumerate() {
                *sum = *sum * scale[i % scale.len()].widened() + residual[i].widened();
            }
            let epilogue = Epilogue {
                scale: Some(&scale),
                residual: Some((residual, conv.out_channels)),
                ..Epilogue::default()
            };
            conv.forward(
                &padded,
                &conv.pack(weight, algorithm).unwrap(),
                epilogue,
                &mut result,
            )
        }
        ConvPass::InputGrad => conv.input_grad(weight, output_grad, &mut result),
        ConvPass::WeightGrad => conv.weight_grad(
            &padded,
            output_grad,
            [&mut result, &mut numbers(conv.out_channels, 0)],
        ),
    }
    .unwrap();
    assert!(
        result.iter().map(|x| x.widened()).eq(expected),
        "{pass:?} of {conv:?}"
    );
}

#[test]
fn every_algorithm_matches_plain_loops() {
    use ConvPass::*;
    let cases: [(Algorithm, &[ConvPass], [usize; 2], usize, usize); 9] = [
        (Tiles, &[Forward, WeightGrad], [13, 37], 1, 1),
        (Tiles, &[Forward, WeightGrad], [15, 21], 3, 2),
        (SkipZeros, &[Forward, InputGrad, WeightGrad], [13, 37], 1, 2),
        (Depthwise, &[Forward, WeightGrad], [19, 19], 19, 1),
        (FlippedKernel, &[InputGrad], [15, 21], 3, 1),
        (FlippedKernel, &[InputGrad], [19, 19], 19, 1),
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
