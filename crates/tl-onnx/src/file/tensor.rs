//! Tensors and their element types, to and from ONNX's.

use bytemuck::{NoUninit, Pod, cast_slice, cast_slice_mut};
use prost::bytes::Bytes;
use tl_nn::{DType, Element, Result, Tensor, bf16, f16};

use crate::error::{bail, error};
use crate::proto::TensorProto;

/// The most dimensions that a [`Tensor`] has.
pub(crate) const MAX_RANK: usize = 6;

/// ONNX's element types, in the order of their codes.
const TYPES: [(&str, Option<DType>); 17] = [
    ("undefined", None),
    ("float", Some(DType::F32)),
    ("uint8", Some(DType::U8)),
    ("int8", None),
    ("uint16", None),
    ("int16", None),
    ("int32", Some(DType::I32)),
    ("int64", Some(DType::I64)),
    ("string", None),
    ("bool", Some(DType::Bool)),
    ("float16", Some(DType::F16)),
    ("double", Some(DType::F64)),
    ("uint32", Some(DType::U32)),
    ("uint64", None),
    ("complex64", None),
    ("complex128", None),
    ("bfloat16", Some(DType::BF16)),
];

pub(crate) fn dtype_of(code: i64) -> Option<DType> {
    TYPES.get(usize::try_from(code).ok()?)?.1
}

pub(crate) fn code_of(dtype: DType) -> Result<i32> {
    let code = TYPES.iter().position(|&(_, own)| own == Some(dtype));
    code.map(|code| code as i32)
        .ok_or_else(|| error!(DType, "ONNX has no type for {dtype}"))
}

/// Names an element type in a list of what is unsupported.
pub(crate) fn type_name(code: i64) -> String {
    match usize::try_from(code).ok().and_then(|code| TYPES.get(code)) {
        Some((name, _)) => format!("the type {name}"),
        None if (17..=26).contains(&code) => format!("a type of 8 bits or fewer (code {code})"),
        None => format!("the type with code {code}"),
    }
}

fn layout(proto: &TensorProto) -> Result<(DType, Vec<usize>)> {
    let (code, dims) = (proto.data_type.into(), &proto.dims);
    let Some(dtype) = dtype_of(code) else {
        bail!(DType, "{}", type_name(code));
    };
    if dims.len() > MAX_RANK {
        bail!(DType, "more than {MAX_RANK} dimensions");
    }
    let shape: Result<_, _> = dims.iter().map(|&size| usize::try_from(size)).collect();
    Ok((
        dtype,
        shape.map_err(|_| error!(Format, "it has the shape {dims:?}"))?,
    ))
}

/// The size of a tensor's data. An error of the kind `DType` names something unsupported.
pub(super) fn byte_len(proto: &TensorProto) -> Result<u64> {
    let (dtype, shape) = layout(proto)?;
    let times = |len: u64, &size: &usize| len.saturating_mul(size as u64);
    Ok(shape.iter().fold(dtype.size_in_bytes() as u64, times))
}

/// Copies a tensor whose data is in the message. An error of the kind `DType` names something unsupported.
pub fn decode_tensor(proto: &TensorProto) -> Result<Tensor> {
    let (dtype, shape) = layout(proto)?;
    let raw = &proto.raw_data[..];
    let listed = match dtype {
        DType::F32 => proto.float_data.len(),
        DType::F64 => proto.double_data.len(),
        DType::I64 => proto.int64_data.len(),
        DType::U32 => proto.uint64_data.len(),
        _ => proto.int32_data.len(),
    };
    let (found, expected) = (raw.len() + listed * dtype.size_in_bytes(), byte_len(proto)?);
    if found as u64 != expected || (listed > 0 && !raw.is_empty()) {
        bail!(
            Format,
            "{dtype} of shape {shape:?} takes {expected} bytes, but it has {found}"
        );
    }
    let ints = || proto.int32_data.iter().copied();
    match dtype {
        DType::F32 => filled(&shape, raw, proto.float_data.iter().copied()),
        DType::F64 => filled(&shape, raw, proto.double_data.iter().copied()),
        DType::I64 => filled(&shape, raw, proto.int64_data.iter().copied()),
        DType::U32 => filled(&shape, raw, proto.uint64_data.iter().map(|&x| x as u32)),
        DType::I32 => filled(&shape, raw, ints()),
        DType::F16 => filled(&shape, raw, ints().map(|x| f16::from_bits(x as u16))),
        DType::BF16 => filled(&shape, raw, ints().map(|x| bf16::from_bits(x as u16))),
        _ => filled(&shape, raw, ints().map(|x| x as u8))?.to_dtype(dtype),
    }
}

/// A tensor of the bytes `raw`, or if there are none, of the `listed` values.
fn filled<T: Element + Pod>(
    shape: &[usize],
    raw: &[u8],
    listed: impl Iterator<Item = T>,
) -> Result<Tensor> {
    let mut tensor = Tensor::zeros(shape, T::DTYPE)?;
    let values = tensor.as_mut_slice::<T>()?;
    cast_slice_mut(values)[..raw.len()].copy_from_slice(raw);
    values
        .iter_mut()
        .zip(listed)
        .for_each(|(slot, value)| *slot = value);
    Ok(tensor)
}

/// A message that shares the memory of `tensor`.
pub fn encode_tensor(name: &str, tensor: &Tensor) -> Result<TensorProto> {
    Ok(TensorProto {
        name: name.into(),
        dims: tensor.shape().iter().map(|&size| size as i64).collect(),
        data_type: code_of(tensor.dtype())?,
        raw_data: Bytes::from_owner(Contiguous(tensor.detach().contiguous()?)),
        ..TensorProto::default()
    })
}

struct Contiguous(Tensor);

impl AsRef<[u8]> for Contiguous {
    fn as_ref(&self) -> &[u8] {
        fn bytes<T: Element + NoUninit>(tensor: &Tensor) -> &[u8] {
            cast_slice(
                tensor
                    .as_slice::<T>()
                    .expect("it is contiguous, and of this dtype"),
            )
        }
        match self.0.dtype() {
            DType::F32 => bytes::<f32>(&self.0),
            DType::F64 => bytes::<f64>(&self.0),
            DType::F16 => bytes::<f16>(&self.0),
            DType::BF16 => bytes::<bf16>(&self.0),
            DType::I64 => bytes::<i64>(&self.0),
            DType::I32 => bytes::<i32>(&self.0),
            DType::U32 => bytes::<u32>(&self.0),
            DType::Bool => bytes::<bool>(&self.0),
            _ => bytes::<u8>(&self.0),
        }
    }
}
