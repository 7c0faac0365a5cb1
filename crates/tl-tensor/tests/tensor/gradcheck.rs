//! Every derivative against central differences.

use tl_tensor::{DType, Result, Rng, Tensor};

use crate::support::*;

/// Checks `f` on strided inputs of `shapes`, under a strided upstream gradient.
#[track_caller]
fn check(shapes: &[&[usize]], f: impl Fn(&[Tensor]) -> Result<Tensor>) -> Result<()> {
    const STEP: f64 = 1e-6;
    let mut rng = Rng::new(0);
    for _ in 0..4 {
        let inputs: Vec<Tensor> = shapes
            .iter()
            .map(|shape| random_view(shape, DType::F64, &mut rng))
            .collect();
        let upstream = random_view(f(&inputs)?.shape(), DType::F64, &mut rng);
        // Bit `i` of the mask says whether input `i` is a leaf.
        for mask in 1..1usize << inputs.len() {
            let tracked = |(i, x): (usize, &Tensor)| {
                if mask >> i & 1 == 1 {
                    x.clone().requires_grad()
                } else {
                    Ok(x.clone())
                }
            };
            let leaves = inputs
                .iter()
                .enumerate()
                .map(tracked)
                .collect::<Result<Vec<_>>>()?;
            let grads = f(&leaves)?.backward_with(&upstream)?;
            assert_eq!(grads.len(), mask.count_ones() as usize);
            for (i, leaf) in leaves
                .iter()
                .enumerate()
                .filter(|(_, leaf)| leaf.tracks_grad())
            {
                let nudged = |element: usize, by: f64| {
                    let mut inputs = inputs.clone();
                    inputs[i].as_mut_slice::<f64>().unwrap()[element] += by;
                    values(&(f(&inputs).unwrap() * &upstream))
                        .iter()
                        .sum::<f64>()
                };
                let slopes: Vec<f64> = (0..leaf.numel())
                    .map(|e| (nudged(e, STEP) - nudged(e, -STEP)) / (2.0 * STEP))
                    .collect();
                assert_eq!(grads.get(leaf).unwrap().shape(), leaf.shape());
                assert_close(&values(grads.get(leaf).unwrap()), &slopes, 1e-5);
            }
        }
    }
    Ok(())
}

#[test]
fn arithmetic() -> Result<()> {
    let pairs: [[&[usize]; 2]; 5] = [
        [&[3, 5], &[3, 5]],
        [&[2, 1, 3], &[4, 1]],
        [&[], &[2, 3]],
        [&[1, 3], &[3]],
        [&[0, 2], &[2]],
    ];
    for shapes in pairs {
        check(&shapes, |x| x[0].try_add(&x[1]))?;
        check(&shapes, |x| x[0].try_sub(&x[1]))?;
        check(&shapes, |x| x[0].try_mul(&x[1]))?;
        check(&shapes, |x| x[0].try_div(&x[1]))?;
        // Temporaries, whose storage is reused unless backward needs it.
        check(&shapes, |x| {
            Ok((&x[0] + 1.0) * -(2.0 - &x[1]) / (&x[1] * &x[1] + 1.0) + 3.0 / (&x[0] - 4.0))
        })?;
    }
    Ok(())
}

#[test]
fn activations_and_reductions() -> Result<()> {
    for op in [
        Tensor::try_neg,
        Tensor::relu,
        Tensor::tanh,
        Tensor::sum_all,
        Tensor::mean_all,
    ] {
        for shape in [&[3, 7][..], &[], &[2, 0]] {
            check(&[shape], |x| op(&x[0]))?;
        }
    }
    Ok(())
}

#[test]
fn views() -> Result<()> {
    let views: [fn(&Tensor) -> Result<Tensor>; 11] = [
        |x| x.reshape([4, -1]),
        |x| x.flatten(1),
        |x| x.transpose(0, 2),
        |x| x.permute([2, 0, 3, 1]),
        |x| x.narrow(2, 1, 2),
        |x| x.narrow(-1, 4, 0),
        |x| x.narrow(0, 1, 1),
        |x| x.squeeze(1),
        |x| x.unsqueeze(2),
        |x| x.expand([2, -1, 5, 3, 4]),
        Tensor::contiguous,
    ];
    views
        .into_iter()
        .try_for_each(|view| check(&[&[2, 1, 3, 4]], |x| view(&x[0])))
}
