//! The header of a `.npy` file: a Python dictionary with three keys.

use crate::error::{Error, Result, bail, error};

/// What a header says about its array.
pub struct Header<'a> {
    /// The type of the elements, such as `<f4`.
    pub descr: &'a str,
    /// Whether the first dimension changes fastest.
    pub fortran_order: bool,
    /// The size of each dimension.
    pub shape: Vec<usize>,
}

/// Reads the dictionary that follows the header's length.
pub fn parse(text: &str) -> Result<Header<'_>> {
    let mut parser = Parser(text);
    let (mut descr, mut fortran_order, mut shape) = (None, None, None);
    parser.list("{", "}", |parser| {
        let key = parser.string()?;
        parser.expect(":")?;
        match key {
            "descr" if parser.accept("[") => bail!(
                Format,
                "it holds a structured array, with named fields; in Python, save each field by itself"
            ),
            "descr" if descr.is_none() => descr = Some(parser.string()?),
            "fortran_order" if fortran_order.is_none() => fortran_order = Some(parser.flag()?),
            "shape" if shape.is_none() => shape = Some(parser.sizes()?),
            _ => bail!(Format, "its header is damaged: the key {key:?} is unknown or repeated"),
        }
        Ok(())
    })?;
    if !parser.0.trim_ascii().is_empty() {
        return Err(parser.unexpected("its end"));
    }
    let missing = |key| error!(Format, "its header is damaged: the key {key:?} is missing");
    Ok(Header {
        descr: descr.ok_or_else(|| missing("descr"))?,
        fortran_order: fortran_order.ok_or_else(|| missing("fortran_order"))?,
        shape: shape.ok_or_else(|| missing("shape"))?,
    })
}

/// The text that is still to be read.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    /// Passes over spaces, and then over `token` if that comes next.
    fn accept(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0
            .strip_prefix(token)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if !self.accept(token) {
            return Err(self.unexpected(&format!("`{token}`")));
        }
        Ok(())
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found: String = self.0.trim_ascii().chars().take(24).collect();
        error!(
            Format,
            "its header is damaged: expected {expected}, got {found:?}"
        )
    }

    /// Items between brackets, each followed by a comma that the last may leave out.
    fn list(
        &mut self,
        open: &str,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(open)?;
        while !self.accept(close) {
            item(self)?;
            if !self.accept(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn string(&mut self) -> Result<&'a str> {
        let quote = ["'", "\""].into_iter().find(|quote| self.accept(quote));
        let Some((string, rest)) = quote.and_then(|quote| self.0.split_once(quote)) else {
            return Err(self.unexpected("a quoted string"));
        };
        self.0 = rest;
        Ok(string)
    }

    fn flag(&mut self) -> Result<bool> {
        let flag = self.accept("True");
        if !flag && !self.accept("False") {
            return Err(self.unexpected("True or False"));
        }
        Ok(flag)
    }

    fn sizes(&mut self) -> Result<Vec<usize>> {
        let mut sizes = Vec::new();
        self.list("(", ")", |parser| {
            let rest = parser.0.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &parser.0[..parser.0.len() - rest.len()];
            sizes.push(digits.parse().map_err(|_| parser.unexpected("a size"))?);
            // Python 2 marked its long integers.
            parser.0 = rest.strip_prefix('L').unwrap_or(rest);
            Ok(())
        })?;
        Ok(sizes)
    }
}
