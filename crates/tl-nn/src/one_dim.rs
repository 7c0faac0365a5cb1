//! 1-d ops run as 2-d ones, on images of one row or one column.

use tl_tensor::{Error, ErrorKind, Result, Tensor};

/// Whether the 1-d inputs of an op become 1×L or L×1 images.
#[derive(Clone, Copy)]
pub(crate) struct AsImage {
    op: &'static str,
    is_column: bool,
}

impl AsImage {
    /// For an input of `shape`: `[batch, channels, length]`, or with `unbatched` also `[channels, length]`.
    pub fn new(op: &'static str, shape: &[usize], unbatched: bool) -> Result<Self> {
        // Threads divide a batch by samples and a sample by rows, so batch 1 is laid out as L×1.
        let is_column = match *shape {
            [batch, _, _] => batch == 1,
            [_, _] if unbatched => true,
            _ => {
                let message = format_args!(
                    "{op}: expected an input of [batch, channels, length], got {shape:?}"
                );
                return Err(Error::new(ErrorKind::Shape, message));
            }
        };
        Ok(Self { op, is_column })
    }

    /// A height and a width: `along` for the signal, and `across` for the other.
    pub fn pair(self, along: usize, across: usize) -> [usize; 2] {
        if self.is_column {
            [along, across]
        } else {
            [across, along]
        }
    }

    /// Which of a [`pair`](Self::pair) is along the signal.
    pub fn axis(self) -> usize {
        usize::from(!self.is_column)
    }

    /// The images' shape, for a batched input.
    pub fn image_shape(self, shape: &[usize]) -> [usize; 4] {
        let [height, width] = self.pair(shape[2], 1);
        [shape[0], shape[1], height, width]
    }

    /// Signals as images.
    pub fn unsqueeze(self, signals: &Tensor) -> Result<Tensor> {
        signals.unsqueeze(self.added_dim())
    }

    /// As [`unsqueeze`](Self::unsqueeze), for a tensor called `name` that must have three dimensions.
    pub fn unsqueeze_batch(self, name: &str, signals: &Tensor) -> Result<Tensor> {
        if signals.ndim() != 3 {
            let (op, shape) = (self.op, signals.shape());
            let message =
                format_args!("{op}: expected {name} of three dimensions, got shape {shape:?}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        self.unsqueeze(signals)
    }

    /// The result of an op on images, as signals.
    pub fn squeeze(self, images: Result<Tensor>) -> Result<Tensor> {
        self.explain(images)?.squeeze(self.added_dim())
    }

    /// Says why an error speaks of images.
    pub fn explain<T>(self, result: Result<T>) -> Result<T> {
        let side = if self.is_column { "width" } else { "height" };
        result.map_err(|error| {
            Error::new(
                error.kind(),
                format_args!("{}, run on images of {side} 1: {error}", self.op),
            )
        })
    }

    fn added_dim(self) -> i32 {
        if self.is_column { -1 } else { -2 }
    }
}
