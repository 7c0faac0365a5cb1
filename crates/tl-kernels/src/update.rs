//! An optimizer's step over all parameters, as one parallel loop.

use std::mem;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use tl_mem::internal::PoolVec;
use tl_simd::Float;
use tl_simd::internal::UpdateRule;

use crate::Result;
use crate::dtype::DType;
use crate::parallel::{GRAIN, task_count};

/// Fewer elements aren't worth a thread's turn.
const LEAST_SHARE: usize = 16 * GRAIN;

/// The elements of a half type that are widened at a time.
const HALF_BLOCK: usize = 1024;

/// The update of one parameter. Its arrays are dense, and in the same order.
pub struct Update<'a> {
    /// The arithmetic.
    pub rule: UpdateRule,
    /// The floating-point type of the parameter and its gradient. A half type's moments are f32.
    pub dtype: DType,
    /// The parameter's bytes.
    pub param: &'a mut [u8],
    /// The gradient's bytes.
    pub grad: &'a [u8],
    /// The bytes of each moment that the rule uses.
    pub moments: [&'a mut [u8]; 3],
}

impl<'a> Update<'a> {
    /// Runs every update. If memory runs out, it has changed nothing.
    ///
    /// Each thread gets the same part of every parameter, which is also the part that it reads in the
    /// forward pass and writes the gradient of.
    pub fn run_all(updates: &mut [Self]) -> Result<()> {
        let tasks = task_count(updates.iter().map(Self::cycles).sum());
        if tasks == 1 {
            updates.iter_mut().for_each(Self::run);
            return Ok(());
        }
        let mut parts = PoolVec::with_capacity(tasks * updates.len())?;
        for remaining in (1..=tasks).rev() {
            for update in &mut *updates {
                let share = update.len().div_ceil(remaining).next_multiple_of(GRAIN);
                parts.push(update.split_front(share.max(LEAST_SHARE)))?;
            }
        }
        tl_par::for_each(parts.chunks_mut(updates.len()), |parts| {
            parts.iter_mut().for_each(Self::run);
        });
        Ok(())
    }

    /// Runs this update alone, on several threads if that pays.
    pub fn run_alone(mut self) {
        let tasks = task_count(self.cycles());
        let share = self.len().div_ceil(tasks).next_multiple_of(GRAIN);
        tl_par::for_each((0..tasks).map(|_| self.split_front(share)), |mut part| {
            part.run()
        });
    }

    fn len(&self) -> usize {
        self.param.len() / self.dtype.size_in_bytes()
    }

    fn moment_size(&self) -> usize {
        self.dtype.size_in_bytes().max(size_of::<f32>())
    }

    fn cycles(&self) -> usize {
        let per_32_bytes = match self.rule {
            // A square root and a division, which share one unit.
            UpdateRule::Adam(_) | UpdateRule::RmsProp(_) => 12,
            UpdateRule::Sgd(step) if step.momentum != 0.0 => 5,
            UpdateRule::Sgd(_) | UpdateRule::Blend(_) => 3,
        };
        self.len() * self.moment_size() / 32 * per_32_bytes
    }

    /// Takes off the first `len` elements, or as many as are left.
    fn split_front(&mut self, len: usize) -> Self {
        let front = |bytes: &mut &'a mut [u8], size: usize| {
            let at = bytes.len().min(len * size);
            let front;
            (front, *bytes) = mem::take(bytes).split_at_mut(at);
            front
        };
        let (param, moment_size) = (
            front(&mut self.param, self.dtype.size_in_bytes()),
            self.moment_size(),
        );
        let grad;
        (grad, self.grad) = self.grad.split_at(param.len());
        let moments = self
            .moments
            .each_mut()
            .map(|moment| front(moment, moment_size));
        Self {
            param,
            grad,
            moments,
            ..*self
        }
    }

    fn run(&mut self) {
        match self.dtype {
            _ if self.param.is_empty() => {}
            DType::F16 => self.run_widened::<f16>(),
            DType::BF16 => self.run_widened::<bf16>(),
            DType::F32 => self.run_as::<f32>(),
            _ => self.run_as::<f64>(),
        }
    }

    fn run_as<T: Float>(&mut self) {
        let moments = self.moments.each_mut().map(|moment| as_floats(moment));
        self.rule
            .apply::<T>(cast_slice_mut(self.param), cast_slice(self.grad), moments);
    }

    fn run_widened<H: Pod>(&mut self)
    where
        [H]: HalfFloatSliceExt,
    {
        let mut buffers = [[0.0; HALF_BLOCK]; 2];
        while !self.param.is_empty() {
            let block = self.split_front(HALF_BLOCK);
            let (param, grad): (&mut [H], &[H]) =
                (cast_slice_mut(block.param), cast_slice(block.grad));
            let [wide_param, wide_grad] =
                buffers.each_mut().map(|buffer| &mut buffer[..grad.len()]);
            param.convert_to_f32_slice(wide_param);
            grad.convert_to_f32_slice(wide_grad);
            self.rule
                .apply(wide_param, wide_grad, block.moments.map(as_floats));
            param.convert_from_f32_slice(wide_param);
        }
    }
}

/// An unused moment is empty, and may then have any address.
fn as_floats<T: Float>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() {
        &mut []
    } else {
        cast_slice_mut(bytes)
    }
}
