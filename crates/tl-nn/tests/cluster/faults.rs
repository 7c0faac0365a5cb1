//! Jobs in which a rank goes its own way.

use std::thread;
use std::time::Duration;

use tl_nn::Cluster;
use tl_nn::prelude::*;

use crate::{gradients, job, net, succeeds};

fn train(cluster: &mut Cluster, steps: usize) -> Result<()> {
    let net = net(DType::F32, 0)?;
    (0..steps)
        .try_for_each(|_| cluster.average(&net, &mut gradients(&net, DType::F32, 0, 0..2)?, 2.0))
}

#[track_caller]
fn assert_refused(outcome: Result<()>, parts: &[&str]) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Cluster);
    let says = |part: &&str| error.to_string().contains(part);
    assert!(parts.iter().all(says), "{error}");
}

#[test]
fn different_calls_fail_on_every_rank_and_the_job_can_go_on() {
    succeeds(3, |mut cluster| {
        let odd = cluster.rank() == 2;
        for _ in 0..2 {
            assert_refused(
                cluster.expect_same(if odd { "seed 1" } else { "seed 0" }),
                &["the ranks differ: rank 0 has seed 0, but rank 2 has seed 1"],
            );
            // The same number of values, in another shape.
            let shape = if odd { [2, 3] } else { [3, 2] };
            let mut param = Param::new(Tensor::zeros(shape, DType::F32)?)?;
            assert_refused(
                cluster.average(&param, &mut Gradients::new(), 1.0),
                &["rank 0 averages", "rank 2 averages"],
            );
            assert_refused(cluster.broadcast_model(&mut param), &["rank 2 broadcasts"]);
            let outcome = match odd {
                true => cluster.sum(&mut [0.0; 100_000]),
                false => train(&mut cluster, 1),
            };
            assert_refused(outcome, &["(158 f32 values)", "rank 2 sums 100000 values"]);
            train(&mut cluster, 3)?;
        }
        Ok(())
    });
}

#[test]
fn a_rank_that_takes_fewer_steps_is_named() {
    succeeds(3, |mut cluster| {
        train(&mut cluster, 4)?;
        if cluster.rank() != 1 {
            assert_refused(train(&mut cluster, 1), &["rank 1 has left"]);
            assert_refused(cluster.sum(&mut [0.0]), &["rank 1 has left"]);
        }
        Ok(())
    });
}

#[test]
fn a_failure_reaches_the_others_with_its_reason() {
    succeeds(2, |mut cluster| {
        match cluster.rank() {
            0 => assert_refused(train(&mut cluster, 1), &["rank 1 failed: no data"]),
            _ => cluster.fail("no data"),
        }
        Ok(())
    });
}

#[test]
fn a_panic_ends_the_job() {
    let (success, text) = job(2, |mut cluster| {
        train(&mut cluster, 2)?;
        assert_eq!(cluster.rank(), 0);
        eprintln!("{}", train(&mut cluster, 1).unwrap_err());
        Ok(())
    });
    assert!(!success && text.contains("rank 1 panicked"), "{text}");
}

#[test]
fn a_rank_that_freezes_ends_the_job() {
    let (success, text) = job(2, |mut cluster| {
        cluster.set_timeout(Duration::from_secs(1));
        while cluster.rank() == 1 {
            thread::park();
        }
        train(&mut cluster, 1)
    });
    assert!(
        !success && text.contains("hasn't answered for 1 s"),
        "{text}"
    );
}
