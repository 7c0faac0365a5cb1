//! The layout that PyTorch gives the result of each op.
//!
//! Users can tell: `view` needs certain strides, and dropout draws its mask in memory order. So a
//! result leaves in PyTorch's layout, whichever the kernels have used on the way.

use std::cmp::{Ordering, Reverse};

use tl_kernels::internal::{Layout, Op, Shape};
use tl_nn::PadMode;

use crate::steps::Kind;

/// The layout of a result of `shape`, from those of the operands that are tensors.
pub fn of(kind: &Kind, operands: &[Layout], shape: &[usize]) -> Layout {
    let (first, rank) = (&operands[0], shape.len());
    let order = match kind {
        Kind::Fusable(Op::Conv { .. }) => images(rank, operands.iter().any(is_channels_last)),
        Kind::Fusable(Op::BatchNorm { .. }) if first.is_contiguous() => Shape::row_major(rank),
        Kind::Fusable(Op::MaxPool { .. } | Op::BatchNorm { .. } | Op::GroupNorm { .. })
        | Kind::MaxPool2dIndices(_)
        | Kind::AvgPool2d(..)
        | Kind::AdaptiveAvgPool2d(_)
        | Kind::Pad(_, PadMode::Reflect | PadMode::Replicate) => {
            images(rank, is_channels_last(first))
        }
        Kind::Cat(_) => images(rank, operands.iter().all(is_channels_last)),
        Kind::Arithmetic(_, true) if first.shape() == shape => order(first),
        Kind::Fusable(Op::Unary(_)) | Kind::Arithmetic(..) => elementwise(operands, shape),
        Kind::RmsNorm(..) => elementwise(&operands[..1], shape),
        // PyTorch's fused kernel follows the query.
        Kind::Attention(_) if rank == 4 && first.shape() == shape && first.strides()[3] == 1 => {
            order(first)
        }
        _ => Shape::row_major(rank),
    };
    Layout::dense(shape, &order)
}

/// The dimensions in memory order. Unlike [`Layout::order`], it heeds the strides of those of size 1.
pub fn order(layout: &Layout) -> Shape {
    let mut order = Shape::row_major(layout.rank());
    order.sort_by_key(|&dim| Reverse((layout.strides()[dim], layout.shape()[dim])));
    order
}

fn images(rank: usize, channels_last: bool) -> Shape {
    let mut order = Shape::row_major(rank);
    if channels_last && rank >= 4 {
        order[1..].rotate_left(1);
    }
    order
}

/// PyTorch's `suggest_memory_format`.
fn is_channels_last(layout: &Layout) -> bool {
    let (shape, strides) = (layout.shape(), layout.strides());
    if !matches!(shape.len(), 4 | 5) || strides[1] == 0 || shape.contains(&0) {
        return false;
    }
    let mut least = 0;
    images(shape.len(), true).iter().rev().all(|&dim| {
        let fits = strides[dim] >= least && (dim > 0 || least != strides[1]);
        least = strides[dim].saturating_mul(shape[dim]);
        fits
    })
}

/// The insertion sort of PyTorch's `TensorIterator`, in which the first operand that can tell decides.
fn elementwise(operands: &[Layout], shape: &[usize]) -> Shape {
    let mut order = Shape::row_major(shape.len());
    if (operands.iter()).all(|layout| layout.shape() == shape && layout.is_contiguous()) {
        return order;
    }
    let compare = |inner: usize, outer: usize| {
        operands.iter().find_map(|layout| {
            let layout = layout.broadcast_to(shape);
            match (layout.strides()[inner], layout.strides()[outer]) {
                (0, _) | (_, 0) => None,
                (a, b) if a == b => (shape[inner] > shape[outer]).then_some(Ordering::Greater),
                (a, b) => Some(a.cmp(&b)),
            }
        })
    };
    order.reverse();
    for next in 1..order.len() {
        let mut moving = next;
        for place in (0..next).rev() {
            match compare(order[place], order[moving]) {
                Some(Ordering::Greater) => {
                    order.swap(place, moving);
                    moving = place;
                }
                Some(_) => break,
                None => {}
            }
        }
    }
    order.reverse();
    order
}
