//! Normals, integers, categories, orthogonal weights and masks, and a generator's saved state.
//!
//! The expected values of `Rng::torch` are PyTorch 2.16's. The `rand` that ends each case shows that
//! the stream stands where PyTorch's does.

use tl_tensor::internal::dropout_mask;
use tl_tensor::{DType, ErrorKind, Result, Rng, Tensor};

use crate::support::*;

const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let len = values.len() as f64;
    values.sum::<f64>() / len
}

#[test]
fn torch_normals_follow_the_rules_for_each_length() -> Result<()> {
    #[rustfmt::skip]
    let cases = [
        ([1.5308386087417603, 2.0381174087524414, 1.8106586933135986, 2.1895041465759277, 0.44895851612091064, 1.729607105255127], 3e-7, 0.15422821645916174),
        ([1.5308386291186742, 1.0656961569569878, 1.8106586643427107, 1.8033497848975926, 1.4267503096617176, 1.8288640554441717], 1e-15, 0.9762924434832622),
        ([1.53125, 2.0390625, 1.810546875, 2.189453125, 1.1181640625, 1.083984375], 0.0, 0.2552584122247443),
        ([1.53125, 2.03125, 1.8125, 2.1875, 1.1171875, 1.0859375], 0.0, 0.2552584122247443),
    ];
    for (dtype, (expected, tolerance, next)) in FLOATS.into_iter().zip(cases) {
        let (rng, mut lasts) = (&mut Rng::torch(1), Vec::new());
        for len in [3, 16, 1, 0, 15, 37, 1000] {
            lasts.extend(values(&Tensor::normal([len], 1.5, 0.5, dtype, rng)?).pop());
        }
        assert_close(&lasts, &expected, tolerance);
        assert_eq!(rng.rand(), next, "{dtype}");
    }
    Ok(())
}

#[test]
fn half_uniforms_are_pytorchs_and_stay_below_the_bound() -> Result<()> {
    for (dtype, sum) in [
        (DType::F16, 3436.7774802446365),
        (DType::BF16, 3432.5900406837463),
    ] {
        let drawn = Tensor::uniform([5000], -0.3, 1.7, dtype, &mut Rng::torch(1))?;
        assert_eq!(values(&drawn).iter().sum::<f64>(), sum);
        let rng = &mut Rng::new(0);
        let units = Tensor::zeros([50_000], dtype)?.rand_like(rng)?;
        assert!(values(&units).iter().all(|x| (0.0..1.0).contains(x)));
        assert_eq!(units.randn_like(rng)?.dtype(), dtype);
        assert_eq!(
            Tensor::xavier_uniform([2, 3], 1.0, dtype, rng)?.dtype(),
            dtype
        );
    }
    Ok(())
}

#[test]
fn torch_integers_are_pytorchs() -> Result<()> {
    let rng = &mut Rng::torch(2);
    for (low, high, expected) in [
        (-3, 4, [-1, 0]),
        (0, (1 << 28) - 1, [111352301, 242841174]),
        (0, 1 << 28, [43940139, 202933323]),
        (
            i64::MIN,
            i64::MAX,
            [-1468954783236838137, -3129770147132702287],
        ),
    ] {
        assert_eq!(
            Tensor::randint([2], low, high, DType::I64, rng)?.to_vec::<i64>()?,
            expected
        );
    }
    assert_eq!(rng.rand(), 0.12040696089872804);
    Ok(())
}

#[test]
fn torch_categories_are_pytorchs() -> Result<()> {
    let rng = &mut Rng::torch(3);
    let weights = tensor(&[1.0, 0.0, 3.0, 2.0, 0.5, 0.1, 0.2, 0.3, 0.4, 0.0], &[2, 5])
        .to_dtype(DType::F32)?;
    let cases: [(bool, &[i64]); 4] = [
        (true, &[0, 1]),
        (false, &[2, 1]),
        (false, &[2, 3, 0, 4, 0, 3, 2, 1]),
        (true, &[3, 0, 0, 0, 0, 3, 1, 2, 2, 3, 2, 2]),
    ];
    for (replacement, expected) in cases {
        let drawn = weights.multinomial(expected.len() / 2, replacement, rng)?;
        assert_eq!(drawn.shape(), [2, expected.len() / 2]);
        assert_eq!(drawn.to_vec::<i64>()?, expected);
    }
    let drawn = weights
        .narrow(0, 0, 1)?
        .squeeze(0)?
        .multinomial(3, false, rng)?;
    assert_eq!(
        (drawn.shape(), drawn.as_slice::<i64>()?),
        (&[3][..], &[2, 3, 0][..])
    );
    assert_eq!(rng.rand(), 0.5831388527048856);
    Ok(())
}

#[test]
fn torch_orthogonal_weights_are_pytorchs() -> Result<()> {
    #[rustfmt::skip]
    let cases: [(&[usize], &[f64]); 3] = [
        (&[2, 3], &[-1.1609310599317806, 0.1681329736806865, 1.6198673949576743, 0.642005772963824, 1.8754636177030433, 0.2654520788265505]),
        (&[3, 1, 2], &[-1.5139226200035671, 1.2201522916257899, 0.9084637449149086, 0.46733971361566573, 0.9395381444181584, 1.5142067155173902]),
        (&[2, 2], &[-0.18553845712341976, 1.9913752737563706, -1.9913752737563706, -0.18553845712342043]),
    ];
    let rng = &mut Rng::torch(4);
    for (shape, expected) in cases {
        let weight = Tensor::orthogonal(shape, 2.0, DType::F64, rng)?;
        assert_eq!(weight.shape(), shape);
        assert_close(&values(&weight), expected, 1e-14);
    }
    assert_eq!(Tensor::orthogonal([0, 3], 1.0, DType::F16, rng)?.numel(), 0);
    assert_eq!(rng.rand(), 0.4035218298556057);
    Ok(())
}

#[test]
fn torch_masks_are_pytorchs() -> Result<()> {
    let rng = &mut Rng::torch(5);
    let half = [0.0, 2.0, 2.0, 2.0, 2.0, 0.0, 0.0, 0.0];
    for (keep, expected) in [(1.0, [1.0; 8]), (0.0, [0.0; 8]), (0.5, half)] {
        assert_eq!(
            values(&dropout_mask(&[8], keep, 1.0 / keep, DType::F32, rng)?),
            expected
        );
    }
    assert_eq!(rng.rand(), 0.847415919695345);
    Ok(())
}

#[test]
fn orthogonal_rows_are_orthogonal() -> Result<()> {
    for (dtype, tolerance) in FLOATS.into_iter().zip([1e-6, 1e-14, 2e-3, 2e-2]) {
        let weight = values(&Tensor::orthogonal([53, 53], 1.0, dtype, &mut Rng::new(0))?);
        for (i, a) in weight.chunks(53).enumerate() {
            for (j, b) in weight.chunks(53).enumerate() {
                let product: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
                assert_close(&[product], &[f64::from(i == j)], tolerance);
            }
        }
    }
    Ok(())
}

#[test]
fn pcg_draws_have_their_distributions() -> Result<()> {
    let rng = &mut Rng::new(0);
    for dtype in REALS {
        let x = values(&Tensor::randn([200_001], dtype, rng)?);
        let moments = [1, 2, 3, 4].map(|power| mean(x.iter().map(|x| x.powi(power))));
        assert_close(&moments, &[0.0, 1.0, 0.0, 3.0], 0.025);
        // Neighbours come from one pair.
        let joint = [1, 2].map(|power| mean(x.windows(2).map(|x| (x[0] * x[1]).powi(power))));
        assert_close(&joint, &[0.0, 1.0], 0.025);
        let mask = values(&dropout_mask(&[100_001], 0.8, 1.25, dtype, rng)?);
        assert!(mask.iter().all(|&x| x == 0.0 || x == 1.25));
        assert_close(&[mean(mask.into_iter())], &[1.0], 0.01);
    }
    for dtype in DTYPES {
        let coins = values(&Tensor::randint([10_000], 0, 2, dtype, rng)?);
        assert!(coins.iter().all(|&x| x == 0.0 || x == 1.0));
        assert_close(&[mean(coins.into_iter())], &[0.5], 0.02);
    }
    Ok(())
}

#[test]
fn categories_come_by_weight_at_any_scale() -> Result<()> {
    for mut rng in [Rng::new(0), Rng::torch(0)] {
        for scale in [1.0, 5e307, 1e-320] {
            let weights = tensor(&[0.0, scale, 0.0, 3.0 * scale, 0.0], &[5]).expand([4000, 5])?;
            for (count, replacement) in [(1, true), (2, true), (2, false)] {
                let drawn = values(&weights.multinomial(count, replacement, &mut rng)?);
                assert!(drawn.iter().all(|&x| x == 1.0 || x == 3.0));
                assert!(replacement || drawn.chunks(2).all(|row| row[0] != row[1]));
                assert_close(&[mean(drawn.into_iter().step_by(count))], &[2.5], 0.025);
            }
        }
        let apart = tensor(&[0.0, 1e-300, 1e300], &[3]);
        assert_eq!(values(&apart.multinomial(2, false, &mut rng)?), [2.0, 1.0]);
        assert_eq!(
            counting(&[0, 2]).multinomial(3, true, &mut rng)?.shape(),
            [0, 3]
        );
    }
    Ok(())
}

/// Users' seeded runs depend on them.
#[test]
fn the_pcg_draws_never_change() -> Result<()> {
    let rng = &mut Rng::new(0);
    let drawn = [
        Tensor::randn([3], DType::F32, rng)?,
        Tensor::randn([3], DType::F64, rng)?,
        Tensor::randint([3], -50, 50, DType::I32, rng)?,
        dropout_mask(&[7], 0.5, 2.0, DType::F32, rng)?,
        counting(&[9]).multinomial(1, false, rng)?,
        counting(&[9]).multinomial(3, false, rng)?,
        Tensor::orthogonal([1, 2], 1.0, DType::F64, rng)?,
    ];
    insta::assert_snapshot!(drawn.map(|x| format!("{:?}", values(&x))).join("\n"));
    Ok(())
}

#[test]
fn a_state_continues_the_stream() -> Result<()> {
    for mut rng in [Rng::new(1), Rng::torch(1)] {
        // Odd lengths leave a spare normal, and long ones cross the twister's refills.
        for len in [0, 1, 700, 3, 2] {
            let mut resumed = Rng::from_state(&rng.state()?)?;
            let [a, b] = [&mut rng, &mut resumed].map(|rng| Tensor::randn([len], DType::F64, rng));
            assert_eq!(values(&a?), values(&b?));
            assert_eq!(values(&rng.state()?), values(&resumed.state()?));
        }
        let bytes = rng.state()?.to_vec::<u8>()?;
        for at in 0..bytes.len() {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1 << (at % 8);
            for bytes in [&damaged, &bytes[..at]] {
                let state = Tensor::from_slice(bytes, [bytes.len()])?;
                assert_eq!(kind(Rng::from_state(&state)), ErrorKind::Format);
            }
        }
    }
    Ok(())
}

#[test]
fn bad_arguments_are_refused_before_any_draw() -> Result<()> {
    let rng = &mut Rng::new(0);
    let edited = |at: usize| {
        let mut state = Rng::new(0).state()?;
        state.as_mut_slice::<u8>()?[at] += 1;
        Rng::from_state(&state)
    };
    let errors = [
        Tensor::randn([1], DType::I64, rng).err(),
        Tensor::normal([1], 0.0, -1.0, DType::F32, rng).err(),
        Tensor::normal([1], f64::NAN, 1.0, DType::F32, rng).err(),
        Tensor::uniform([1], 0.0, 1e5, DType::F16, rng).err(),
        Tensor::randint([1], 3, 3, DType::I64, rng).err(),
        Tensor::randint([1], 0, 257, DType::U8, rng).err(),
        Tensor::randint([1], 0, 1000, DType::BF16, rng).err(),
        Tensor::orthogonal([3], 1.0, DType::F32, rng).err(),
        Tensor::orthogonal([3, 3], f64::NAN, DType::F32, rng).err(),
        dropout_mask(&[1], 1.5, 1.0, DType::F32, rng).err(),
        counting(&[]).multinomial(1, true, rng).err(),
        counting(&[2, 0]).multinomial(1, true, rng).err(),
        counting(&[2])
            .to_dtype(DType::I64)?
            .multinomial(1, true, rng)
            .err(),
        counting(&[2]).multinomial(0, true, rng).err(),
        counting(&[3]).multinomial(3, false, rng).err(),
        tensor(&[1.0, -1.0], &[2]).multinomial(1, true, rng).err(),
        tensor(&[1.0, f64::NAN], &[2, 1])
            .multinomial(1, true, rng)
            .err(),
        tensor(&[f64::INFINITY], &[1])
            .multinomial(1, true, rng)
            .err(),
        tensor(&[1.0, 0.0], &[2, 1]).multinomial(1, true, rng).err(),
        Rng::from_state(&counting(&[27])).err(),
        edited(0).err(),
        edited(5).err(),
        edited(9).err(),
    ];
    assert_eq!(rng.rand(), Rng::new(0).rand());
    insta::assert_snapshot!(
        errors
            .map(|error| format!("{:?}", error.unwrap()))
            .join("\n")
    );
    Ok(())
}
