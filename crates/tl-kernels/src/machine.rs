//! All that a planner may know about the computer, and the user's settings.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tl_simd::internal::{caches, sparse_panel_vectors, vector_unit};

use crate::algorithm::Algorithm;
use crate::parallel::tasks_for;

static STRICT: AtomicBool = AtomicBool::new(false);

/// Switches off, for the whole process, the shortcuts that change how NaN spreads or make a result depend
/// on its batch. They are on by default.
///
/// Products and convolutions skip zeros where there are many, so `0 × NaN` and `0 × ∞` may count as
/// 0, and the last bit of a sample's result may depend on the rest of its batch. Winograd's
/// convolution spreads a NaN or an infinity over up to 8×8 pixels, and one with few output channels
/// over up to 16 pixels of a row.
///
/// With strict numerics, a sample's result has the same bits in a batch of any size and content. NaNs are
/// PyTorch's, except that a non-finite weight or gradient can reach more pixels of a convolution. ReLU
/// nets and 3×3 convolutions are then slower, and linear layers are slower on small batches.
pub fn set_strict_numerics(strict: bool) {
    STRICT.store(strict, Relaxed);
}

/// Whether [`set_strict_numerics`] is on.
pub fn strict_numerics() -> bool {
    STRICT.load(Relaxed)
}

/// The L1 size that is assumed wherever it can change the order of a sum, so that the bits depend on
/// the instruction set and not on the CPU's model.
pub(crate) const SMALL_L1: usize = 32 << 10;

/// The CPU and the settings that a plan is made for.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    /// The bytes in a vector register.
    pub vector_bytes: usize,
    /// The number of vector registers.
    pub registers: usize,
    /// The bytes in a core's L1 data cache. Only for block sizes that change no bits.
    pub l1: usize,
    /// The bytes in a core's L2 cache, likewise.
    pub l2: usize,
    /// The threads that a parallel loop may use.
    pub threads: usize,
    /// How many of those have a core of their own.
    pub cores: usize,
    /// See [`set_strict_numerics`].
    pub strict: bool,
    /// Whether weights are packed once for many runs, so that packing costs nothing.
    pub packs_once: bool,
    /// For tests: what planners choose wherever it is possible.
    pub forced: Option<Algorithm>,
    pub(crate) costs: &'static Costs,
}

impl Machine {
    /// This CPU, with the present settings.
    #[inline]
    pub fn current() -> Self {
        let ((vector_bytes, registers), [l1, l2]) = (vector_unit(), caches());
        Self {
            vector_bytes,
            registers,
            l1,
            l2,
            threads: tl_par::num_threads(),
            cores: tl_par::internal::parallelism(),
            strict: strict_numerics(),
            packs_once: false,
            forced: None,
            costs: &COSTS,
        }
    }

    /// Into how many tasks to cut a job of about `cycles`.
    #[inline]
    pub(crate) fn tasks(&self, cycles: usize) -> usize {
        tasks_for(cycles, self.cores)
    }

    /// For work inside one task.
    pub(crate) fn single_threaded(self) -> Self {
        Self {
            threads: 1,
            cores: 1,
            ..self
        }
    }

    /// The vectors across a full tile: its NR.
    pub(crate) fn tile_vectors(&self) -> usize {
        self.registers / 8
    }

    /// The first column and the width of each strip of `cols`, about `width` wide.
    ///
    /// A remainder of one vector or less joins the last strip, as it joins the last panels in `pack`. So
    /// every strip starts where a panel does.
    pub(crate) fn strips<T>(
        &self,
        cols: usize,
        width: usize,
    ) -> impl Iterator<Item = (usize, usize)> + Clone + use<T> {
        let lanes = self.vector_bytes / size_of::<T>();
        let width = width.next_multiple_of(self.tile_vectors() * lanes);
        let count = cols.saturating_sub(lanes).div_ceil(width).max(1);
        (0..count).map(move |strip| {
            (
                strip * width,
                if strip + 1 < count {
                    width
                } else {
                    cols - strip * width
                },
            )
        })
    }

    /// Roughly the cycles that skipping zeros takes, without those for copying the rhs.
    pub(crate) fn sparse_cycles(
        &self,
        lanes: usize,
        [rows, cols, depth]: [usize; 3],
        density: f32,
    ) -> f32 {
        let vectors = cols.div_ceil(lanes);
        let panels = vectors.div_ceil(sparse_panel_vectors(self.vector_bytes)) as f32;
        // An accumulator can be added to every four cycles, and leaving a row's loop is mispredicted.
        let per_nonzero = (0.62 * vectors as f32 + 0.4 * panels).max(4.2 * panels);
        let per_mask = 12.0 * panels + vectors as f32;
        let masks = depth.div_ceil(tl_simd::internal::SPARSE_DEPTH) as f32;
        rows as f32
            * (depth as f32 * (density * per_nonzero + 1.5 / lanes as f32) + masks * per_mask)
    }
}

/// What moving data costs, in cycles.
#[derive(Debug)]
pub(crate) struct Costs {
    /// To pack one value: by vector copies, by transposing, and one at a time.
    pub copy: f32,
    pub transpose: f32,
    pub gather: f32,
    /// To read one value in place.
    pub stream: f32,
    /// To read a byte that is too far from its last use to be in L2.
    pub distant_byte: f32,
    /// To read a byte that another core may have written.
    pub shared_byte: f32,
    /// Below this size of product, sampling the density costs more than it saves.
    pub worth_sampling: f32,
}

/// Fitted on Zen 3 with AVX2. No other instruction set has needed its own.
const COSTS: Costs = Costs {
    copy: 0.15,
    transpose: 0.35,
    gather: 1.5,
    stream: 0.04,
    distant_byte: 0.22,
    shared_byte: 0.05,
    worth_sampling: 30_000.0,
};
