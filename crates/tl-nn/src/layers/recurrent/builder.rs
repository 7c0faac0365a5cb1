//! The settings of the recurrent layers and cells.

use std::marker::PhantomData;

use tl_kernels::internal::Cell;
use tl_tensor::{DType, Result, Rng};

use super::stack::StackSettings;
use super::weights::CellSettings;
use super::{Gru, GruCell, Lstm, LstmCell, Rnn, RnnCell};
use crate::Nonlinearity;

/// The settings of an [`Rnn`], an [`Lstm`] or a [`Gru`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RecurrentBuilder<L>(StackSettings, PhantomData<L>);

impl<L> RecurrentBuilder<L> {
    pub(super) fn new(cell: Cell, input_size: usize, hidden_size: usize) -> Self {
        let settings = StackSettings {
            first: CellSettings::new(cell, input_size, hidden_size),
            num_layers: 1,
            batch_first: false,
            dropout: 0.0,
            bidirectional: false,
        };
        Self(settings, PhantomData)
    }

    /// How many layers are stacked, each reading the output of the one before. Default: 1.
    pub fn num_layers(mut self, num_layers: usize) -> Self {
        self.0.num_layers = num_layers;
        self
    }

    /// Whether the input and the output are `[batch, steps, ..]`. The states never are. Default: no.
    pub fn batch_first(mut self, batch_first: bool) -> Self {
        self.0.batch_first = batch_first;
        self
    }

    /// The probability of dropout between layers, in training. Default: 0.
    pub fn dropout(mut self, p: f64) -> Self {
        self.0.dropout = p;
        self
    }

    /// Whether each layer has a second cell that reads backwards, and whose output follows the first's.
    /// Default: no.
    pub fn bidirectional(mut self, bidirectional: bool) -> Self {
        self.0.bidirectional = bidirectional;
        self
    }

    /// Whether the cells have biases. Default: they do.
    pub fn bias(mut self, bias: bool) -> Self {
        self.0.first.bias = bias;
        self
    }

    /// The floating-point type of the parameters. Default: f32.
    pub fn dtype(mut self, dtype: DType) -> Self {
        self.0.first.dtype = dtype;
        self
    }
}

impl RecurrentBuilder<Rnn> {
    /// The activation. Default: tanh.
    pub fn nonlinearity(mut self, nonlinearity: Nonlinearity) -> Self {
        self.0.first.cell = nonlinearity.cell();
        self
    }

    /// Checks the settings, and draws every parameter uniformly within ±1/√`hidden_size`.
    pub fn build(self, rng: &mut Rng) -> Result<Rnn> {
        self.0.draw("Rnn", rng).map(Rnn)
    }
}

impl RecurrentBuilder<Lstm> {
    /// Projects the hidden state, and so the output, to this smaller size. Default: 0, for none.
    ///
    /// Such a layer runs as separate ops for each step, which is slower.
    pub fn proj_size(mut self, proj_size: usize) -> Self {
        self.0.first.proj_size = proj_size;
        self
    }

    /// Checks the settings, and draws every parameter uniformly within ±1/√`hidden_size`.
    pub fn build(self, rng: &mut Rng) -> Result<Lstm> {
        self.0.draw("Lstm", rng).map(Lstm)
    }
}

impl RecurrentBuilder<Gru> {
    /// Checks the settings, and draws every parameter uniformly within ±1/√`hidden_size`.
    pub fn build(self, rng: &mut Rng) -> Result<Gru> {
        self.0.draw("Gru", rng).map(Gru)
    }
}

/// The settings of an [`RnnCell`], an [`LstmCell`] or a [`GruCell`].
#[derive(Clone, Debug)]
#[must_use]
pub struct CellBuilder<C>(CellSettings, PhantomData<C>);

impl<C> CellBuilder<C> {
    pub(super) fn new(cell: Cell, input_size: usize, hidden_size: usize) -> Self {
        Self(
            CellSettings::new(cell, input_size, hidden_size),
            PhantomData,
        )
    }

    /// Whether the cell has biases. Default: it does.
    pub fn bias(mut self, bias: bool) -> Self {
        self.0.bias = bias;
        self
    }

    /// The floating-point type of the parameters. Default: f32.
    pub fn dtype(mut self, dtype: DType) -> Self {
        self.0.dtype = dtype;
        self
    }
}

impl CellBuilder<RnnCell> {
    /// The activation. Default: tanh.
    pub fn nonlinearity(mut self, nonlinearity: Nonlinearity) -> Self {
        self.0.cell = nonlinearity.cell();
        self
    }

    /// Checks the settings, and draws every parameter uniformly within ±1/√`hidden_size`.
    pub fn build(self, rng: &mut Rng) -> Result<RnnCell> {
        self.0.draw("RnnCell", rng).map(RnnCell)
    }
}

impl CellBuilder<LstmCell> {
    /// Checks the settings, and draws every parameter uniformly within ±1/√`hidden_size`.
    pub fn build(self, rng: &mut Rng) -> Result<LstmCell> {
        self.0.draw("LstmCell", rng).map(LstmCell)
    }
}

impl CellBuilder<GruCell> {
    /// Checks the settings, and draws every parameter uniformly within ±1/√`hidden_size`.
    pub fn build(self, rng: &mut Rng) -> Result<GruCell> {
        self.0.draw("GruCell", rng).map(GruCell)
    }
}
