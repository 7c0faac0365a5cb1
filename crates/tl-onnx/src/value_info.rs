//! What a model declares about its inputs and outputs.

use std::fmt::{self, Display};

use tl_nn::{DType, Result, Tensor};

use crate::error::{Text, bail};
use crate::file::{MAX_RANK, dtype_of, type_name};
use crate::proto::{DimensionProto, TypeProto, ValueInfoProto};

/// The name, dtype and shape of an input or output. It displays as `x: f32 [batch, 3, 224, 224]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueInfo {
    name: String,
    dtype: DType,
    shape: Option<Vec<DimSize>>,
}

/// The size of one dimension, as a model declares it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum DimSize {
    /// Always this.
    Fixed(usize),
    /// It may change from call to call. The file may name it, such as `batch`.
    Dynamic(Option<String>),
}

impl ValueInfo {
    /// The name in the graph.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each dimension, unless the file leaves even their number open.
    pub fn shape(&self) -> Option<&[DimSize]> {
        self.shape.as_deref()
    }

    /// The error names what is unsupported.
    pub(crate) fn from_proto(proto: &ValueInfoProto) -> Result<Self, String> {
        let Some(tensor) = proto
            .r#type
            .as_ref()
            .and_then(|kind| kind.tensor_type.as_ref())
        else {
            return Err("a value that isn't a tensor".into());
        };
        let code = tensor.elem_type.into();
        let dims = tensor.shape.as_ref().map(|shape| &shape.dim);
        if dims.is_some_and(|dims| dims.len() > MAX_RANK) {
            return Err(format!("more than {MAX_RANK} dimensions"));
        }
        Ok(Self {
            name: proto.name.clone(),
            dtype: dtype_of(code).ok_or_else(|| type_name(code))?,
            shape: dims.map(|dims| dims.iter().map(DimSize::from_proto).collect()),
        })
    }

    /// As [`from_proto`](Self::from_proto), but ZipMap's list of maps is a matrix of probabilities.
    pub(crate) fn from_output(proto: &ValueInfoProto) -> Result<Self, String> {
        let holds_maps = |kind: &TypeProto| {
            let element = kind
                .sequence_type
                .as_ref()
                .and_then(|list| list.elem_type.as_ref());
            element.is_some_and(|element| element.map_type.is_some())
        };
        if !proto.r#type.as_ref().is_some_and(holds_maps) {
            return Self::from_proto(proto);
        }
        Ok(Self {
            name: proto.name.clone(),
            dtype: DType::F32,
            shape: Some(vec![DimSize::Dynamic(None); 2]),
        })
    }

    /// Refuses a value of another dtype or shape.
    pub(crate) fn check(&self, value: &Tensor) -> Result<()> {
        let (dtype, shape) = (value.dtype(), value.shape());
        if dtype != self.dtype {
            bail!(
                DType,
                "expected the input {self}, got {dtype} {shape:?}; convert it with `to_dtype`"
            );
        }
        let allows = |(size, &found): (&DimSize, &usize)| !matches!(*size, DimSize::Fixed(size) if size != found);
        let fits = match self.shape() {
            None => true,
            // Some ways of saving a scalar make it a list of one.
            Some([]) => value.numel() == 1,
            Some(sizes) => sizes.len() == shape.len() && sizes.iter().zip(shape).all(allows),
        };
        if !fits {
            bail!(Shape, "expected the input {self}, got {dtype} {shape:?}");
        }
        Ok(())
    }
}

impl DimSize {
    fn from_proto(proto: &DimensionProto) -> Self {
        // Some exporters write -1 for a size that changes.
        match proto.dim_value.and_then(|size| usize::try_from(size).ok()) {
            Some(size) => Self::Fixed(size),
            None => Self::Dynamic(proto.dim_param.clone().filter(|name| !name.is_empty())),
        }
    }
}

impl Display for ValueInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", Text(&self.name), self.dtype)?;
        match self.shape() {
            None => f.write_str(" of any shape"),
            Some(shape) => {
                let sizes: Vec<_> = shape.iter().map(DimSize::to_string).collect();
                write!(f, " [{}]", sizes.join(", "))
            }
        }
    }
}

impl Display for DimSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(size) => size.fmt(f),
            Self::Dynamic(None) => f.write_str("?"),
            Self::Dynamic(Some(name)) => Text(name).fmt(f),
        }
    }
}
