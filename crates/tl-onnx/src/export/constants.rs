//! Formulas for the constants that follow the batch size.

use tl_nn::{DType, Result, Tensor};

use super::graph::Value;

/// A constant at each of the traced sizes.
pub(super) type Samples = [Tensor; 3];

pub(super) struct Batch<'g> {
    /// A scalar.
    pub size: Value<'g>,
    pub traced: [usize; 3],
}

impl<'g> Batch<'g> {
    /// What gives these samples, if any rule fits them all.
    pub fn formula(&self, samples: &Samples) -> Result<Option<Value<'g>>> {
        let first = &samples[0];
        if samples
            .iter()
            .any(|other| (other.ndim(), other.dtype()) != (first.ndim(), first.dtype()))
        {
            return Ok(None);
        }
        match (0..first.ndim()).find(|&dim| varies(samples.each_ref().map(|x| x.shape()[dim]))) {
            Some(dim) => self.growing(samples, dim),
            None if are_equal(first, &samples[1])? && are_equal(first, &samples[2])? => {
                Ok(Some(self.size.graph.constant(first)))
            }
            None => self.changing(samples),
        }
    }

    /// As [`formula`](Self::formula) for Reshape, which can work out one size itself.
    pub fn new_shape(&self, samples: &Samples) -> Result<Option<Value<'g>>> {
        let [mut a, b, c] = each(|i| samples[i].to_vec::<i64>())?;
        let open: Vec<_> = a
            .iter()
            .zip(&b)
            .zip(&c)
            .enumerate()
            .filter(|(_, ((a, b), c))| varies([a, b, c]))
            .map(|(dim, _)| dim)
            .collect();
        match open[..] {
            [dim] if !varies([a.len(), b.len(), c.len()]) && !a.contains(&0) => {
                a[dim] = -1;
                Ok(Some(self.size.graph.ints(&a)))
            }
            _ => self.formula(samples),
        }
    }

    /// A constant of one shape with changing values: sizes, counts, or the weights of a mean.
    fn changing(&self, samples: &Samples) -> Result<Option<Value<'g>>> {
        let (graph, shape, dtype) = (self.size.graph, samples[0].shape(), samples[0].dtype());
        let values = each(|i| samples[i].to_dtype(DType::F64)?.to_vec::<f64>())?;
        let sizes = self.traced.map(|size| size as f64);
        let elements = || (0..values[0].len()).map(|at| values.each_ref().map(|list| list[at]));
        let constant =
            |list: Vec<f64>, dtype| graph.converted(Tensor::from_vec(list, shape), dtype);
        if let Some((slopes, offsets)) = elements().map(|y| whole_line(sizes, y)).collect() {
            return Ok(Some(
                (self.size * constant(slopes, DType::I64) + constant(offsets, DType::I64))
                    .cast(dtype),
            ));
        }
        let rounding = match dtype {
            DType::F64 => 8.0 * f64::EPSILON,
            DType::F32 => 8.0 * f64::from(f32::EPSILON),
            _ => return Ok(None),
        };
        for (op, power) in [("Mul", 1), ("Div", -1)] {
            let factor = |y: [f64; 3]| {
                let [a, b, c] = [0, 1, 2].map(|i| y[i] / sizes[i].powi(power));
                [b, c]
                    .iter()
                    .all(|other| (other - a).abs() <= rounding * a.abs())
                    .then_some(a)
            };
            if let Some(factors) = elements().map(factor).collect() {
                return Ok(Some(
                    constant(factors, dtype).binary(op, self.size.cast(dtype)),
                ));
            }
        }
        Ok(None)
    }

    /// A constant whose size along `dim` changes: it repeats a slice or a block, or it counts.
    fn growing(&self, samples: &Samples, dim: usize) -> Result<Option<Value<'g>>> {
        let (lens, rank) = (
            samples.each_ref().map(|x| x.shape()[dim]),
            samples[0].ndim(),
        );
        if lens.iter().any(|&len| len < 2) {
            return Ok(None);
        }
        let only_along = |counts: [usize; 3]| {
            let list = |i: usize| {
                Vec::from_iter(
                    (0..rank).map(|other| if other == dim { counts[i] as i64 } else { 1 }),
                )
            };
            self.formula(&each(|i| Tensor::from_vec(list(i), [rank]))?)
        };
        for (op, period) in [("Expand", 1), ("Tile", (lens[0] / self.traced[0]).max(1))] {
            let repeats = |i: usize| {
                are_equal(
                    &samples[i].narrow(dim, period, lens[i] - period)?,
                    &samples[i].narrow(dim, 0, lens[i] - period)?,
                )
            };
            if lens.iter().all(|len| len.is_multiple_of(period)) && each(repeats)? == [true; 3] {
                let block = self.formula(&each(|i| samples[i].narrow(dim, 0, period))?)?;
                let counts = only_along(lens.map(|len| len / period))?;
                let repeated = |(block, counts): (Value<'g>, _)| {
                    block.wide().binary(op, counts).cast(block.dtype)
                };
                return Ok(block.zip(counts).map(repeated));
            }
        }
        self.counting(samples, dim)
    }

    /// A constant with even steps along `dim`.
    fn counting(&self, samples: &Samples, dim: usize) -> Result<Option<Value<'g>>> {
        let (rank, dtype) = (samples[0].ndim(), samples[0].dtype());
        if dtype == DType::Bool {
            return Ok(None);
        }
        let steps = each(|i| {
            samples[i]
                .select(dim, 1..)?
                .try_sub(samples[i].select(dim, ..-1)?)
        })?;
        let is_even =
            |i: usize| are_equal(&steps[i].select(dim, 1..)?, &steps[i].select(dim, ..-1)?);
        if each(is_even)? != [true; 3] {
            return Ok(None);
        }
        let first = self.formula(&each(|i| samples[i].narrow(dim, 0, 1))?)?;
        let step = self.formula(&each(|i| steps[i].narrow(dim, 0, 1))?)?;
        let len = self.formula(&each(|i| {
            Tensor::full([], samples[i].shape()[dim] as i64, DType::I64)
        })?)?;
        Ok(first.zip(step).zip(len).map(|((first, step), len)| {
            let (first, step) = (first.wide(), step.wide());
            (len.positions().along(dim, rank).cast(step.dtype) * step + first).cast(dtype)
        }))
    }
}

fn each<T>(make: impl Fn(usize) -> Result<T>) -> Result<[T; 3]> {
    Ok([make(0)?, make(1)?, make(2)?])
}

fn varies<T: PartialEq>([a, b, c]: [T; 3]) -> bool {
    a != b || a != c
}

/// For tensors of one shape. NaN equals NaN.
fn are_equal(a: &Tensor, b: &Tensor) -> Result<bool> {
    a.eq(b)?
        .logical_or(&a.isnan()?.logical_and(&b.isnan()?)?)?
        .all(..)?
        .item()
}

/// The slope and the offset of the line through three points, if they are whole numbers that an f64 holds exactly.
fn whole_line(x: [f64; 3], y: [f64; 3]) -> Option<(f64, f64)> {
    const LARGEST: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    let slope = (y[1] - y[0]) / (x[1] - x[0]);
    let offset = y[0] - slope * x[0];
    let is_whole = |number: f64| number.fract() == 0.0 && number.abs() < LARGEST;
    (is_whole(slope) && is_whole(offset) && slope * x[2] + offset == y[2])
        .then_some((slope, offset))
}
