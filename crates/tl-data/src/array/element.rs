//! The types of an array's elements.

use tl_tensor::f16;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    Bool,
    Unsigned,
    Signed,
    Float,
    /// A string of bytes, padded with zeros.
    Bytes,
    /// A string of UTF-32, padded with zeros.
    Unicode,
}

#[derive(Clone, Copy)]
pub(super) struct Element {
    pub class: Class,
    /// In bytes, and never 0.
    pub size: usize,
    pub big_endian: bool,
}

impl Element {
    pub(super) fn is_text(self) -> bool {
        matches!(self.class, Class::Bytes | Class::Unicode)
    }

    /// Replaces `values` with the numbers in `bytes`. An `f32` is exact for any pixel or class.
    pub(super) fn decode(self, bytes: &[u8], values: &mut Vec<f32>) {
        macro_rules! each {
            ($type:ty, $convert:expr) => {{
                let elements = bytes.as_chunks().0.iter().copied();
                match self.big_endian {
                    true => values.extend(elements.map(<$type>::from_be_bytes).map($convert)),
                    false => values.extend(elements.map(<$type>::from_le_bytes).map($convert)),
                }
            }};
        }
        values.clear();
        match (self.class, self.size) {
            (Class::Bool, _) => each!(u8, |value| f32::from(value.min(1))),
            (Class::Unsigned, 1) => each!(u8, f32::from),
            (Class::Unsigned, 2) => each!(u16, f32::from),
            (Class::Unsigned, 4) => each!(u32, |value| value as f32),
            (Class::Unsigned, _) => each!(u64, |value| value as f32),
            (Class::Signed, 1) => each!(i8, f32::from),
            (Class::Signed, 2) => each!(i16, f32::from),
            (Class::Signed, 4) => each!(i32, |value| value as f32),
            (Class::Signed, _) => each!(i64, |value| value as f32),
            (Class::Float, 2) => each!(f16, f32::from),
            (Class::Float, 4) => each!(f32, |value| value),
            (Class::Float, _) => each!(f64, |value| value as f32),
            (Class::Bytes | Class::Unicode, _) => {}
        }
    }

    /// One string, without its padding.
    pub(super) fn text(self, bytes: &[u8]) -> Vec<u8> {
        if self.class == Class::Bytes {
            return bytes
                .iter()
                .copied()
                .take_while(|&byte| byte != 0)
                .collect();
        }
        let code = |&bytes: &[u8; 4]| match self.big_endian {
            true => u32::from_be_bytes(bytes),
            false => u32::from_le_bytes(bytes),
        };
        let codes = bytes
            .as_chunks()
            .0
            .iter()
            .map(code)
            .take_while(|&code| code != 0);
        let letter = |code| char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER);
        codes.map(letter).collect::<String>().into_bytes()
    }
}
