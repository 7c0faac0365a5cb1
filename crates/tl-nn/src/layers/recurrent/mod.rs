//! The recurrent layers and their cells.

mod builder;
mod cells;
mod layers;
mod stack;
mod weights;

pub use builder::{CellBuilder, RecurrentBuilder};
pub use cells::{GruCell, LstmCell, RnnCell};
pub use layers::{Gru, Lstm, Rnn};

/// Implements `Module` for wrappers whose parameters keep the names that their one field gives them.
macro_rules! transparent_module {
    ($($type:ty),+) => {$(
        impl $crate::Module for $type {
            fn visit(&self, visitor: &mut $crate::Visitor<'_>) {
                self.0.visit(visitor);
            }

            fn visit_mut(&mut self, visitor: &mut $crate::VisitorMut<'_>) {
                self.0.visit_mut(visitor);
            }
        }
    )+};
}
use transparent_module;
