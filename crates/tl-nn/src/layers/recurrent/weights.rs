//! The parameters of one cell.

use std::fmt::Display;

use tl_kernels::internal::Cell;
use tl_tensor::{DType, Error, ErrorKind, Result, Rng, Tensor};

use crate::layers::init::check_dtype;
use crate::recurrent::Sequence;
use crate::{Module, Param, Visitor, VisitorMut};

const NAMES: [&str; 5] = ["weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"];

/// The settings that a cell's parameters follow from.
#[derive(Clone, Copy, Debug)]
pub(super) struct CellSettings {
    pub cell: Cell,
    pub input_size: usize,
    pub hidden_size: usize,
    /// 0 for no projection.
    pub proj_size: usize,
    pub bias: bool,
    pub dtype: DType,
}

impl CellSettings {
    pub fn new(cell: Cell, input_size: usize, hidden_size: usize) -> Self {
        Self {
            cell,
            input_size,
            hidden_size,
            proj_size: 0,
            bias: true,
            dtype: DType::F32,
        }
    }

    /// The size of the hidden state, after any projection.
    pub fn output_size(&self) -> usize {
        if self.proj_size > 0 {
            self.proj_size
        } else {
            self.hidden_size
        }
    }

    /// Checks the settings, and draws the parameters in PyTorch's order.
    pub fn draw(self, layer: &str, rng: &mut Rng) -> Result<Weights> {
        let Self {
            input_size,
            hidden_size,
            proj_size,
            ..
        } = self;
        check_dtype(layer, self.dtype)?;
        check_positive(layer, "input_size", input_size)?;
        check_positive(layer, "hidden_size", hidden_size)?;
        if proj_size >= hidden_size {
            let message = format_args!(
                "{layer}: proj_size is {proj_size}; expected less than hidden_size, {hidden_size}"
            );
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let (rows, bound) = (
            hidden_size.saturating_mul(self.cell.gates()),
            1.0 / (hidden_size as f64).sqrt(),
        );
        let mut draw =
            |shape: &[usize]| Param::new(Tensor::uniform(shape, -bound, bound, self.dtype, rng)?);
        Ok(Weights {
            cell: self.cell,
            weight_ih: draw(&[rows, input_size])?,
            weight_hh: draw(&[rows, self.output_size()])?,
            bias_ih: self.bias.then(|| draw(&[rows])).transpose()?,
            bias_hh: self.bias.then(|| draw(&[rows])).transpose()?,
            weight_hr: (proj_size > 0)
                .then(|| draw(&[proj_size, hidden_size]))
                .transpose()?,
        })
    }
}

pub(super) fn check_positive(layer: &str, name: &str, value: usize) -> Result<()> {
    if value == 0 {
        let message = format_args!("{layer}: {name} is 0; expected at least 1");
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}

#[derive(Clone, Debug)]
pub(super) struct Weights {
    pub cell: Cell,
    weight_ih: Param,
    weight_hh: Param,
    bias_ih: Option<Param>,
    bias_hh: Option<Param>,
    weight_hr: Option<Param>,
}

impl Weights {
    pub fn input_size(&self) -> usize {
        self.weight_ih.shape()[1]
    }

    pub fn hidden_size(&self) -> usize {
        self.weight_ih.shape()[0] / self.cell.gates()
    }

    /// The cell on all of `input`, from its first step to its last.
    pub fn on<'a>(&'a self, input: &'a Tensor, initial: [Option<&'a Tensor>; 2]) -> Sequence<'a> {
        Sequence {
            cell: self.cell,
            reverse: false,
            input,
            weights: [&self.weight_ih, &self.weight_hh],
            biases: [self.bias_ih.as_deref(), self.bias_hh.as_deref()],
            projection: self.weight_hr.as_deref(),
            initial,
            lengths: None,
        }
    }

    /// Shows each parameter, with `suffix` after its name.
    pub fn visit_with(&self, visitor: &mut Visitor<'_>, suffix: &dyn Display) {
        let Self {
            weight_ih,
            weight_hh,
            bias_ih,
            bias_hh,
            weight_hr,
            ..
        } = self;
        let params: [&dyn Module; 5] = [weight_ih, weight_hh, bias_ih, bias_hh, weight_hr];
        for (name, param) in NAMES.into_iter().zip(params) {
            visitor.child(format_args!("{name}{suffix}"), param);
        }
    }

    pub fn visit_mut_with(&mut self, visitor: &mut VisitorMut<'_>, suffix: &dyn Display) {
        let Self {
            weight_ih,
            weight_hh,
            bias_ih,
            bias_hh,
            weight_hr,
            ..
        } = self;
        let params: [&mut dyn Module; 5] = [weight_ih, weight_hh, bias_ih, bias_hh, weight_hr];
        for (name, param) in NAMES.into_iter().zip(params) {
            visitor.child(format_args!("{name}{suffix}"), param);
        }
    }
}

impl Module for Weights {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        self.visit_with(visitor, &"");
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        self.visit_mut_with(visitor, &"");
    }
}
