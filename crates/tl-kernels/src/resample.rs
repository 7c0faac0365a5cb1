//! Interpolation and its gradient, one axis at a time. Along an axis, each is a banded matrix.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Blend, blend_rows};

use crate::Result;
use crate::parallel::for_each_part;

/// Images go through both passes a few at a time, so that this much between the passes stays in L2.
const BETWEEN_VALUES: usize = 1 << 16;

/// How images are resized. Each pair is for the height, then the width.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Interpolation {
    /// The new size.
    pub output: [usize; 2],
    /// The distance in the input between neighbours in the output.
    pub step: [f64; 2],
    /// Where an output pixel lies in the input, and what it reads there.
    pub sampling: Sampling,
}

/// What output pixel `i` reads. Along an axis whose size stays, it is pixel `i`, as in PyTorch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampling {
    /// The pixel `⌊i · step⌋`.
    Nearest,
    /// The pixel `⌊(i + ½) · step⌋`.
    NearestExact,
    /// The two pixels around `(i + ½) · step − ½`.
    Linear,
    /// The two pixels around `i · step`.
    LinearCorners,
}

/// The matrices that take an image to another size.
pub struct Resample<T> {
    /// For the height, then the width.
    axes: [Banded<T>; 2],
}

impl<T: Float> Resample<T> {
    /// From images of size `input`, which like the output isn't empty.
    pub fn new(input: [usize; 2], how: &Interpolation) -> Result<Self> {
        Ok(Self {
            axes: [
                Banded::new(input[0], how, 0)?,
                Banded::new(input[1], how, 1)?,
            ],
        })
    }

    /// What takes the output's gradient to the input's.
    pub fn transposed(&self) -> Result<Self> {
        Ok(Self {
            axes: [self.axes[0].transposed()?, self.axes[1].transposed()?],
        })
    }

    /// The output's height and width.
    fn output(&self) -> [usize; 2] {
        self.axes.each_ref().map(|axis| axis.bands.len())
    }

    /// Resamples `batch` channels-last images.
    pub fn run(&self, [batch, channels]: [usize; 2], images: &[T], output: &mut [T]) -> Result<()> {
        let ([down, across], [height, width]) = (&self.axes, self.output());
        // The pass along the width has the shorter vectors, so it gets the smaller height.
        let (passes, between_len) = match down.inputs <= height {
            true => (
                [(across, channels), (down, width * channels)],
                down.inputs * width * channels,
            ),
            false => (
                [(down, across.inputs * channels), (across, channels)],
                height * across.inputs * channels,
            ),
        };
        let [(first, first_cols), (second, second_cols)] = passes;
        if first.is_identity() {
            second.run(images, second_cols, output);
        } else if second.is_identity() {
            first.run(images, first_cols, output);
        } else {
            let count = (BETWEEN_VALUES / between_len).clamp(1, batch.max(1));
            let (mut between, image_len) =
                (Block::new(count * between_len)?, height * width * channels);
            let inputs = images.chunks(count * down.inputs * across.inputs * channels);
            for (input, output) in inputs.zip(output.chunks_mut(count * image_len)) {
                let between = &mut between[..output.len() / image_len * between_len];
                first.run(input, first_cols, between);
                second.run(between, second_cols, output);
            }
        }
        Ok(())
    }
}

struct Banded<T> {
    inputs: usize,
    /// For each output, its first input, and where its weights start and end.
    bands: Block<[usize; 3]>,
    weights: Block<T>,
}

impl<T: Float> Banded<T> {
    fn new(inputs: usize, how: &Interpolation, axis: usize) -> Result<Self> {
        let (outputs, step) = (how.output[axis], how.step[axis]);
        let (mut bands, mut weights) =
            (Block::new(outputs)?, Block::new(outputs.saturating_mul(2))?);
        for (i, (band, weights)) in bands
            .iter_mut()
            .zip(weights.chunks_exact_mut(2))
            .enumerate()
        {
            // PyTorch finds the nearest pixel in f32, and rounding decides which that is.
            let nearest =
                |position: f64| f64::from(((position * f64::from(step as f32)) as f32).floor());
            let source = match how.sampling {
                _ if outputs == inputs => i as f64,
                Sampling::Nearest if outputs == 2 * inputs => (i / 2) as f64,
                Sampling::Nearest => nearest(i as f64),
                Sampling::NearestExact => nearest(i as f64 + 0.5),
                Sampling::Linear => ((i as f64 + 0.5) * step - 0.5).max(0.0),
                Sampling::LinearCorners => i as f64 * step,
            };
            let first = (source as usize).min(inputs - 1);
            let fraction = if first + 1 < inputs {
                source - first as f64
            } else {
                0.0
            };
            weights.copy_from_slice(&[1.0 - fraction, fraction].map(T::narrowed));
            // Both ends of the bands must rise, for the transpose to be banded too.
            let blends = matches!(how.sampling, Sampling::Linear | Sampling::LinearCorners)
                && outputs != inputs;
            *band = [
                first,
                2 * i,
                2 * i + 1 + usize::from(blends && first + 1 < inputs),
            ];
        }
        Ok(Self {
            inputs,
            bands,
            weights,
        })
    }

    fn transposed(&self) -> Result<Self> {
        let (mut bands, mut weights, mut len) =
            (Block::new(self.inputs)?, Block::new(self.weights.len())?, 0);
        for (input, band) in bands.iter_mut().enumerate() {
            let first = self
                .bands
                .partition_point(|&[first, start, end]| first + (end - start) <= input);
            let start = len;
            for &[first, start, _] in self.bands[first..]
                .iter()
                .take_while(|band| band[0] <= input)
            {
                weights[len] = self.weights[start + input - first];
                len += 1;
            }
            *band = [first, start, len];
        }
        Ok(Self {
            inputs: self.bands.len(),
            bands,
            weights,
        })
    }

    fn is_identity(&self) -> bool {
        self.inputs == self.bands.len()
    }

    /// Blends the rows of matrices of `cols` columns.
    fn run(&self, input: &[T], cols: usize, output: &mut [T]) {
        let blend = Blend {
            input,
            shape: [self.inputs, cols],
            bands: &self.bands,
            weights: &self.weights,
            only_copies: self
                .bands
                .iter()
                .all(|&[_, start, end]| self.weights[start..end] == [T::ONE]),
        };
        let cycles = self.inputs.div_ceil(self.bands.len()) * if cols < 8 { 4 } else { 1 };
        for_each_part(output, cols, cycles, |start, part| {
            blend_rows(&blend, start / cols, part)
        });
    }
}
