//! All-reduces that notice when the ranks are out of step.
//!
//! MPI hangs or corrupts memory unless all ranks send messages of one size. So a rank never picks
//! the size: it sends what followed the latest three calls the last time, on which all agreed. A
//! header holds the bits of a hash of the call, and each of their sums must be none or all. If the
//! ranks agree on a call of another size, they send again.

use std::collections::HashMap;
use std::fmt::Display;
use std::marker::PhantomData;
use std::time::Duration;

use mpi::collective::SystemOperation;
use mpi::environment::{Threading, Universe};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, CommunicatorCollectives, Equivalence, Root};
use tl_mem::Block;
use tl_tensor::internal::Real;
use tl_tensor::{DType, Error, ErrorKind, Result};

use super::watchdog::Watchdog;
use crate::text_hash::TextHash;

const START_TIMEOUT: Duration = Duration::from_secs(5 * 60);
/// PyTorch's default for its CPU backend.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

const HEADER: usize = u64::BITS as usize;
/// MPI counts values in an `i32`.
const MAX_COUNT: usize = i32::MAX as usize;
/// The bytes of its call's description that a rank shows the others.
const DESCRIPTION: usize = 2048;

/// The type and the number of the values after the header.
type Format = (DType, usize);
const EMPTY: Format = (DType::F64, 0);

pub(super) struct Link {
    pub rank: usize,
    pub size: usize,
    pub local_size: usize,
    pub watchdog: Watchdog,
    single: Buffers<f32>,
    double: Buffers<f64>,
    latest: [Format; 3],
    followers: HashMap<[Format; 3], Format>,
    /// Set once a rank has left. Nothing is sent after that.
    end: Option<Error>,
    /// Taken when MPI ends. The communicator has to go first.
    session: Option<(SimpleCommunicator, Universe)>,
    /// MPI was promised calls from one thread only.
    stays_on_its_thread: PhantomData<*const ()>,
}

/// They only grow, so a message of any earlier format can always be sent.
pub(super) struct Buffers<T> {
    sent: Block<T>,
    received: Block<T>,
}

/// A float type that messages are made of.
pub(super) trait Wire: Real + Equivalence {
    fn buffers(link: &mut Link) -> &mut Buffers<Self>;
}

impl Wire for f32 {
    fn buffers(link: &mut Link) -> &mut Buffers<Self> {
        &mut link.single
    }
}

impl Wire for f64 {
    fn buffers(link: &mut Link) -> &mut Buffers<Self> {
        &mut link.double
    }
}

impl<T: Wire> Buffers<T> {
    fn new(len: usize) -> Result<Self> {
        Ok(Self {
            sent: Block::zeroed(len)?,
            received: Block::new(len)?,
        })
    }

    /// Whether every rank sent this `key`.
    fn all_reduce(&mut self, ranks: &SimpleCommunicator, key: u64, len: usize) -> bool {
        let bit = |index: usize| (key >> index & 1) as f64;
        for (index, slot) in self.sent[..HEADER].iter_mut().enumerate() {
            *slot = T::narrowed(bit(index));
        }
        let (sent, received) = (
            &self.sent[..HEADER + len],
            &mut self.received[..HEADER + len],
        );
        ranks.all_reduce_into(sent, received, SystemOperation::sum());
        let size = f64::from(ranks.size());
        (0..HEADER).all(|index| received[index].widened() == bit(index) * size)
    }
}

impl Link {
    pub fn open() -> Result<Self> {
        let (single, double) = (Buffers::new(HEADER)?, Buffers::new(HEADER)?);
        let watchdog = Watchdog::start(START_TIMEOUT)?;
        let waiting = watchdog.waiting();
        let Some((universe, _)) = mpi::initialize_with_threading(Threading::Funneled) else {
            let message = "Cluster::join: this process has already started MPI, and can do so once";
            return Err(Error::new(ErrorKind::Cluster, message));
        };
        // A communicator of our own keeps our messages apart from the program's.
        let ranks = universe.world().duplicate();
        let local_size = ranks.split_shared(0).size() as usize;
        drop(waiting);
        watchdog.set_timeout(DEFAULT_TIMEOUT);
        Ok(Self {
            rank: ranks.rank() as usize,
            size: ranks.size() as usize,
            local_size,
            watchdog,
            single,
            double,
            latest: [EMPTY; 3],
            followers: HashMap::new(),
            end: None,
            session: Some((ranks, universe)),
            stays_on_its_thread: PhantomData,
        })
    }

    /// Where to put the `len` values for the next [`sum`](Self::sum).
    pub fn body<T: Wire>(&mut self, len: usize) -> Result<&mut [T]> {
        if len > MAX_COUNT - HEADER {
            let message = format_args!("Cluster: {len} values are more than MPI sends at once");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let buffers = T::buffers(self);
        if buffers.sent.len() < HEADER + len {
            *buffers = Buffers::new(HEADER + len)?;
        }
        Ok(&mut buffers.sent[HEADER..][..len])
    }

    /// The sums of the ranks' [bodies](Self::body). `call` must determine `T` and `len`.
    pub fn sum<T: Wire>(&mut self, call: &dyn Display, len: usize) -> Result<&[T]> {
        let format = (T::DTYPE, len);
        let sent = self.announce(call, false)?;
        if len > 0 && sent != format {
            self.send(format, 0);
        }
        self.followers.insert(self.latest, format);
        self.latest = [self.latest[1], self.latest[2], format];
        Ok(&T::buffers(self).received[HEADER..][..len])
    }

    /// Fails unless every rank makes this `call`.
    pub fn agree(&mut self, call: &dyn Display) -> Result<()> {
        self.sum::<f64>(call, 0).map(drop)
    }

    /// Overwrites `bytes` with rank 0's. `call` must determine their number.
    pub fn broadcast(&mut self, call: &dyn Display, bytes: &mut [u8]) -> Result<()> {
        self.agree(call)?;
        let _waiting = self.watchdog.waiting();
        for part in bytes.chunks_mut(MAX_COUNT) {
            self.ranks().process_at_rank(0).broadcast_into(part);
        }
        Ok(())
    }

    /// Tells the other ranks, unless one has left before, and ends MPI.
    pub fn leave(&mut self, how: &dyn Display) {
        if self.session.is_some() {
            // A disagreement is for those who stay to report.
            let _ = self.announce(how, true);
            let _waiting = self.watchdog.waiting();
            self.session = None;
        }
    }

    /// Sends the message that the others expect, with `call` in its header, and gives its format.
    fn announce(&mut self, call: &dyn Display, leaves: bool) -> Result<Format> {
        if let Some(error) = &self.end {
            return Err(error.clone());
        }
        let expected = *self.followers.get(&self.latest).unwrap_or(&self.latest[2]);
        if self.send(
            expected,
            TextHash::default().add(&leaves).add(call).finish(),
        ) {
            return Ok(expected);
        }
        let calls = self.gather(call, leaves);
        let error = Error::new(ErrorKind::Cluster, explain(&calls));
        if calls.iter().any(|call| call.leaves) {
            self.end = Some(error.clone());
        }
        Err(error)
    }

    fn send(&mut self, (dtype, len): Format, key: u64) -> bool {
        let (ranks, _) = self.session.as_ref().expect("only leaving ends MPI");
        let _waiting = self.watchdog.waiting();
        match dtype {
            DType::F32 => self.single.all_reduce(ranks, key, len),
            _ => self.double.all_reduce(ranks, key, len),
        }
    }

    fn gather(&self, call: &dyn Display, leaves: bool) -> Vec<Call> {
        let mut own = vec![u8::from(leaves)];
        own.extend(call.to_string().bytes());
        own.resize(DESCRIPTION, 0);
        let mut all = vec![0u8; DESCRIPTION * self.size];
        let _waiting = self.watchdog.waiting();
        self.ranks().all_gather_into(&own[..], &mut all[..]);
        let parse = |bytes: &[u8]| Call {
            leaves: bytes[0] != 0,
            text: String::from_utf8_lossy(&bytes[1..]).replace('\0', ""),
        };
        all.chunks(DESCRIPTION).map(parse).collect()
    }

    fn ranks(&self) -> &SimpleCommunicator {
        &self.session.as_ref().expect("only leaving ends MPI").0
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        match std::thread::panicking() {
            true => self.leave(&"panicked"),
            false => self.leave(&LEFT),
        }
    }
}

const LEFT: &str = "has left";

struct Call {
    leaves: bool,
    text: String,
}

fn explain(calls: &[Call]) -> String {
    let ranks = || calls.iter().enumerate();
    if let Some((rank, call)) = ranks().find(|(_, call)| call.leaves && call.text != LEFT) {
        return format!("rank {rank} {}", call.text);
    }
    let first = &calls[0].text;
    match ranks().find(|(_, call)| call.text != *first) {
        Some((rank, Call { text, .. })) => {
            format!("the ranks differ: rank 0 {first}, but rank {rank} {text}")
        }
        None => format!("the ranks differ after this, on which they agree: rank 0 {first}"),
    }
}
