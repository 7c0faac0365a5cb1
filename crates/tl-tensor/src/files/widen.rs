//! Element types that files may have and tensors don't, each read as a dtype that holds its values.

use half::f16;

use crate::dtype::DType;
use crate::error::{Result, bail};

#[derive(Clone, Copy)]
pub(super) enum Foreign {
    I8,
    I16,
    U16,
    U64,
    /// PyTorch's `float8_e4m3fn`.
    F8E4M3,
    F8E5M2,
}

impl Foreign {
    /// The dtype that it is read as.
    pub fn dtype(self) -> DType {
        match self {
            Self::I8 | Self::I16 | Self::U16 => DType::I32,
            Self::U64 => DType::I64,
            Self::F8E4M3 | Self::F8E5M2 => DType::F16,
        }
    }

    pub fn size_in_bytes(self) -> usize {
        match self {
            Self::I8 | Self::F8E4M3 | Self::F8E5M2 => 1,
            Self::I16 | Self::U16 => 2,
            Self::U64 => 8,
        }
    }

    /// Spreads the native-endian elements at the start of `bytes` over all of it, as [`dtype`](Self::dtype).
    pub fn widen(self, bytes: &mut [u8]) -> Result<()> {
        match self {
            Self::I8 => spread(bytes, |x| i32::from(i8::from_ne_bytes(x)).to_ne_bytes()),
            Self::I16 => spread(bytes, |x| i32::from(i16::from_ne_bytes(x)).to_ne_bytes()),
            Self::U16 => spread(bytes, |x| i32::from(u16::from_ne_bytes(x)).to_ne_bytes()),
            Self::F8E4M3 => spread(bytes, |[x]| from_e4m3(x).to_ne_bytes()),
            // It is the upper half of an f16.
            Self::F8E5M2 => spread(bytes, |[x]| (u16::from(x) << 8).to_ne_bytes()),
            Self::U64 => {
                let mut values = bytes.as_chunks().0.iter().map(|&x| u64::from_ne_bytes(x));
                if let Some(value) = values.find(|&value| i64::try_from(value).is_err()) {
                    bail!(
                        Format,
                        "it holds the uint64 {value}, which doesn't fit in i64"
                    );
                }
            }
        }
        Ok(())
    }
}

fn spread<const FROM: usize, const TO: usize>(
    bytes: &mut [u8],
    convert: impl Fn([u8; FROM]) -> [u8; TO],
) {
    // Backwards, so that nothing is overwritten before it is read.
    for i in (0..bytes.len() / TO).rev() {
        let value = convert(bytes.as_chunks().0[i]);
        bytes.as_chunks_mut().0[i] = value;
    }
}

fn from_e4m3(byte: u8) -> f16 {
    let (sign, magnitude) = (u16::from(byte & 0x80), u16::from(byte & 0x7f));
    if magnitude == 0x7f {
        return f16::NAN;
    }
    // The exponent's bias is 7, and that of f16 is 15.
    f16::from_f32(f16::from_bits(sign << 8 | magnitude << 7).to_f32() * 256.0)
}
