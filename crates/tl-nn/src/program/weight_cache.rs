//! Sharing packed weights between programs.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tl_kernels::internal::Algorithm;
use tl_tensor::internal::{bytes, dim_order, is_same_view};
use tl_tensor::{Result, Tensor};

/// Weights in the form that a kernel reads. The form and the dtype say which type they have.
pub(super) type Packed = Arc<dyn Any + Send + Sync>;

/// How weights are laid out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// A contiguous tensor.
    Rows,
    /// A `PackedMatrix`.
    Panels,
    /// `PackedWeights` for an algorithm, and the convolution's `packing_key`.
    Conv(Algorithm, [usize; 3]),
}

/// Lets the [programs](crate::Program::compile_with) of one model, for different shapes, share their packed weights.
///
/// Weights that have changed are packed anew. It keeps no packed weights alive by itself.
#[derive(Default)]
pub struct WeightCache(Mutex<Vec<Entry>>);

struct Entry {
    /// While these handles live, a write to a weight goes to new storage.
    sources: Vec<Tensor>,
    scale: Option<Vec<f64>>,
    form: Form,
    packed: Weak<dyn Any + Send + Sync>,
}

impl WeightCache {
    /// An empty cache.
    pub fn new() -> Self {
        Self::default()
    }

    /// `sources`, multiplied by `scale`, in `form`.
    pub(super) fn get_or_pack(
        &self,
        sources: &[&Tensor],
        scale: Option<&Tensor>,
        form: Form,
        pack: &dyn Fn() -> Result<Packed>,
    ) -> Result<Packed> {
        let scale = scale.map(Tensor::to_vec).transpose()?;
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|entry| entry.packed.strong_count() > 0);
        let is_same = |entry: &&Entry| {
            entry.form == form
                && entry.sources.len() == sources.len()
                && entry
                    .sources
                    .iter()
                    .zip(sources)
                    .all(|(a, b)| has_same_values(a, b))
                && entry.scale == scale
        };
        if let Some(packed) = entries
            .iter()
            .filter(is_same)
            .find_map(|entry| entry.packed.upgrade())
        {
            return Ok(packed);
        }
        let (packed, sources) = (
            pack()?,
            sources.iter().map(|source| source.detach()).collect(),
        );
        entries.push(Entry {
            sources,
            scale,
            form,
            packed: Arc::downgrade(&packed),
        });
        Ok(packed)
    }
}

/// A weight that the model computes, as by a cast, is in new storage in each trace.
fn has_same_values(a: &Tensor, b: &Tensor) -> bool {
    let is_alike = (a.dtype(), a.shape(), a.strides()) == (b.dtype(), b.shape(), b.strides());
    let is_dense = || a.permute(&*dim_order(a)).is_ok_and(|a| a.is_contiguous());
    is_same_view(a, b) || is_alike && is_dense() && bytes(a) == bytes(b)
}

impl fmt::Debug for WeightCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WeightCache").finish_non_exhaustive()
    }
}
