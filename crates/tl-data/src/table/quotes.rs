//! Noticing a quote that is left open. The parser reads on to the next one, and rows are lost.

/// Where a record's bytes so far have led.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Quotes {
    CellStart,
    Unquoted,
    Open,
    Closed,
    /// A cell went on after its closing quote, so that was meant to open another.
    Broken,
}

impl Quotes {
    pub(super) fn after(self, bytes: &[u8], separator: u8) -> Self {
        bytes.iter().fold(self, |state, &byte| match (state, byte) {
            (Self::Open, b'"') => Self::Closed,
            (Self::Open | Self::Broken, _) => state,
            (Self::CellStart | Self::Closed, b'"') => Self::Open,
            _ if [separator, b'\r', b'\n'].contains(&byte) => Self::CellStart,
            (Self::Closed, _) if byte != b' ' => Self::Broken,
            _ => Self::Unquoted,
        })
    }

    pub(super) fn are_paired(self) -> bool {
        !matches!(self, Self::Open | Self::Broken)
    }
}
