//! Steps that compute no new elements: views of tensors, and their sizes.

use tl_kernels::internal::{Layout, Shape};
use tl_nn::TensorList;
use tl_nn::prelude::*;
use tl_tensor::internal::dim_order;

use crate::steps::View;
use crate::value::{Value, unsupported};

pub fn apply(view: &View, operands: &[Value]) -> Result<Value> {
    let (x, layout, rest) = match (view, operands) {
        (View::FloorDivide, &[Value::Int(a), Value::Int(b @ 1..)]) => {
            return Ok(Value::Int(a.div_euclid(b)));
        }
        (&View::Item(index), [Value::Tuple(items)]) => {
            return Ok(items[position(index, items.len())?].clone());
        }
        (_, [Value::Tensor(x, layout), rest @ ..]) => (x, layout, rest),
        _ => return Err(unsupported("a view of anything but a tensor")),
    };
    let dim = |dim: i64| position(dim, x.ndim());
    let size = |&size: &usize| Value::Int(size as i64);
    let reshaped = |y: Tensor| {
        let layout = layout.reshaped(y.shape());
        let layout = layout.unwrap_or_else(|| Layout::contiguous(y.shape()));
        Value::Tensor(y, layout)
    };
    let permuted = |order: &[usize]| {
        let y = x.permute(order)?;
        Ok(Value::Tensor(y, layout.permuted(order)))
    };
    let parts = |parts: TensorList, dim: usize| {
        let part = |part: Tensor| {
            let layout = layout.narrowed(dim, 0, part.shape()[dim]);
            Value::Tensor(part, layout)
        };
        parts.into_iter().map(part).collect()
    };
    match *view {
        View::Flatten(_) if x.ndim() == 0 => x.unsqueeze(0).map(reshaped),
        View::Flatten(start) => x.flatten(start).map(reshaped),
        View::Reshape => {
            let sizes = rest.iter().flat_map(Value::items).map(Value::int);
            reshape(x, &sizes.collect::<Result<Vec<_>>>()?).map(reshaped)
        }
        View::Permute(ref dims) => {
            permuted(&dims.iter().map(|&d| dim(d)).collect::<Result<Vec<_>>>()?)
        }
        View::Transpose(a, b) => {
            let mut order = Shape::row_major(x.ndim());
            order.swap(dim(a)?, dim(b)?);
            permuted(&order)
        }
        // The kernels take any layout, so only PyTorch's changes.
        View::Contiguous if layout.is_contiguous() => Ok(Value::Tensor(x.clone(), *layout)),
        View::Contiguous => Ok(x.clone().into()),
        View::Split(size, along) => Ok(parts(x.split(size, along)?, dim(along)?)),
        View::Chunk(count, along) => Ok(parts(x.chunk(count, along)?, dim(along)?)),
        View::Item(index) => {
            let item = x.select(0, index)?;
            let layout = Layout::from_dims(0, layout.dims().skip(1));
            Ok(Value::Tensor(item, layout))
        }
        View::Size(None) => Ok(x.shape().iter().map(size).collect()),
        View::Size(Some(along)) => Ok(size(&x.shape()[dim(along)?])),
        View::CheckRank(ref ranks) if ranks.contains(&x.ndim()) => Ok(Value::None),
        View::CheckRank(_) => Err(Error::new(
            ErrorKind::Shape,
            format_args!(
                "batch_norm: unexpected number of dimensions in {:?}",
                x.shape()
            ),
        )),
        View::FloorDivide => Err(unsupported("floor division of tensors")),
    }
}

/// An index that may count from the end.
fn position(index: i64, len: usize) -> Result<usize> {
    let from_start = if index < 0 { index + len as i64 } else { index };
    let found = usize::try_from(from_start).ok().filter(|&at| at < len);
    found.ok_or_else(|| {
        let message = format_args!("index or dimension {index} is out of range for {len}");
        Error::new(ErrorKind::InvalidArgument, message)
    })
}

/// Reshapes with the dimensions in memory order. So if either pass has to copy, as that of a channel
/// shuffle does, images stay channels-last.
fn reshape(x: &Tensor, sizes: &[i64]) -> Result<Tensor> {
    if x.is_contiguous() || x.numel() == 0 {
        return x.reshape(sizes);
    }
    // This checks the sizes and infers a −1, without a copy.
    let shape = Tensor::zeros([], x.dtype())?.expand(x.shape())?;
    let shape = Shape::of(shape.reshape(sizes)?.shape());
    let (mut groups, order) = (groups(x.shape(), &shape), dim_order(x));
    groups.sort_by_key(|[old, _]| order.iter().rposition(|dim| old.contains(dim)));
    let [old, new] = [0, 1].map(|side| {
        let dims = groups.iter().flat_map(|group| group[side].clone());
        dims.collect::<Shape>()
    });
    let mut restored = new;
    (new.iter().enumerate()).for_each(|(at, &dim)| restored[dim] = at);
    let sizes: Shape = new.iter().map(|&dim| shape[dim]).collect();
    x.permute(&*old)?.reshape(&*sizes)?.permute(&*restored)
}

/// The shortest runs of dimensions in two shapes that hold the same elements.
fn groups(old: &[usize], new: &[usize]) -> Vec<[std::ops::Range<usize>; 2]> {
    let (mut groups, mut starts) = (Vec::new(), [0, 0]);
    for old_end in 1..old.len() {
        let len: usize = old[..old_end].iter().product();
        let holds_as_many = |&end: &usize| new[..end].iter().product::<usize>() == len;
        if let Some(new_end) = (starts[1] + 1..new.len()).find(holds_as_many) {
            groups.push([starts[0]..old_end, starts[1]..new_end]);
            starts = [old_end, new_end];
        }
    }
    groups.push([starts[0]..old.len(), starts[1]..new.len()]);
    groups
}
