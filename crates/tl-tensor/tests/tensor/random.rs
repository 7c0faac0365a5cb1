//! Both streams. The expected values of `Rng::torch` are PyTorch 2.16's.

use tl_tensor::{DType, Result, Rng, Tensor};

use crate::support::*;

/// The sum of each element's bits times an odd weight, which changes if any one element does.
fn fingerprint(tensor: &Tensor) -> u64 {
    let bits: Vec<u64> = match tensor.dtype() {
        DType::F32 => tensor
            .to_vec::<f32>()
            .unwrap()
            .iter()
            .map(|x| x.to_bits().into())
            .collect(),
        DType::F64 => values(tensor).iter().map(|x| x.to_bits()).collect(),
        _ => values(tensor).iter().map(|&x| x as u64).collect(),
    };
    bits.iter()
        .zip((1..).step_by(2))
        .fold(0, |sum, (bits, weight)| {
            bits.wrapping_mul(weight).wrapping_add(sum)
        })
}

#[test]
fn torch_initialisation_is_bit_exact() -> Result<()> {
    #[rustfmt::skip]
    let cases: [(u64, DType, [u64; 8]); 4] = [
        (0, DType::F32, [0x3bf3d24e515e3, 0x2e953d76380cc, 0x23355673dd033266, 0x1cbbba3000e2,
            0xfacd08d1faf9f, 0x94a2c9c30adb, 0x152d026cba43, 0x623e242d4484]),
        (42, DType::F64, [0xdbd2eafa526547d2, 0x44e14fee3621efaf, 0xc20e20e7e17335d2, 0xf303aeee693bb40a,
            0x278bc8edbd4ba319, 0xbded0aee798fcd37, 0x441bd630228c75b5, 0x622c6579eda8]),
        ((1 << 32) + 5, DType::F32, [0x3bdcf1b6b901d, 0x2eb8ba462a3bf, 0x23cae8eb17a6be83, 0x1d83d2f565cc,
            0xf7832c66bcb7c, 0x8f8dafb6d7c3, 0x13ec524f8ef9, 0x626634a96b80]),
        (u64::MAX, DType::F64, [0x69339fb3a3b40a, 0x8f4b949ca5670c71, 0xbf8d95e6e0e68709, 0xc4d3875003269a6f,
            0xf3a3647d0313c4a6, 0x648261f7d7397550, 0x945044268c77cbaa, 0x623203e0c91e]),
    ];
    for (seed, dtype, expected) in cases {
        let rng = &mut Rng::torch(seed);
        let drawn = [
            Tensor::rand([1001], dtype, rng)?,
            Tensor::uniform([777], -0.3, 1.7, dtype, rng)?,
            // `Linear(784, 128)`, then `Conv2d(6, 16, (5, 3), bias=False)`.
            Tensor::kaiming_uniform([128, 784], 5f64.sqrt(), dtype, rng)?,
            Tensor::uniform([128], -1.0 / 28.0, 1.0 / 28.0, dtype, rng)?,
            Tensor::kaiming_uniform([16, 6, 5, 3], 5f64.sqrt(), dtype, rng)?,
            Tensor::kaiming_uniform([9, 31], 0.0, dtype, rng)?,
            Tensor::xavier_uniform([7, 5, 3], 5.0 / 3.0, dtype, rng)?,
            Tensor::randperm(60_000, rng)?,
        ];
        assert_eq!(drawn.each_ref().map(fingerprint), expected, "seed {seed}");
    }
    Ok(())
}

#[test]
fn small_torch_draws_use_as_many_words_as_pytorch() -> Result<()> {
    let rng = &mut Rng::torch(0);
    assert_eq!(
        Tensor::rand([3], DType::F32, rng)?.to_vec::<f32>()?,
        [0.4962566, 0.7682218, 0.08847743]
    );
    assert_eq!(Tensor::randperm(0, rng)?.numel(), 0);
    assert_eq!(Tensor::randperm(1, rng)?.item::<i64>()?, 0);
    assert_eq!(
        Tensor::randperm(8, rng)?.to_vec::<i64>()?,
        [0, 2, 5, 1, 7, 6, 4, 3]
    );
    assert_eq!(rng.rand(), 0.7911478921803037);
    let bounds = [1, 10, (1 << 28) - 1, 1 << 28, u32::MAX as usize];
    assert_eq!(
        bounds.map(|high| rng.randint(high).unwrap()),
        [0, 9, 72_039_508, 112_368_216, 2_817_918_662]
    );
    Ok(())
}

#[test]
fn rounding_never_reaches_the_upper_bound() -> Result<()> {
    let high = 1.0 + 0.5f64.powi(22);
    let x = Tensor::uniform([1000], 1.0, high, DType::F32, &mut Rng::torch(0))?;
    assert!(values(&x).iter().all(|&x| x < high));
    assert_eq!(fingerprint(&x), 0x3c8eee00797cb);
    Ok(())
}

#[test]
#[ignore = "takes 2 GB of memory"]
fn a_huge_torch_permutation_uses_the_other_shuffle() -> Result<()> {
    for (n, start) in [
        (214_748_363, [209_652_414, 184_016_258]),
        (214_748_364, [180_140_102, 136_514_640]),
    ] {
        assert_eq!(
            Tensor::randperm(n, &mut Rng::torch(0))?.as_slice::<i64>()?[..2],
            start
        );
    }
    Ok(())
}

#[test]
fn a_clone_continues_the_stream() {
    for mut rng in [Rng::new(1), Rng::torch(1)] {
        let first = rng.rand();
        let second = rng.clone().rand();
        assert!(second == rng.rand() && second != first);
    }
    assert_ne!(Rng::new(1).rand(), Rng::new(1 << 32 | 1).rand());
}

#[test]
fn the_pcg_stream_is_uniform() -> Result<()> {
    let rng = &mut Rng::new(0);
    for dtype in REALS {
        let mut counts = [0.0; 10];
        values(&Tensor::uniform([100_000], -5.0, 5.0, dtype, rng)?)
            .iter()
            .for_each(|x| counts[(x + 5.0) as usize] += 1.0);
        assert_close(&counts, &[10_000.0; 10], 0.04);
    }
    let mut counts = std::collections::BTreeMap::new();
    (0..6000).for_each(|_| *counts.entry(random_order(3, rng)).or_insert(0.0) += 1.0);
    assert_close(
        &counts.into_values().collect::<Vec<_>>(),
        &[1000.0; 6],
        0.12,
    );
    Ok(())
}

/// Users' seeded runs depend on it, whatever version of `rand_pcg` they build with.
#[test]
fn the_pcg_stream_never_changes() -> Result<()> {
    let rng = &mut Rng::new(0);
    let drawn = (
        rng.rand(),
        Tensor::rand([], DType::F32, rng)?.item::<f32>()?,
        random_order(6, rng),
    );
    insta::assert_snapshot!(format!("{drawn:?}"));
    Ok(())
}
