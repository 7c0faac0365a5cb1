//! Shapes that have kernels of their own, because the general ones would be slow on them.

use tl_tensor::{DType, Result, Rng, Tensor};

use crate::support::*;

#[test]
fn batches_of_tiny_products_are_sums_of_products() -> Result<()> {
    let rng = &mut Rng::new(0);
    for (depth, dtype) in [1, 2, 3, 4, 5, 13]
        .into_iter()
        .zip([DType::F32, DType::F64].into_iter().cycle())
    {
        for [left, right] in [[[5, 3], [5, 3]], [[5, 1], [1, 3]], [[1, 1], [2, 7]]] {
            let lhs = random_view(&[left[0], left[1], 3, depth], dtype, rng);
            let rhs = random_view(&[right[0], right[1], depth, 2], dtype, rng);
            let expected = (lhs.unsqueeze(-1)? * rhs.unsqueeze(-3)?).sum(-2)?;
            assert_close(&values(&lhs.matmul(&rhs)?), &values(&expected), 1e-5);
        }
    }
    Ok(())
}

#[test]
fn a_long_dot_product_has_each_factor_as_the_gradient_of_the_other() -> Result<()> {
    let (a, b) = (counting(&[5001]), counting(&[5001]).remainder(7)?);
    let (a, b) = (a.requires_grad()?, b.requires_grad()?);
    let dot = a.matmul(&b)?;
    assert_eq!(
        values(&dot),
        [f64::from((0..5001).map(|i| i * (i % 7)).sum::<i32>())]
    );
    let grads = (dot * 2).backward()?;
    assert_eq!(values(grads.get(&a).unwrap()), values(&(&b * 2)));
    assert_eq!(values(grads.get(&b).unwrap()), values(&(&a * 2)));
    Ok(())
}

#[test]
fn thin_rows_are_reduced_as_their_transposes_are() -> Result<()> {
    let rng = &mut Rng::new(0);
    for (shape, dtype) in [
        ([1, 8501, 2], DType::F32),
        ([2, 331, 3], DType::I32),
        ([2, 517, 31], DType::F64),
        ([1, 256, 4], DType::I64),
    ] {
        let x = Tensor::randint(shape, -999, 999, dtype, rng)?;
        let transposed = x.transpose(1, 2)?.contiguous()?;
        assert_eq!(values(&x.sum(1)?), values(&transposed.sum(2)?));
        assert_eq!(values(&x.amax(1)?), values(&transposed.amax(2)?));
    }
    Ok(())
}

#[test]
fn narrow_elements_are_transposed_as_wide_ones_are() -> Result<()> {
    for shape in [[2, 70, 101], [1, 200, 3], [3, 2, 90]] {
        let x = counting(&shape).remainder(251)?;
        for dtype in [DType::U8, DType::F16] {
            let copy = x.to_dtype(dtype)?.transpose(1, 2)?.contiguous()?;
            assert_eq!(values(&copy), values(&x.transpose(1, 2)?));
        }
    }
    Ok(())
}
