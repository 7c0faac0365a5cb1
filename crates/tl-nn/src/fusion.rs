//! Runs the layers of a [`Sequential`](crate::Sequential).

use tl_tensor::{Result, Tensor};

use crate::Mode;
use crate::sequential::AnyLayer;

pub(crate) fn forward(
    layers: &[Box<dyn AnyLayer>],
    x: &Tensor,
    mode: &mut Mode<'_>,
) -> Result<Tensor> {
    layers
        .iter()
        .try_fold(x.clone(), |x, layer| layer.forward(&x, mode))
}
