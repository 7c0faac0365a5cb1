//! All that a program needs to build, train and run a model: `use tl_nn::prelude::*`.
//!
//! Types that are rarely named, such as the builders, are only at the crate's root.

pub use crate::{
    BackwardContext, CustomOp, DType, Error, ErrorKind, ForwardContext, Gradients, KeepDim,
    PadMode, Pool, Result, Rng, StateDict, Step, Tensor, grad, grad_with, no_grad, num_threads,
    set_num_threads, set_strict_numerics,
};

pub use crate::{
    Buffer, Layer, Mode, Module, Param, Program, Sequential, Visitor, VisitorMut, impl_module,
};

pub use crate::activation::*;
pub use crate::layers::activation::*;
pub use crate::{Flatten, Prelu};

pub use crate::Embedding;
pub use crate::dropout::*;
pub use crate::embedding::{embedding, embedding_backward, embedding_forward};

pub use crate::attention::{AttentionOptions, scaled_dot_product_attention};
pub use crate::{
    AttentionMasks, MultiheadAttention, TransformerDecoder, TransformerDecoderLayer,
    TransformerEncoder, TransformerEncoderLayer,
};

pub use crate::norm::*;
pub use crate::{
    BatchNorm1d, BatchNorm2d, GroupNorm, InstanceNorm1d, InstanceNorm2d, LayerNorm, RmsNorm,
};

pub use crate::loss::*;

pub use crate::{
    Adam, AdamW, Anneal, CosineAnnealing, OneCycle, Optimizer, RmsProp, Sgd, StepLr,
    clip_grad_norm, sgd_step, sgd_step_momentum, soft_update,
};
pub use crate::{DataLoader, ParamGroup, Warmup};

pub use crate::linear::{
    linear, linear_backward, linear_backward_input, linear_backward_weight, linear_forward,
};
pub use crate::{GradWrite, Linear};

pub use crate::conv::{
    Conv1dOptions, Conv2dOptions, conv1d, conv1d_backward_input, conv1d_backward_weight,
    conv1d_forward, conv2d, conv2d_backward_input, conv2d_backward_weight, conv2d_forward,
};
pub use crate::{Conv1d, Conv2d};

pub use crate::conv::{
    ConvTranspose1dOptions, ConvTranspose2dOptions, conv_transpose1d, conv_transpose2d,
};
pub use crate::{
    ConvTranspose1d, ConvTranspose2d, InterpolateMode, InterpolateOptions, Upsample, interpolate,
};

pub use crate::recurrent::{Nonlinearity, RecurrentOptions, gru, lstm, rnn};
pub use crate::{Gru, GruCell, Lstm, LstmCell, Rnn, RnnCell};

pub use crate::pool::*;
pub use crate::{AdaptiveAvgPool1d, AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d};
