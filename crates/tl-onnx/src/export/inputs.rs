//! The example inputs, and batches of other sizes that are made from them.

use tl_nn::{DType, Result, Tensor};

use crate::error::{Text, bail};

#[derive(Clone, Debug, Default)]
pub(super) struct Inputs(Vec<Input>);

#[derive(Clone, Debug)]
struct Input {
    name: String,
    example: Tensor,
    batch_dim: Option<usize>,
}

impl Inputs {
    pub fn push(&mut self, name: String, example: &Tensor, batch_dim: Option<usize>) {
        self.0.push(Input {
            name,
            example: example.detach(),
            batch_dim,
        });
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|input| input.name.as_str())
    }

    pub fn examples(&self) -> Vec<Tensor> {
        self.0.iter().map(|input| input.example.clone()).collect()
    }

    /// The number of the first input with a batch, and the dimension of that.
    pub fn first_batch(&self) -> Option<(usize, usize)> {
        self.0
            .iter()
            .enumerate()
            .find_map(|(number, input)| Some((number, input.batch_dim?)))
    }

    /// That of the examples, unless no input has a batch.
    pub fn batch_size(&self) -> Result<Option<usize>> {
        if self.0.is_empty() {
            bail!(
                InvalidArgument,
                "there is no input; add one with `Exporter::input`"
            );
        }
        let mut common = None;
        for Input {
            name,
            example,
            batch_dim,
        } in &self.0
        {
            let Some(dim) = *batch_dim else { continue };
            let (name, shape) = (Text(name), example.shape());
            match (shape.get(dim), common) {
                (None | Some(0), _) => bail!(
                    Shape,
                    "expected samples along dimension {dim} of \"{name}\", got shape {shape:?}"
                ),
                (Some(&size), Some(earlier)) if size != earlier => bail!(
                    Shape,
                    "\"{name}\" has a batch of {size} in dimension {dim}, and an earlier input one of {earlier}; \
                     give another dimension, or `None`, to `Exporter::input_with_batch_dim`"
                ),
                (Some(&size), _) => common = Some(size),
            }
        }
        Ok(common)
    }

    /// Two sizes fix a line, and the third tests it. They are odd and even, and unlike the examples' other sizes,
    /// since a view that happens to change nothing leaves no op in a trace.
    pub fn sizes_to_trace(&self) -> [usize; 3] {
        let mut taken: Vec<_> = self
            .0
            .iter()
            .flat_map(|input| input.example.shape())
            .copied()
            .collect();
        [5, 6, 11].map(|mut size| {
            while taken.contains(&size) {
                size += 2;
            }
            taken.push(size);
            size
        })
    }

    /// The examples, with their samples repeated or left out to make a batch of `size`.
    pub fn resized(&self, size: usize) -> Result<Vec<Tensor>> {
        let resize = |Input {
                          example, batch_dim, ..
                      }: &Input| {
            let Some(dim) = *batch_dim else {
                return Ok(example.clone());
            };
            let samples = Tensor::arange(0, size as i64, 1, DType::I64)?
                .remainder(example.shape()[dim] as i64)?;
            example.index_select(dim, &samples)
        };
        self.0.iter().map(resize).collect()
    }
}
