//! The content of one cell.

/// The number in `cell`, with a point or a comma before its fraction.
#[inline]
pub(crate) fn number(cell: &[u8]) -> Option<f64> {
    let digit = |byte: u8| f64::from(byte - b'0');
    match *cell {
        [a @ b'0'..=b'9'] | [a @ b'0'..=b'9', b'.' | b',', b'0'] => Some(digit(a)),
        [a @ b'0'..=b'9', b @ b'0'..=b'9'] => Some(digit(a) * 10.0 + digit(b)),
        [a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9'] => {
            Some(digit(a) * 100.0 + digit(b) * 10.0 + digit(c))
        }
        [] | [.., b'A'..=b'Z' | b'a'..=b'z'] => None,
        _ => any_number(cell),
    }
}

fn any_number(cell: &[u8]) -> Option<f64> {
    let text = bare(str::from_utf8(cell).ok()?);
    // This leaves out `inf` and `nan`, which are words here.
    if !text.ends_with(|last: char| last.is_ascii_digit() || last == '.') {
        return None;
    }
    let with_point = || {
        text.replacen(',', ".", 1)
            .replacen('−', "-", 1)
            .parse()
            .ok()
    };
    text.parse().ok().or_else(with_point)
}

/// The words in `cell`. What isn't UTF-8 is taken as Windows-1252, as Excel saves it.
pub(crate) fn text(cell: &[u8]) -> String {
    match str::from_utf8(cell) {
        Ok(text) => bare(text).into(),
        Err(_) => bare(
            &encoding_rs::WINDOWS_1252
                .decode_without_bom_handling(cell)
                .0,
        )
        .into(),
    }
}

pub(crate) fn is_blank(cell: &[u8]) -> bool {
    match cell.last() {
        None => true,
        Some(last) if last.is_ascii_alphanumeric() => false,
        Some(_) => str::from_utf8(cell).is_ok_and(|text| bare(text).is_empty()),
    }
}

/// How R, pandas, spreadsheets and databases write a missing value.
pub(crate) fn is_missing(cell: &[u8]) -> bool {
    ["NA", "N/A", "#N/A", "<NA>", "NaN", "null"]
        .iter()
        .any(|word| cell.trim_ascii().eq_ignore_ascii_case(word.as_bytes()))
}

/// The start of a cell, quoted for a message.
pub(crate) fn excerpt(cell: &[u8]) -> String {
    const LETTERS: usize = 40;
    let text = text(cell);
    let more = if text.chars().count() > LETTERS {
        "…"
    } else {
        ""
    };
    format!("{:?}{more}", text.chars().take(LETTERS).collect::<String>())
}

/// Without spaces, or the quotes of ARFF (`'5'`), Python (`b'5'`) and spreadsheets (`="5"`).
fn bare(text: &str) -> &str {
    let text = text.trim_matches(|c: char| {
        c.is_whitespace() || c.is_control() || matches!(c, '\u{feff}' | '\u{200b}')
    });
    let Some(quote) = text
        .chars()
        .next_back()
        .filter(|last| matches!(last, '\'' | '"'))
    else {
        return text;
    };
    let opened = text
        .strip_prefix(['b', '='])
        .unwrap_or(text)
        .strip_prefix(quote);
    opened
        .and_then(|rest| rest.strip_suffix(quote))
        .unwrap_or(text)
}
