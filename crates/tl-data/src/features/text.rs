//! An encoder as one line of text. `docs/formats.md` lists the words.

use std::fmt;
use std::str::FromStr;

use super::encoding::Encoding;
use super::{FeatureEncoder, Layout};
use crate::conventions::{unescape, write_escaped};
use crate::limits::MAX_FEATURE_COLUMNS;
use crate::{Error, ErrorKind, Result};

const FIRST_WORD: &str = "features";

impl fmt::Display for FeatureEncoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Layout {
            label,
            id,
            width,
            columns,
        } = &self.layout;
        f.write_str(FIRST_WORD)?;
        label
            .iter()
            .try_for_each(|name| write_escaped(f, " label=", name))?;
        id.iter()
            .try_for_each(|name| write_escaped(f, " id=", name))?;
        width
            .iter()
            .try_for_each(|width| write!(f, " headerless={width}"))?;
        for (name, encoding) in columns.iter().zip(&self.encodings) {
            match encoding {
                Encoding::Number {
                    mean,
                    deviation,
                    marks_missing,
                } => {
                    write_escaped(f, " number=", name)?;
                    write!(f, ",{mean},{deviation}")?;
                    f.write_str(if *marks_missing { ",missing" } else { "" })?;
                }
                Encoding::Categories(categories) => {
                    write_escaped(f, " category=", name)?;
                    categories
                        .iter()
                        .try_for_each(|one| write_escaped(f, ",", one))?;
                }
            }
        }
        Ok(())
    }
}

impl FromStr for FeatureEncoder {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).ok_or_else(|| {
            let start: String = text.chars().take(80).collect();
            let message = format_args!(
                "{start:?} is not an encoder that this version knows; they look like \"{FIRST_WORD} number=age,40,12.5\""
            );
            Error::new(ErrorKind::Format, message)
        })
    }
}

fn parse(text: &str) -> Option<FeatureEncoder> {
    let mut words = text.split_whitespace();
    words.next().filter(|&word| word == FIRST_WORD)?;
    let (mut layout, mut encodings) = (Layout::default(), Vec::new());
    for word in words {
        let (key, values) = word.split_once('=')?;
        let values: Vec<_> = values.split(',').map(unescape).collect::<Option<_>>()?;
        let (name, rest) = values.split_first()?;
        match (key, rest) {
            ("label", []) => layout.label = Some(name.clone()),
            ("id", []) => layout.id = Some(name.clone()),
            ("headerless", []) => {
                layout.width = Some(
                    name.parse()
                        .ok()
                        .filter(|&width| width <= MAX_FEATURE_COLUMNS)?,
                );
            }
            ("number", [mean, deviation, marker @ ..])
                if marker.is_empty() || marker == ["missing"] =>
            {
                layout.columns.push(name.clone());
                encodings.push(Encoding::Number {
                    mean: mean.parse().ok().filter(|mean: &f64| mean.is_finite())?,
                    deviation: deviation
                        .parse()
                        .ok()
                        .filter(|x: &f64| x.is_normal() && *x > 0.0)?,
                    marks_missing: !marker.is_empty(),
                });
            }
            ("category", [_, ..]) if rest.is_sorted_by(|a, b| a < b) => {
                layout.columns.push(name.clone());
                encodings.push(Encoding::Categories(rest.to_vec()));
            }
            _ => return None,
        }
    }
    (!encodings.is_empty()).then_some(FeatureEncoder { layout, encodings })
}
