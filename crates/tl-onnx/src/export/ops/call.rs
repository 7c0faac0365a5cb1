//! What the translation of an op is given.

use tl_tensor::internal::TracedValue;

use crate::export::graph::{Graph, Value};

pub(super) struct Call<'g> {
    pub graph: &'g Graph,
    pub inputs: Vec<Option<Argument<'g>>>,
    /// The shapes of the results.
    pub outputs: Vec<&'g [usize]>,
}

#[derive(Clone, Copy)]
pub(super) struct Argument<'g> {
    pub value: Value<'g>,
    pub traced: &'g TracedValue,
}

impl<'g> Call<'g> {
    pub fn argument(&self, index: usize) -> Argument<'g> {
        self.inputs[index].expect("the op has this input")
    }

    pub fn input(&self, index: usize) -> Value<'g> {
        self.argument(index).value
    }

    /// An input that is to be computed with.
    pub fn wide(&self, index: usize) -> Value<'g> {
        self.input(index).wide()
    }

    /// An input that may be absent, in its own dtype.
    pub fn optional(&self, index: usize) -> Option<Value<'g>> {
        Some((*self.inputs.get(index)?)?.value)
    }

    pub fn shape(&self, index: usize) -> &'g [usize] {
        &self.argument(index).traced.shape
    }

    pub fn rank(&self, index: usize) -> usize {
        self.shape(index).len()
    }

    /// The height and width of the first input.
    pub fn image_size(&self) -> [usize; 2] {
        [self.shape(0)[2], self.shape(0)[3]]
    }
}
