//! Writing data sets as other programs do.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzEncoder;
use flate2::write::DeflateEncoder;
use proptest::test_runner::{Config, RngSeed};
use rawzip::{CompressionMethod, ZipArchiveWriter};
use tempfile::{TempDir, tempdir};
use tl_data::{DataSource, ImageDataset, LoadOptions, Result, Split};

pub type File<'a> = (&'a str, Vec<u8>);

/// The first `count` test digits of the sample.
pub fn digits(count: usize) -> ImageDataset {
    static SAMPLE: std::sync::LazyLock<ImageDataset> =
        std::sync::LazyLock::new(|| ImageDataset::mnist_sample(Split::Test));
    SAMPLE.subset(&Vec::from_iter(0..count)).unwrap()
}

pub fn pixels(set: &ImageDataset) -> Vec<u8> {
    (0..set.len())
        .flat_map(|row| set.image(row).unwrap())
        .copied()
        .collect()
}

pub fn label_bytes(set: &ImageDataset) -> Vec<u8> {
    set.labels().iter().map(|&label| label as u8).collect()
}

pub fn typed_idx(element: u8, dims: &[u32], body: &[u8]) -> Vec<u8> {
    let mut file = vec![0, 0, element, dims.len() as u8];
    file.extend(dims.iter().flat_map(|dim| dim.to_be_bytes()));
    file.extend(body);
    file
}

pub fn idx(dims: &[u32], body: &[u8]) -> Vec<u8> {
    typed_idx(8, dims, body)
}

/// The images and the labels of 28×28 digits.
pub fn idx_pair(set: &ImageDataset) -> [Vec<u8>; 2] {
    let count = set.len() as u32;
    [
        idx(&[count, 28, 28], &pixels(set)),
        idx(&[count], &label_bytes(set)),
    ]
}

pub fn ordered_npy(descr: &str, order: &str, shape: &[usize], body: &[u8]) -> Vec<u8> {
    let shape: String = shape.iter().map(|dim| format!("{dim},")).collect();
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let len = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &len[..], header.as_bytes(), body].concat()
}

pub fn npy(descr: &str, shape: &[usize], body: &[u8]) -> Vec<u8> {
    ordered_npy(descr, "False", shape, body)
}

/// The images and the labels of 28×28 digits.
pub fn npy_pair(set: &ImageDataset) -> [Vec<u8>; 2] {
    [
        npy("|u1", &[set.len(), 28, 28], &pixels(set)),
        npy("|u1", &[set.len()], &label_bytes(set)),
    ]
}

/// One line for each image, from its row number, its label and its pixels joined by commas.
pub fn lines(set: &ImageDataset, line: impl Fn(usize, u32, String) -> String) -> String {
    let joined = |row| Vec::from_iter(set.image(row).unwrap().iter().map(u8::to_string)).join(",");
    let rows = set.labels().iter().enumerate();
    rows.map(|(row, &label)| line(row, label, joined(row)) + "\n")
        .collect()
}

/// Ten cells, joined by commas.
pub fn one_hot(label: u32, off: &str, on: &str) -> String {
    Vec::from_iter((0..10).map(|class| if class == label { on } else { off })).join(",")
}

/// The names of 784 columns, numbered from `first`.
pub fn names(prefix: &str, first: usize) -> String {
    Vec::from_iter((first..first + 784).map(|at| format!("{prefix}{at}"))).join(",")
}

pub fn kaggle_csv(set: &ImageDataset) -> String {
    let rows = lines(set, |_, label, pixels| format!("{label},{pixels}"));
    format!("label,{}\n{rows}", names("pixel", 0))
}

pub fn gzip(mut bytes: Vec<u8>, times: usize) -> Vec<u8> {
    for _ in 0..times {
        let plain = std::mem::take(&mut bytes);
        GzEncoder::new(&plain[..], Compression::fast())
            .read_to_end(&mut bytes)
            .unwrap();
    }
    bytes
}

pub fn zip(files: &[File], deflated: bool) -> Vec<u8> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for (name, bytes) in files {
        let method = [CompressionMethod::STORE, CompressionMethod::DEFLATE][usize::from(deflated)];
        let (mut entry, config) = archive
            .new_file(*name)
            .compression_method(method)
            .start()
            .unwrap();
        let packer: Box<dyn Write> = match deflated {
            true => Box::new(DeflateEncoder::new(&mut entry, Compression::fast())),
            false => Box::new(&mut entry),
        };
        let mut writer = config.wrap(packer);
        writer.write_all(bytes).unwrap();
        let descriptor = writer.finish().unwrap().1;
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}

pub fn write(path: &Path, bytes: &[u8]) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

pub fn folder(files: &[File]) -> TempDir {
    let dir = tempdir().unwrap();
    files
        .iter()
        .for_each(|(name, bytes)| write(&dir.path().join(name), bytes));
    dir
}

/// Loads a file whose name says nothing, and gives its notes too.
pub fn load_file(bytes: impl AsRef<[u8]>, options: &LoadOptions) -> Result<(ImageDataset, String)> {
    let dir = folder(&[("digits", bytes.as_ref().into())]);
    let mut source = DataSource::open_with(dir.path().join("digits"), options)?;
    Ok((source.load(Split::Train)?, source.notes().join("\n")))
}

#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// The same cases on every run.
pub fn seeded() -> Config {
    Config {
        cases: 1000,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..Config::default()
    }
}
