//! How the graph is recorded, walked and released.

use tl_tensor::internal::data_mut;
use tl_tensor::{
    BackwardContext, CustomOp, DType, ErrorKind, ForwardContext, Gradients, Pool, Result, Rng,
    Tensor, no_grad,
};

use crate::support::*;

#[track_caller]
fn grad(grads: &Gradients, leaf: &Tensor) -> Vec<f64> {
    values(grads.get(leaf).expect("a gradient"))
}

#[test]
fn broadcasts_are_summed_back() -> Result<()> {
    let (a, b) = (leaf(&[1.0, 2.0], &[2, 1]), leaf(&[10.0, 20.0, 30.0], &[3]));
    let grads = (&a * &b).sum_all()?.backward()?;
    assert_eq!(
        (grad(&grads, &a), grad(&grads, &b)),
        (vec![60.0; 2], vec![3.0; 3])
    );
    Ok(())
}

#[test]
fn a_node_waits_for_all_its_branches() -> Result<()> {
    let x = leaf(&[2.0], &[]);
    let h = 3.0 * &x;
    assert_eq!(grad(&(&h * &h + &h).backward()?, &x), [39.0]);
    Ok(())
}

#[test]
fn shared_nodes_are_walked_once() -> Result<()> {
    let x = leaf(&[1.0], &[]);
    let y = (0..60).fold(x.clone(), |y, _| &y + &y);
    assert_eq!(grad(&y.backward()?, &x), [2f64.powi(60)]);
    Ok(())
}

#[test]
fn wide_tangled_graphs_match_a_count_of_paths() -> Result<()> {
    let mut rng = Rng::new(0);
    let leaves: Vec<Tensor> = (0..300).map(|_| leaf(&[1.0], &[])).collect();
    let (mut nodes, mut edges) = (leaves.clone(), Vec::new());
    for _ in 0..3000 {
        let (a, b) = (rng.randint(nodes.len())?, rng.randint(nodes.len())?);
        edges.push((nodes.len(), a, b));
        nodes.push(&nodes[a] + &nodes[b]);
    }
    let mut paths = vec![1.0; nodes.len()];
    for &(node, a, b) in edges.iter().rev() {
        paths[a] += paths[node];
        paths[b] += paths[node];
    }
    let total = random_order(nodes.len(), &mut rng)
        .into_iter()
        .fold(tensor(&[0.0], &[]), |sum, i| sum + &nodes[i]);
    let grads = total.backward()?;
    assert_eq!(grads.len(), leaves.len());
    leaves
        .iter()
        .zip(paths)
        .for_each(|(leaf, paths)| assert_eq!(grad(&grads, leaf), [paths]));
    Ok(())
}

/// Sums its inputs. Holding on to them is what a careless op would do.
#[derive(Default)]
struct Sum(Vec<Tensor>);

impl CustomOp for Sum {
    fn name(&self) -> &'static str {
        "sum"
    }

    fn forward(&mut self, _: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor> {
        self.0.extend(inputs.iter().copied().cloned());
        inputs[1..]
            .iter()
            .try_fold(inputs[0].clone(), |sum, &x| sum.try_add(x))
    }

    fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
        (0..self.0.len()).try_for_each(|i| ctx.set_grad(i, grad.clone()))
    }
}

#[test]
fn a_custom_op_and_an_owner_may_have_no_fields() -> Result<()> {
    struct Double;
    impl CustomOp for Double {
        fn name(&self) -> &'static str {
            "double"
        }

        fn forward(&mut self, _: &mut ForwardContext, inputs: &[&Tensor]) -> Result<Tensor> {
            inputs[0].try_mul(2.0)
        }

        fn backward(&self, ctx: &mut BackwardContext, grad: Tensor) -> Result<()> {
            ctx.set_grad(0, grad * 2.0)
        }
    }
    let x = leaf(&[3.0], &[]);
    assert_eq!(grad(&Double.apply(&[&x])?.backward()?, &x), [2.0]);
    assert_eq!(Tensor::from_owner([0f32; 0], [0])?.numel(), 0);
    Ok(())
}

#[test]
fn deep_graphs_are_walked_and_dropped_on_a_small_stack() {
    let steps: [fn(Tensor) -> Tensor; 3] = [
        |y| y + 1.0,
        |y| (&y + &y) * 0.5,
        |y| Sum::default().apply(&[&y]).unwrap(),
    ];
    let run = move || {
        for step in steps {
            let x = leaf(&[0.0], &[]);
            let chain = || (0..10_000).fold(x.clone(), |y, _| step(y));
            drop(chain());
            assert_eq!(grad(&chain().backward().unwrap(), &x), [1.0]);
        }
    };
    std::thread::Builder::new()
        .stack_size(128 << 10)
        .spawn(run)
        .unwrap()
        .join()
        .unwrap();
}

#[test]
fn custom_ops_take_any_number_of_inputs() -> Result<()> {
    let (a, b, constant) = (leaf(&[1.0], &[]), leaf(&[2.0], &[]), tensor(&[4.0], &[]));
    let sum = Sum::default().apply(&[&a, &constant, &a, &b, &a])?;
    assert_eq!(values(&sum), [9.0]);
    let grads = sum.backward()?;
    assert_eq!((grad(&grads, &a), grad(&grads, &b)), (vec![3.0], vec![1.0]));
    assert!(!no_grad(|| Sum::default().apply(&[&a]))?.tracks_grad());
    Ok(())
}

#[test]
fn graphs_do_not_pile_up() -> Result<()> {
    let pool = Pool::new();
    pool.scope(|| {
        let x = leaf(&[1.0, 2.0], &[2]);
        let before = pool.stats().live_bytes();
        for _ in 0..10_000 {
            drop((&x * &x).tanh()?.sum_all()?);
        }
        assert_eq!(pool.stats().live_bytes(), before);
        Ok(())
    })
}

#[test]
fn backward_releases_the_weights_unless_the_graph_is_retained() -> Result<()> {
    for retain in [false, true] {
        let mut w = leaf(&[1.0, 2.0], &[2]);
        let address = w.as_slice::<f64>()?.as_ptr();
        let loss = (&w * &w).sum_all()?;
        let grads = if retain {
            loss.backward_retain_graph(None)?
        } else {
            loss.backward()?
        };
        let updated = data_mut::<f64>(&mut w)?;
        updated.fill(0.0);
        assert_eq!(updated.as_ptr() == address, !retain);
        assert_eq!(grad(&grads, &w), [2.0, 4.0]);
        if retain {
            assert_eq!(grad(&loss.backward()?, &w), [2.0, 4.0]);
        }
        assert_eq!(kind(loss.backward()), ErrorKind::Autograd);
    }
    Ok(())
}

#[test]
fn threads_can_share_a_retained_graph() {
    let x = leaf(&[3.0], &[]);
    let square = &x * &x;
    std::thread::scope(|scope| {
        for factor in [1.0, 2.0, 3.0] {
            let (x, square) = (&x, &square);
            let slope = move || grad(&(square * factor).backward_retain_graph(None).unwrap(), x);
            scope.spawn(move || (0..200).for_each(|_| assert_eq!(slope(), [6.0 * factor])));
        }
    });
}

#[test]
fn writes_never_give_wrong_gradients() -> Result<()> {
    // A saved constant keeps the values that forward saw.
    let (x, mut constant) = (leaf(&[2.0], &[]), tensor(&[5.0], &[]));
    let mut y = &x * &constant;
    constant.fill(0)?;
    assert_eq!(kind(y.fill(0)), ErrorKind::Autograd);
    assert_eq!(
        kind(no_grad(|| y.as_mut_slice::<f64>().map(drop))),
        ErrorKind::Autograd
    );
    assert_eq!(grad(&y.backward()?, &x), [5.0]);

    // A leaf that is written to parts from its clones.
    let (mut filled, mut poked) = (x.clone(), x.clone());
    filled.fill(3)?;
    poked.as_mut_slice::<f64>()?[0] = 4.0;
    let grads = (&x * &x + &filled * &filled + &poked * &poked).backward()?;
    assert_eq!(
        [&x, &filled, &poked].map(|leaf| grad(&grads, leaf)),
        [[4.0], [6.0], [8.0]]
    );

    // The caller's upstream gradient isn't used as scratch.
    let upstream = tensor(&[7.0], &[]);
    assert_eq!(grad(&(-&x).backward_with(&upstream)?, &x), [-7.0]);
    assert_eq!(values(&upstream), [7.0]);
    Ok(())
}

#[test]
fn no_grad_and_detach_stop_recording() -> Result<()> {
    let x = leaf(&[3.0], &[1]);
    assert_eq!(grad(&(&x * x.detach()).backward()?, &x), [3.0]);
    no_grad(|| {
        no_grad(|| ());
        for y in [
            x.relu(),
            x.contiguous(),
            x.reshape([1]),
            x.to_dtype(DType::F64),
            Ok(-leaf(&[1.0], &[])),
        ] {
            assert!(!y.unwrap().tracks_grad());
        }
    });
    assert!(std::panic::catch_unwind(|| no_grad(|| panic!("on purpose"))).is_err());
    assert!(x.relu()?.tracks_grad());
    Ok(())
}

#[test]
fn gradients_cross_between_float_types() -> Result<()> {
    for dtype in [DType::F16, DType::BF16, DType::F32] {
        let x = tensor(&[3.0], &[1]).to_dtype(dtype)?.requires_grad()?;
        let y = x.expand([4])?.to_dtype(DType::F64)? * x.to_dtype(DType::F64)?;
        let grads = y.sum_all()?.backward()?;
        assert_eq!(
            (grads.get(&x).unwrap().dtype(), grad(&grads, &x)),
            (dtype, vec![24.0])
        );
        assert!(!x.to_dtype(DType::I64)?.tracks_grad());
    }
    Ok(())
}

#[test]
fn gradients_accumulate_leaf_by_leaf_or_not_at_all() -> Result<()> {
    let [a, b, c] = [1.0, 2.0, 3.0].map(|value| leaf(&[value], &[]));
    let mut total = Gradients::new();
    assert!(total.is_empty() && total.get(&a).is_none());
    total.accumulate((&a * &b).backward()?)?;
    total.accumulate((&b * &c).backward()?)?;
    let more = (&a * &c).backward()?;
    assert_eq!(
        kind(Pool::with_limit(0).scope(|| total.accumulate(more))),
        ErrorKind::OutOfMemory
    );
    assert_eq!(
        [&a, &b, &c].map(|leaf| grad(&total, leaf)),
        [[2.0], [4.0], [2.0]]
    );
    Ok(())
}

#[test]
fn the_outputs_of_a_split_share_one_node() -> Result<()> {
    let x = leaf(&[1.0, 2.0, 3.0, 4.0, 5.0], &[5]);
    let parts = (&x * &x).split(2, 0)?;
    // The middle part gets no gradient, and the first gets two.
    let loss = (&parts[0] * &parts[0]).sum_all()? + parts[2].sum_all()?;
    assert_eq!(grad(&loss.backward()?, &x), [4.0, 32.0, 0.0, 0.0, 10.0]);

    let parts = x.split(2, 0)?;
    assert_eq!(
        grad(&parts[1].sum_all()?.backward()?, &x),
        [0.0, 0.0, 1.0, 1.0, 0.0]
    );
    assert_eq!(
        grad(&parts[2].sum_all()?.backward()?, &x),
        [0.0, 0.0, 0.0, 0.0, 1.0]
    );
    Ok(())
}
