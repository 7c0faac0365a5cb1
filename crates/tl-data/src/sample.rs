//! The digits that are compiled in.

use crate::array::Array;
use crate::input::Stream;
use crate::notes::Notes;
use crate::{ImageDataset, LoadOptions, Split};

impl ImageDataset {
    /// A sample of MNIST that needs no files: 4,000 training digits or 1,000 test digits, taken at
    /// even intervals from the full splits.
    ///
    /// MNIST is by Yann LeCun, Corinna Cortes and Christopher J. C. Burges, under CC BY-SA 3.0.
    pub fn mnist_sample(split: Split) -> Self {
        let [images, labels]: [&[u8]; 2] = match split {
            Split::Train => [
                include_bytes!("../sample/train-images-idx3-ubyte.gz"),
                include_bytes!("../sample/train-labels-idx1-ubyte.gz"),
            ],
            Split::Test => [
                include_bytes!("../sample/t10k-images-idx3-ubyte.gz"),
                include_bytes!("../sample/t10k-labels-idx1-ubyte.gz"),
            ],
        };
        let open = |bytes: &'static [u8]| {
            Array::new("the MNIST sample", Stream::plain(bytes, bytes.len() as u64))
        };
        let read =
            || open(images)?.with_labels(open(labels)?, &LoadOptions::new(), &mut Notes::default());
        let (images, labels, _) = read().expect("the bundled sample is valid");
        Self::labelled(images, labels.ids)
    }
}
