//! The operators of the domain `ai.onnx.ml` that surround scikit-learn's neural networks.

use tl_nn::{DType, Result, Tensor};

use super::create::list;
use super::index::take;
use super::operator::{Kernel, Operator, binary, kernel, op};
use super::spec::Spec;
use crate::error::bail;

pub(super) const OPERATORS: &[Operator] = &[
    op("ArrayFeatureExtractor", 2..=2, |_| binary(extract)),
    op("Scaler", 1..=1, scaler),
    op("ZipMap", 1..=1, zip_map),
];

fn at_least_2d(x: &Tensor) -> Result<Tensor> {
    if x.ndim() < 2 {
        x.reshape([1, x.numel()])
    } else {
        Ok(x.clone())
    }
}

fn extract(x: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let x = at_least_2d(x)?;
    take(&x, x.ndim() - 1, &indices.flatten(0)?)
}

fn scaler(spec: &mut Spec) -> Kernel {
    let (offset, scale) = (
        spec.get_or("offset", vec![0.0]),
        spec.get_or("scale", vec![1.0]),
    );
    kernel(move |call| {
        let x = call.input(0).to_dtype(DType::F32)?;
        x.try_sub(list(&offset, DType::F32)?)?
            .try_mul(list(&scale, DType::F32)?)
    })
}

/// In place of a map from each label to its probability, there is a column for each.
fn zip_map(spec: &mut Spec) -> Kernel {
    let count = spec.required::<Vec<i64>>("classlabels_int64s").len();
    kernel(move |call| match at_least_2d(call.input(0))? {
        x if x.shape()[1..] == [count] => Ok(x),
        x => bail!(
            Shape,
            "expected a column for each of {count} labels, got shape {:?}",
            x.shape()
        ),
    })
}
