//! Creation, copy on write and pools.

use std::sync::Arc;

use tl_tensor::{DType, ErrorKind, Pool, Result, Tensor};

use crate::support::*;

#[test]
fn a_handle_is_small_and_crosses_threads() {
    fn size_of_shared<T: Send + Sync>() -> usize {
        size_of::<T>()
    }
    assert!(size_of_shared::<Tensor>() <= 136);
    assert_eq!(size_of_shared::<tl_tensor::Error>(), size_of::<usize>());
}

#[test]
fn constants_in_every_dtype_overwrite_stale_memory() -> Result<()> {
    Pool::new().scope(|| {
        for dtype in DTYPES {
            drop(Tensor::full([5], -1, DType::I64)?);
            assert_eq!(values(&Tensor::zeros([5], dtype)?), [0.0; 5]);
            assert_eq!(values(&Tensor::ones([5], dtype)?), [1.0; 5]);
            assert_eq!(
                values(&Tensor::full([], 7, dtype)?),
                [if dtype == DType::Bool { 1.0 } else { 7.0 }]
            );
        }
        assert_eq!(
            Tensor::full([], i64::MAX, DType::I64)?.item::<i64>()?,
            i64::MAX
        );
        Ok(())
    })
}

#[test]
fn a_write_never_shows_through_another_tensor() -> Result<()> {
    let original = counting(&[2, 2]);
    let (mut clone, mut transposed) = (original.clone(), original.transpose(0, 1)?);
    clone.fill(9)?;
    transposed.as_mut_slice::<f64>()?[1] = 7.0;
    assert_eq!(values(&original), [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(values(&clone), [9.0; 4]);
    assert_eq!(values(&transposed), [0.0, 7.0, 1.0, 3.0]);

    // Nor through another position of the same one.
    let mut repeated = counting(&[1]).expand([3])?;
    repeated.as_mut_slice::<f64>()?[0] = 5.0;
    assert_eq!(values(&repeated), [5.0, 0.0, 0.0]);

    let mut tail = counting(&[4]).narrow(0, 2, 2)?;
    assert_eq!(tail.as_mut_slice::<f64>()?, [2.0, 3.0]);
    Ok(())
}

#[test]
fn a_vec_is_read_and_written_where_it_lies() -> Result<()> {
    let elements = vec![1i32, 2, 3];
    let address = elements.as_ptr();
    let mut x = Tensor::from_vec(elements, [3])?;
    x.fill(4)?;
    assert_eq!(x.as_mut_slice::<i32>()?.as_ptr(), address);
    assert_eq!(x.as_slice::<i32>()?, [4, 4, 4]);

    let mut flags = Tensor::from_vec(vec![true, false], [2])?;
    flags.as_mut_slice()?[1] = true;
    assert_eq!(flags.to_vec::<bool>()?, [true, true]);
    assert!(
        Tensor::from_vec(Vec::<f64>::new(), [0, 2])?
            .relu()?
            .as_slice::<f64>()?
            .is_empty()
    );
    Ok(())
}

#[test]
fn an_owner_is_only_read_and_is_dropped_with_the_last_view() -> Result<()> {
    let owner: Arc<[f32]> = Arc::new([1.0, 2.0]);
    let mut x = Tensor::from_owner(owner.clone(), [2])?.unsqueeze(0)?;
    assert_eq!(x.as_slice::<f32>()?.as_ptr(), owner.as_ptr());
    assert_eq!(Arc::strong_count(&owner), 2);
    x.as_mut_slice::<f32>()?[0] = 5.0;
    assert_eq!((values(&x), &*owner), (vec![5.0, 2.0], &[1.0, 2.0][..]));
    assert_eq!(Arc::strong_count(&owner), 1);
    Ok(())
}

#[test]
fn sizes_past_the_limit_or_the_address_space_are_errors() -> Result<()> {
    let refused = Pool::with_limit(8 << 20).scope(|| Tensor::zeros([1 << 30], DType::F32));
    assert_eq!(kind(refused), ErrorKind::OutOfMemory);
    let huge = usize::MAX / 4;
    for shape in [&[huge][..], &[huge, huge], &[0, huge, huge], &[usize::MAX]] {
        assert_eq!(
            kind(Tensor::ones(shape, DType::F64)),
            ErrorKind::OutOfMemory
        );
    }
    let column = counting(&[1, 1]).expand([huge, 1])?;
    assert_eq!(kind(column.to_vec::<f64>()), ErrorKind::OutOfMemory);
    assert_eq!(
        kind(column.try_add(column.transpose(0, 1)?)),
        ErrorKind::OutOfMemory
    );
    assert_eq!(
        (Tensor::zeros([huge, 0], DType::F32)? + 1.0)
            .sum_all()?
            .item::<f32>()?,
        0.0
    );
    Ok(())
}

#[test]
fn a_pool_that_runs_out_anywhere_gives_an_error_and_gets_everything_back() {
    let x = counting(&[40, 50]).requires_grad().unwrap();
    let step = || {
        (0..8)
            .try_fold(x.clone(), |y, _| y.tanh()?.try_mul(&x))?
            .mean_all()?
            .backward()
    };
    let outcomes = (0..64).map(|i| {
        let pool = Pool::with_limit(i << 14);
        let failure = pool.scope(step).err().map(|error| error.kind());
        assert_eq!(pool.stats().live_bytes(), 0);
        failure
    });
    let mut outcomes: Vec<_> = outcomes.collect();
    outcomes.dedup();
    assert_eq!(outcomes, [Some(ErrorKind::OutOfMemory), None]);
}
