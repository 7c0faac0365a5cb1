//! A generator's state as bytes. `docs/formats.md` gives the layout.

use rand_pcg::Pcg64Mcg;

use super::twister::Twister;
use super::{Rng, Stream};
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::tensor::Tensor;

const MAGIC: &[u8] = b"TLRNG";
const VERSION: u8 = 1;
const PCG: u8 = 0;
const TORCH: u8 = 1;

/// More than any state takes, and so the most that is read of a tensor.
const MAX_BYTES: usize = 4096;

impl Rng {
    /// Where the generator stands, as a `u8` tensor that can go in a [`StateDict`](crate::StateDict).
    ///
    /// ```
    /// # use tl_tensor::Rng;
    /// let mut rng = Rng::new(7);
    /// let mut resumed = Rng::from_state(&rng.state()?)?;
    /// assert_eq!(resumed.rand(), rng.rand());
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn state(&self) -> Result<Tensor> {
        let (kind, body) = match &self.0 {
            Stream::Pcg(pcg) => (PCG, pcg.state().to_le_bytes().to_vec()),
            Stream::Torch(twister) => (TORCH, twister.to_bytes()),
        };
        let mut bytes = [MAGIC, &[VERSION, kind], &body].concat();
        bytes.extend(checksum(&bytes));
        Tensor::from_slice(&bytes, [bytes.len()])
    }

    /// A generator that continues from a [`state`](Self::state).
    ///
    /// A state that is damaged, or of a newer format version, is refused.
    pub fn from_state(state: &Tensor) -> Result<Rng> {
        parse(state).map_err(|error| error.within("Rng::from_state"))
    }
}

fn parse(state: &Tensor) -> Result<Rng> {
    let (dtype, shape) = (state.dtype(), state.shape());
    let (DType::U8, &[len]) = (dtype, shape) else {
        bail!(
            Format,
            "expected the one-dimensional u8 tensor of `Rng::state`, got {dtype} {shape:?}"
        );
    };
    let bytes = state.narrow(0, 0, len.min(MAX_BYTES))?.to_vec::<u8>()?;
    let rest = match bytes.strip_prefix(MAGIC) {
        Some([VERSION, rest @ ..]) => rest,
        Some([newer, ..]) if *newer > VERSION => bail!(
            Format,
            "the state has format version {newer}, and this torch-lite reads up to {VERSION}; upgrade torch-lite"
        ),
        _ => bail!(Format, "these {len} bytes aren't a state from `Rng::state`"),
    };
    let Some((rest, _)) = rest
        .split_last_chunk()
        .filter(|&(_, sum)| *sum == checksum(&bytes[..bytes.len() - sum.len()]))
    else {
        bail!(
            Format,
            "the state is damaged: its {len} bytes don't match their checksum"
        );
    };
    let stream = match rest {
        [PCG, body @ ..] => {
            let state = body.try_into().ok().map(u128::from_le_bytes);
            state
                .filter(|state| state % 2 == 1)
                .map(Pcg64Mcg::new)
                .map(Stream::Pcg)
        }
        [TORCH, body @ ..] => Twister::from_bytes(body).map(Box::new).map(Stream::Torch),
        _ => None,
    };
    match stream {
        Some(stream) => Ok(Rng(stream)),
        None => bail!(Format, "the state is damaged: no generator can be in it"),
    }
}

/// The 32-bit FNV-1a hash. Almost any bytes are a possible state, so nothing else would show damage.
fn checksum(bytes: &[u8]) -> [u8; 4] {
    let step = |hash: u32, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    bytes.iter().fold(0x811c_9dc5, step).to_le_bytes()
}
