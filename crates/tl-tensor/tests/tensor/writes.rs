//! Changing a tensor in place, which never shows through another.

use tl_tensor::{DType, ErrorKind, Pool, Result, Step, Tensor, no_grad};

use crate::support::*;

const WRITES: [fn(&mut Tensor) -> Result<()>; 4] = [
    |x| x.add_(1),
    |x| x.mul_(x.clone()),
    |x| x.slice_assign(Step(.., 2), -1),
    |x| x.slice_assign(1.., x.slice(..-1)?),
];
const RESULTS: [[f64; 3]; 4] = [
    [1.0, 2.0, 3.0],
    [0.0, 1.0, 4.0],
    [-1.0, 1.0, -1.0],
    [0.0, 0.0, 1.0],
];

#[test]
fn shared_storage_is_left_alone() -> Result<()> {
    for dtype in [DType::F64, DType::BF16, DType::I32] {
        for (write, expected) in WRITES.iter().zip(RESULTS) {
            let base = counting(&[4]).to_dtype(dtype)?;
            let mut view = base.slice(..3)?;
            write(&mut view)?;
            assert_eq!(
                (values(&view), values(&base)),
                (expected.into(), vec![0.0, 1.0, 2.0, 3.0])
            );
        }
    }
    let mut repeated = tensor(&[0.0], &[1]).expand([3])?;
    repeated.set([1], 5)?;
    assert_eq!(values(&repeated), [0.0, 5.0, 0.0]);
    Ok(())
}

#[test]
fn unique_storage_is_written_in_place() -> Result<()> {
    let mut x = counting(&[2, 3]).slice(1)?;
    let address = x.as_slice::<f64>()?.as_ptr();
    x += 1;
    x *= &tensor(&[2.0], &[1]);
    x -= 2;
    x /= 2;
    x.slice_assign(0, 9)?;
    x.set([-1], 7)?;
    assert_eq!(
        (x.as_slice::<f64>()?.as_ptr(), values(&x)),
        (address, vec![9.0, 4.0, 7.0])
    );
    Ok(())
}

#[test]
fn a_leaf_is_written_only_without_recording() -> Result<()> {
    for (write, expected) in WRITES.iter().zip(RESULTS) {
        let mut x = leaf(&[0.0, 1.0, 2.0], &[3]);
        let loss = x.square()?.sum(..)?;
        assert_eq!(kind(write(&mut x)), ErrorKind::Autograd);
        let mut recorded = x.exp()?;
        assert_eq!(kind(no_grad(|| write(&mut recorded))), ErrorKind::Autograd);
        let old = x.clone();
        no_grad(|| write(&mut x))?;
        let grads = loss.backward()?;
        assert!(x.tracks_grad() && grads.get(&x).is_none());
        assert_eq!(
            (values(&x), values(grads.get(&old).unwrap())),
            (expected.into(), vec![0.0, 2.0, 4.0])
        );
    }
    Ok(())
}

#[test]
fn a_plain_tensor_joins_the_graph_of_what_is_written_to_it() -> Result<()> {
    let (x, mut sums) = (leaf(&[1.0, 2.0], &[2]), Tensor::zeros([3, 2], DType::F64)?);
    sums.slice_assign(1.., &x)?;
    sums += &x;
    assert_eq!(
        values(sums.sum(..)?.backward()?.get(&x).unwrap()),
        [5.0, 5.0]
    );
    Ok(())
}

#[test]
fn a_failed_write_changes_nothing() -> Result<()> {
    for write in WRITES {
        let mut x = leaf(&[0.0, 1.0, 2.0], &[3]).try_mul(1)?;
        let _shared = x.clone();
        assert_eq!(
            kind(Pool::with_limit(0).scope(|| write(&mut x))),
            ErrorKind::OutOfMemory
        );
        assert!(x.tracks_grad() && values(&x) == [0.0, 1.0, 2.0]);
    }
    Ok(())
}
