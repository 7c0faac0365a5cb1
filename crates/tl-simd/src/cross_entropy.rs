//! Softmax cross-entropy of rows of logits, together with its gradient.

use crate::transpose::transpose;
use crate::vectors::{MAX_LANES, Vectors};
use crate::{Float, math};

/// Up to this many classes are too few to repay summing across lanes, so each lane takes a row.
const FEW_CLASSES: usize = 64;

/// Rows that are transposed at a time; a multiple of every vector width.
const TILE_ROWS: usize = 2 * MAX_LANES;

/// Values that a wide row adds up lane by lane, before the total moves to an f64.
const RUN: usize = 1024;

/// The settings of [`cross_entropy`].
#[derive(Clone, Copy, Debug)]
pub struct CrossEntropy {
    /// The length of a row; at least 1.
    pub classes: usize,
    /// The label of rows whose loss and gradient are zero.
    pub ignore_index: i64,
    /// The share of the target that is spread over all classes.
    pub smoothing: f64,
    /// The factor on every gradient.
    pub grad_scale: f64,
}

dispatch! {
    /// Writes each row's loss and, if asked, the gradient of its logits. A row's result doesn't
    /// depend on the other rows. Panics if the lengths disagree or a label is out of range.
    pub fn cross_entropy(
        settings: &CrossEntropy,
        logits: &[T],
        labels: &[i64],
        losses: &mut [T],
        grads: Option<&mut [T]>,
    ) = cross_entropy_on;
}

/// What one row's loss is made from.
#[derive(Clone, Copy)]
struct RowSums {
    max: f64,
    /// Σ (x − max)
    shifted: f64,
    /// Σ exp(x − max)
    exps: f64,
}

impl CrossEntropy {
    /// Returns a row's loss, and takes the label's own part off its gradient.
    #[inline(always)]
    fn finish<T: Float>(&self, row: &[T], label: i64, sums: RowSums, grad: Option<&mut [T]>) -> T {
        if label == self.ignore_index {
            if let Some(grad) = grad {
                grad.fill(T::ZERO);
            }
            return T::ZERO;
        }
        let (label, confidence) = (label as usize, 1.0 - self.smoothing);
        if let Some(grad) = grad {
            grad[label] -= T::narrowed(confidence * self.grad_scale);
        }
        let mut loss = sums.exps.ln() - confidence * (row[label].widened() - sums.max);
        // Not multiplied by zero, since a masked logit makes the sum infinite.
        if self.smoothing != 0.0 {
            loss -= self.share() * sums.shifted;
        }
        T::narrowed(loss)
    }

    /// What smoothing gives each class.
    #[inline(always)]
    fn share(&self) -> f64 {
        self.smoothing / self.classes as f64
    }
}

#[inline(always)]
fn cross_entropy_on<T: Float, V: Vectors<T>>(
    v: V,
    settings: &CrossEntropy,
    logits: &[T],
    labels: &[i64],
    losses: &mut [T],
    mut grads: Option<&mut [T]>,
) {
    let classes = settings.classes;
    assert!(logits.len() == labels.len() * classes && losses.len() == labels.len());
    if classes <= FEW_CLASSES {
        return narrow_rows(v, settings, logits, labels, losses, grads);
    }
    for (i, row) in logits.chunks_exact(classes).enumerate() {
        let mut grad = part(&mut grads, i * classes, classes);
        let sums = wide_row(v, row, grad.as_deref_mut());
        if let Some(grad) = &mut grad {
            let factor = v.constant(settings.grad_scale / sums.exps);
            let offset = v.constant(-settings.grad_scale * settings.share());
            let mut whole = grad.chunks_exact_mut(V::LANES);
            for exps in &mut whole {
                v.store(exps, v.mul_add(v.load(exps), factor, offset));
            }
            let rest = whole.into_remainder();
            v.store(rest, v.mul_add(v.load(rest), factor, offset));
        }
        losses[i] = settings.finish(row, labels[i], sums, grad);
    }
}

#[inline(always)]
fn part<'a, T>(all: &'a mut Option<&mut [T]>, start: usize, len: usize) -> Option<&'a mut [T]> {
    all.as_deref_mut().map(|all| &mut all[start..][..len])
}

/// `exp(shifted)`, or zero where that is so small that the layers below would meet subnormals.
#[inline(always)]
fn exp_or_zero<T: Float, V: Vectors<T>>(v: V, shifted: V::V) -> V::V {
    let negligible = v.less(shifted, v.constant(if T::IS_F32 { -50.0 } else { -500.0 }));
    math::exp(
        v,
        v.select(negligible, v.constant(f64::NEG_INFINITY), shifted),
    )
}

/// Works on transposed tiles, where each lane is a row.
#[inline(always)]
fn narrow_rows<T: Float, V: Vectors<T>>(
    v: V,
    settings: &CrossEntropy,
    logits: &[T],
    labels: &[i64],
    losses: &mut [T],
    mut grads: Option<&mut [T]>,
) {
    let classes = settings.classes;
    let mut tile = [[T::ZERO; TILE_ROWS]; FEW_CLASSES];
    let tile = &mut tile[..classes];
    let [mut maxima, mut shifted_sums, mut exp_sums] = [[T::ZERO; TILE_ROWS]; 3];
    let offset = v.constant(-settings.grad_scale * settings.share());
    for (index, logits) in logits.chunks(TILE_ROWS * classes).enumerate() {
        let (first, rows) = (index * TILE_ROWS, logits.len() / classes);
        transpose(
            logits,
            classes,
            tile.as_flattened_mut(),
            TILE_ROWS,
            rows,
            classes,
        );
        for at in (0..TILE_ROWS)
            .step_by(V::LANES)
            .take(rows.div_ceil(V::LANES))
        {
            // A NaN that the maximum drops still reaches the sum.
            let mut max = v.constant(f64::NEG_INFINITY);
            for class in tile.iter() {
                max = v.max_or_second(v.load(&class[at..]), max);
            }
            let (mut shifted_sum, mut exp_sum) = (v.zero(), v.zero());
            for class in tile.iter_mut() {
                let shifted = v.sub(v.load(&class[at..]), max);
                let exp = exp_or_zero(v, shifted);
                v.store(&mut class[at..], exp);
                (shifted_sum, exp_sum) = (v.add(shifted_sum, shifted), v.add(exp_sum, exp));
            }
            let factor = v.div(v.constant(settings.grad_scale), exp_sum);
            for class in tile.iter_mut() {
                let grad = v.mul_add(v.load(&class[at..]), factor, offset);
                v.store(&mut class[at..], grad);
            }
            v.store(&mut maxima[at..], max);
            v.store(&mut shifted_sums[at..], shifted_sum);
            v.store(&mut exp_sums[at..], exp_sum);
        }
        if let Some(grads) = part(&mut grads, first * classes, logits.len()) {
            transpose(
                tile.as_flattened(),
                TILE_ROWS,
                grads,
                classes,
                classes,
                rows,
            );
        }
        for (i, row) in logits.chunks_exact(classes).enumerate() {
            let sums = RowSums {
                max: maxima[i].widened(),
                shifted: shifted_sums[i].widened(),
                exps: exp_sums[i].widened(),
            };
            let grad = part(&mut grads, (first + i) * classes, classes);
            losses[first + i] = settings.finish(row, labels[first + i], sums, grad);
        }
    }
}

/// Sums a row of at least one vector, and leaves `exp(x − max)` in `exps`.
#[inline(always)]
fn wide_row<T: Float, V: Vectors<T>>(v: V, row: &[T], mut exps: Option<&mut [T]>) -> RowSums {
    // The last vector overlaps the one before it, so that no lane is ever padding.
    let last_at = row.len() - V::LANES;
    let last = v.load(&row[last_at..]);
    let mut maxima = last;
    for values in row.chunks_exact(V::LANES) {
        maxima = v.max_or_second(v.load(values), maxima);
    }
    let mut lanes = [T::ZERO; MAX_LANES];
    v.store(&mut lanes, maxima);
    let mut max = lanes[0];
    for &lane in &lanes[..V::LANES] {
        max = if lane > max { lane } else { max };
    }

    let mut sums = RowSums {
        max: max.widened(),
        shifted: 0.0,
        exps: 0.0,
    };
    let (max, rest) = (v.splat(max), row.len() % V::LANES);
    for (run, values) in row[..row.len() - rest].chunks(RUN).enumerate() {
        let (mut shifted_sum, mut exp_sum) = (v.zero(), v.zero());
        for (i, values) in values.chunks_exact(V::LANES).enumerate() {
            let shifted = v.sub(v.load(values), max);
            let exp = exp_or_zero(v, shifted);
            if let Some(exps) = part(&mut exps, run * RUN + i * V::LANES, V::LANES) {
                v.store(exps, exp);
            }
            (shifted_sum, exp_sum) = (v.add(shifted_sum, shifted), v.add(exp_sum, exp));
        }
        sums.shifted += v.reduce_sum(shifted_sum).widened();
        sums.exps += v.reduce_sum(exp_sum).widened();
    }
    if rest > 0 {
        let shifted = v.sub(last, max);
        let exp = exp_or_zero(v, shifted);
        if let Some(exps) = part(&mut exps, last_at, V::LANES) {
            v.store(exps, exp);
        }
        for (sum, vector) in [(&mut sums.shifted, shifted), (&mut sums.exps, exp)] {
            v.store(&mut lanes, vector);
            for lane in &lanes[V::LANES - rest..V::LANES] {
                *sum += lane.widened();
            }
        }
    }
    sums
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::each_isa;

    fn settings(classes: usize, smoothing: f64) -> CrossEntropy {
        CrossEntropy {
            classes,
            ignore_index: -100,
            smoothing,
            grad_scale: 0.5,
        }
    }

    fn run<T: Float>(settings: &CrossEntropy, logits: &[T], labels: &[i64]) -> (Vec<T>, Vec<T>) {
        let nan = T::narrowed(f64::NAN);
        let (mut losses, mut grads) = (vec![nan; labels.len()], vec![nan; logits.len()]);
        cross_entropy(settings, logits, labels, &mut losses, Some(&mut grads));
        (losses, grads)
    }

    fn matches_reference<T: Float>(rows: usize, classes: usize, smoothing: f64) {
        let settings = settings(classes, smoothing);
        let logit = |i| T::narrowed(4.0 * (i as f64 * 0.37).sin() - 9.0);
        let logits: Vec<T> = (0..rows * classes).map(logit).collect();
        let label = |i| {
            if i % 5 == 3 {
                -100
            } else {
                (i * 7 % classes) as i64
            }
        };
        let labels: Vec<i64> = (0..rows).map(label).collect();
        let (losses, grads) = run(&settings, &logits, &labels);

        let close = |got: T, expected: f64| {
            let tolerance = if T::IS_F32 { 1e-6 } else { 1e-13 } * (1.0 + expected.abs());
            let error = (got.widened() - expected).abs();
            assert!(error < tolerance, "{rows}x{classes}: {got} for {expected}");
        };
        for (i, row) in logits.chunks(classes).enumerate() {
            let counts = f64::from(labels[i] >= 0);
            let total: f64 = row.iter().map(|x| x.widened().exp()).sum();
            let mut loss = 0.0;
            for (class, x) in row.iter().enumerate() {
                let hit = f64::from(class as i64 == labels[i]);
                let target = (1.0 - smoothing) * hit + smoothing / classes as f64;
                let probability = x.widened().exp() / total;
                loss -= target * probability.ln();
                close(
                    grads[i * classes + class],
                    counts * 0.5 * (probability - target),
                );
            }
            close(losses[i], counts * loss);
            let alone = run(&settings, row, &labels[i..=i]);
            assert_eq!(
                (alone.0[0], &alone.1[..]),
                (losses[i], &grads[i * classes..][..classes])
            );
        }
        let mut without_grads = vec![T::ZERO; rows];
        cross_entropy(&settings, &logits, &labels, &mut without_grads, None);
        assert_eq!(without_grads, losses);
    }

    #[test]
    fn matches_the_definition() {
        each_isa(|| {
            for classes in [1, 2, 3, 10, 31, 32, 33, 48, 64, 65, 101, 2 * RUN + 5] {
                for (rows, smoothing) in [(0, 0.0), (1, 0.0), (7, 0.1), (33, 0.0), (70, 0.3)] {
                    matches_reference::<f32>(rows, classes, smoothing);
                    matches_reference::<f64>(rows, classes, smoothing);
                }
            }
        });
    }

    #[test]
    fn extreme_logits_count_in_any_column() {
        each_isa(|| {
            for classes in [3, 37, 71] {
                for column in 1..classes {
                    let with = |value: f32| {
                        let mut logits = vec![0.0; classes];
                        logits[column] = value;
                        let (losses, grads) = run(&settings(classes, 0.0), &logits, &[0]);
                        (losses[0], grads[column])
                    };
                    let without = (((classes - 1) as f64).ln() as f32, 0.0);
                    assert_eq!(with(f32::NEG_INFINITY), without);
                    // e⁻⁹⁰ would be subnormal.
                    assert_eq!(with(-90.0), without);
                    assert_eq!(with(1000.0), (1000.0, 0.5));
                    assert!(with(f32::NAN).0.is_nan() && with(f32::INFINITY).0.is_nan());
                }
            }
        });
    }
}
