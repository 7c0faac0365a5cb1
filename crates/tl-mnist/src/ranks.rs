//! The processes that share a run: this one alone, or with `--mpi` all those of its job.

#![cfg_attr(not(feature = "mpi"), allow(unused_variables))]

use std::fmt::Display;
use std::ops::Range;

use anyhow::{Error, Result};
use tl_nn::prelude::{Gradients, Sequential};

use crate::args::TrainArgs;
use crate::console::{self, note};
use crate::interrupt;

#[derive(Default)]
pub struct Ranks {
    #[cfg(feature = "mpi")]
    cluster: Option<tl_nn::Cluster>,
    /// This rank's number and the number of ranks, with `--mpi`.
    place: Option<(usize, usize)>,
    /// Whether any rank had been signalled by the last step.
    signalled: bool,
}

/// This process's number according to Open MPI's or MPICH's launcher, for when MPI isn't running.
pub fn launched_rank() -> usize {
    let rank = |name| std::env::var(name).ok()?.parse().ok();
    rank("OMPI_COMM_WORLD_RANK")
        .or(rank("PMI_RANK"))
        .unwrap_or(0)
}

impl Ranks {
    /// With `--mpi`, also silences every rank but the first, and divides the cores.
    pub fn join(args: &TrainArgs) -> Result<Self> {
        if args.mpi {
            return Self::join_job(args);
        }
        if launched_rank() == 1 {
            note("warning: without --mpi, each process of this job trains on its own");
        }
        Ok(Self::default())
    }

    #[cfg(not(feature = "mpi"))]
    fn join_job(_: &TrainArgs) -> Result<Self> {
        if launched_rank() > 0 {
            console::silence();
        }
        Err(console::with_hint(
            "this tl-mnist was built without MPI",
            "install MPI and libclang (on Debian: apt install openmpi-bin libopenmpi-dev libclang-dev), \
             and add `--features mpi` to `cargo install` or `cargo build -p tl-mnist`",
        ))
    }

    #[cfg(feature = "mpi")]
    fn join_job(args: &TrainArgs) -> Result<Self> {
        let mut cluster = tl_nn::Cluster::join()?;
        let seconds = args.mpi_timeout.unwrap_or(300);
        cluster.set_timeout(std::time::Duration::from_secs(seconds as u64));
        if cluster.rank() > 0 {
            console::silence();
            // Pass signals on to rank 0, which saves the checkpoint before the job stops.
            interrupt::postpone();
        }
        // Only the default: `--threads` overrides it later.
        tl_nn::set_num_threads((tl_nn::num_threads() / cluster.local_size()).max(1));
        Ok(Self {
            place: Some((cluster.rank(), cluster.size())),
            cluster: Some(cluster),
            signalled: false,
        })
    }

    /// Whether this rank prints and writes.
    pub fn is_first(&self) -> bool {
        self.place.is_none_or(|(rank, _)| rank == 0)
    }

    /// The number of ranks, with `--mpi`.
    pub fn count(&self) -> Option<usize> {
        self.place.map(|(_, count)| count)
    }

    /// This rank's part of `0..len`.
    pub fn shard(&self, len: usize) -> Range<usize> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &self.cluster {
            return cluster.shard(len);
        }
        0..len
    }

    /// Whether to stop for a signal. All ranks get the same answer.
    pub fn is_stopping(&self) -> bool {
        match self.place {
            Some(_) => self.signalled,
            None => interrupt::is_requested(),
        }
    }

    /// Turns the gradients of this rank's `rows` into the batch's, and sums `parts` over the ranks.
    pub fn combine(
        &mut self,
        net: &Sequential,
        grads: &mut Gradients,
        rows: usize,
        parts: [f64; 3],
    ) -> Result<[f64; 3]> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &mut self.cluster {
            let mut sums = [
                parts[0],
                parts[1],
                parts[2],
                interrupt::is_requested().into(),
            ];
            cluster.average_and_sum(net, grads, rows as f64, &mut sums)?;
            self.signalled = sums[3] > 0.0;
            return Ok([sums[0], sums[1], sums[2]]);
        }
        Ok(parts)
    }

    /// Gives every rank the first one's running statistics, which are those that get saved.
    pub fn share_buffers(&mut self, net: &mut Sequential) -> Result<()> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &mut self.cluster {
            cluster.broadcast_model(net)?;
        }
        Ok(())
    }

    pub fn sum(&mut self, parts: [f64; 2]) -> Result<[f64; 2]> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &mut self.cluster {
            let mut sums = parts;
            cluster.sum(&mut sums)?;
            return Ok(sums);
        }
        Ok(parts)
    }

    pub fn expect_same(&mut self, value: impl Display) -> Result<()> {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = &mut self.cluster {
            cluster.expect_same(value)?;
        }
        Ok(())
    }

    /// Leaves the MPI job, so that the other ranks don't time out while rank 0 writes its files.
    pub fn disband(&mut self) {
        #[cfg(feature = "mpi")]
        drop(self.cluster.take());
    }

    /// Hands `error` to the other ranks, so that the first can print it.
    pub fn fail(self, error: &Error) {
        #[cfg(feature = "mpi")]
        if let Some(cluster) = self.cluster {
            cluster.fail(format_args!("{error:#}"));
        }
    }
}
