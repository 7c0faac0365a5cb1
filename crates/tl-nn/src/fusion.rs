//! Runs the layers of a [`Sequential`](crate::Sequential), merging neighbours into one pass.

use std::borrow::Cow;

use tl_tensor::internal::{ReluBackward, Source, record_from};
use tl_tensor::{Result, Tensor};

use crate::conv::conv2d_then;
use crate::linear::linear_then;
use crate::sequential::AnyLayer;
use crate::{Conv2d, Layer, Linear, MaxPool2d, Mode, Relu};

pub(crate) fn forward(
    mut layers: &[Box<dyn AnyLayer>],
    x: &Tensor,
    mode: &mut Mode<'_>,
) -> Result<Tensor> {
    let mut x = Cow::Borrowed(x);
    while let [next, ..] = layers {
        x = Cow::Owned(if let Some(conv) = take::<Conv2d>(&mut layers) {
            // ReLU and max pooling commute, so they merge in either order.
            let relu_first = take::<Relu>(&mut layers).is_some();
            let pool = take::<MaxPool2d>(&mut layers).map(MaxPool2d::options);
            let relu = relu_first || take::<Relu>(&mut layers).is_some();
            conv2d_then(
                &x,
                conv.weight(),
                conv.bias().map(|bias| &**bias),
                conv.options(),
                relu,
                pool,
            )?
        } else if let Some(linear) = take::<Linear>(&mut layers) {
            let relu = take::<Relu>(&mut layers).is_some();
            linear_then(&x, linear.weight(), linear.bias().map(|bias| &**bias), relu)?
        } else {
            layers = &layers[1..];
            next.forward(&x, mode)?
        });
    }
    Ok(x.into_owned())
}

/// Takes the first of `layers` if it is an `L`.
fn take<'a, L: Layer + 'static>(layers: &mut &'a [Box<dyn AnyLayer>]) -> Option<&'a L> {
    let layer = layers.first()?.downcast_ref()?;
    *layers = &layers[1..];
    Some(layer)
}

/// The edges to a layer's input, weight and bias.
pub(crate) fn sources_of(tensors: [Option<&Tensor>; 3]) -> [Source; 3] {
    tensors.map(|tensor| tensor.map_or_else(Source::none, Source::of))
}

/// Records the ReLU that a kernel has already applied to `output`.
pub(crate) fn record_relu(output: Tensor) -> Result<Tensor> {
    record_from(ReluBackward::new(&output), &[Source::of(&output)], output)
}
