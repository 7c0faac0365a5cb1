//! Tensors of evenly spaced values, and of ones among zeros.

use crate::create::create;
use crate::dtype::{DType, Element, Value};
use crate::error::{Result, bail};
use crate::kernels::cast::cast;
use crate::kernels::place::copy_into;
use crate::ops::TENSOR_OPS;
use crate::shape::{Shape, check_rank};
use crate::tensor::{Tensor, data_mut};
use tl_kernels::internal::{GRAIN, Layout, Op, for_each_part};

impl Tensor {
    /// The values from `start` up to, but not including, `end`, `step` apart.
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// assert_eq!(Tensor::arange(5, 0, -2, DType::I64)?.to_vec::<i64>()?, [5, 3, 1]);
    /// assert_eq!(Tensor::linspace(0.0, 1.0, 3, DType::F32)?.to_vec::<f32>()?, [0.0, 0.5, 1.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn arange<T: Element>(start: T, end: T, step: T, dtype: DType) -> Result<Tensor> {
        arange([start, end, step].map(T::into_value), dtype)
    }

    /// `steps` evenly spaced values, of which the first is `start` and the last `end`.
    pub fn linspace(start: f64, end: f64, steps: usize, dtype: DType) -> Result<Tensor> {
        for value in [start, end] {
            Value::Float(value).check_fits("linspace", dtype)?;
        }
        let last = steps.saturating_sub(1).max(1) as f64;
        let step = (end - start) / last;
        // Each half is counted from its own end, so that both ends are exact.
        let middle = (steps / 2).max(1) as f64;
        tabulate("linspace", steps, dtype, move |i| {
            if i < middle {
                start + step * i
            } else {
                end - step * (last - i)
            }
        })
    }

    /// The `n` × `n` identity matrix.
    pub fn eye(n: usize, dtype: DType) -> Result<Tensor> {
        let mut matrix = create("eye", &[n, n], dtype, true)?;
        let diagonal = Layout::from_dims(0, [(n, n + 1)]);
        copy_into(&mut matrix, &diagonal, &Tensor::ones([], dtype)?)?;
        Ok(matrix)
    }

    /// For integer labels, an `i64` tensor with one more dimension: 1 at the label and 0 elsewhere.
    pub fn one_hot(&self, num_classes: usize) -> Result<Tensor> {
        if self.dtype().is_floating_point() || self.dtype() == DType::Bool {
            bail!(
                DType,
                "one_hot: expected labels of an integer dtype, got {}",
                self.dtype()
            );
        }
        check_rank(self.ndim() + 1).map_err(|error| error.within("one_hot"))?;
        TENSOR_OPS.apply(
            Op::OneHot {
                classes: num_classes,
            },
            [Some(self)],
        )
    }
}

fn arange(bounds: [Value; 3], dtype: DType) -> Result<Tensor> {
    const OP: &str = "arange";
    let [start, end, step] = bounds.map(Value::to_f64);
    let count = ((end - start) / step).ceil();
    let leads_to_end = match bounds {
        [Value::Int(start), Value::Int(end), Value::Int(step)] => {
            start == end || (start < end) == (step > 0)
        }
        _ => (end - start) * step.signum() >= 0.0,
    };
    if !(count.is_finite() && step.is_finite() && leads_to_end) {
        bail!(
            InvalidArgument,
            "{OP}: steps of {step} don't lead from {start} to {end}"
        );
    }
    if dtype == DType::Bool {
        bail!(DType, "{OP}: expected a dtype of numbers, got bool");
    }
    // Large integers are exact only as such.
    if let ([Value::Int(start), Value::Int(end), Value::Int(step)], false) =
        (bounds, dtype.is_floating_point())
    {
        let count = usize::try_from(start.abs_diff(end).div_ceil(step.unsigned_abs()))
            .unwrap_or(usize::MAX);
        let value = |i: usize| start.wrapping_add(step.wrapping_mul(i as i64));
        for i in (0..count).take(1).chain((0..count).next_back()) {
            Value::Int(value(i)).check_fits(OP, dtype)?;
        }
        let mut values = create(OP, &[count], DType::I64, false)?;
        for_each_part(
            data_mut(&mut values)?,
            GRAIN,
            1,
            |first, part: &mut [i64]| {
                let mut next = value(first);
                for slot in part {
                    (*slot, next) = (next, next.wrapping_add(step));
                }
            },
        );
        return cast(&values, dtype);
    }
    if count > 0.0 {
        Value::Float(start).check_fits(OP, dtype)?;
        Value::Float(start + step * (count - 1.0)).check_fits(OP, dtype)?;
    }
    tabulate(OP, count as usize, dtype, move |i| start + step * i)
}

/// `value` of each position, computed in f64.
fn tabulate(
    op: &str,
    len: usize,
    dtype: DType,
    value: impl Fn(f64) -> f64 + Copy + Sync,
) -> Result<Tensor> {
    fn fill<T: Element>(values: &mut [T], value: impl Fn(f64) -> f64 + Copy + Sync) {
        // Vectors can't convert a usize to a float, so the positions within a run are looked up.
        const RUN: usize = 256;
        for_each_part(values, GRAIN, 1, |start, part| {
            let offsets: &[f64; RUN] = &std::array::from_fn(|i| f64::from(i as u8));
            for (n, run) in part.chunks_mut(RUN).enumerate() {
                let first = (start + n * RUN) as f64;
                tl_simd::internal::vectorized(
                    #[inline(always)]
                    move || {
                        for (slot, offset) in run.iter_mut().zip(offsets) {
                            *slot = T::from_value(Value::Float(value(first + offset)));
                        }
                    },
                );
            }
        });
    }
    if dtype == DType::F32 {
        let mut values = create(op, &[len], dtype, false)?;
        fill::<f32>(data_mut(&mut values)?, value);
        return Ok(values);
    }
    let mut values = create(op, &[len], DType::F64, false)?;
    fill::<f64>(data_mut(&mut values)?, value);
    cast(&values, dtype)
}

/// The kernel of [`Tensor::one_hot`].
pub(crate) fn one_hot(x: &Tensor, num_classes: usize) -> Result<Tensor> {
    let labels = cast(x, DType::I64)?.row_major()?;
    let labels = labels.as_slice::<i64>()?;
    if let Some(label) = labels
        .iter()
        .find(|&&label| label as u64 >= num_classes as u64)
    {
        bail!(
            InvalidArgument,
            "one_hot: label {label} is out of range for {num_classes} classes"
        );
    }
    let shape: Shape = x.shape().iter().copied().chain([num_classes]).collect();
    let mut output = create("one_hot", &shape, DType::I64, false)?;
    for_each_part(
        data_mut::<i64>(&mut output)?,
        num_classes,
        1,
        |start, part| {
            part.fill(0);
            for (row, &label) in part
                .chunks_exact_mut(num_classes)
                .zip(&labels[start / num_classes..])
            {
                row[label as usize] = 1;
            }
        },
    );
    Ok(output)
}
