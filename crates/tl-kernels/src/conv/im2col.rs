//! Both gradients as plain matrix products, for a layer with few pixels and many weights.
//!
//! The other algorithms rearrange the weights to suit the images, which then takes longer than the sums.
//! Here the patches are written out to suit the weights: a row for each pixel, laid out like a filter.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Matrix, Windows};

use super::Conv;
use crate::Result;
use crate::epilogue::Epilogue;
use crate::gemm::Gemm;
use crate::parallel::for_each_part;
use crate::reduce::column_sums;

/// Writes the contiguous gradients of the weight and the bias, from channels-last tensors.
pub(super) fn weight_grad<T: Float>(
    conv: &Conv,
    images: &[T],
    grads: &[T],
    [weight, bias]: [&mut [T]; 2],
) -> Result<()> {
    let (grads, len) = (by_pixel(conv, grads), conv.patch_len());
    let [pixels, channels] = grads.size;
    let unfolded;
    let patches = if conv.is_pointwise() {
        images
    } else {
        unfolded = unfold(conv, images)?;
        &unfolded
    };
    let patches = Matrix::row_major(patches, pixels, len, len);
    multiply(conv, [grads.transposed(), patches], weight)?;
    column_sums(&grads.data[..pixels * channels], pixels, bias)
}

/// Writes the channels-last gradient of the input, from a contiguous weight and channels-last `grads`.
pub(super) fn input_grad<T: Float>(
    conv: &Conv,
    weight: &[T],
    grads: &[T],
    input_grad: &mut [T],
) -> Result<()> {
    let len = conv.patch_len();
    let weight = Matrix::row_major(weight, conv.out_channels, len, len);
    let factors = [by_pixel(conv, grads), weight];
    if conv.is_pointwise() {
        return multiply(conv, factors, input_grad);
    }
    let mut patches = Block::new(conv.batch * conv.pixels() * len)?;
    multiply(conv, factors, &mut patches)?;
    fold(conv, &patches, input_grad);
    Ok(())
}

fn by_pixel<'a, T: Float>(conv: &Conv, grads: &'a [T]) -> Matrix<'a, T> {
    let channels = conv.out_channels;
    Matrix::row_major(grads, conv.batch * conv.pixels(), channels, channels)
}

fn multiply<T: Float>(conv: &Conv, [lhs, rhs]: [Matrix<'_, T>; 2], output: &mut [T]) -> Result<()> {
    Gemm::plan(lhs, rhs, conv.machine).run([lhs, rhs], None, Epilogue::default(), output)
}

/// The patch of each pixel.
fn unfold<T: Float>(conv: &Conv, images: &[T]) -> Result<Block<T>> {
    let (len, taps) = (conv.patch_len(), conv.taps());
    let mut patches = Block::new(conv.batch * conv.pixels() * len)?;
    for_each_part(&mut patches, len, 1, |start, part| {
        part.fill(T::ZERO);
        for (patch, pixel) in part.chunks_exact_mut(len).zip(start / len..) {
            let image = &images[pixel / conv.pixels() * image_len(conv)..];
            for (tap, at) in taps_inside(conv, pixel % conv.pixels()) {
                for (channel, &value) in patch.chunks_exact_mut(taps).zip(&image[at..]) {
                    channel[tap] = value;
                }
            }
        }
    });
    Ok(patches)
}

/// Sums the `patches` where they overlap.
fn fold<T: Float>(conv: &Conv, patches: &[T], images: &mut [T]) {
    let (len, taps, image_len) = (conv.patch_len(), conv.taps(), image_len(conv));
    for_each_part(images, image_len, taps, |start, part| {
        part.fill(T::ZERO);
        for (image, sample) in part.chunks_exact_mut(image_len).zip(start / image_len..) {
            let patches = patches[sample * conv.pixels() * len..].chunks_exact(len);
            for (pixel, patch) in (0..conv.pixels()).zip(patches) {
                for (tap, at) in taps_inside(conv, pixel) {
                    for (channel, sum) in patch.chunks_exact(taps).zip(&mut image[at..]) {
                        *sum += channel[tap];
                    }
                }
            }
        }
    });
}

fn image_len(conv: &Conv) -> usize {
    conv.input_shape()[1..].iter().product()
}

/// The taps of an output pixel that fall inside the image, each with where its channels start there.
fn taps_inside(conv: &Conv, pixel: usize) -> impl Iterator<Item = (usize, usize)> {
    let Windows {
        input,
        output,
        kernel,
        stride,
        padding,
        dilation,
    } = conv.windows;
    let inside = move |axis: usize, output: usize, tap: usize| {
        let at = (output * stride[axis] + tap * dilation[axis]).checked_sub(padding[axis]);
        at.filter(|&at| at < input[axis])
    };
    (0..conv.taps()).filter_map(move |tap| {
        let y = inside(0, pixel / output[1], tap / kernel[1])?;
        let x = inside(1, pixel % output[1], tap % kernel[1])?;
        Some((tap, (y * input[1] + x) * conv.in_channels))
    })
}
