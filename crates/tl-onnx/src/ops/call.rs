//! What a kernel gets when it runs.

use std::cell::Cell;
use std::ops::BitOr;

use tl_nn::{DType, Element, Result, Rng, Tensor};

use crate::error::{bail, error};

/// Some of a model's inputs, by their numbers. Those from 63 on count as one.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct InputSet(u64);

impl InputSet {
    pub fn of(number: usize) -> Self {
        Self(1 << number.min(63))
    }

    pub fn contains(self, number: usize) -> bool {
        self.0 & Self::of(number).0 != 0
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl BitOr for InputSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub tensor: &'a Tensor,
    /// The model's inputs whose values, not just shapes, it depends on.
    pub depends_on: InputSet,
}

pub(crate) struct Call<'a> {
    pub inputs: &'a [Option<Input<'a>>],
    /// In training, the source of randomness.
    pub rng: Option<&'a mut Rng>,
    /// Collects the model's inputs that the values which are [read](Self::read) depend on.
    pub steering: &'a Cell<InputSet>,
}

impl<'a> Call<'a> {
    /// An input that the operator's table requires.
    pub fn input(&self, index: usize) -> &'a Tensor {
        self.optional(index)
            .expect("required inputs are checked at load")
    }

    pub fn optional(&self, index: usize) -> Option<&'a Tensor> {
        Some((*self.inputs.get(index)?)?.tensor)
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Tensor> {
        self.inputs.iter().flatten().map(|input| input.tensor)
    }

    /// Whether an input is present, and the same in all calls with these shapes.
    pub fn is_static(&self, index: usize) -> bool {
        matches!(self.inputs.get(index), Some(Some(input)) if input.depends_on.is_empty())
    }

    /// An input that is one static number without a gradient, and so can be an op's setting.
    pub fn static_number(&self, index: usize) -> Result<Option<f64>> {
        let is_number = |x: &Tensor| x.numel() == 1 && !x.tracks_grad();
        (self.is_static(index) && is_number(self.input(index)))
            .then(|| self.number(index))
            .transpose()
    }

    /// An input whose values the kernel is about to look at, so that they decide which ops run.
    pub fn read(&self, index: usize) -> Result<&'a Tensor> {
        let Some(Some(input)) = self.inputs.get(index) else {
            bail!(Format, "it lacks its input {index}");
        };
        self.steering.set(self.steering.get() | input.depends_on);
        Ok(input.tensor)
    }

    /// Reads a short list, such as a shape.
    pub fn list<T: Element>(&self, index: usize) -> Result<Vec<T>> {
        const LONGEST: usize = 1 << 16;
        let values = self.read(index)?;
        if values.numel() > LONGEST {
            bail!(
                Shape,
                "expected a short list as input {index}, got shape {:?}",
                values.shape()
            );
        }
        values.to_dtype(T::DTYPE)?.to_vec()
    }

    pub fn ints(&self, index: usize) -> Result<Vec<i64>> {
        expect_integers(self.read(index)?)?;
        self.list(index)
    }

    pub fn sizes(&self, index: usize) -> Result<Vec<usize>> {
        sizes(&self.ints(index)?)
    }

    /// Reads an input of one element.
    pub fn number<T: Element>(&self, index: usize) -> Result<T> {
        match self.list(index)?[..] {
            [value] => Ok(value),
            _ => bail!(
                Shape,
                "expected one value as input {index}, got shape {:?}",
                self.input(index).shape()
            ),
        }
    }
}

pub(super) fn expect_integers(x: &Tensor) -> Result<()> {
    match x.dtype() {
        DType::I32 | DType::I64 => Ok(()),
        other => bail!(
            DType,
            "expected sizes, axes and indices to be i32 or i64, got {other}"
        ),
    }
}

pub(super) fn sizes(values: &[i64]) -> Result<Vec<usize>> {
    let size =
        |&value| usize::try_from(value).map_err(|_| error!(Shape, "{value} isn't a valid size"));
    values.iter().map(size).collect()
}

/// The dimension that `axis` names, which counts from the end if it is negative.
pub(super) fn dim(axis: i64, rank: usize) -> Result<usize> {
    let count = rank as i64;
    if !(-count..count).contains(&axis) {
        bail!(Shape, "axis {axis} is out of range for {rank} dimensions");
    }
    Ok(axis.rem_euclid(count) as usize)
}

/// The dimensions that `axes` name, which must differ. Without a list, all of them.
pub(super) fn dims(axes: Option<&[i64]>, rank: usize) -> Result<Vec<usize>> {
    let Some(axes) = axes else {
        return Ok((0..rank).collect());
    };
    let mut dims = Vec::new();
    for &axis in axes {
        let dim = dim(axis, rank)?;
        if dims.contains(&dim) {
            bail!(Shape, "axis {axis} is named twice");
        }
        dims.push(dim);
    }
    Ok(dims)
}

/// A shape of `rank` dimensions in which a list of `len` lies along `dim`.
pub(super) fn along(dim: usize, len: usize, rank: usize) -> Vec<usize> {
    (0..rank).map(|i| if i == dim { len } else { 1 }).collect()
}
