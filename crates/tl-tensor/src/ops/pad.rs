//! Padding and flipping.

use tl_kernels::PadMode;
use tl_kernels::internal::{Op, Region};

use super::apply;
use crate::axes::dim_set;
use crate::error::{Result, bail};
use crate::shape::{Dims, MAX_RANK, with_dims};
use crate::tensor::Tensor;

impl Tensor {
    /// Adds a border of zeros. As in PyTorch, `widths` has the amounts before and after the *last*
    /// dimension, then those for the one before it, and so on. A negative amount crops.
    ///
    /// ```
    /// # use tl_tensor::{PadMode, Tensor};
    /// let x = Tensor::from_slice(&[1i32, 2, 3], [3])?;
    /// assert_eq!(x.pad([2, -1])?.to_vec::<i32>()?, [0, 0, 1, 2]);
    /// assert_eq!(x.pad_with([2, 0], PadMode::Reflect)?.to_vec::<i32>()?, [3, 2, 1, 2, 3]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn pad(&self, widths: impl Dims) -> Result<Tensor> {
        self.pad_with(widths, PadMode::Constant(0.0))
    }

    /// [`pad`](Self::pad) with any border. Only a constant one can be negative.
    pub fn pad_with(&self, widths: impl Dims, mode: PadMode) -> Result<Tensor> {
        let (values, shape) = (widths.signed_values(), self.shape());
        let count = values.len();
        if !count.is_multiple_of(2) || count > 2 * shape.len() {
            bail!(
                Shape,
                "pad: expected two widths each for some of the dimensions of shape {shape:?}, got {count} widths"
            );
        }
        let mut widths = [[0; 2]; MAX_RANK];
        for (i, width) in values.enumerate() {
            widths[shape.len() - 1 - i / 2][i % 2] = width;
        }
        pad(self, widths, mode)
    }

    /// A copy with the order of the elements reversed along each of `dims`.
    pub fn flip(&self, dims: impl Dims) -> Result<Tensor> {
        let dims = with_dims("flip", dims, |dims| dim_set("flip", dims, self.shape()))?;
        apply(Op::Flip { dims }, [self])
    }
}

/// `widths` are before and after each dimension. Negative ones crop first.
fn pad(x: &Tensor, widths: [[i128; 2]; MAX_RANK], mode: PadMode) -> Result<Tensor> {
    let (shape, mut kept) = (x.shape(), Region::whole(x.shape()));
    let saturated = |value: i128| usize::try_from(value.max(0)).unwrap_or(usize::MAX);
    for (dim, (&size, widths @ &[before, after])) in shape.iter().zip(&widths).enumerate().rev() {
        let most = match mode {
            PadMode::Constant(_) => None,
            PadMode::Reflect => Some(size.saturating_sub(1)),
            PadMode::Replicate if size > 0 => Some(isize::MAX as usize),
            _ => Some(size),
        };
        if let Some(most) = most.filter(|&most| {
            widths
                .iter()
                .any(|width| !(0..=most as i128).contains(width))
        }) {
            bail!(
                Shape,
                "pad: {mode:?} takes widths from 0 to {most} for dimension {dim} of shape {shape:?}, got {widths:?}"
            );
        }
        let Ok(len) = usize::try_from(size as i128 + before.min(0) + after.min(0)) else {
            bail!(
                Shape,
                "pad: widths of {before} and {after} crop more than dimension {dim} of shape {shape:?} has"
            );
        };
        kept = kept.narrowed(dim, saturated(-before), len);
    }
    let widths = widths.map(|pair| pair.map(saturated));
    apply(Op::Pad { widths, mode }, [&x.region(kept)?])
}
