//! Reading and changing shapes.

use tl_nn::{DType, Result, Tensor};

use super::call::{Call, dim, dims};
use super::create::list;
use super::operator::{Kernel, Operator, kernel, op, unary};
use super::spec::Spec;
use crate::error::bail;
use crate::file::MAX_RANK;

#[rustfmt::skip]
pub(super) const OPERATORS: &[Operator] = &[
    op("DepthToSpace", 1..=1, depth_to_space),
    op("Expand", 2..=2, |_| kernel(expand)),
    op("Flatten", 1..=1, flatten),
    op("Reshape", 2..=2, reshape),
    op("Shape", 1..=1, shape),
    op("Size", 1..=1, |_| unary(|x| Tensor::full([], x.numel() as i64, DType::I64))),
    op("SpaceToDepth", 1..=1, space_to_depth),
    op("Squeeze", 1..=2, squeeze),
    op("Tile", 2..=2, |_| kernel(tile)),
    op("Transpose", 1..=1, transpose),
    op("Unsqueeze", 1..=2, unsqueeze),
];

fn shape(spec: &mut Spec) -> Kernel {
    let bounds = [spec.get_or("start", 0), spec.get_or("end", i64::MAX)];
    kernel(move |call| {
        let sizes: Vec<_> = call
            .input(0)
            .shape()
            .iter()
            .map(|&size| size as i64)
            .collect();
        let rank = sizes.len() as i64;
        let [start, end] =
            bounds.map(|at| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize);
        list(&sizes[start..end.max(start)], DType::I64)
    })
}

fn reshape(spec: &mut Spec) -> Kernel {
    let zero_copies = !spec.get_or("allowzero", false);
    kernel(move |call| {
        let (x, mut sizes) = (call.input(0), call.ints(1)?);
        for (size, &old) in sizes.iter_mut().zip(x.shape()) {
            if *size == 0 && zero_copies {
                *size = old as i64;
            }
        }
        x.reshape(sizes)
    })
}

fn flatten(spec: &mut Spec) -> Kernel {
    let axis = spec.get_or("axis", 1);
    kernel(move |call| {
        let x = call.input(0);
        let split = if axis == x.ndim() as i64 {
            x.ndim()
        } else {
            dim(axis, x.ndim())?
        };
        let (outer, inner) = x.shape().split_at(split);
        x.reshape([outer, inner].map(|sizes| sizes.iter().product::<usize>()))
    })
}

fn squeeze(spec: &mut Spec) -> Kernel {
    let axes = spec.list("axes", 1);
    kernel(move |call| {
        let (x, axes) = (
            call.input(0),
            axes.get(call)?.filter(|axes| !axes.is_empty()),
        );
        let (dims, shape) = (dims(axes.as_deref(), x.ndim())?, x.shape());
        if axes.is_some() && dims.iter().any(|&dim| shape[dim] != 1) {
            bail!(
                Shape,
                "can't remove the dimensions {dims:?} of shape {shape:?}, unless their size is 1"
            );
        }
        let kept = (0..shape.len()).filter(|dim| shape[*dim] != 1 || !dims.contains(dim));
        x.reshape(kept.map(|dim| shape[dim]).collect::<Vec<_>>())
    })
}

fn unsqueeze(spec: &mut Spec) -> Kernel {
    let axes = spec.list("axes", 1);
    kernel(move |call| {
        let (mut shape, axes) = (call.input(0).shape().to_vec(), axes.required(call)?);
        if shape.len() + axes.len() > MAX_RANK {
            bail!(
                Shape,
                "a tensor has at most {MAX_RANK} dimensions, got {}",
                shape.len() + axes.len()
            );
        }
        let mut added = dims(Some(&axes), shape.len() + axes.len())?;
        added.sort();
        added.into_iter().for_each(|dim| shape.insert(dim, 1));
        call.input(0).reshape(shape)
    })
}

fn transpose(spec: &mut Spec) -> Kernel {
    let order: Option<Vec<i64>> = spec.get("perm");
    if order.as_ref().is_some_and(|order| order.len() > MAX_RANK) {
        spec.refuse(format_args!("more than {MAX_RANK} dimensions"));
    }
    kernel(move |call| {
        let x = call.input(0);
        match &order {
            Some(order) => x.permute(order),
            None => x.permute((0..x.ndim()).rev().collect::<Vec<_>>()),
        }
    })
}

/// Unlike in PyTorch, the shape broadcasts too.
fn expand(call: &mut Call) -> Result<Tensor> {
    let (x, mut sizes) = (call.input(0), call.sizes(1)?);
    while sizes.len() < x.ndim() {
        sizes.insert(0, 1);
    }
    for (size, &own) in sizes.iter_mut().rev().zip(x.shape().iter().rev()) {
        if *size == 1 {
            *size = own;
        }
    }
    x.expand(sizes)
}

fn tile(call: &mut Call) -> Result<Tensor> {
    call.input(0).repeat(call.sizes(1)?)
}

fn block_size(spec: &mut Spec) -> usize {
    let size = spec.required("blocksize");
    if !(1..1 << 15).contains(&size) {
        spec.refuse(format_args!("blocksize = {size}"));
    }
    size
}

fn images(x: &Tensor) -> Result<[usize; 4]> {
    match *x.shape() {
        [batch, channels, height, width] => Ok([batch, channels, height, width]),
        _ => bail!(
            Shape,
            "expected [batch, channels, height, width], got shape {:?}",
            x.shape()
        ),
    }
}

fn depth_to_space(spec: &mut Spec) -> Kernel {
    let (block, channels_first) = (
        block_size(spec),
        spec.choice("mode", &[("DCR", false), ("CRD", true)]),
    );
    kernel(move |call| {
        let (x, [batch, channels, height, width]) = (call.input(0), images(call.input(0))?);
        let channels = channels / block / block;
        let blocks = match channels_first {
            true => x
                .reshape([batch, channels, block, block, height, width])?
                .permute([0, 1, 4, 2, 5, 3])?,
            false => x
                .reshape([batch, block, block, channels, height, width])?
                .permute([0, 3, 4, 1, 5, 2])?,
        };
        blocks.reshape([batch, channels, height * block, width * block])
    })
}

fn space_to_depth(spec: &mut Spec) -> Kernel {
    let block = block_size(spec);
    kernel(move |call| {
        let (x, [batch, channels, height, width]) = (call.input(0), images(call.input(0))?);
        let (height, width) = (height / block, width / block);
        let blocks = x
            .reshape([batch, channels, height, block, width, block])?
            .permute([0, 3, 5, 1, 2, 4])?;
        blocks.reshape([batch, channels * block * block, height, width])
    })
}
