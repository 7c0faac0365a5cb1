//! An array as labels.

use std::io;

use super::Array;
use super::element::Class;
use crate::error::refuse;
use crate::input::Kind;
use crate::labels::{LabelTexts, Labels, class_of};
use crate::limits::MAX_CLASSES;
use crate::memory::make_room;

/// QMNIST follows each class with seven numbers about its writer.
const QMNIST_COLUMNS: usize = 8;
const UNSET: u32 = u32::MAX;

fn place(row: usize) -> String {
    format!("image {row} (counting from 0)")
}

impl Array {
    pub(super) fn label_count(&self) -> io::Result<usize> {
        let is_text = self.header.element.is_text();
        match *self.dims() {
            [count] | [count, 1] => Ok(count),
            [count, 2..=MAX_CLASSES] if !is_text => Ok(count),
            ref dims => refuse!("it should hold labels (count), but has shape {dims:?}"),
        }
    }

    pub(super) fn read_labels(&mut self) -> io::Result<Labels> {
        let element = self.header.element;
        if element.is_text() {
            let mut texts = LabelTexts::default();
            self.for_each_chunk(|chunk| {
                let mut labels = chunk.chunks_exact(element.size);
                labels.try_for_each(|label| texts.push(&element.text(label), &place))
            })?;
            return texts.finish(&place);
        }
        let count = self.checked_len().and(self.label_count())?;
        let columns = self.dims().get(1).copied().unwrap_or(1);
        let fortran_order = self.header.fortran_order;
        let may_be_qmnist =
            self.kind == Kind::Idx && element.class == Class::Signed && columns == QMNIST_COLUMNS;
        let mut ids = Vec::new();
        make_room(&mut ids, count)?;
        ids.resize(count, UNSET);
        let (mut values, mut at, mut is_qmnist) = (Vec::new(), 0, false);
        self.for_each_chunk(|chunk| {
            element.decode(chunk, &mut values);
            is_qmnist |= may_be_qmnist && at == 0 && values.iter().any(|&value| value > 1.0);
            for &value in &values {
                let (row, column) = match fortran_order {
                    true => (at % count, at / count),
                    false => (at / columns, at % columns),
                };
                at += 1;
                if columns > 1 && !is_qmnist {
                    mark(&mut ids[row], [row, column], value)?;
                } else if column == 0 {
                    match class_of(value.into()) {
                        Ok(class) => ids[row] = class,
                        Err(problem) => refuse!("the label of {} is {problem}", place(row)),
                    }
                }
            }
            Ok(())
        })?;
        if let Some(row) = ids.iter().position(|&id| id == UNSET) {
            refuse!("the one-hot label of {} marks no class", place(row));
        }
        Ok(Labels { ids, names: None })
    }
}

/// Takes in one value of a one-hot label.
fn mark(class: &mut u32, [row, column]: [usize; 2], value: f32) -> io::Result<()> {
    match value {
        0.0 => {}
        1.0 if *class == UNSET => *class = column as u32,
        1.0 => refuse!("the one-hot label of {} marks two classes", place(row)),
        _ => refuse!(
            "the label of {} has several values, but isn't one-hot: one of them is {value}",
            place(row)
        ),
    }
    Ok(())
}
