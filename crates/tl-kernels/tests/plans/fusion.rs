//! The fusion rules.

use tl_kernels::internal::Unary::{Relu, Tanh};
use tl_kernels::internal::{ConvOptions, Op, Window, fuse};

const CONV: Op = Op::Conv {
    options: ConvOptions {
        stride: [1; 2],
        padding: None,
        dilation: [1; 2],
        groups: 1,
    },
    activation: None,
    pool: None,
};
const POOL: Op = Op::MaxPool {
    window: Window {
        kernel: [2; 2],
        stride: [2; 2],
        padding: [0; 2],
        dilation: [1; 2],
        ceil_mode: false,
    },
    relu: false,
};

fn chain(ops: &[Op]) -> Option<Op> {
    ops[1..]
        .iter()
        .try_fold(ops[0], |fused, next| fuse(&fused, next))
}

#[test]
fn one_activation_joins_a_product() {
    let (linear, tanh) = (Op::Linear { activation: None }, Op::Unary(Tanh));
    assert!(matches!(
        chain(&[linear, tanh]),
        Some(Op::Linear {
            activation: Some(Tanh)
        })
    ));
    assert!(matches!(
        chain(&[CONV, tanh]),
        Some(Op::Conv {
            activation: Some(Tanh),
            ..
        })
    ));
    assert!(chain(&[linear, tanh, tanh]).is_none());
}

#[test]
fn only_relu_passes_through_max_pooling() {
    let (relu, tanh) = (Op::Unary(Relu), Op::Unary(Tanh));
    for ops in [[CONV, relu, POOL], [CONV, POOL, relu]] {
        assert!(matches!(
            chain(&ops),
            Some(Op::Conv {
                activation: Some(Relu),
                pool: Some(_),
                ..
            })
        ));
    }
    for ops in [[CONV, tanh, POOL], [CONV, POOL, tanh], [CONV, POOL, POOL]] {
        assert!(chain(&ops).is_none());
    }
}
