//! NumPy's `.npy` files, which hold one array each.

pub(crate) mod header;
mod read;

use std::io::BufReader;
use std::path::Path;

use super::disk::{io_error, open, replace_file};
use super::write::as_stored;
use crate::dtype::DType;
use crate::error::{Result, bail};
use crate::tensor::Tensor;

const MAGIC: &[u8] = b"\x93NUMPY";

/// NumPy starts the data at a multiple of this, for readers that map the file.
const ALIGNMENT: usize = 64;

/// NumPy's codes, without the byte order. It has none for `bf16`.
const DTYPES: [(DType, &str); 8] = [
    (DType::Bool, "b1"),
    (DType::U8, "u1"),
    (DType::U32, "u4"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
];

impl Tensor {
    /// Reads a file of `numpy.save` into the current pool.
    ///
    /// `int8`, `int16` and `uint16` become `i32`, and `uint64` becomes `i64` if every value fits.
    /// A file that is damaged, of another kind, or not of real numbers or bools is refused.
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("x.npy");
    /// Tensor::from_slice(&[1.0f32, 2.0, 3.0], [1, 3])?.save_npy(&path)?;
    /// assert_eq!(Tensor::load_npy(&path)?.shape(), [1, 3]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn load_npy(path: impl AsRef<Path>) -> Result<Tensor> {
        let path = path.as_ref();
        load(path).map_err(|error| error.within(format_args!("can't load {}", path.display())))
    }

    /// Writes a file that `numpy.load` reads. NumPy has no `bf16`, so that is refused.
    ///
    /// An existing file is replaced only once the new one is complete.
    pub fn save_npy(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        save(self, path)
            .map_err(|error| error.within(format_args!("can't save {}", path.display())))
    }
}

fn load(path: &Path) -> Result<Tensor> {
    let (file, len) = open(path)?;
    read::read(BufReader::new(file), len)
}

fn save(tensor: &Tensor, path: &Path) -> Result<()> {
    let dtype = tensor.dtype();
    let Some((_, code)) = DTYPES.iter().find(|(own, _)| *own == dtype) else {
        bail!(
            DType,
            "NumPy has no {dtype}; convert with `to_dtype(DType::F32)`, which is exact, or save a `StateDict`"
        );
    };
    let order = if dtype.size_in_bytes() == 1 { '|' } else { '<' };
    let sizes: Vec<_> = tensor.shape().iter().map(usize::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let text =
        format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // Version 1.0 and a 16-bit length, which six dimensions never outgrow.
    let prefix = MAGIC.len() + 4;
    let len = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix;
    let text = format!("{text:0$}\n", len - 1);
    let header = [MAGIC, &[1, 0], &(len as u16).to_le_bytes(), text.as_bytes()].concat();
    let stored = as_stored(tensor)?;
    replace_file(path, |file| {
        file.write_all(&header).map_err(io_error)?;
        file.write_all(stored.dense_bytes()).map_err(io_error)
    })
}
