//! Cells in layers and directions: all that `Rnn`, `Lstm` and `Gru` have in common.

use std::borrow::Cow;
use std::fmt::{self, Display};

use tl_kernels::internal::Shape;
use tl_mem::internal::PoolVec;
use tl_tensor::{Error, ErrorKind, Result, Rng, Tensor};

use super::weights::{CellSettings, Weights, check_positive};
use crate::check::{self, Allowed};
use crate::recurrent::{Sequence, State};
use crate::{Mode, Module, Visitor, VisitorMut, dropout};

#[derive(Clone, Copy, Debug)]
pub(super) struct StackSettings {
    pub first: CellSettings,
    pub num_layers: usize,
    pub batch_first: bool,
    pub dropout: f64,
    pub bidirectional: bool,
}

impl StackSettings {
    pub fn draw(self, name: &str, rng: &mut Rng) -> Result<Stack> {
        check_positive(name, "num_layers", self.num_layers)?;
        check::settings(name, &[("dropout", self.dropout, Allowed::Fraction)])?;
        let (mut cells, mut settings) = (Vec::new(), self.first);
        if cells
            .try_reserve_exact(self.num_layers.saturating_mul(self.directions()))
            .is_err()
        {
            let message = format_args!("{name}: no memory for {} layers", self.num_layers);
            return Err(Error::new(ErrorKind::OutOfMemory, message));
        }
        for _ in 0..self.num_layers {
            for _ in 0..self.directions() {
                cells.push(settings.draw(name, rng)?);
            }
            settings.input_size = self.directions() * settings.output_size();
        }
        Ok(Stack {
            settings: self,
            cells,
        })
    }

    fn directions(&self) -> usize {
        1 + usize::from(self.bidirectional)
    }

    /// What follows the names of the parameters of cell `index`.
    fn suffix(&self, index: usize) -> Suffix {
        Suffix {
            layer: index / self.directions(),
            reverse: index % self.directions() == 1,
        }
    }
}

struct Suffix {
    layer: usize,
    reverse: bool,
}

impl Display for Suffix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "_l{}{}",
            self.layer,
            if self.reverse { "_reverse" } else { "" }
        )
    }
}

#[derive(Clone, Debug)]
pub(super) struct Stack {
    pub settings: StackSettings,
    /// Each layer's directions in turn, which is also the order of the states.
    cells: Vec<Weights>,
}

impl Stack {
    pub fn run(
        &self,
        input: &Tensor,
        initial: [Option<&Tensor>; 2],
        lengths: Option<&Tensor>,
        mode: &mut Mode<'_>,
    ) -> Result<(Tensor, State)> {
        self.check(input, initial)?;
        let is_transposed = self.settings.batch_first && input.ndim() == 3;
        let mut x = match is_transposed {
            true => Cow::Owned(input.transpose(0, 1)?),
            false => Cow::Borrowed(input),
        };
        let (mut hiddens, mut cells) = (PoolVec::new(), PoolVec::new());
        for layer in 0..self.settings.num_layers {
            if layer > 0 {
                x = Cow::Owned(dropout(&x, self.settings.dropout, mode)?);
            }
            let mut run = |reverse: bool| -> Result<Tensor> {
                let index = layer * self.settings.directions() + usize::from(reverse);
                let own =
                    |part: Option<&Tensor>| part.map(|part| part.select(0, index)).transpose();
                let (hidden, cell) = (own(initial[0])?, own(initial[1])?);
                let forwards = self.cells[index].on(&x, [hidden.as_ref(), cell.as_ref()]);
                let (output, last) = Sequence {
                    reverse,
                    lengths,
                    ..forwards
                }
                .run()?;
                hiddens.push(last.hidden)?;
                last.cell.map_or(Ok(()), |cell| cells.push(cell))?;
                Ok(output)
            };
            x = Cow::Owned(match self.settings.bidirectional {
                true => Tensor::cat(&[run(false)?, run(true)?], -1)?,
                false => run(false)?,
            });
        }
        let state = State {
            hidden: stacked(&hiddens)?,
            cell: (!cells.is_empty()).then(|| stacked(&cells)).transpose()?,
        };
        Ok((
            if is_transposed {
                x.transpose(0, 1)?
            } else {
                x.into_owned()
            },
            state,
        ))
    }

    /// Checks the shapes as the caller sees them.
    fn check(&self, input: &Tensor, initial: [Option<&Tensor>; 2]) -> Result<()> {
        let StackSettings {
            first, batch_first, ..
        } = self.settings;
        let (op, features, shape) = (first.cell.name(), first.input_size, input.shape());
        let batch = match (shape, batch_first) {
            (&[batch, (1..), last], true) | (&[(1..), batch, last], false) if last == features => {
                Some(batch)
            }
            (&[(1..), last], _) if last == features => None,
            _ => {
                let leading = if batch_first {
                    "batch, steps"
                } else {
                    "steps, batch"
                };
                let message = format_args!(
                    "{op}: expected an input of [{leading}, {features}] or [steps, {features}] with at least one step, got {shape:?}"
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        };
        let parts = [
            ("a hidden state", first.output_size()),
            ("a cell state", first.hidden_size),
        ];
        for ((name, size), part) in parts.into_iter().zip(initial) {
            if let Some(part) = part {
                let shape: Shape = [self.cells.len()]
                    .into_iter()
                    .chain(batch)
                    .chain([size])
                    .collect();
                check::operand(op, name, part, &shape, part.dtype())?;
            }
        }
        Ok(())
    }
}

/// [`Tensor::stack`], without a copy of a lone part.
fn stacked(parts: &[Tensor]) -> Result<Tensor> {
    match parts {
        [only] => only.unsqueeze(0),
        _ => Tensor::stack(parts, 0),
    }
}

impl Module for Stack {
    fn visit(&self, visitor: &mut Visitor<'_>) {
        for (index, cell) in self.cells.iter().enumerate() {
            cell.visit_with(visitor, &self.settings.suffix(index));
        }
    }

    fn visit_mut(&mut self, visitor: &mut VisitorMut<'_>) {
        for (index, cell) in self.cells.iter_mut().enumerate() {
            cell.visit_mut_with(visitor, &self.settings.suffix(index));
        }
    }
}
