//! The built-in layers.

pub(crate) mod activation;
mod attention_masks;
mod batch_norm;
mod conv1d;
mod conv2d;
mod conv_transpose1d;
mod conv_transpose2d;
mod embedding;
mod flatten;
mod group_norm;
mod init;
mod layer_norm;
mod linear;
mod multihead_attention;
mod pool;
mod prelu;
mod recurrent;
mod rms_norm;
mod transformer;
mod transformer_stack;
mod upsample;

pub use activation::*;
pub use attention_masks::AttentionMasks;
pub use batch_norm::{BatchNorm1d, BatchNorm2d, BatchNormBuilder};
pub use conv_transpose1d::{ConvTranspose1d, ConvTranspose1dBuilder};
pub use conv_transpose2d::{ConvTranspose2d, ConvTranspose2dBuilder};
pub use conv1d::{Conv1d, Conv1dBuilder};
pub use conv2d::{Conv2d, Conv2dBuilder};
pub use embedding::{Embedding, EmbeddingBuilder};
pub use flatten::Flatten;
pub use group_norm::{
    GroupNorm, GroupNormBuilder, InstanceNorm1d, InstanceNorm2d, InstanceNormBuilder,
};
pub use layer_norm::{LayerNorm, LayerNormBuilder};
pub use linear::{Linear, LinearBuilder};
pub use multihead_attention::{MultiheadAttention, MultiheadAttentionBuilder};
pub use pool::{AdaptiveAvgPool1d, AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d};
pub use prelu::{Prelu, PreluBuilder};
pub use recurrent::{CellBuilder, Gru, GruCell, Lstm, LstmCell, RecurrentBuilder, Rnn, RnnCell};
pub use rms_norm::{RmsNorm, RmsNormBuilder};
pub use transformer::{TransformerDecoderLayer, TransformerEncoderLayer, TransformerLayerBuilder};
pub use transformer_stack::{TransformerDecoder, TransformerEncoder};
pub use upsample::Upsample;
