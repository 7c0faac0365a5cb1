//! Values of element-wise ops, reductions and casts.

use tl_simd::internal::each_isa;
use tl_tensor::internal::in_order;
use tl_tensor::{DType, ErrorKind, Result, Rng, Tensor, bf16, f16, set_num_threads};

use crate::support::*;

/// `x` summed over the dimensions along which `shape` broadcasts to it.
fn sum_to_shape(x: Tensor, shape: &[usize]) -> Result<Tensor> {
    let part = Tensor::zeros(shape, x.dtype())?.requires_grad()?;
    let grads = part.expand(x.shape())?.backward_with(&x)?;
    Ok(grads.get(&part).expect("a gradient").clone())
}

/// Runs `check` on many shapes, in both float types and at every vector width.
fn sweep(check: impl Fn(&[usize], DType, &mut Rng) -> Result<()>) {
    let mut rng = Rng::new(0);
    each_isa(|| {
        for dtype in REALS {
            (0..150).for_each(|_| check(&random_shape(&mut rng), dtype, &mut rng).unwrap());
        }
    });
}

fn tolerance(dtype: DType) -> f64 {
    if dtype == DType::F32 { 1e-6 } else { 1e-14 }
}

#[test]
fn arithmetic_matches_a_plain_loop_on_any_views() {
    macro_rules! check {
        ($op:tt) => {
            sweep(|shape, dtype, rng| {
                let mut shapes = [shape.to_vec(), random_part(shape, rng)];
                shapes.rotate_left(rng.randint(2)?);
                let [a, b] = shapes.map(|shape| random_view(&shape, dtype, rng));
                let before = [values(&a), values(&b)];
                let expected: Vec<f64> = read(&a, shape).iter().zip(read(&b, shape)).map(|(a, b)| a $op b).collect();
                // Products with 1 are unique, so their storage can be reused. Clones' can't.
                for result in [&a $op &b, a.clone() $op b.clone(), (&a * 1) $op &b, &a $op (&b * 1)] {
                    assert_eq!((result.shape(), result.dtype()), (shape, dtype));
                    assert_close(&read(&result, shape), &expected, tolerance(dtype));
                }
                assert_eq!([values(&a), values(&b)], before);
                Ok(())
            })
        };
    }
    check!(+);
    check!(-);
    check!(*);
    check!(/);
}

#[test]
fn functions_of_one_element_match_a_plain_loop_on_any_view() {
    sweep(|shape, dtype, rng| {
        let x = random_view(shape, dtype, rng);
        let check = |result: Tensor, f: fn(f64) -> f64| {
            let expected: Vec<f64> = read(&x, shape).into_iter().map(f).collect();
            assert_close(&read(&result, shape), &expected, tolerance(dtype));
        };
        check(-&x, |x| -x);
        check(-(&x + 1), |x| -(x + 1.0));
        check(x.relu()?, |x| x.max(0.0));
        check(x.tanh()?, f64::tanh);
        check(3.0 - &x, |x| 3.0 - x);
        check((1.0 / &x).relu()?, |x| x.recip().max(0.0));
        check(&x / 4.0f32, |x| x / 4.0);
        Ok(())
    });
}

#[test]
fn sums_match_a_plain_loop_on_any_view() -> Result<()> {
    let check = |shape: &[usize], part: &[usize], dtype, rng: &mut Rng| {
        let x = random_view(shape, dtype, rng);
        let mut expected = vec![0.0; part.iter().product()];
        for (target, value) in offsets(&counting(part), shape)
            .into_iter()
            .zip(read(&x, shape))
        {
            expected[target] += value;
        }
        let tolerance = tolerance(dtype) * 30.0 * (x.numel() as f64).sqrt();
        assert_close(&values(&x.sum_all()?), &[expected.iter().sum()], tolerance);
        let sum = sum_to_shape(x, part)?;
        assert_eq!(sum.shape(), part);
        assert_close(&read(&sum, part), &expected, tolerance);
        Ok(())
    };
    sweep(|shape, dtype, rng| check(shape, &random_part(shape, rng), dtype, rng));
    // Long enough to be summed in blocks.
    let mut rng = Rng::new(1);
    for part in [[1, 1, 1], [3, 1, 1], [1, 1, 5], [3, 1, 5], [1, 17_001, 1]] {
        (0..4).try_for_each(|_| check(&[3, 17_001, 5], &part, DType::F64, &mut rng))?;
    }
    Ok(())
}

#[test]
fn argmax_matches_a_plain_loop_on_any_view() {
    sweep(|shape, dtype, rng| {
        let x = random_view(shape, dtype, rng);
        let all = read(&x, shape);
        for dim in (0..shape.len()).filter(|&dim| shape[dim] > 0) {
            let step: usize = shape[dim + 1..].iter().product();
            let starts = (0..all.len()).filter(|flat| (flat / step).is_multiple_of(shape[dim]));
            let best = |start: usize| {
                (0..shape[dim]).fold(0, |best, i| {
                    if all[start + i * step] > all[start + best * step] {
                        i
                    } else {
                        best
                    }
                })
            };
            let indices = x.argmax(dim)?;
            assert_eq!(indices.shape(), [&shape[..dim], &shape[dim + 1..]].concat());
            assert_eq!(
                indices.to_vec::<i64>()?,
                starts.map(|start| best(start) as i64).collect::<Vec<_>>()
            );
        }
        Ok(())
    });
}

#[test]
fn argmax_prefers_the_first_nan_and_then_the_first_maximum() -> Result<()> {
    let argmax = |row: &[f64]| tensor(row, &[row.len()]).argmax(-1)?.item::<i64>();
    assert_eq!(argmax(&[1.0, 3.0, 3.0])?, 1);
    assert_eq!(argmax(&[9.0, f64::NAN, f64::INFINITY, f64::NAN])?, 1);
    assert_eq!(argmax(&[f64::NEG_INFINITY; 70])?, 0);
    for position in [0, 40, 99] {
        let mut row = [0.0; 100];
        row[position] = f64::NAN;
        assert_eq!(argmax(&row)?, position as i64);
    }
    assert_eq!(tensor(&[5.0], &[]).argmax(0)?.item::<i64>()?, 0);
    for dtype in DTYPES {
        assert_eq!(
            tensor(&[0.0, 1.0, 1.0], &[3])
                .to_dtype(dtype)?
                .argmax(0)?
                .item::<i64>()?,
            1
        );
    }
    Ok(())
}

#[test]
fn relu_keeps_nan_and_passes_its_gradient() -> Result<()> {
    for dtype in REALS {
        let x = tensor(&[f64::NAN, -1.0, 0.0, 2.0], &[4])
            .to_dtype(dtype)?
            .requires_grad()?;
        let y = x.relu()?;
        assert!(values(&y)[0].is_nan());
        assert_eq!(values(&y)[1..], [0.0, 0.0, 2.0]);
        assert_eq!(
            values(y.sum_all()?.backward()?.get(&x).unwrap()),
            [1.0, 0.0, 0.0, 1.0]
        );
    }
    Ok(())
}

#[test]
fn empty_reductions() -> Result<()> {
    let empty = Tensor::zeros([2, 0], DType::F32)?;
    assert_eq!(empty.sum_all()?.item::<f32>()?, 0.0);
    assert!(empty.mean_all()?.item::<f32>()?.is_nan());
    assert_eq!(kind(empty.argmax(1)), ErrorKind::Shape);
    assert_eq!(empty.argmax(0)?.shape(), [0]);
    Ok(())
}

#[test]
fn long_f32_sums_do_not_stall() -> Result<()> {
    let ones = Tensor::ones([20_000_000], DType::F32)?;
    assert_eq!(ones.sum_all()?.item::<f32>()?, 2e7);
    assert_eq!(ones.mean_all()?.item::<f32>()?, 1.0);
    // The same down columns: 2²⁴ absorbs ones that are added singly.
    let mut rows = Tensor::ones([100_000, 2], DType::F32)?;
    rows.as_mut_slice::<f32>()?[0] = 16_777_216.0;
    assert_close(
        &values(&sum_to_shape(rows, &[2])?),
        &[16_877_215.0, 100_000.0],
        1e-4,
    );
    Ok(())
}

#[test]
fn results_keep_a_channels_last_layout_and_reuse_unique_storage() -> Result<()> {
    let x = in_order(&counting(&[2, 3, 4, 5]), &[0, 2, 3, 1])?;
    for result in [
        x.relu()?,
        &x + &x,
        counting(&[3, 1, 1]) * &x,
        x.to_dtype(DType::F32)?,
    ] {
        assert_eq!(result.strides(), x.strides());
    }
    let y = counting(&[5]);
    let address = y.as_slice::<f64>()?.as_ptr();
    assert_eq!((1.0 - -(y * 2.0)).as_slice::<f64>()?.as_ptr(), address);
    Ok(())
}

#[test]
fn bits_do_not_depend_on_the_number_of_threads() -> Result<()> {
    let run = |threads| -> Result<Vec<Vec<f64>>> {
        tl_par::internal::assume_cores(threads);
        set_num_threads(threads);
        let (mut rng, mut results) = (Rng::new(2), Vec::new());
        for dtype in REALS {
            let shape = [37, 131, 53];
            let [a, b] = [(); 2].map(|()| random_view(&shape, dtype, &mut rng));
            assert_eq!(values(&a.contiguous()?), read(&a, &shape));
            let sums = [&[53][..], &[131, 1], &[131, 53], &[37, 131, 1], &[]]
                .map(|part| sum_to_shape(a.clone(), part).unwrap());
            let others = [&a / &b, a.tanh()?, a.argmax(1)?, a.to_dtype(DType::BF16)?];
            results.extend(sums.iter().chain(&others).map(values));
        }
        Ok(results)
    };
    let single = run(1)?;
    for threads in [7, 2] {
        assert!(run(threads)? == single, "{threads} threads differ from one");
    }
    Ok(())
}

#[test]
fn every_dtype_converts_to_every_other() -> Result<()> {
    let x = tensor(&[0.0, 1.0, 2.0, 100.0, 0.0, 255.0], &[2, 3]).transpose(0, 1)?;
    for (from, to) in DTYPES
        .into_iter()
        .flat_map(|from| DTYPES.map(|to| (from, to)))
    {
        let converted = x.to_dtype(from)?.to_dtype(to)?;
        let top = if from == DType::Bool || to == DType::Bool {
            1.0
        } else {
            255.0
        };
        assert_eq!(converted.dtype(), to);
        assert_eq!(
            values(&converted),
            [0.0, 100.0, 1.0, 0.0, 2.0, 255.0].map(|x: f64| x.min(top)),
            "{from} to {to}"
        );
    }
    Ok(())
}

#[test]
fn casts_round_as_pytorch_does() -> Result<()> {
    // The first two lie just above a tie, which rounding through f32 would land on.
    let nudge = 1.0 + 0.5f64.powi(40);
    let x = tensor(
        &[
            nudge + 0.5f64.powi(11),
            nudge + 0.5f64.powi(8),
            -1.5,
            2.9,
            70_000.0,
        ],
        &[5],
    );
    assert_eq!(
        x.to_dtype(DType::F16)?.to_vec::<f16>()?,
        [1.0009765625, 1.00390625, -1.5, 2.900390625, f64::INFINITY].map(f16::from_f64)
    );
    assert_eq!(
        x.to_dtype(DType::BF16)?.to_vec::<bf16>()?,
        [1.0, 1.0078125, -1.5, 2.90625, 70_144.0].map(bf16::from_f64)
    );
    assert_eq!(
        x.to_dtype(DType::I32)?.to_vec::<i32>()?,
        [1, 1, -1, 2, 70_000]
    );
    let wide = Tensor::from_slice(&[-1i64, 256, (1 << 32) + 7], [3])?;
    assert_eq!(wide.to_dtype(DType::U8)?.to_vec::<u8>()?, [255, 0, 7]);
    assert_eq!(
        tensor(&[f64::NAN, -0.0, 0.5], &[3])
            .to_dtype(DType::Bool)?
            .to_vec::<bool>()?,
        [true, false, true]
    );
    Ok(())
}

#[test]
fn no_op_promotes_a_dtype() -> Result<()> {
    let float = Tensor::ones([2], DType::F32)?;
    for dtype in DTYPES.into_iter().filter(|&dtype| dtype != DType::F32) {
        let x = Tensor::ones([2], dtype)?;
        assert_eq!(kind(float.try_mul(&x)), ErrorKind::DType);
        if !dtype.is_floating_point() {
            for result in [
                x.try_div(&x),
                x.try_add(0.5),
                x.pow(2),
                x.relu(),
                x.mean_all(),
            ] {
                assert_eq!(kind(result), ErrorKind::DType);
            }
        }
    }
    Ok(())
}

#[test]
fn cat_of_many_rows_puts_each_part_in_its_place() -> Result<()> {
    let rng = &mut Rng::new(0);
    for order in [[0, 1, 2], [2, 0, 1], [1, 0, 2]] {
        for dtype in REALS {
            let part =
                |len, rng: &mut Rng| in_order(&Tensor::randn([301, len, 17], dtype, rng)?, &order);
            let parts = [part(9, rng)?, part(20, rng)?, part(8, rng)?];
            let (joined, mut start) = (Tensor::cat(&parts, 1)?, 0);
            for part in &parts {
                assert_eq!(
                    values(&joined.narrow(1, start, part.shape()[1])?),
                    values(part)
                );
                start += part.shape()[1];
            }
        }
    }
    Ok(())
}

#[test]
fn a_value_for_each_row_reaches_rows_of_any_length() {
    each_isa(|| {
        let rng = &mut Rng::new(0);
        for (cols, dtype) in (1..70).zip(REALS.into_iter().cycle()) {
            let [x, factors] = [cols, 1].map(|cols| Tensor::randn([5, cols], dtype, rng).unwrap());
            let expected = values(&(&x - factors.expand([5, cols]).unwrap().contiguous().unwrap()));
            assert_eq!(values(&(&x - &factors)), expected);
            // In place.
            assert_eq!(values(&(x - &factors)), expected);
        }
    });
}

#[test]
fn batches_of_thin_products_match_sums() {
    each_isa(|| {
        let rng = &mut Rng::new(0);
        for ([rows, depth, cols], dtype) in
            [[1, 110, 9], [1, 300, 7], [2, 73, 5], [20, 5, 9], [5, 4, 34]]
                .into_iter()
                .zip(REALS.into_iter().cycle())
        {
            let [lhs, rhs] = [[3, 2, rows, depth], [3, 2, depth, cols]]
                .map(|shape| Tensor::randn(shape, dtype, rng).unwrap());
            let expected = (lhs.unsqueeze(-1).unwrap() * rhs.unsqueeze(-3).unwrap())
                .sum(-2)
                .unwrap();
            assert_close(
                &values(&lhs.matmul(&rhs).unwrap()),
                &values(&expected),
                1e-4,
            );
        }
    });
}
