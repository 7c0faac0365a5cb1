//! What steps take and give.

use tl_kernels::internal::Layout;
use tl_nn::{DType, Error, ErrorKind, Result, Tensor};

/// A Python value.
#[derive(Clone, Default)]
#[allow(clippy::large_enum_variant, reason = "most values are tensors")]
pub enum Value {
    #[default]
    None,
    Int(i64),
    Float(f64),
    Tuple(Vec<Value>),
    /// With the layout that it would have in PyTorch, which the kernels needn't follow.
    Tensor(Tensor, Layout),
}

/// An error for a call that PyTorch has to deal with.
pub fn unsupported(what: &str) -> Error {
    Error::new(
        ErrorKind::InvalidArgument,
        format_args!("there is no kernel for {what}"),
    )
}

/// `x`, if it is f32 or f64. Norms and joins in half types round differently from PyTorch's.
pub fn real(x: &Tensor) -> Result<&Tensor> {
    match x.dtype() {
        DType::F32 | DType::F64 => Ok(x),
        other => Err(unsupported(&format!("this op on {other}"))),
    }
}

impl From<Tensor> for Value {
    fn from(tensor: Tensor) -> Self {
        let layout = Layout::contiguous(tensor.shape());
        Self::Tensor(tensor, layout)
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Tuple(items.into_iter().map(Into::into).collect())
    }
}

impl Value {
    pub fn tensor(&self) -> Result<&Tensor> {
        match self {
            Self::Tensor(tensor, _) => Ok(tensor),
            _ => Err(Error::new(
                ErrorKind::InvalidArgument,
                "an operand must be Tensor",
            )),
        }
    }

    /// A tensor, or `None`.
    pub fn optional(&self) -> Result<Option<&Tensor>> {
        match self {
            Self::None => Ok(None),
            _ => self.tensor().map(Some),
        }
    }

    pub fn int(&self) -> Result<i64> {
        match *self {
            Self::Int(int) => Ok(int),
            _ => Err(unsupported("a size that is no integer")),
        }
    }

    /// A tuple's items, or else the value itself.
    pub fn items(&self) -> &[Self] {
        match self {
            Self::Tuple(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn torch_layout(&self) -> Option<Layout> {
        match *self {
            Self::Tensor(_, layout) => Some(layout),
            _ => None,
        }
    }
}

/// The operands of a step that takes `N`.
pub fn exactly<const N: usize>(operands: Vec<Value>) -> Result<[Value; N]> {
    operands
        .try_into()
        .map_err(|_| unsupported("this number of operands"))
}
