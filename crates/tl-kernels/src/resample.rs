//! Interpolation and its gradient, one axis at a time. Along an axis, each is a banded matrix.

use tl_mem::Block;
use tl_simd::Float;
use tl_simd::internal::{Blend, blend_rows};

use crate::Result;
use crate::parallel::for_each_part;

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
        match (down.is_identity(), across.is_identity()) {
            (true, _) => across.run(images, channels, output),
            (_, true) => down.run(images, width * channels, output),
            _ if down.inputs <= height => {
                let mut between = Block::new(batch * down.inputs * width * channels)?;
                across.run(images, channels, &mut between);
                down.run(&between, width * channels, output);
            }
            _ => {
                let mut between = Block::new(batch * height * across.inputs * channels)?;
                down.run(images, across.inputs * channels, &mut between);
                across.run(&between, channels, output);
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
        };
        let cycles = self.inputs.div_ceil(self.bands.len()) * if cols < 8 { 4 } else { 1 };
        for_each_part(output, cols, cycles, |start, part| {
            blend_rows(&blend, start / cols, part)
        });
    }
}
