//! Convolution, pooling and interpolation.

use tl_kernels::internal::{ConvOptions, Interpolation, Resample, Sampling, Window};
use tl_nn::{Result, Tensor};

use super::call::Call;
use super::view::pad_with_number;
use crate::export::graph::{Value, int, ints, string};
use crate::proto::AttributeProto;

fn conv_window(call: &Call, options: &ConvOptions) -> Window {
    let (kernel, padding) = (
        [call.shape(1)[2], call.shape(1)[3]],
        options.padding.expect("an op's padding is a number"),
    );
    Window {
        kernel,
        stride: options.stride,
        padding,
        dilation: options.dilation,
        ceil_mode: false,
    }
}

fn attributes(window: &Window, after: [usize; 2]) -> Vec<AttributeProto> {
    let mut list = vec![
        ints("kernel_shape", &window.kernel),
        ints("strides", &window.stride),
        ints("pads", &[window.padding, after].concat()),
    ];
    list.extend((window.dilation != [1; 2]).then(|| ints("dilations", &window.dilation)));
    list
}

fn convolution<'g>(
    call: &Call<'g>,
    (op, images): (&'static str, Value<'g>),
    options: &ConvOptions,
    extra: Option<AttributeProto>,
) -> Value<'g> {
    let window = conv_window(call, options);
    let mut attributes = attributes(&window, window.padding);
    attributes.extend(
        [int("group", options.groups as i64)]
            .into_iter()
            .chain(extra),
    );
    images.node(op, &[call.optional(1), call.optional(2)], &attributes, 1)[0]
}

pub(super) fn conv<'g>(call: &Call<'g>, options: &ConvOptions) -> Value<'g> {
    convolution(call, ("Conv", call.input(0)), options, None)
}

pub(super) fn conv_transpose<'g>(
    call: &Call<'g>,
    options: &ConvOptions,
    output_padding: [usize; 2],
) -> Value<'g> {
    // ONNX Runtime wants it below the stride. Each whole stride of it is like one more pixel of zeros.
    let [rows, cols] = [0, 1].map(|axis| output_padding[axis] / options.stride[axis]);
    let rest = [0, 1].map(|axis| output_padding[axis] % options.stride[axis]);
    let images = match [rows, cols] {
        [0, 0] => call.input(0),
        _ => pad_with_number(call.input(0), &[[0; 2], [0; 2], [0, rows], [0, cols]], 0.0),
    };
    convolution(
        call,
        ("ConvTranspose", images),
        options,
        Some(ints("output_padding", &rest)),
    )
}

/// The height and width of a convolution's result, before any pooling.
pub(super) fn conv_size(call: &Call, options: &ConvOptions) -> [usize; 2] {
    positions(&conv_window(call, options), call.image_size())
}

fn positions(window: &Window, size: [usize; 2]) -> [usize; 2] {
    window.over(size).expect("the op has run").output
}

/// The padding after the image that takes the place of `ceil_mode`, whose meaning in ONNX has changed.
fn padding_after(window: &Window, size: [usize; 2]) -> [usize; 2] {
    let (count, extent) = (positions(window, size), window.extent());
    let needed = |axis: usize| {
        ((count[axis] - 1) * window.stride[axis] + extent[axis])
            .saturating_sub(size[axis] + window.padding[axis])
    };
    [0, 1].map(|axis| needed(axis).max(window.padding[axis]))
}

pub(super) fn max_pool<'g>(mut images: Value<'g>, size: [usize; 2], window: &Window) -> Value<'g> {
    let mut after = padding_after(window, size);
    // ONNX Runtime takes no more padding than this, even for a dilated window.
    if (0..2).any(|axis| after[axis] >= window.kernel[axis]) {
        images = pad_with_number(
            images,
            &[[0; 2], [0; 2], [0, after[0]], [0, after[1]]],
            f64::NEG_INFINITY,
        );
        after = [0; 2];
    }
    images.op("MaxPool", &[], &attributes(window, after))
}

pub(super) fn avg_pool<'g>(
    call: &Call<'g>,
    window: &Window,
    count_padding: bool,
    divisor: Option<usize>,
) -> Value<'g> {
    let (size, kernel) = (call.image_size(), window.kernel);
    let after = padding_after(window, size);
    let mut attributes = attributes(window, after);
    attributes.push(int(
        "count_include_pad",
        (count_padding || divisor.is_some()).into(),
    ));
    let means = call.wide(0).op("AveragePool", &[], &attributes);
    if let Some(divisor) = divisor {
        return means * ((kernel[0] * kernel[1]) as f64 / divisor as f64);
    }
    // What a window covers beyond the padding doesn't count.
    (0..2)
        .filter(|&axis| count_padding && after[axis] > window.padding[axis])
        .fold(means, |means, axis| {
            let mut factors = vec![1.0; positions(window, size)[axis] - 1];
            factors.push(
                kernel[axis] as f64 / (kernel[axis] + window.padding[axis] - after[axis]) as f64,
            );
            means * along_axis(means, factors, axis)
        })
}

/// A constant with a number for each row, or each column, of `images`.
fn along_axis(images: Value, numbers: Vec<f64>, axis: usize) -> Value {
    let len = numbers.len();
    images.graph.converted(
        Tensor::from_vec(numbers, if axis == 0 { [len, 1] } else { [1, len] }),
        images.dtype,
    )
}

pub(super) fn adaptive_avg_pool<'g>(call: &Call<'g>, output: [usize; 2]) -> Value<'g> {
    let (images, size) = (call.wide(0), call.image_size());
    if output == [1; 2] {
        return images.unary("GlobalAveragePool");
    }
    if (0..2).all(|axis| size[axis].is_multiple_of(output[axis])) {
        let kernel = [0, 1].map(|axis| size[axis] / output[axis]);
        return images.op(
            "AveragePool",
            &[],
            &[ints("kernel_shape", &kernel), ints("strides", &kernel)],
        );
    }
    let [down, across] = [0, 1].map(|axis| {
        call.graph
            .converted(averaging(size[axis], output[axis]), images.dtype)
    });
    down.binary("MatMul", images.binary("MatMul", across.permute(&[1, 0])))
}

/// The matrix whose rows average `count` windows that cover `size` cells.
fn averaging(size: usize, count: usize) -> Result<Tensor> {
    let row = |i: usize| {
        let window = i * size / count..((i + 1) * size).div_ceil(count);
        (0..size).map(move |cell| {
            if window.contains(&cell) {
                1.0 / window.len() as f64
            } else {
                0.0
            }
        })
    };
    Tensor::from_vec((0..count).flat_map(row).collect(), [count, size])
}

pub(super) fn interpolate<'g>(call: &Call<'g>, how: &Interpolation) -> Result<Value<'g>> {
    let (images, size) = (call.input(0), call.image_size());
    let sources = [sources(how, size[0], 0)?, sources(how, size[1], 1)?];
    let repeats = |axis: usize| {
        let times = how.output[axis] / size[axis];
        times * size[axis] == how.output[axis]
            && sources[axis]
                .iter()
                .enumerate()
                .all(|(i, &source)| source == (i / times) as f64)
    };
    let spans_the_image =
        |axis: usize| how.step[axis] == size[axis] as f64 / how.output[axis] as f64;
    let (mode, coordinates) = match how.sampling {
        Sampling::Nearest | Sampling::NearestExact if repeats(0) && repeats(1) => {
            ("nearest", "asymmetric")
        }
        Sampling::Linear if spans_the_image(0) && spans_the_image(1) => ("linear", "half_pixel"),
        Sampling::LinearCorners => ("linear", "align_corners"),
        // Resize would round some positions the other way.
        _ => return Ok(sampled(sampled(images, &sources[0], 0), &sources[1], 1)),
    };
    let attributes = [
        string("mode", mode),
        string("coordinate_transformation_mode", coordinates),
        string("nearest_mode", "floor"),
    ];
    Ok(images.node(
        "Resize",
        &[None, None, Some(call.graph.sizes(call.outputs[0]))],
        &attributes,
        1,
    )[0])
}

/// Where each output lies among the `len` inputs along `axis`: the interpolation of their positions.
fn sources(how: &Interpolation, len: usize, axis: usize) -> Result<Vec<f64>> {
    let column = Interpolation {
        output: [how.output[axis], 1],
        step: [how.step[axis], 1.0],
        ..*how
    };
    let (positions, mut sources) = (
        Vec::from_iter((0..len).map(|i| i as f64)),
        vec![0.0; how.output[axis]],
    );
    Resample::new([len, 1], &column)?.run([1, 1], &positions, &mut sources)?;
    Ok(sources
        .into_iter()
        .map(|source| source.min((len - 1) as f64))
        .collect())
}

fn sampled<'g>(images: Value<'g>, sources: &[f64], axis: usize) -> Value<'g> {
    let pixels = |round: fn(f64) -> f64| {
        images.gather(
            2 + axis,
            images
                .graph
                .ints(&Vec::from_iter(sources.iter().map(|&at| round(at) as i64))),
        )
    };
    let (before, fractions) = (
        pixels(f64::floor),
        Vec::from_iter(sources.iter().map(|source| source.fract())),
    );
    if fractions.iter().all(|&fraction| fraction == 0.0) {
        return before;
    }
    before + (pixels(f64::ceil) - before) * along_axis(images, fractions, axis)
}
