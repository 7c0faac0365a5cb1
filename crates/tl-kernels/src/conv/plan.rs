//! Choosing the algorithm of each pass of a convolution, from a rough count of cycles.
//!
//! Whether zeros are skipped can change from one step to the next, and the pool must not grow when it
//! does. So each pass reserves the same memory either way, going by [`Conv::may_skip_zeros`] alone.

use tl_simd::Float;
use tl_simd::internal::{SPARSE_ROWS, density};

use super::{Conv, phased_input_grad};
use crate::algorithm::Algorithm::{self, *};
use crate::pool::MaxPool;

/// One of the three matrix products of a convolution.
#[derive(Clone, Copy, Debug)]
pub enum ConvPass {
    /// Patches × weights. It may skip the zeros of the input.
    Forward,
    /// The output's gradient × weights. It may skip the zeros of that gradient.
    InputGrad,
    /// The output's gradient, transposed, × patches, likewise.
    WeightGrad,
}

impl Conv {
    /// The algorithm of a pass, unless the data calls for skipping zeros.
    pub fn plan(&self, pass: ConvPass) -> Algorithm {
        match pass {
            ConvPass::InputGrad => self.plan_input_grad(),
            _ if self.is_depthwise() => Depthwise,
            _ => Tiles,
        }
    }

    /// The algorithm that runs when the lhs of the pass has these values.
    pub fn algorithm_for<T: Float>(&self, pass: ConvPass, values: &[T]) -> Algorithm {
        let planned = self.plan(pass);
        let skips = matches!(planned, Tiles | Scatter)
            && self.may_skip_zeros(pass)
            && (self.machine.forced.is_some()
                || self.skipping_pays(pass, density(values), self.dense_cycles(pass)));
        if skips { SkipZeros } else { planned }
    }

    /// Whether the backward pass after `pool` is `ArgmaxOnly`, which needs it to drop enough pixels.
    pub fn visits_argmax_only(&self, pool: &MaxPool) -> bool {
        // The kernels keep positions in the padded input in 32 bits.
        let is_addressable = self.padded_layout(self.in_channels + 32).image_len < 1 << 30;
        let pays = 2 * pool.windows_per_image() <= self.pixels() && !self.machine.strict;
        self.groups == 1
            && is_addressable
            && self
                .machine
                .forced
                .map_or(pays, |forced| forced == ArgmaxOnly)
    }

    /// Whether skipping zeros can pay, with as many as ReLU may leave.
    pub(super) fn may_skip_zeros(&self, pass: ConvPass) -> bool {
        self.may_beat(pass, self.dense_cycles(pass))
    }

    fn plan_input_grad(&self) -> Algorithm {
        let (gather, cycles) = match self.reversed() {
            Some(reversed) => (FlippedKernel, Some(reversed.cycles())),
            None => {
                let repacking = 2 * self.out_channels * self.patch_len();
                (
                    Polyphase,
                    phased_input_grad::cycles(self).map(|cycles| cycles.saturating_add(repacking)),
                )
            }
        };
        let gathers = cycles.is_some_and(|cycles| {
            // Scattering gives each image to one thread, so few images are better gathered.
            let cycles = if self.batch < 4 { cycles / 2 } else { cycles };
            let pays =
                || cycles <= self.scatter_cycles() && !self.may_beat(ConvPass::InputGrad, cycles);
            self.machine
                .forced
                .map_or_else(pays, |forced| forced == gather)
        });
        if gathers { gather } else { Scatter }
    }

    fn dense_cycles(&self, pass: ConvPass) -> usize {
        match pass {
            ConvPass::Forward => self.cycles(),
            ConvPass::InputGrad => self.scatter_cycles(),
            // Tiles read the patches across their rows here, which costs them a tenth.
            ConvPass::WeightGrad => (self.cycles() / 10).saturating_mul(11),
        }
    }

    fn scatter_cycles(&self) -> usize {
        let (groups, run_len) = match self.is_depthwise() {
            true => (1, self.in_channels),
            false => (self.groups, self.run_len()),
        };
        let lanes = self.lanes();
        let vectors = groups * self.runs() * run_len.div_ceil(lanes);
        // Adding a vector to memory takes longer when it straddles cache lines, or is cut short.
        let adding = if run_len.is_multiple_of(lanes) {
            3
        } else {
            3 + 8 * lanes / run_len.max(lanes)
        };
        (self.batch * self.pixels() * vectors).saturating_mul(self.group_outputs() / 2 + adding)
    }

    fn may_beat(&self, pass: ConvPass, dense_cycles: usize) -> bool {
        const DENSITY_AFTER_RELU: f32 = 0.4;
        let pays = || {
            !self.machine.strict
                && self.cycles() as f32 >= self.machine.costs.worth_sampling
                && self.skipping_pays(pass, DENSITY_AFTER_RELU, dense_cycles)
        };
        self.groups == 1
            && self
                .machine
                .forced
                .map_or_else(pays, |forced| forced == SkipZeros)
    }

    fn skipping_pays(&self, pass: ConvPass, density: f32, dense_cycles: usize) -> bool {
        let (pixels, channels, run) = (
            self.batch * self.pixels(),
            self.out_channels,
            self.run_len(),
        );
        let ([rows, depth, cols], rows_per_panel, transposed) = match pass {
            ConvPass::Forward => ([pixels, run, channels], pixels, 0),
            ConvPass::InputGrad => ([pixels, channels, run], self.pixels().max(64), 0),
            ConvPass::WeightGrad => ([channels, pixels, run], channels, pixels * channels),
        };
        let (machine, costs) = (&self.machine, self.machine.costs);
        let copied = rows.div_ceil(rows_per_panel.min(SPARSE_ROWS)) * depth * cols;
        let per_run = machine.sparse_cycles(self.lanes(), [rows, cols, depth], density)
            + costs.copy * copied as f32;
        let cycles = self.runs() as f32 * per_run + costs.transpose * transposed as f32;
        // Tiles lose a little at their edges, which the dense counts leave out.
        cycles < 1.1 * dense_cycles as f32
    }
}
