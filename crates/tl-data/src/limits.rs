//! The most that a file may ask for. `docs/data.md` states these.

/// In one split, a byte each. All 814,255 images of EMNIST take 638 MB.
pub(crate) const MAX_PIXELS: usize = 1 << 30;
/// Labels are widened when read, so their number needs a bound of its own.
pub(crate) const MAX_IMAGES: usize = 1 << 26;
/// The whole of ImageNet has 21,841.
pub(crate) const MAX_CLASSES: usize = 1 << 16;
pub(crate) const MAX_LABEL_BYTES: usize = 1 << 10;

/// Of one file, packed or unpacked. `numpy.savetxt` spends 25 bytes on a pixel.
pub(crate) const MAX_FILE_BYTES: u64 = 32 << 30;
/// How many times its packed size a large file may unpack to. Digits reach about 50.
pub(crate) const MAX_EXPANSION: u64 = 250;
/// Up to these sizes anything can be read quickly, so it may be packed as tightly as it likes.
pub(crate) const FREE_ARRAY_BYTES: u64 = 1 << 30;
pub(crate) const FREE_TABLE_BYTES: u64 = 8 << 20;
/// Of zip archives inside other archives or gzip, which are unpacked into memory.
pub(crate) const MAX_NESTED_BYTES: usize = 256 << 20;

/// A colour image of 512×512 pixels has 786,432.
pub(crate) const MAX_COLUMNS: usize = 1 << 20;
pub(crate) const MAX_ROW_BYTES: usize = 32 << 20;
/// Rows that hold no image: titles above the table, and remarks in and below it.
pub(crate) const MAX_TEXT_ROWS: usize = 10_000;

/// A table of features is kept as text, with 8 more bytes for each cell.
pub(crate) const MAX_FEATURE_BYTES: usize = 2 << 30;
/// Tables of gene expression have about 20,000.
pub(crate) const MAX_FEATURE_COLUMNS: usize = 1 << 15;
