//! How the training data was stored, so that later data can be read in the same way.

use std::fmt::{self, Write};

/// Images with no pixel this bright are probably on a scale of their own.
pub(crate) const DIM: u8 = 32;
/// Images with a pixel this bright are not on the scale of dim ones.
const BRIGHT: u8 = 128;

/// The choices, given or inferred, that another file could settle differently.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Conventions {
    /// Whether pictures are transposed, and not only arrays and tables.
    pub transposed_pictures: bool,
    /// Whether white is 65,535 in every 16-bit picture, however dark.
    pub full_16_bit: bool,
    /// Without one, each file's own values decide.
    pub scale: Option<Scale>,
    pub channels_last: Option<bool>,
    /// The end of a row that was said to hold the label.
    pub label_side: Option<Side>,
    pub label_name: Option<String>,
    /// The names of a table's pixel columns, in the order of the pixels.
    pub pixel_names: Vec<String>,
}

/// How the values in an array or a table become bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scale {
    /// The values of black and white.
    Range([f64; 2]),
    /// Values are kept as they are, although all are far below 255.
    Dim,
    /// Signed bytes run from -128 to 127.
    Shifted,
    /// Negative bytes stand for 128 to 255.
    Wrapped,
}

/// A range is never NaN.
impl Eq for Scale {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    First,
    Last,
}

/// Whether black and white are finite, and far enough apart to divide by.
pub(crate) fn is_pixel_range(&[low, high]: &[f64; 2]) -> bool {
    ((high - low) as f32).is_normal() && low < high
}

/// Why `bytes` don't go with dim training data, if they don't.
pub(crate) fn too_bright(bytes: &[u8]) -> Option<String> {
    let bright = bytes.iter().find(|&&byte| byte >= BRIGHT)?;
    Some(format!(
        "it has a pixel of {bright}, but none of the training data reached {DIM}; train again with `LoadOptions::pixel_range` set to that data's black and white"
    ))
}

impl Conventions {
    /// Parses the words that `Display` writes.
    pub(crate) fn parse<'a>(words: impl Iterator<Item = &'a str>) -> Option<Self> {
        let mut parsed = Self::default();
        for word in words {
            match word.split_once('=').unwrap_or(("", word)) {
                ("pictures", "transposed") => parsed.transposed_pictures = true,
                ("depth", "16") => parsed.full_16_bit = true,
                ("range", "dim") => parsed.scale = Some(Scale::Dim),
                ("range", "shifted") => parsed.scale = Some(Scale::Shifted),
                ("range", "wrapped") => parsed.scale = Some(Scale::Wrapped),
                ("range", range) => {
                    let (low, high) = range.split_once(',')?;
                    let range = Some([low.parse().ok()?, high.parse().ok()?]);
                    parsed.scale = Some(Scale::Range(range.filter(is_pixel_range)?));
                }
                ("channels", "first") => parsed.channels_last = Some(false),
                ("channels", "last") => parsed.channels_last = Some(true),
                ("label", "first") => parsed.label_side = Some(Side::First),
                ("label", "last") => parsed.label_side = Some(Side::Last),
                ("label-name", name) => parsed.label_name = Some(unescape(name)?),
                ("columns", names) => {
                    parsed.pixel_names = names.split(',').map(unescape).collect::<Option<_>>()?;
                }
                _ => return None,
            }
        }
        Some(parsed)
    }
}

/// A word for each choice that was made, each after a space.
impl fmt::Display for Conventions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = [
            (self.transposed_pictures, "pictures=transposed"),
            (self.full_16_bit, "depth=16"),
            (self.scale == Some(Scale::Dim), "range=dim"),
            (self.scale == Some(Scale::Shifted), "range=shifted"),
            (self.scale == Some(Scale::Wrapped), "range=wrapped"),
            (self.channels_last == Some(false), "channels=first"),
            (self.channels_last == Some(true), "channels=last"),
            (self.label_side == Some(Side::First), "label=first"),
            (self.label_side == Some(Side::Last), "label=last"),
        ];
        for (_, word) in words.into_iter().filter(|&(applies, _)| applies) {
            write!(f, " {word}")?;
        }
        if let Some(Scale::Range([low, high])) = self.scale {
            write!(f, " range={low},{high}")?;
        }
        if let Some(name) = &self.label_name {
            write_escaped(f, " label-name=", name)?;
        }
        for (at, name) in self.pixel_names.iter().enumerate() {
            write_escaped(f, if at == 0 { " columns=" } else { "," }, name)?;
        }
        Ok(())
    }
}

/// Percent-encodes whatever could end a name or a word.
pub(crate) fn write_escaped(f: &mut fmt::Formatter<'_>, prefix: &str, name: &str) -> fmt::Result {
    f.write_str(prefix)?;
    name.bytes().try_for_each(|byte| {
        match byte.is_ascii_graphic() && !matches!(byte, b'%' | b',') {
            true => f.write_char(byte.into()),
            false => write!(f, "%{byte:02X}"),
        }
    })
}

pub(crate) fn unescape(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (code, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(code, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}
