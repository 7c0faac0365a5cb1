//! What a product or a convolution does to its sums while they are in registers or in cache.

use tl_simd::Float;
use tl_simd::internal::{
    Addend, Binary, Map, MapInput, Output, TileEpilogue, Unary, binary, unary,
};

/// `output = activation(sums + bias + residual)`, where each part is optional. A constant scale is
/// folded into the weights instead.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a, T> {
    /// A term for each column, or output channel.
    pub bias: Option<&'a [T]>,
    /// A row-major matrix of the output's size, and the distance between its rows.
    pub residual: Option<(&'a [T], usize)>,
    /// The function that comes last.
    pub activation: Option<Unary>,
}

impl<'a, T: Float> Epilogue<'a, T> {
    /// The part that a micro-kernel can apply in registers, and the rest.
    #[inline]
    pub(crate) fn split(mut self) -> (TileEpilogue<'a, T>, Self) {
        let bias = self.bias.take();
        // The residual is added afterwards, and the activation has to wait for it.
        let bounds = match self.activation.filter(|_| self.residual.is_none()) {
            Some(Unary::Relu) => Some([0.0, f64::INFINITY]),
            Some(Unary::Clamp(low, high)) => Some([low, high]),
            _ => None,
        };
        self.activation.take_if(|_| bounds.is_some());
        let in_tile = TileEpilogue {
            addend: bias.map_or(Addend::Zero, Addend::ColumnBias),
            bounds: bounds.map(|bounds| bounds.map(T::narrowed)),
        };
        (in_tile, self)
    }

    /// Applies it to `sums`, the part of the output that begins at `[row, col]`.
    #[inline]
    pub(crate) fn apply(&self, [row, col]: [usize; 2], sums: &mut Output<'_, T>) {
        let [rows, cols] = sums.size();
        if self.bias.is_none() && self.residual.is_none() && self.activation.is_none() {
            return;
        }
        match sums.as_slice() {
            Some(values) => self.apply_to_rows([row, col], cols, values),
            None => (0..rows).for_each(|i| self.apply_to_rows([row + i, col], cols, sums.row(i))),
        }
    }

    fn apply_to_rows(&self, [row, col]: [usize; 2], cols: usize, output: &mut [T]) {
        let per_column = |values: &'a [T]| MapInput::Rows(&values[col..], 0);
        let bias = self.bias.map(per_column);
        let residual = self
            .residual
            .map(|(values, stride)| MapInput::Rows(&values[row * stride + col..], stride));
        for term in bias.into_iter().chain(residual) {
            let operands = [MapInput::Output, term];
            binary(
                Binary::Add,
                &mut Map {
                    operands,
                    cols,
                    output,
                },
            );
        }
        if let Some(activation) = self.activation {
            unary(activation, &mut Map::flat([MapInput::Output], output));
        }
    }
}
