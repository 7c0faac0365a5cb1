//! The index ops. Their values and gradients on every layout are compared with PyTorch's in `tl-nn`.

use tl_tensor::{DType, ErrorKind, Result, Rng, Tensor};

use crate::support::*;

fn index(values: &[i64], shape: &[usize]) -> Tensor {
    Tensor::from_slice(values, shape).unwrap()
}

#[test]
fn an_offset_is_respected() -> Result<()> {
    let rows = counting(&[3, 2]).narrow(0, 1, 2)?;
    assert_eq!(
        values(&rows.gather(1, &index(&[0, 1], &[2, 1]))?),
        [2.0, 5.0]
    );
    let added = rows.index_add(0, &index(&[0], &[1]), &tensor(&[10.0; 2], &[1, 2]))?;
    assert_eq!(values(&added), [12.0, 13.0, 4.0, 5.0]);
    assert_eq!(values(&rows), [2.0, 3.0, 4.0, 5.0]);
    Ok(())
}

#[test]
fn an_index_may_be_smaller_than_its_target_and_its_source() -> Result<()> {
    let (zeros, source) = (
        Tensor::zeros([2, 3], DType::F64)?,
        leaf(&[1.0, 2.0, 3.0, 4.0], &[2, 2]),
    );
    let added = zeros.scatter_add(0, &index(&[1, 0, 1, 1], &[2, 2]), &source)?;
    assert_eq!(values(&added), [0.0, 2.0, 0.0, 4.0, 4.0, 0.0]);
    assert_eq!(
        values(&counting(&[2, 3]).gather(0, &index(&[1, 0], &[1, 2]))?),
        [3.0, 1.0]
    );
    let grads = zeros
        .scatter_add(0, &index(&[1], &[1, 1]), &source)?
        .backward_with(&counting(&[2, 3]))?;
    assert_eq!(values(grads.get(&source).unwrap()), [3.0, 0.0, 0.0, 0.0]);
    Ok(())
}

#[test]
fn repeated_indices_add_up() -> Result<()> {
    let (x, repeated) = (leaf(&[0.0; 3], &[3]), index(&[1, 1, 0, 1], &[4]));
    for picked in [x.gather(0, &repeated)?, x.index_select(0, &repeated)?] {
        let grads = picked.backward_with(&tensor(&[1.0, 2.0, 4.0, 8.0], &[4]))?;
        assert_eq!(values(grads.get(&x).unwrap()), [4.0, 11.0, 0.0]);
    }
    Ok(())
}

#[test]
fn the_largest_index_is_padding() -> Result<()> {
    let (x, source) = (leaf(&[1.0, 2.0], &[2]), leaf(&[10.0, f64::NAN], &[2]));
    for padded in [
        Tensor::from_slice(&[1, u32::MAX], [2])?,
        Tensor::from_slice(&[1, i32::MAX], [2])?,
        Tensor::from_slice(&[1, i64::MAX], [2])?,
    ] {
        for read in [x.index_select(0, &padded)?, x.gather(0, &padded)?] {
            assert_eq!(values(&read), [2.0, 0.0]);
            assert_eq!(
                values(read.backward_with(&source)?.get(&x).unwrap()),
                [0.0, 10.0]
            );
        }
        for added in [
            x.index_add(0, &padded, &source)?,
            x.scatter_add(0, &padded, &source)?,
        ] {
            assert_eq!(values(&added), [1.0, 12.0]);
            assert_eq!(
                values(added.backward_with(&x)?.get(&source).unwrap()),
                [2.0, 0.0]
            );
        }
        let nothing = Tensor::zeros([2, 0, 3], DType::F32)?;
        assert_eq!(
            values(&nothing.index_select(1, &padded.slice(1..)?)?),
            [0.0; 6]
        );
    }
    let last = Tensor::from_slice(&[255u8], [1])?;
    assert_eq!(values(&counting(&[256]).index_select(0, &last)?), [255.0]);
    assert_eq!(kind(x.gather(0, &last)), ErrorKind::InvalidArgument);
    assert_eq!(
        kind(x.gather(0, &index(&[u32::MAX.into()], &[1]))),
        ErrorKind::InvalidArgument
    );
    Ok(())
}

#[test]
fn scalars_stand_for_lists_of_one() -> Result<()> {
    let (x, zero) = (tensor(&[3.0], &[]), index(&[0], &[]));
    for (result, expected) in [
        (x.index_select(0, &zero)?, 3.0),
        (x.gather(-1, &zero)?, 3.0),
        (x.index_add(0, &zero, &x)?, 6.0),
        (x.scatter_add(0, &zero, &x)?, 6.0),
        (x.topk(1, 0)?.0, 3.0),
    ] {
        assert_eq!((result.ndim(), result.item::<f64>()?), (0, expected));
    }
    Ok(())
}

/// Each element's position, in row-major order.
fn positions(shape: &[usize]) -> Vec<Vec<usize>> {
    let longer = |all: Vec<Vec<usize>>, &size: &usize| {
        all.iter()
            .flat_map(|at| (0..size).map(move |i| [&at[..], &[i]].concat()))
            .collect()
    };
    shape.iter().fold(vec![Vec::new()], longer)
}

#[test]
fn all_four_match_plain_loops_on_any_views() -> Result<()> {
    let rng = &mut Rng::new(4);
    for _ in 0..300 {
        let shape: Vec<usize> = (0..1 + rng.randint(4)?)
            .map(|_| 1 + rng.randint(5).unwrap())
            .collect();
        let (x, dim) = (
            random_view(&shape, DType::F64, rng),
            rng.randint(shape.len())?,
        );
        let mut other = shape.clone();
        other[dim] = rng.randint(7)?;
        let dtype = [DType::U8, DType::U32, DType::I32, DType::I64][rng.randint(4)?];
        let list =
            Tensor::randint([other[dim], 2], 0, shape[dim] as i64, dtype, rng)?.select(1, 1)?;
        let source = random_view(&other, DType::F64, rng);
        let mut sizes = vec![1; shape.len()];
        sizes[dim] = other[dim];
        let (spread, rows) = (list.reshape(sizes)?.expand(&other)?, values(&list));

        let (mut read, mut added) = (Vec::new(), x.clone());
        for at in positions(&other) {
            let mut there = at.clone();
            there[dim] = rows[at[dim]] as usize;
            read.push(x.get::<f64>(&there)?);
            added.set(&there, added.get::<f64>(&there)? + source.get::<f64>(&at)?)?;
        }
        assert_eq!(values(&x.index_select(dim, &list)?), read);
        assert_eq!(values(&x.gather(dim, &spread)?), read);
        assert_eq!(values(&x.index_add(dim, &list, &source)?), values(&added));
        assert_eq!(
            values(&x.scatter_add(dim, &spread, &source)?),
            values(&added)
        );
    }
    Ok(())
}
