//! Ops at the limits of their range, and what they refuse.

use tl_tensor::{DType, KeepDim, PadMode, Result, Step, Tensor};

use crate::support::*;

#[test]
fn a_sigmoid_saturates() -> Result<()> {
    let x = Tensor::from_slice(&[-200.0f32, 0.0, 200.0], [3])?.requires_grad()?;
    let y = x.sigmoid()?;
    assert_eq!(values(&y), [0.0, 0.5, 1.0]);
    assert_eq!(
        values(y.sum(..)?.backward()?.get(&x).unwrap()),
        [0.0, 0.25, 0.0]
    );
    Ok(())
}

#[test]
fn a_large_mean_costs_the_variance_no_digits() -> Result<()> {
    let x = Tensor::arange(10_000, 10_004, 1, DType::F32)?;
    assert_eq!(x.var_with(0, 0)?.item::<f32>()?, 1.25);
    Ok(())
}

#[test]
fn half_types_compute_in_f32() -> Result<()> {
    let many = Tensor::full([100_000], 2, DType::F16)?;
    assert_eq!(values(&many.mean(..)?), [2.0]);
    assert_eq!(values(&many.slice(0)?.try_div(131_072)?), [2f64.powi(-16)]);
    Ok(())
}

#[test]
fn integers_wrap_and_compare_exactly() -> Result<()> {
    let bytes = Tensor::from_slice(&[200u8, 3], [2])?;
    assert_eq!((&bytes + &bytes).to_vec::<u8>()?, [144, 6]);
    assert_eq!((-&bytes).to_vec::<u8>()?, [56, 253]);
    assert_eq!(
        bytes
            .lt(300)?
            .logical_and(&bytes.gt(-1)?)?
            .to_vec::<bool>()?,
        [true; 2]
    );
    let large = Tensor::arange(i64::MAX - 2, i64::MAX, 1, DType::I64)?;
    assert_eq!(large.eq(i64::MAX - 1)?.to_vec::<bool>()?, [false, true]);
    assert_eq!(large.topk(1, 0)?.1.to_vec::<i64>()?, [1]);
    assert_eq!(bytes.gt(9)?.where_cond(1, 0)?.to_vec::<i64>()?, [1, 0]);
    Ok(())
}

#[test]
fn several_dimensions_are_ranked_row_by_row() -> Result<()> {
    let x = tensor(&[1.0, 5.0, 0.0, 0.0, 5.0, 2.0, 0.0, 7.0], &[2, 2, 2]);
    let (largest, at) = x.max(KeepDim([2, 0]))?;
    assert_eq!(
        (largest.shape(), values(&largest), values(&at)),
        (&[1, 2, 1][..], vec![5.0, 7.0], vec![1.0, 3.0])
    );
    assert_eq!(values(&x.flatten(0)?.topk(4, 0)?.1), [7.0, 1.0, 4.0, 5.0]);
    Ok(())
}

#[test]
fn bad_arguments_are_named() -> Result<()> {
    let (x, scalar) = (counting(&[2, 3]), tensor(&[1.0], &[]));
    let index = |values: &[i64]| Tensor::from_slice(values, [values.len()]).unwrap();
    let (ints, mask) = (index(&[0, 3]), x.gt(2)?);
    let mapped = leaf(&[1.0], &[]).map(|x: f64| x + 1.0)?;
    let errors = [
        x.index_select(1, &ints).err(),
        x.index_select(1, &index(&[-1])).err(),
        x.index_select(0, &scalar).err(),
        x.index_select(0, &ints.unsqueeze(0)?).err(),
        x.index_add(0, &index(&[0]), &x).err(),
        x.gather(1, &ints).err(),
        x.gather(1, &index(&[0, 0, 0]).unsqueeze(1)?).err(),
        x.scatter_add(0, &ints.zeros_like()?.unsqueeze(0)?, &x.slice((.., ..1))?)
            .err(),
        x.slice((0, 0, 0)).err(),
        x.slice((.., -4)).err(),
        x.slice(Step(.., 0)).err(),
        x.get::<f64>([1]).err(),
        x.get::<f32>([1, 1]).err(),
        ints.clone().set([0], f64::NAN).err(),
        x.clone().slice_assign(0, &x).err(),
        x.slice(0)?.add_(&x).err(),
        x.split(0, 0).err(),
        scalar.chunk(2, 0).err(),
        x.split_with_sizes([1, usize::MAX], 1).err(),
        Tensor::cat(&[] as &[Tensor], 0).err(),
        Tensor::cat(&[&x, &x.transpose(0, 1)?], 0).err(),
        Tensor::cat(&[&x, &mask], 0).err(),
        Tensor::stack(&[&x, &scalar], 0).err(),
        x.pad([1]).err(),
        x.pad([-2, -2]).err(),
        x.pad([usize::MAX, 1]).err(),
        x.pad_with([3, 0], PadMode::Reflect).err(),
        x.flip([1, -1]).err(),
        x.sum([0, 2]).err(),
        x.slice(..0)?.amax(0).err(),
        x.slice(..0)?.max(..).err(),
        x.topk(4, 1).err(),
        x.softmax(2).err(),
        x.softplus_with(0.0, 20.0).err(),
        x.clamp(f64::NAN, 1).err(),
        x.where_cond(1, 0).err(),
        x.slice(0)?.masked_fill(&mask, 0).err(),
        x.try_mul(&mask).err(),
        mask.try_add(&mask).err(),
        ints.try_mul(0.5).err(),
        ints.try_div(2).err(),
        ints.mean(0).err(),
        ints.one_hot(3).err(),
        Tensor::arange(0, 5, -1, DType::I64).err(),
        Tensor::arange(0.0, 1.0, 0.0, DType::F32).err(),
        Tensor::arange(0, 300, 1, DType::U8).err(),
        Tensor::eye(usize::MAX, DType::F32).err(),
        mapped.backward().err(),
    ];
    insta::assert_snapshot!(
        errors
            .map(|error| format!("{:?}", error.expect("a call succeeded")))
            .join("\n")
    );
    Ok(())
}

#[test]
fn one_huge_value_changes_no_other_in_a_cast() -> Result<()> {
    for odd in [-7.9, 2147483648.0, -3e9, 1e30, f32::INFINITY, f32::NAN] {
        let mut values: Vec<f32> = (0..37).map(|i| 17.3 * i as f32 - 99.0).collect();
        values[20] = odd;
        let x = Tensor::from_slice(&values, [37])?;
        let wide: Vec<i64> = values.iter().map(|&x| x as i64).collect();
        assert_eq!(x.to_dtype(DType::I64)?.to_vec::<i64>()?, wide);
        let bytes: Vec<u8> = wide.iter().map(|&x| x as u8).collect();
        assert_eq!(x.to_dtype(DType::U8)?.to_vec::<u8>()?, bytes);
        let narrow: Vec<i32> = values.iter().map(|&x| x as i32).collect();
        for x in [x.to_dtype(DType::F64)?, x] {
            assert_eq!(x.to_dtype(DType::I32)?.to_vec::<i32>()?, narrow);
        }
    }
    Ok(())
}

#[test]
fn set_never_cuts_a_gradient_silently() -> Result<()> {
    let leaf = Tensor::zeros([2], DType::F32)?.requires_grad()?;
    for len in [1, 2] {
        assert!(leaf.slice(..len)?.set([0], 1.0).is_err(), "{len}");
    }
    tl_tensor::no_grad(|| leaf.clone().set([0], 1.0))
}

#[test]
fn integers_and_bools_keep_their_values() -> Result<()> {
    assert!(Tensor::arange(i64::MAX, i64::MAX - 3, 1, DType::I64).is_err());
    let x = Tensor::arange(0, 2, 1, DType::I64)?;
    let padded = x.pad_with([0, 1], tl_tensor::PadMode::Constant(i64::MAX as f64))?;
    let parts = padded.split(1, 0)?.into_iter().map(|part| part.item());
    assert_eq!(parts.collect::<Result<Vec<i64>>>()?, [0, 1, i64::MAX]);
    assert_eq!(
        x.gt(0)?.where_cond(false, true)?.to_vec::<bool>()?,
        [true, false]
    );
    Ok(())
}
