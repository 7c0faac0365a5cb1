//! Printing tensors.

use std::fmt::{self, Debug, Display};

use crate::dtype::{DType, Stored, Value, with_element};
use crate::tensor::Tensor;

/// A tensor of more elements than this is printed with only the ends of each dimension.
const MAX_IN_FULL: usize = 1000;
/// The positions printed at each end.
const EDGE: usize = 3;
const DEFAULT_DECIMALS: usize = 4;

/// Nested rows with aligned columns. A precision, as in `{:.2}`, sets the number of decimals.
impl Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printer::new(self, f.precision(), true).write(f)
    }
}

/// The dtype, the shape and the values, on one line unless `{:#?}` is used.
impl Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({} {:?}", self.dtype(), self.shape())?;
        match self.link.producer_name() {
            Some(producer) => write!(f, ", from {producer}")?,
            None if self.tracks_grad() => f.write_str(", leaf")?,
            None => {}
        }
        f.write_str(if f.alternate() && self.ndim() > 1 {
            ",\n"
        } else {
            ", "
        })?;
        Printer::new(self, f.precision(), f.alternate()).write(f)?;
        f.write_str(")")
    }
}

struct Printer<'a> {
    tensor: &'a Tensor,
    multiline: bool,
    decimals: usize,
    scientific: bool,
    width: usize,
}

impl<'a> Printer<'a> {
    fn new(tensor: &'a Tensor, decimals: Option<usize>, multiline: bool) -> Self {
        let mut printer = Self {
            tensor,
            multiline,
            decimals: decimals.unwrap_or(DEFAULT_DECIMALS),
            scientific: false,
            width: 0,
        };
        let mut shown = Vec::new();
        if tensor.numel() > 0 {
            printer.collect(0, 0, &mut shown);
        }
        // Fixed notation would print these as zero, or with more digits than they have.
        let extreme = |x: f64| x.is_finite() && x != 0.0 && !(1e-4..1e8).contains(&x.abs());
        printer.scientific = shown
            .iter()
            .any(|&value| matches!(value, Value::Float(x) if extreme(x)));
        if multiline {
            printer.width = shown
                .iter()
                .map(|&value| printer.text(value).len())
                .max()
                .unwrap_or(0);
        }
        printer
    }

    /// The positions to print along `dim`, with `None` for the gap.
    fn positions(&self, dim: usize) -> Vec<Option<usize>> {
        let size = self.tensor.shape()[dim];
        if self.tensor.numel() <= MAX_IN_FULL || size <= 2 * EDGE {
            return (0..size).map(Some).collect();
        }
        (0..EDGE)
            .map(Some)
            .chain([None])
            .chain((size - EDGE..size).map(Some))
            .collect()
    }

    fn collect(&self, dim: usize, offset: usize, values: &mut Vec<Value>) {
        if dim == self.tensor.ndim() {
            return values.push(self.value(offset));
        }
        for i in self.positions(dim).into_iter().flatten() {
            self.collect(dim + 1, offset + i * self.tensor.strides()[dim], values);
        }
    }

    fn value(&self, offset: usize) -> Value {
        let size = self.tensor.dtype().size_in_bytes();
        let bytes = &self.tensor.bytes()[offset * size..][..size];
        with_element!(self.tensor.dtype(), T => bytemuck::checked::from_bytes::<T>(bytes).into_value())
    }

    fn text(&self, value: Value) -> String {
        match value {
            Value::Int(i) if self.tensor.dtype() == DType::Bool => (i != 0).to_string(),
            Value::Int(i) => i.to_string(),
            Value::Float(x) if self.scientific => format!("{x:.*e}", self.decimals),
            Value::Float(x) => format!("{x:.*}", self.decimals),
        }
    }

    fn write(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.tensor.numel() == 0 {
            f.write_str("[]")
        } else {
            self.write_from(f, 0, 0)
        }
    }

    fn write_from(&self, f: &mut fmt::Formatter<'_>, dim: usize, offset: usize) -> fmt::Result {
        let Some(inner_dims) = self.tensor.ndim().checked_sub(dim + 1) else {
            return write!(f, "{:>1$}", self.text(self.value(offset)), self.width);
        };
        f.write_str("[")?;
        for (n, position) in self.positions(dim).into_iter().enumerate() {
            if n > 0 && self.multiline && inner_dims > 0 {
                write!(f, ",{}{}", "\n".repeat(inner_dims), " ".repeat(dim + 1))?;
            } else if n > 0 {
                f.write_str(", ")?;
            }
            match position {
                Some(i) => self.write_from(f, dim + 1, offset + i * self.tensor.strides()[dim])?,
                None => f.write_str("...")?,
            }
        }
        f.write_str("]")
    }
}
