//! Training one model in many processes, over MPI.

mod average;
mod link;
mod watchdog;

use std::fmt::{self, Display};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::time::Duration;

use tl_tensor::{DType, Gradients, Result, StateDict};

use crate::Module;
use crate::check::{self, Allowed};
use link::Link;

/// This process's place in an MPI job that trains one model on shares of each batch. It needs the
/// feature `mpi`.
///
/// Every process (a *rank*) runs the same program, and makes the same calls in the same order:
///
/// ```no_run
/// use tl_nn::{Cluster, prelude::*};
///
/// let mut cluster = Cluster::join()?;
/// let mut rng = Rng::new(0); // The same weights and batches on every rank.
/// let mut own_rng = Rng::new(1 + cluster.rank() as u64); // For dropout.
/// let mut model = Linear::new(8, 1, &mut rng)?;
/// let mut optimizer = Sgd::new(0.1);
/// for _ in 0..100 {
///     let batch = Tensor::randn([64, 8], DType::F32, &mut rng)?;
///     let rows = cluster.shard(64);
///     let x = batch.narrow(0, rows.start, rows.len())?;
///     let output = model.forward(&x, &mut Mode::train(&mut own_rng))?;
///     let mut grads = mse_loss(&output, &x.sum(KeepDim(1))?)?.backward()?;
///     cluster.average(&model, &mut grads, rows.len() as f64)?;
///     optimizer.step(&mut model, &grads)?;
/// }
/// # Ok::<(), Error>(())
/// ```
///
/// That gives one process's weights, up to rounding, except with dropout, which each rank draws for
/// itself, and batch norm, which sees only a rank's share of the batch.
///
/// # When ranks disagree
///
/// Each message says which call it belongs to. If the ranks make different calls, or one has
/// dropped its `Cluster`, the call fails on all of them with [`ErrorKind::Cluster`], and the
/// message says what each was doing. Dropping waits for the others' next call, and ends MPI. A
/// process that dies ends the job through `mpirun`, and one that freezes through the
/// [timeout](Self::set_timeout). So drop the `Cluster` before long work that one rank does alone.
///
/// [`ErrorKind::Cluster`]: crate::ErrorKind::Cluster
pub struct Cluster(Link);

impl Cluster {
    /// Starts MPI, which a process can do once. Without `mpirun`, the job has this one rank.
    ///
    /// The `Cluster` stays on the calling thread, which should be the main one. If MPI hasn't
    /// started within five minutes, the process exits.
    pub fn join() -> Result<Self> {
        Link::open().map(Self)
    }

    /// This process's number, from 0.
    pub fn rank(&self) -> usize {
        self.0.rank
    }

    /// How many ranks the job has.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// How many ranks share this machine. Divide its cores among them with [`set_num_threads`].
    ///
    /// [`set_num_threads`]: crate::set_num_threads
    pub fn local_size(&self) -> usize {
        self.0.local_size
    }

    /// This rank's part of `0..len`. The parts differ in length by one at most, and may be empty.
    pub fn shard(&self, len: usize) -> Range<usize> {
        let start = |rank: usize| rank * (len / self.size()) + rank.min(len % self.size());
        start(self.rank())..start(self.rank() + 1)
    }

    /// Sets how long this rank waits for the others in one call, 30 minutes at first. After that it
    /// prints why and **exits the process**, since an MPI call can't be taken back.
    pub fn set_timeout(&mut self, timeout: Duration) {
        self.0.watchdog.set_timeout(timeout);
    }

    /// Turns the gradients of a loss that is a mean over this rank's samples into those of the mean
    /// over all ranks' samples. Every rank gets the same values.
    ///
    /// `weight` is what this rank's mean divides by: its number of samples, or with class weights
    /// or an ignored label, the sum of the weights of those that count.
    ///
    /// The gradients of a rank of weight 0 are ignored, so it may pass [`Gradients::new`]. A
    /// parameter gets a gradient if any other rank had one for it. Gradients of tensors outside
    /// `model` are left alone, and so are its buffers.
    ///
    /// In a loop that makes up to four calls of a `Cluster`, each is one all-reduce after the first
    /// few steps, and makes no heap allocation. The message is in f32, or in f64 if a parameter is.
    /// After an error, don't use `grads`.
    pub fn average(
        &mut self,
        model: &dyn Module,
        grads: &mut Gradients,
        weight: f64,
    ) -> Result<()> {
        self.average_and_sum(model, grads, weight, &mut [])
    }

    /// [`average`](Self::average) and [`sum`](Self::sum) in one message, so that a loss or a count
    /// costs no second one. The sums have the precision of that message.
    pub fn average_and_sum(
        &mut self,
        model: &dyn Module,
        grads: &mut Gradients,
        weight: f64,
        values: &mut [f64],
    ) -> Result<()> {
        check::settings(
            "Cluster::average",
            &[("the weight", weight, Allowed::NonNegative)],
        )?;
        let outline = average::Outline::of(model, values.len());
        match outline.dtype {
            DType::F64 => outline.run::<f64>(&mut self.0, model, grads, weight, values),
            _ => outline.run::<f32>(&mut self.0, model, grads, weight, values),
        }
    }

    /// Replaces each of `values` with its sum over the ranks.
    pub fn sum(&mut self, values: &mut [f64]) -> Result<()> {
        let len = values.len();
        self.0.body::<f64>(len)?.copy_from_slice(values);
        values.copy_from_slice(self.0.sum(&format_args!("sums {len} values"), len)?);
        Ok(())
    }

    /// Gives `model` the parameters and buffers that it has on rank 0.
    pub fn broadcast_model(&mut self, model: &mut dyn Module) -> Result<()> {
        let state = model.state_dict();
        let mut form = DefaultHasher::new();
        for (name, tensor) in state.iter() {
            (name, tensor.shape(), tensor.dtype()).hash(&mut form);
        }
        let mut bytes = state.to_bytes()?;
        let (len, form) = (bytes.len(), form.finish() as u32);
        let call = format_args!("broadcasts {len} bytes of model {form:08x}");
        self.0.broadcast(&call, &mut bytes)?;
        model.load_state_dict(&StateDict::from_bytes(&bytes)?)
    }

    /// Fails on every rank unless `value` prints the same on all, as a setting or a checksum of the
    /// data should. The message shows the values.
    pub fn expect_same(&mut self, value: impl Display) -> Result<()> {
        self.0.agree(&format_args!("has {value}"))
    }

    /// Leaves as dropping does, and puts `reason` in the error that the other ranks get.
    pub fn fail(mut self, reason: impl Display) {
        self.0.leave(&format_args!("failed: {reason}"));
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cluster(rank {} of {})", self.rank(), self.size())
    }
}
