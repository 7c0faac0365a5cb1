//! The lengths of the sequences in a padded batch.

use tl_tensor::internal::{data, data_mut, in_order, uninit};
use tl_tensor::{DType, Error, ErrorKind, Result, Tensor};

mod sealed {
    pub trait Sealed {
        fn to_tensor(&self) -> tl_tensor::Result<tl_tensor::Tensor>;
    }
}

use sealed::Sealed;

/// The number of steps in each sequence of a batch: a list of `usize`, or a tensor of integers.
/// This trait is sealed.
///
/// It takes the place of PyTorch's packed sequences, and the lengths may come in any order. The steps
/// after a sequence's end are padding: their input is ignored, their output is zero, and they
/// leave the state as it is. So the reverse direction starts at each sequence's own end.
pub trait Lengths: Sealed {}

impl Lengths for Tensor {}
impl Lengths for [usize] {}
impl Lengths for Vec<usize> {}
impl<const N: usize> Lengths for [usize; N] {}

impl Sealed for Tensor {
    fn to_tensor(&self) -> Result<Tensor> {
        Ok(self.clone())
    }
}

impl Sealed for [usize] {
    fn to_tensor(&self) -> Result<Tensor> {
        let mut tensor = uninit(&[self.len()], DType::I64)?;
        for (to, &length) in data_mut(&mut tensor)?.iter_mut().zip(self) {
            *to = i64::try_from(length).unwrap_or(i64::MAX);
        }
        Ok(tensor)
    }
}

impl Sealed for Vec<usize> {
    fn to_tensor(&self) -> Result<Tensor> {
        self[..].to_tensor()
    }
}

impl<const N: usize> Sealed for [usize; N] {
    fn to_tensor(&self) -> Result<Tensor> {
        self[..].to_tensor()
    }
}

/// `lengths` as contiguous i64, if they fit an `input` of `[steps, batch, features]`.
pub(super) fn checked(op: &str, lengths: &Tensor, input: &Tensor) -> Result<Tensor> {
    let (steps, batch, dtype) = (input.shape()[0], input.shape()[1], lengths.dtype());
    if dtype.is_floating_point() || dtype == DType::Bool {
        let message = format_args!("{op}: expected the lengths to be integers, got {dtype}");
        return Err(Error::new(ErrorKind::DType, message));
    }
    if lengths.shape() != [batch] {
        let found = lengths.shape();
        let message = format_args!(
            "{op}: expected a length for each of {batch} sequences, got shape {found:?}"
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    let lengths = in_order(&lengths.to_dtype(DType::I64)?, &[0])?;
    let mut values = data::<i64>(&lengths)?[..batch].iter().enumerate();
    if let Some((index, length)) = values.find(|(_, length)| !(0..=steps as i64).contains(length)) {
        let message = format_args!(
            "{op}: sequence {index} has length {length}; expected 0 to the input's {steps} steps"
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(lengths)
}
