//! All that a program needs to build, train and run a model: `use tl_nn::prelude::*`.
//!
//! Types that are rarely named, such as the builders, are only at the crate's root.

pub use crate::{
    BackwardContext, CustomOp, DType, Error, ErrorKind, ForwardContext, Gradients, Pool, Result,
    Rng, StateDict, Tensor, no_grad, num_threads, set_num_threads,
};

pub use crate::{Buffer, Layer, Mode, Module, Param, Sequential, Visitor, VisitorMut, impl_module};

pub use crate::{Flatten, Relu, Tanh, relu_backward, relu_forward, tanh_backward, tanh_forward};

pub use crate::{
    CrossEntropyOptions, Reduction, cross_entropy, cross_entropy_with, mse_loss, mse_loss_and_grad,
    mse_loss_with, softmax_cross_entropy, softmax_cross_entropy_with,
};

pub use crate::{
    Adam, AdamW, Anneal, CosineAnnealing, OneCycle, Optimizer, RmsProp, Sgd, StepLr,
    clip_grad_norm, sgd_step, sgd_step_momentum, soft_update,
};

pub use crate::{
    GradWrite, Linear, linear, linear_backward, linear_backward_input, linear_backward_weight,
    linear_forward,
};

pub use crate::{
    Conv2d, Conv2dOptions, conv2d, conv2d_backward_input, conv2d_backward_weight, conv2d_forward,
};

pub use crate::{MaxPool2d, MaxPool2dOptions, max_pool2d, max_pool2d_backward, max_pool2d_forward};
