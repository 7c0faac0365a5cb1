use tl_nn::prelude::*;

use crate::support::*;

fn epoch(loader: &DataLoader<1>, rng: &mut Rng) -> Result<Vec<Vec<i64>>> {
    loader.epoch(rng)?.map(|batch| batch?[0].to_vec()).collect()
}

#[test]
fn the_order_and_the_draws_are_pytorchs() -> Result<()> {
    let loader = DataLoader::new([&Tensor::arange(0, 10, 1, DType::I64)?], 4)?;
    let rng = &mut Rng::torch(7);
    for _ in 0..2 {
        assert_eq!(
            epoch(&loader, rng)?,
            [&[0, 1, 2, 3][..], &[4, 5, 6, 7], &[8, 9]]
        );
    }
    assert_eq!(rng.rand(), 0.8620929614176255);

    let (loader, rng) = (loader.shuffle(true), &mut Rng::torch(7));
    assert_eq!(
        epoch(&loader, rng)?,
        [&[3, 2, 7, 8][..], &[6, 1, 5, 9], &[0, 4]]
    );
    assert_eq!(
        epoch(&loader.drop_last(true), rng)?,
        [[1, 3, 5, 2], [8, 9, 6, 7]]
    );
    assert_eq!(rng.rand(), 0.9225293674529872);
    Ok(())
}

#[test]
fn rows_stay_together_and_each_comes_once() -> Result<()> {
    let numbers = Tensor::arange(0, 23, 1, DType::U8)?;
    let columns = numbers
        .to_dtype(DType::F16)?
        .expand([2, 23])?
        .transpose(0, 1)?;
    for batch_size in [1, 5, 23, usize::MAX] {
        let loader = DataLoader::new([&numbers, &columns], batch_size)?.shuffle(true);
        let (batches, mut seen) = (loader.epoch(&mut Rng::new(0))?, Vec::new());
        assert_eq!(batches.len(), 23usize.div_ceil(batch_size));
        let last = batches.clone().nth(loader.len() - 1).unwrap()?;
        for batch in batches {
            let [numbers, columns] = batch?;
            assert_eq!(values(&numbers), values(&columns.select(1, 1)?));
            seen.extend(values(&numbers));
        }
        assert!(seen.ends_with(&values(&last[0])) && !seen.is_sorted());
        seen.sort_by(f64::total_cmp);
        assert_eq!(seen, values(&numbers));
    }
    Ok(())
}

#[test]
fn odd_arguments() -> Result<()> {
    let (none, two) = (labels(&[]), labels(&[1, 2]));
    assert!(
        epoch(
            &DataLoader::new([&none], 3)?.shuffle(true),
            &mut Rng::new(0)
        )?
        .is_empty()
    );
    assert!(DataLoader::new([&two], 3)?.drop_last(true).is_empty());
    let error = DataLoader::new([&two, &none], 1).unwrap_err().to_string();
    assert!(error.contains("[[2], [0]]"), "{error}");
    assert!(DataLoader::new([&two], 0).is_err() && DataLoader::new([], 1).is_err());
    assert!(DataLoader::new([&two.sum_all()?], 1).is_err());
    Ok(())
}
