//! The names of Fashion-MNIST's classes, which its files lack.

use sha2::{Digest, Sha256};
use tl_data::ImageDataset;

use crate::format::checksum::hex;
use crate::text::are_numbers;

pub const CLASS_NAMES: [&str; 10] = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
];

/// The number of labels in each split, and their SHA-256 as bytes.
const SPLITS: [(usize, &str); 2] = [
    (
        60_000,
        "657fbd221bfc9f4198cc14b5619cc33ec57c58dd0e47af4d99d6650759e869a7",
    ),
    (
        10_000,
        "3d0e6c6ea990b53b6f8f500a41cac93881d981b315f84578b7d915342ade01e9",
    ),
];

/// Names the classes if `set` has exactly the labels of one of Fashion-MNIST's splits.
pub fn named(set: ImageDataset) -> tl_data::Result<ImageDataset> {
    let is_split = |&(len, sha256): &(usize, &str)| {
        let bytes = || Vec::from_iter(set.labels().iter().map(|&label| label as u8));
        set.len() == len && hex(Sha256::new_with_prefix(bytes())) == sha256
    };
    let names = set.class_names();
    match names.len() == CLASS_NAMES.len() && are_numbers(names) && SPLITS.iter().any(is_split) {
        true => set.with_class_names(CLASS_NAMES.map(String::from).into()),
        false => Ok(set),
    }
}
