//! Choosing the algorithm of each pass of a convolution, from a rough count of cycles.
//!
//! Whether zeros are skipped can change from one step to the next, and the pool must not grow when it
//! does. So each pass reserves the same memory either way, going by [`Conv::may_skip_zeros`] alone.

use tl_simd::Float;
use tl_simd::internal::{SPARSE_ROWS, Windows, density};

use super::winograd::Winograd;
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
    /// The algorithm of a pass, unless the data calls for skipping zeros. With a small channel multiplier,
    /// `Scatter` and the weights' gradient give way to the plans of the depthwise convolution in `multiplier`.
    pub fn plan(&self, pass: ConvPass) -> Algorithm {
        match pass {
            ConvPass::InputGrad | ConvPass::WeightGrad if self.unfolds() => Im2col,
            ConvPass::InputGrad => self.plan_input_grad(),
            ConvPass::Forward => self.plan_forward(),
            ConvPass::WeightGrad if self.is_depthwise() => Depthwise,
            ConvPass::WeightGrad => self.plan_winograd(pass).unwrap_or(Tiles),
        }
    }

    fn plan_forward(&self) -> Algorithm {
        let by_channels = match self.plan_winograd(ConvPass::Forward) {
            Some(winograd) => return winograd,
            None if self.is_depthwise() => Depthwise,
            None if self.skips_padding() => SkipPadding,
            None if self.merges_pixels() => MergedPixels,
            None => Tiles,
        };
        let planes_pay = || {
            let is_narrow = match self.is_depthwise() {
                true => self.out_channels < self.lanes(),
                false => self.group_outputs() <= self.lanes(),
            };
            // The gain must be clear, since both counts are rough.
            is_narrow && self.planes_cycles() < 0.85 * self.narrow_cycles(by_channels)
        };
        match self
            .machine
            .forced
            .map_or_else(planes_pay, |forced| forced == Planes)
        {
            true => Planes,
            false => by_channels,
        }
    }

    /// Roughly the cycles of one image, when `algorithm` has only one vector of sums for each pixel and group.
    fn narrow_cycles(&self, algorithm: Algorithm) -> f32 {
        let (conv, vectors, per_tap) = match (algorithm, self.merged()) {
            (MergedPixels, Some(merged)) => (merged, 1, 0.65),
            (SkipPadding, _) => (*self, self.groups, 0.8 * self.share_inside()),
            // Each multiply-add has an unaligned load of its own.
            (Depthwise, _) => (*self, 1, 1.5),
            _ => (*self, self.groups, 0.7),
        };
        conv.pixels() as f32 * vectors as f32 * (per_tap * conv.patch_len() as f32 + 5.0)
    }

    /// Whether writing out the patches is quicker than rearranging the weights.
    fn unfolds(&self) -> bool {
        let pixels = self.batch * self.pixels();
        // A pointwise layer's patches are its input, so either side's channels can repay them.
        let channels = match self.is_pointwise() {
            true => self.out_channels.max(self.in_channels),
            false => self.out_channels,
        };
        // With more pixels the sums outweigh the weights, and Winograd has fewer of them.
        let pays = || (1..=256.min(channels / 4)).contains(&pixels) && !self.machine.strict;
        self.groups == 1
            && self
                .machine
                .forced
                .map_or_else(pays, |forced| forced == Im2col)
    }

    /// Skipping the padding leaves shorter sums and fewer pixels for each weight, so it has to save a lot.
    fn skips_padding(&self) -> bool {
        /// Shorter sums don't repay adding to the output after each run.
        const LEAST_RUN: usize = 32;
        /// Reading a weight takes about as long as multiplying it with this many pixels.
        const PIXELS_PER_READ: f32 = 3.0;
        let Windows {
            input,
            output,
            kernel,
            padding,
            ..
        } = self.windows;
        let pays = || {
            let rectangles = kernel[0].min(output[0]) * kernel[1].min(output[1]);
            let pixels_each = ((self.batch * self.pixels() / rectangles) as f32).max(0.6);
            self.share_inside() * (1.0 + PIXELS_PER_READ / pixels_each) < 0.7
        };
        // The choice depends on the batch size, which strict numerics rule out.
        let may_pay = !self.machine.strict
            && self.run_len() >= LEAST_RUN
            && (0..2).any(|axis| padding[axis] >= input[axis] / 8);
        self.machine
            .forced
            .map_or_else(|| may_pay && pays(), |forced| forced == SkipPadding)
    }

    /// Merged pixels multiply their neighbours' inputs by zeros, which spreads a NaN. So the gain must be clear.
    fn merges_pixels(&self) -> bool {
        let pays = |merged: Self| {
            merged.cycles() + merged.weight_bytes() + 1000 < self.cycles() / 10 * 9
                && !self.machine.strict
        };
        self.merged().is_some_and(|merged| {
            self.machine
                .forced
                .map_or_else(|| pays(merged), |forced| forced == MergedPixels)
        })
    }

    /// The better of Winograd's two forms, if it beats direct sums by enough to be worth its rounding error.
    fn plan_winograd(&self, pass: ConvPass) -> Option<Algorithm> {
        let Windows {
            kernel,
            stride,
            dilation,
            ..
        } = self.windows;
        let applies = (kernel, stride, dilation, self.groups) == ([3; 2], [1; 2], [1; 2], 1)
            && self.in_channels.min(self.out_channels) >= 16
            && self.value_bytes == size_of::<f32>();
        if !applies || self.machine.strict {
            return None;
        }
        let candidates: &[Algorithm] = match pass {
            ConvPass::WeightGrad => &[Winograd4],
            _ => &[Winograd4, Winograd2],
        };
        if let Some(forced) = self.machine.forced {
            return candidates.contains(&forced).then_some(forced);
        }
        let cycles =
            |&algorithm: &Algorithm| Some((Winograd::of(self, algorithm)?.cycles(), algorithm));
        let (least, best) = candidates
            .iter()
            .filter_map(cycles)
            .min_by_key(|&(cycles, _)| cycles)?;
        let direct = self
            .cycles()
            .saturating_add(self.weight_cycles(self.weight_bytes(), self.cycles()));
        (least < direct / 10 * 9).then_some(best)
    }

    /// Roughly what `bytes` of packed weights add to a pass of `cycles`: writing them, and waiting for them.
    pub(super) fn weight_cycles(&self, bytes: usize, cycles: usize) -> usize {
        // The caches of the machine at hand mustn't choose, since the bits depend on the choice.
        const CACHED_BYTES: usize = 512 << 10;
        let distant =
            (bytes.saturating_sub(CACHED_BYTES) as f32 * self.machine.costs.distant_byte) as usize;
        let packing = if self.machine.packs_once {
            0
        } else {
            bytes / 16 + distant
        };
        packing + distant.saturating_sub(cycles).max(distant / 4)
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
        self.skipping_may_beat(pass, self.dense_cycles(pass))
            && (matches!(pass, ConvPass::InputGrad) || self.plan(pass) == Tiles)
    }

    fn plan_input_grad(&self) -> Algorithm {
        // This is also a transposed convolution's forward pass, whose bits must not depend on the batch size.
        const TYPICAL_BATCH: usize = 8;
        if self.machine.strict && self.batch != TYPICAL_BATCH {
            return Self {
                batch: TYPICAL_BATCH,
                ..*self
            }
            .plan_input_grad();
        }
        if let Some(winograd) = self
            .reversed()
            .and_then(|reversed| reversed.plan_winograd(ConvPass::Forward))
        {
            return winograd;
        }
        let (gather, cycles) = match self.reversed() {
            Some(reversed) => (FlippedKernel, Some(reversed.forward_cycles())),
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
            let pays = || {
                cycles <= self.scatter_cycles()
                    && !self.skipping_may_beat(ConvPass::InputGrad, cycles)
            };
            self.machine
                .forced
                .map_or_else(pays, |forced| forced == gather)
        });
        if gathers { gather } else { Scatter }
    }

    /// [`cycles`](Self::cycles), less what merged pixels, planes or skipped padding save.
    fn forward_cycles(&self) -> usize {
        match (self.plan(ConvPass::Forward), self.merged()) {
            (MergedPixels, Some(merged)) => merged.cycles(),
            (Planes, _) => (self.batch as f32 * self.planes_cycles()) as usize,
            (SkipPadding, _) => (self.cycles() as f32 * self.share_inside()) as usize,
            _ => self.cycles(),
        }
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

    /// Whether skipping zeros would beat `dense_cycles`, with as many as ReLU usually leaves.
    fn skipping_may_beat(&self, pass: ConvPass, dense_cycles: usize) -> bool {
        const DENSITY_AFTER_RELU: f32 = 0.4;
        let pays = || {
            !(self.machine.strict || self.machine.packs_once)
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
