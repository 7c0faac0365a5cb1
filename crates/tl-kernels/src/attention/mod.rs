//! Scaled dot-product attention, blocked as in FlashAttention: scores exist one block at a time, and the
//! backward pass computes them again from each query's largest score and sum.
//!
//! Blocks are transposed, with the queries in the vector lanes. The keys and values are then always the
//! lhs of a product, which the micro-kernel reads in place with any strides.

mod backward;
mod block;
mod decode;
mod dropout;
mod forward;

use tl_mem::Scratch;
use tl_simd::Float;
use tl_simd::internal::Matrix;

pub use backward::AttentionGrads;
pub use dropout::HashedDropout;

use crate::Result;
use crate::machine::Machine;
use crate::parallel::{even_part, parts};
use crate::view::View;

/// The queries of a block: the width of the widest tile.
const QUERY_BLOCK: usize = 64;
/// The keys of a block: a multiple of every tile's height, with which its scores fit in L1.
const KEY_BLOCK: usize = 96;

/// The attributes of an attention op.
#[derive(Clone, Copy, Debug)]
pub struct AttentionSettings {
    /// The factor of the scores.
    pub scale: f64,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
    /// What is dropped of the weights.
    pub dropout: Option<HashedDropout>,
}

/// Which keys each query sees, as a view of the shape `[.., queries, keys]`.
#[derive(Clone, Copy)]
pub enum AttentionMask<'a, T> {
    /// Those where it is true.
    Allowed(View<'a, bool>),
    /// It is added to the scores.
    Additive(View<'a, T>),
}

/// The inputs, none of them empty. Each is a stack of matrices, one for each head of each sample.
#[derive(Clone, Copy)]
pub struct Attention<'a, T> {
    /// `[.., queries, width]`
    pub query: View<'a, T>,
    /// `[.., keys, width]`
    pub key: View<'a, T>,
    /// `[.., keys, value width]`
    pub value: View<'a, T>,
    /// Its leading dimensions are the query's.
    pub mask: Option<AttentionMask<'a, T>>,
    /// Results are laid out as `[samples, positions, heads, width]`, with this many query heads.
    pub heads: usize,
    /// How many consecutive query heads share a head of keys and values.
    pub group: usize,
    /// The rest.
    pub settings: AttentionSettings,
}

/// The sizes of one head.
#[derive(Clone, Copy)]
struct Sizes {
    queries: usize,
    keys: usize,
    width: usize,
    value_width: usize,
    /// The number of query heads in all samples.
    all_heads: usize,
    lanes: usize,
    query_block: usize,
    is_causal: bool,
}

impl Sizes {
    /// How many keys the queries before `end` see.
    fn keys_seen(&self, end: usize) -> usize {
        match self.is_causal {
            true => self.keys.min(end),
            false => self.keys,
        }
    }

    /// The start and length of each block of the keys that the queries before `end` see.
    fn key_blocks(&self, end: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let keys = self.keys_seen(end);
        parts(keys, even_part(keys, KEY_BLOCK, 12))
    }

    /// Roughly the cycles of the forward pass.
    fn cycles(&self) -> usize {
        let per_score = (self.width + self.value_width + 32).div_ceil(2 * self.lanes);
        let queries = self.queries.max(self.lanes / 4) * self.all_heads;
        queries.saturating_mul(self.keys).saturating_mul(per_score)
    }

    /// `len` values for each thread that is worth using on `passes` times the forward pass's work.
    fn scratch<T: Float>(
        &self,
        machine: &Machine,
        passes: usize,
        len: usize,
    ) -> Result<Scratch<T>> {
        let tasks = machine.tasks(self.cycles().saturating_mul(passes));
        Scratch::new(tasks.min(machine.threads), len)
    }
}

impl<'a, T: Float> Attention<'a, T> {
    fn sizes(&self, machine: &Machine) -> Sizes {
        let ([queries, width], [keys, value_width]) =
            (self.query.matrix().size, self.value.matrix().size);
        let is_causal = self.settings.is_causal;
        Sizes {
            queries,
            keys,
            width,
            value_width,
            all_heads: self.query.layout.numel() / (queries * width),
            lanes: machine.vector_bytes / size_of::<T>(),
            // Half of a block on the diagonal is wasted, which counts where there are few others.
            query_block: match is_causal && queries <= 2 * QUERY_BLOCK {
                true => QUERY_BLOCK / 2,
                false => QUERY_BLOCK,
            },
            is_causal,
        }
    }

    /// The queries, keys and values of query head `head`, counted through all samples.
    fn head(&self, head: usize) -> [Matrix<'a, T>; 3] {
        let shared = head / self.group;
        [
            nth_matrix(self.query, head),
            nth_matrix(self.key, shared),
            nth_matrix(self.value, shared),
        ]
    }
}

/// One of a stack of matrices, counted in row-major order.
fn nth_matrix<T>(View { data, layout }: View<'_, T>, mut index: usize) -> Matrix<'_, T> {
    let mut dims = layout.dims().rev();
    let [(cols, col_stride), (rows, row_stride)] = [(); 2].map(|()| dims.next().unwrap_or((1, 0)));
    let mut offset = 0;
    for (size, stride) in dims {
        offset += index % size * stride;
        index /= size;
    }
    Matrix {
        data: &data[offset..],
        size: [rows, cols],
        strides: [row_stride, col_stride],
    }
}

/// Takes `len` values off the front of `scratch`.
fn take<'a, T>(scratch: &mut &'a mut [T], len: usize) -> &'a mut [T] {
    scratch.split_off_mut(..len).expect("enough was reserved")
}
