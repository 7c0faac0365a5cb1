//! Shuffling and batching tensors.

use tl_tensor::internal::child_rng;
use tl_tensor::{Error, ErrorKind, Result, Rng, Tensor};

/// Cuts `N` tensors into batches along their first dimension, each at the same rows: PyTorch's
/// `DataLoader` of a `TensorDataset`.
///
/// With [`Rng::torch`] it gives PyTorch's order, and takes the same draws from the generator.
///
/// ```
/// use tl_nn::prelude::*;
///
/// let rng = &mut Rng::new(0);
/// let inputs = Tensor::randn([100, 3], DType::F32, rng)?;
/// let labels = Tensor::randint([100], 0, 2, DType::I64, rng)?;
/// let loader = DataLoader::new([&inputs, &labels], 32)?.shuffle(true);
///
/// let mut sizes = Vec::new();
/// for batch in loader.epoch(rng)? {
///     let [x, y] = batch?;
///     assert_eq!(x.shape(), [y.numel(), 3]);
///     sizes.push(y.numel());
/// }
/// assert_eq!(sizes, [32, 32, 32, 4]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias = "TensorDataset")]
pub struct DataLoader<const N: usize> {
    tensors: [Tensor; N],
    rows: usize,
    batch_size: usize,
    shuffle: bool,
    drop_last: bool,
}

impl<const N: usize> DataLoader<N> {
    /// A loader of `tensors`, which may have any dtypes but must have the same number of rows.
    pub fn new(tensors: [&Tensor; N], batch_size: usize) -> Result<Self> {
        if batch_size == 0 {
            let message = "DataLoader: batch_size is 0; expected at least 1";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let shapes = tensors.map(Tensor::shape);
        let rows = shapes.first().and_then(|shape| shape.first());
        let Some(&rows) = rows.filter(|_| shapes.iter().all(|shape| shape.first() == rows)) else {
            let message = format_args!(
                "DataLoader: the shapes are {shapes:?}; expected one or more tensors whose first dimensions are equal"
            );
            return Err(Error::new(ErrorKind::Shape, message));
        };
        Ok(Self {
            tensors: tensors.map(Tensor::clone),
            rows,
            batch_size,
            shuffle: false,
            drop_last: false,
        })
    }

    /// Whether each epoch takes the rows in a new random order. Default: they stay in order.
    pub fn shuffle(self, shuffle: bool) -> Self {
        Self { shuffle, ..self }
    }

    /// Whether a last batch with too few rows is left out. Default: it is kept.
    pub fn drop_last(self, drop_last: bool) -> Self {
        Self { drop_last, ..self }
    }

    /// The number of batches in an epoch.
    pub fn len(&self) -> usize {
        if self.drop_last {
            self.rows / self.batch_size
        } else {
            self.rows.div_ceil(self.batch_size)
        }
    }

    /// Whether an epoch has no batches.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// One pass over the rows. It is done with `rng` at once, so the loop may use that.
    ///
    /// To resume within an epoch, pass `rng` in the state that it had here, and `skip` the batches
    /// that are done.
    pub fn epoch(&self, rng: &mut Rng) -> Result<Batches<'_, N>> {
        // PyTorch draws a seed for its workers, even if it has none and doesn't shuffle.
        rng.rand();
        let order = (self.shuffle).then(|| Tensor::randperm(self.rows, &mut child_rng(rng)));
        Ok(Batches {
            loader: self,
            order: order.transpose()?,
            remaining: 0..self.len(),
        })
    }
}

/// The batches of one [`DataLoader::epoch`]. One is an error only if the pool is full.
#[derive(Clone, Debug)]
#[must_use]
pub struct Batches<'a, const N: usize> {
    loader: &'a DataLoader<N>,
    order: Option<Tensor>,
    remaining: std::ops::Range<usize>,
}

impl<const N: usize> Batches<'_, N> {
    fn batch(&self, number: usize) -> Result<[Tensor; N]> {
        let start = number * self.loader.batch_size;
        let len = self.loader.batch_size.min(self.loader.rows - start);
        let mut batch = self.loader.tensors.clone();
        for tensor in &mut batch {
            *tensor = match &self.order {
                Some(order) => tensor.index_select(0, &order.narrow(0, start, len)?)?,
                None => tensor.narrow(0, start, len)?,
            };
        }
        Ok(batch)
    }
}

impl<const N: usize> Iterator for Batches<'_, N> {
    type Item = Result<[Tensor; N]>;

    fn next(&mut self) -> Option<Self::Item> {
        self.remaining.next().map(|number| self.batch(number))
    }

    fn nth(&mut self, skipped: usize) -> Option<Self::Item> {
        self.remaining.nth(skipped).map(|number| self.batch(number))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.remaining.size_hint()
    }
}

impl<const N: usize> ExactSizeIterator for Batches<'_, N> {}
