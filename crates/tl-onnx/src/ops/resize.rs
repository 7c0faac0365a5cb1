//! Resampling, one axis after another.

use tl_nn::{DType, InterpolateMode, InterpolateOptions, Result, Tensor, interpolate};

use super::call::{Call, along, dims};
use super::operator::{Kernel, Operator, kernel, op};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] =
    &[op("Resize", 1..=4, resize), op("Upsample", 1..=2, upsample)];

#[derive(Clone, Copy, PartialEq)]
enum Filter {
    Nearest,
    Linear,
    Cubic,
}

/// Where an output's position lies in the input.
#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    TfHalfPixel,
    AlignCorners,
    Asymmetric,
}

/// A position this near to the middle of two cells has only missed it by rounding.
const TIE: f32 = 1e-6;

type Rounding = fn(f32) -> f32;
/// Picks one of two scales for all axes, to keep the aspect ratio.
type CommonScale = fn(f32, f32) -> f32;

struct Sampler {
    filter: Filter,
    coordinates: Coordinates,
    rounding: Rounding,
    cubic_a: f64,
    antialias: bool,
    exclude_outside: bool,
}

/// One dimension's change. As in ONNX Runtime, positions are f32, which decides the ties of `Nearest`.
struct Stretch {
    dim: usize,
    from: usize,
    to: usize,
    scale: f32,
}

impl Stretch {
    fn by(x: &Tensor, dim: usize, scale: f32) -> Self {
        let from = x.shape()[dim];
        Self {
            dim,
            from,
            to: (from as f32 * scale) as usize,
            scale,
        }
    }

    fn is_idle(&self) -> bool {
        self.scale == 1.0 && self.to == self.from
    }
}

fn filter(spec: &mut Spec) -> Filter {
    spec.choice(
        "mode",
        &[
            ("nearest", Filter::Nearest),
            ("linear", Filter::Linear),
            ("cubic", Filter::Cubic),
        ],
    )
}

/// Also Resize in opset 10.
fn upsample(spec: &mut Spec) -> Kernel {
    let (filter, scales) = (filter(spec), spec.get::<Vec<f64>>("scales"));
    kernel(move |call| {
        let (x, scales) = (
            call.input(0),
            scales.clone().map_or_else(|| call.list(1), Ok)?,
        );
        expect_one_each(scales.len(), x.ndim())?;
        scales
            .into_iter()
            .enumerate()
            .try_fold(x.clone(), |x, (dim, scale)| {
                let rounding = if scale < 1.0 { f32::ceil } else { f32::floor };
                let coordinates = Coordinates::Asymmetric;
                let sampler = Sampler {
                    filter,
                    coordinates,
                    rounding,
                    cubic_a: -0.75,
                    antialias: false,
                    exclude_outside: false,
                };
                sampler.resample(x.clone(), &Stretch::by(&x, dim, scale as f32))
            })
    })
}

fn resize(spec: &mut Spec) -> Kernel {
    if spec.opset < 11 {
        return upsample(spec);
    }
    let coordinates = [
        ("half_pixel", Coordinates::HalfPixel),
        ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
        ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
        ("tf_half_pixel_for_nn", Coordinates::TfHalfPixel),
        ("align_corners", Coordinates::AlignCorners),
        ("asymmetric", Coordinates::Asymmetric),
    ];
    let roundings: [(_, Rounding); _] = [
        ("round_prefer_floor", |at| (at - 0.5 - TIE).ceil()),
        ("round_prefer_ceil", |at| (at + 0.5 + TIE).floor()),
        ("floor", f32::floor),
        ("ceil", f32::ceil),
    ];
    let policies: [(_, Option<CommonScale>); _] = [
        ("stretch", None),
        ("not_larger", Some(f32::min)),
        ("not_smaller", Some(f32::max)),
    ];
    let sampler = Sampler {
        filter: filter(spec),
        coordinates: spec.choice("coordinate_transformation_mode", &coordinates),
        rounding: spec.choice("nearest_mode", &roundings),
        cubic_a: spec.get_or("cubic_coeff_a", -0.75),
        antialias: spec.get_or("antialias", false),
        exclude_outside: spec.get_or("exclude_outside", false),
    };
    let (axes, policy) = (
        spec.get::<Vec<i64>>("axes"),
        spec.choice("keep_aspect_ratio_policy", &policies),
    );
    // Like the input `roi`, it only affects tf_crop_and_resize.
    spec.allow("extrapolation_value");
    kernel(move |call| {
        let stretches = stretches(call, &dims(axes.as_deref(), call.input(0).ndim())?, policy)?;
        let x = call.input(0);
        match sampler.in_one_pass(x, &stretches) {
            Some(options) => interpolate(x, options),
            None => stretches
                .iter()
                .rev()
                .try_fold(x.clone(), |x, stretch| sampler.resample(x, stretch)),
        }
    })
}

fn expect_one_each(count: usize, axes: usize) -> Result<()> {
    if count != axes {
        bail!(
            Shape,
            "expected a scale or a size for each of {axes} axes, got {count}"
        );
    }
    Ok(())
}

fn stretches(call: &Call, dims: &[usize], policy: Option<CommonScale>) -> Result<Vec<Stretch>> {
    let x = call.input(0);
    if call.optional(3).is_none_or(|sizes| sizes.numel() == 0) {
        let scales = call.list(2)?;
        expect_one_each(scales.len(), dims.len())?;
        return Ok(dims
            .iter()
            .zip(scales)
            .map(|(&dim, scale)| Stretch::by(x, dim, scale))
            .collect());
    }
    let sizes = call.sizes(3)?;
    expect_one_each(sizes.len(), dims.len())?;
    let stretch = |(&dim, to): (&usize, usize)| {
        let from = x.shape()[dim];
        Stretch {
            dim,
            from,
            to,
            scale: if to == from {
                1.0
            } else {
                to as f32 / from as f32
            },
        }
    };
    let mut stretches: Vec<_> = dims.iter().zip(sizes).map(stretch).collect();
    if let Some(scale) =
        policy.and_then(|pick| stretches.iter().map(|stretch| stretch.scale).reduce(pick))
    {
        for stretch in &mut stretches {
            (stretch.scale, stretch.to) = (scale, (stretch.from as f32 * scale).round() as usize);
        }
    }
    Ok(stretches)
}

impl Sampler {
    /// The settings of `interpolate`, where that gives the same images.
    fn in_one_pass(&self, x: &Tensor, stretches: &[Stretch]) -> Option<InterpolateOptions> {
        let (changed, kept): (Vec<_>, Vec<_>) =
            stretches.iter().partition(|stretch| stretch.dim >= 2);
        let [height @ Stretch { dim: 2, .. }, width] = changed[..] else {
            return None;
        };
        let is_images = x.ndim() == 4 && x.numel() > 0 && x.dtype().is_floating_point();
        let corners = self.coordinates == Coordinates::AlignCorners;
        let is_centered = matches!(
            self.coordinates,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel
        );
        let agrees = |stretch: &&Stretch| match self.filter {
            _ if stretch.to < 2 || stretch.scale != stretch.to as f32 / stretch.from as f32 => {
                false
            }
            Filter::Nearest => !corners && self.repeats(stretch),
            Filter::Linear => (corners || is_centered) && !self.antialias,
            Filter::Cubic => false,
        };
        let mode = if self.filter == Filter::Linear {
            InterpolateMode::Bilinear
        } else {
            InterpolateMode::NearestExact
        };
        let options = InterpolateOptions::size([height.to, width.to])
            .mode(mode)
            .align_corners(corners);
        (is_images && kept.iter().all(|stretch| stretch.is_idle()) && changed.iter().all(agrees))
            .then_some(options)
    }

    /// Whether the nearest cells are just each cell a few times in a row.
    fn repeats(&self, stretch: &Stretch) -> bool {
        let times = stretch.to / stretch.from;
        let is_repeat =
            |position| (self.rounding)(self.source(stretch, position)) == (position / times) as f32;
        times * stretch.from == stretch.to && times <= 64 && (0..2 * times).all(is_repeat)
    }

    fn source(&self, stretch: &Stretch, position: usize) -> f32 {
        let (at, from, to, scale) = (
            position as f32,
            stretch.from as f32,
            stretch.to as f32,
            stretch.scale,
        );
        let centered = (at + 0.5) / scale - 0.5;
        match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if stretch.to == 1 => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => centered,
            Coordinates::HalfPixelSymmetric => centered + from / 2.0 * (1.0 - to / (scale * from)),
            Coordinates::TfHalfPixel => (at + 0.5) / scale,
            Coordinates::AlignCorners => at * (from - 1.0) / (to - 1.0),
            Coordinates::Asymmetric => at / scale,
        }
    }

    fn weight(&self, distance: f64) -> f64 {
        let (d, a) = (distance.abs(), self.cubic_a);
        match self.filter {
            Filter::Cubic if d <= 1.0 => ((a + 2.0) * d - (a + 3.0)) * d * d + 1.0,
            Filter::Cubic if d < 2.0 => a * (((d - 5.0) * d + 8.0) * d - 4.0),
            _ => (1.0 - d).max(0.0),
        }
    }

    fn resample(&self, x: Tensor, stretch: &Stretch) -> Result<Tensor> {
        let &Stretch {
            dim,
            from,
            to,
            scale,
        } = stretch;
        if stretch.is_idle() {
            return Ok(x);
        }
        if from == 0 || to == 0 {
            bail!(
                Shape,
                "can't resize dimension {dim} of shape {:?} by {scale}",
                x.shape()
            );
        }
        if self.coordinates == Coordinates::AlignCorners
            && (from as f32 * scale - to as f32).abs() > 1e-6 * to as f32
        {
            bail!(
                InvalidArgument,
                "ONNX and ONNX Runtime disagree on align_corners where the new size, here {from} × {scale}, isn't whole; export it with sizes in place of scales"
            );
        }
        if self.filter != Filter::Nearest {
            return self.filtered(&x, stretch);
        }
        let mut indices = Tensor::zeros([to], DType::I64)?;
        for (position, index) in indices.as_mut_slice::<i64>()?.iter_mut().enumerate() {
            *index =
                ((self.rounding)(self.source(stretch, position)) as i64).clamp(0, from as i64 - 1);
        }
        x.index_select(dim, &indices)
    }

    /// A weighted sum of the cells around each source.
    fn filtered(&self, x: &Tensor, stretch: &Stretch) -> Result<Tensor> {
        let &Stretch {
            dim,
            from,
            to,
            scale,
        } = stretch;
        let squeeze = if self.antialias {
            f64::from(scale).min(1.0)
        } else {
            1.0
        };
        let radius = (if self.filter == Filter::Cubic {
            2.0
        } else {
            1.0
        } / squeeze)
            .ceil() as usize;
        let mut indices = Tensor::zeros([2 * radius, to], DType::I64)?;
        let mut weights = Tensor::zeros([2 * radius, to], DType::F64)?;
        let slots = indices
            .as_mut_slice::<i64>()?
            .iter_mut()
            .zip(weights.as_mut_slice::<f64>()?);
        for (i, (index, weight)) in slots.enumerate() {
            let source = f64::from(self.source(stretch, i % to));
            let cell = source.floor() + (i / to + 1) as f64 - radius as f64;
            *index = (cell as i64).clamp(0, from as i64 - 1);
            let is_excluded = self.exclude_outside && *index != cell as i64;
            *weight = if is_excluded {
                0.0
            } else {
                self.weight((cell - source) * squeeze)
            };
        }
        if !x.dtype().is_floating_point() {
            bail!(DType, "only the mode nearest takes {}", x.dtype());
        }
        let weights = weights.try_div(weights.sum(0)?)?.to_dtype(x.dtype())?;
        let cells = |tap: usize| x.index_select(dim, &indices.select(0, tap)?);
        let weight = |tap: usize| weights.select(0, tap)?.reshape(along(dim, to, x.ndim()));
        (1..2 * radius).try_fold(cells(0)?.try_mul(weight(0)?)?, |sum, tap| {
            cells(tap)?.mul_add(weight(tap)?, sum)
        })
    }
}
