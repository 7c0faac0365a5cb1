//! The rules by which two neighbouring ops become one.

use tl_simd::internal::Unary::Relu;

use crate::op::Op;

/// One op that computes `second` of the result of `first`, if there is a rule for the pair.
///
/// It takes the inputs of `first`. To fuse a longer chain, apply this to the result and the next op.
pub fn fuse(first: &Op, second: &Op) -> Option<Op> {
    use Op::{BatchNorm, Conv, GroupNorm, Linear, MaxPool, Permute, Reshape, Unary};
    // Dilated, a window can lie wholly in the padding. Its maximum is −∞, which a later ReLU would change.
    if let (
        Unary(Relu)
        | Conv {
            activation: Some(_),
            ..
        },
        MaxPool { window, .. },
    ) = (first, second)
        && window.dilation != [1; 2]
        && window.padding != [0; 2]
    {
        return None;
    }
    Some(match (*first, *second) {
        // An activation joins the epilogue.
        (Linear { activation: None }, Unary(f)) => Linear {
            activation: Some(f),
        },
        (
            Conv {
                options,
                activation: None,
                pool: None,
            },
            Unary(f),
        ) => Conv {
            options,
            activation: Some(f),
            pool: None,
        },

        // A norm applies it to each tile in cache, and computes its input again for the backward pass.
        (
            BatchNorm {
                eps,
                activation: None,
            },
            Unary(f),
        ) => BatchNorm {
            eps,
            activation: Some(f),
        },
        (
            GroupNorm {
                groups,
                eps,
                activation: None,
            },
            Unary(f),
        ) => GroupNorm {
            groups,
            eps,
            activation: Some(f),
        },

        // A convolution is pooled piece by piece, and its backward pass visits only the argmax.
        (
            Conv {
                options,
                activation: activation @ (None | Some(Relu)),
                pool: None,
            },
            MaxPool { window, relu },
        ) => Conv {
            options,
            activation: activation.or(relu.then_some(Relu)),
            pool: Some(window),
        },

        // ReLU commutes with max pooling, and is cheaper after it.
        (
            Conv {
                options,
                activation: None,
                pool,
            },
            Unary(Relu),
        ) => Conv {
            options,
            activation: Some(Relu),
            pool,
        },
        (Unary(Relu), MaxPool { window, .. }) | (MaxPool { window, .. }, Unary(Relu)) => {
            MaxPool { window, relu: true }
        }

        // Two views are one.
        (Reshape(_), Reshape(shape)) => Reshape(shape),
        (Permute(first), Permute(second)) => {
            Permute(second.iter().map(|&dim| first[dim]).collect())
        }

        _ => return None,
    })
}
