//! What ranks compute together.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use tl_nn::Cluster;
use tl_nn::prelude::*;

use crate::counting::ALLOCATIONS;
use crate::{gradients, net, succeeds};

fn values(tensor: &Tensor) -> Vec<f64> {
    let wide = tensor.detach().to_dtype(DType::F64).unwrap();
    wide.to_vec().unwrap()
}

fn weights(model: &dyn Module) -> Vec<f64> {
    let state = model.state_dict();
    state
        .iter()
        .flat_map(|(_, tensor)| values(tensor))
        .collect()
}

#[test]
fn uneven_and_empty_shards_train_as_one_process_does() {
    succeeds(3, |mut cluster| {
        assert_eq!((cluster.size(), cluster.local_size()), (3, 3));
        for (dtype, tolerance) in [(DType::F64, 1e-14), (DType::F32, 1e-5), (DType::BF16, 0.02)] {
            let (mut alone, mut shared) = (net(dtype, 0)?, net(dtype, 0)?);
            let mut optimizer = Sgd::new(0.1).momentum(0.5);
            for (seed, batch) in (0..).zip([16, 7, 1, 2, 3, 11]) {
                let grads = gradients(&alone, dtype, seed, 0..batch)?;
                optimizer.step(&mut alone, &grads)?;
                let rows = cluster.shard(batch);
                let mut grads = gradients(&shared, dtype, seed, rows.clone())?;
                let mut sums = [rows.len() as f64, rows.clone().sum::<usize>() as f64];
                cluster.average_and_sum(&shared, &mut grads, rows.len() as f64, &mut sums)?;
                assert_eq!(sums, [batch, (0..batch).sum()].map(|sum| sum as f64));
                optimizer.step(&mut shared, &grads)?;
            }
            let (alone, shared) = (weights(&alone), weights(&shared));
            let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance;
            assert!(alone.iter().zip(&shared).all(is_close), "{dtype}");
            cluster.expect_same(format_args!("{shared:?}"))?;
        }
        Ok(())
    });
}

#[test]
fn a_parameter_has_a_gradient_if_any_rank_used_it() {
    succeeds(2, |mut cluster| {
        let one = |dtype| Param::new(Tensor::ones([], dtype)?);
        let mut model = vec![
            one(DType::F32)?,
            one(DType::F64)?,
            one(DType::F32)?,
            one(DType::F32)?,
        ];
        model[3].freeze();
        let (outsider, rank) = (one(DType::F32)?, cluster.rank());
        let mut grads = (&model[rank] * 8.0).backward()?;
        grads.accumulate((&outsider * rank as f64).backward()?)?;
        cluster.average(&model, &mut grads, [0.5, 1.5][rank])?;
        let found = model.iter().chain([&outsider]);
        let found: Vec<_> = found
            .map(|param| grads.get(param).map(|grad| values(grad)[0]))
            .collect();
        assert_eq!(found, [Some(2.0), Some(6.0), None, None, Some(rank as f64)]);
        assert_eq!(grads.get(&model[0]).unwrap().dtype(), DType::F32);

        cluster.average(&model, &mut grads, 0.0)?;
        assert!(cluster.average(&model, &mut grads, f64::NAN).is_err());
        assert_eq!(grads.len(), 1);
        Ok(())
    });
}

#[test]
fn a_broadcast_copies_parameters_and_buffers() {
    succeeds(2, |mut cluster| {
        let trained = |seed| {
            let model = net(DType::F32, seed)?.then(BatchNorm1d::new(3)?);
            let rng = &mut Rng::new(seed);
            let _ = model.forward(
                &Tensor::randn([4, 2, 4, 4], DType::F32, rng)?,
                &mut Mode::train(rng),
            )?;
            Result::<_>::Ok(model)
        };
        let mut model = trained(cluster.rank() as u64)?;
        cluster.broadcast_model(&mut model)?;
        assert_eq!(weights(&model), weights(&trained(0)?));
        assert_eq!(Cluster::join().unwrap_err().kind(), ErrorKind::Cluster);
        Ok(())
    });
}

static ALL_REDUCES: AtomicUsize = AtomicUsize::new(0);

type Handle = *mut c_void;

unsafe extern "C" {
    fn PMPI_Allreduce(
        from: Handle,
        to: Handle,
        len: c_int,
        of: Handle,
        op: Handle,
        ranks: Handle,
    ) -> c_int;
}

/// Takes the place of the library's function, as MPI's profiling interface allows.
#[unsafe(no_mangle)]
unsafe extern "C" fn MPI_Allreduce(
    from: Handle,
    to: Handle,
    len: c_int,
    of: Handle,
    op: Handle,
    ranks: Handle,
) -> c_int {
    ALL_REDUCES.fetch_add(1, Relaxed);
    // SAFETY: the caller's arguments, to the same function under its other name.
    unsafe { PMPI_Allreduce(from, to, len, of, op, ranks) }
}

#[test]
fn in_a_loop_each_call_is_one_all_reduce_and_no_allocation() {
    succeeds(2, |mut cluster| {
        let dtypes = [DType::F32, DType::F64];
        let nets = [net(dtypes[0], 0)?, net(dtypes[1], 0)?];
        for calls in [1, 2, 3, 4] {
            let mut counts_after = |steps| {
                for _ in 0..steps {
                    for (net, dtype) in nets.iter().zip(dtypes).take(calls) {
                        cluster.average(net, &mut gradients(net, dtype, 0, 0..4)?, 4.0)?;
                    }
                    for _ in 2..calls {
                        let mut sums = [1.5];
                        cluster.sum(&mut sums)?;
                        assert_eq!(sums, [3.0]);
                    }
                }
                Result::<_>::Ok([ALL_REDUCES.load(Relaxed), ALLOCATIONS.load(Relaxed)])
            };
            let [all_reduces, allocations] = counts_after(6)?;
            assert_eq!(counts_after(10)?, [all_reduces + 10 * calls, allocations]);
        }
        Ok(())
    });
}
