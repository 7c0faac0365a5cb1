//! Views, and the forms that shape arguments take.

use tl_simd::internal::each_isa;
use tl_tensor::internal::{in_order, uninit_in_order};
use tl_tensor::{DType, ErrorKind, Result, Rng, Tensor};

use crate::support::*;

#[test]
fn shape_arguments_infer() -> Result<()> {
    let n: usize = 2;
    let x = Tensor::zeros([n, 3], DType::F32)?;
    let sizes = vec![3, n];
    let reshaped = [
        x.reshape([3, 2])?,
        x.reshape([-1, 2])?,
        x.reshape([3, n])?,
        x.reshape(&sizes)?,
        x.reshape(vec![3, -1])?,
    ];
    for y in &reshaped {
        assert_eq!(y.shape(), sizes);
        assert_eq!(y.reshape(x.shape())?.shape(), [2, 3]);
    }
    assert_eq!(Tensor::ones(x.shape(), DType::U8)?.numel(), 6);
    assert_eq!(Tensor::ones(sizes, DType::U8)?.ndim(), 2);
    let scalar = Tensor::ones([], DType::U8)?;
    assert_eq!(scalar.reshape([1, 1])?.reshape([])?.ndim(), 0);
    assert_eq!(scalar.expand([1 << 30])?.numel(), 1 << 30);
    Ok(())
}

#[test]
fn views_show_the_right_elements_of_the_same_storage() -> Result<()> {
    let x = counting(&[2, 3]);
    let cases: [(Tensor, &[usize], &[f64]); 8] = [
        (x.transpose(0, -1)?, &[3, 2], &[0., 3., 1., 4., 2., 5.]),
        (
            x.unsqueeze(-1)?.permute([1, -1, 0])?,
            &[3, 1, 2],
            &[0., 3., 1., 4., 2., 5.],
        ),
        (x.narrow(1, 1, 2)?, &[2, 2], &[1., 2., 4., 5.]),
        (x.narrow(1, -2, 1)?, &[2, 1], &[1., 4.]),
        (
            x.narrow(0, 1, 1)?.squeeze(0)?.squeeze(0)?,
            &[3],
            &[3., 4., 5.],
        ),
        (
            x.narrow(1, 2, 1)?.expand([1, -1, 2])?,
            &[1, 2, 2],
            &[2., 2., 5., 5.],
        ),
        (
            x.unsqueeze(0)?.flatten(1)?.contiguous()?,
            &[1, 6],
            &[0., 1., 2., 3., 4., 5.],
        ),
        (x.narrow(0, 2, 0)?.narrow(1, 3, 0)?, &[0, 0], &[]),
    ];
    for (view, shape, expected) in cases {
        assert_eq!((view.shape(), &values(&view)[..]), (shape, expected));
        assert!(view.shares_storage(&x));
    }
    Ok(())
}

#[test]
fn scalars_and_empty_tensors_have_views_as_in_pytorch() -> Result<()> {
    let scalar = tensor(&[7.0], &[]);
    assert_eq!(scalar.transpose(0, -1)?.squeeze(0)?.permute([])?.ndim(), 0);
    assert_eq!(scalar.flatten(0)?.shape(), [1]);
    assert_eq!(kind(scalar.narrow(0, 0, 1)), ErrorKind::Shape);
    assert_eq!(counting(&[0, 2, 3]).flatten(1)?.shape(), [0, 6]);
    assert_eq!(counting(&[0, 4]).reshape([2, -1])?.shape(), [2, 0]);
    Ok(())
}

#[test]
fn copies_and_reshapes_follow_logical_order() {
    let mut rng = Rng::new(0);
    let mut check = |dtype| -> Result<()> {
        let shape = random_shape(&mut rng);
        let x = random_view(&shape, dtype, &mut rng);
        let expected = read(&x, &shape);
        let order = random_order(shape.len(), &mut rng);
        let copy = in_order(&x, &order)?;
        assert_eq!(
            copy.strides(),
            uninit_in_order(&shape, &order, dtype)?.strides()
        );
        assert!(in_order(&copy, &order)?.shares_storage(&copy));
        let regrouped: Vec<usize> = order.iter().map(|&dim| shape[dim]).collect();
        let merged = x.flatten(rng.randint(shape.len().max(1))?)?;
        for y in [
            copy,
            x.contiguous()?,
            x.reshape(regrouped)?,
            merged.reshape(&shape)?,
            merged,
        ] {
            assert_eq!(
                read(&y, y.shape()),
                expected,
                "{shape:?} with strides {:?}",
                x.strides()
            );
        }
        Ok(())
    };
    each_isa(|| {
        REALS
            .repeat(200)
            .into_iter()
            .try_for_each(&mut check)
            .unwrap()
    });
}

#[test]
fn every_dtype_is_copied_from_a_strided_view() -> Result<()> {
    let expected = values(&counting(&[9, 13]).transpose(0, 1)?);
    for dtype in DTYPES.into_iter().skip(1) {
        let copy = counting(&[9, 13])
            .to_dtype(dtype)?
            .transpose(0, 1)?
            .contiguous()?;
        assert_eq!(values(&copy), expected, "{dtype}");
    }
    // Integers that are NaNs when read as floats keep their bits.
    let bits: Vec<u32> = (0..81).map(|i| 0x7f80_0001 + i).collect();
    let there = Tensor::from_slice(&bits, [9, 9])?
        .transpose(0, 1)?
        .contiguous()?;
    assert_eq!(there.transpose(0, 1)?.to_vec::<u32>()?, bits);
    Ok(())
}

#[test]
fn reshape_copies_only_when_strides_cannot_express_it() -> Result<()> {
    let x = counting(&[4, 6, 10]).narrow(2, 1, 4)?;
    assert!(x.reshape([3, 8, 2, 2])?.shares_storage(&x));
    assert!(!x.reshape([4, 24])?.shares_storage(&x));
    Ok(())
}
