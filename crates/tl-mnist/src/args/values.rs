//! Parsing the values of options.

const MAX_THREADS: usize = 256;

fn number<T: std::str::FromStr>(
    text: &str,
    allowed: fn(&T) -> bool,
    what: &str,
) -> Result<T, String> {
    text.parse()
        .ok()
        .filter(allowed)
        .ok_or_else(|| format!("expected {what}"))
}

pub fn count(text: &str) -> Result<usize, String> {
    number(text, |_| true, "a whole number, 0 or more")
}

pub fn positive(text: &str) -> Result<usize, String> {
    number(text, |&n| n > 0, "a whole number, 1 or more")
}

pub fn threads(text: &str) -> Result<usize, String> {
    let what = format!("a whole number from 1 to {MAX_THREADS}");
    number(text, |n| (1..=MAX_THREADS).contains(n), &what)
}

pub fn learning_rate(text: &str) -> Result<f64, String> {
    number(
        text,
        |x| (0.0..f64::INFINITY).contains(x),
        "a finite number, 0 or more",
    )
}

pub fn momentum(text: &str) -> Result<f64, String> {
    number(
        text,
        |x| (0.0..1.0).contains(x),
        "a number that is at least 0 and below 1",
    )
}

pub fn share(text: &str) -> Result<f64, String> {
    number(
        text,
        |x| (0.0..1.0).contains(x),
        "a number that is at least 0 and below 1, such as 0.1",
    )
}

pub fn image_shape(text: &str) -> Result<[usize; 3], &'static str> {
    let sides: Result<Vec<_>, _> = text.split(['x', 'X', '×', ',']).map(positive).collect();
    match sides.as_deref() {
        Ok(&[height, width]) => Ok([1, height, width]),
        Ok(&[channels, height, width]) => Ok([channels, height, width]),
        _ => Err("expected HEIGHTxWIDTH or CHANNELSxHEIGHTxWIDTH, such as 28x28 or 3x32x32"),
    }
}

pub fn pixel_range(text: &str) -> Result<[f64; 2], &'static str> {
    let ends: Result<Vec<f64>, _> = text.split(',').map(|end| end.trim().parse()).collect();
    match ends.as_deref() {
        Ok(&[low, high]) if low < high && (high - low).is_finite() => Ok([low, high]),
        _ => Err("expected two numbers that ascend, such as 0,16 or -1,1"),
    }
}

/// Names between commas. One that has a comma itself is quoted, as in CSV.
pub fn names(text: &str) -> Vec<String> {
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader
        .has_headers(false)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let record = reader.into_records().flatten().next().unwrap_or_default();
    record.iter().map(String::from).collect()
}

pub fn header(text: &str) -> Result<[String; 2], &'static str> {
    (names(text).try_into()).map_err(|_| "expected two names, such as id,label")
}

pub fn mirror(text: &str) -> Result<String, &'static str> {
    match text.split_once("://") {
        Some(("http" | "https", rest)) if !rest.is_empty() => Ok(text.to_owned()),
        _ => Err("expected an address that starts with http:// or https://"),
    }
}

pub fn byte_size(text: &str) -> Result<usize, &'static str> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = match text[digits.len()..].to_ascii_lowercase().as_str() {
        "" | "b" => Some(1u64),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "gb" => Some(1_000_000_000),
        "k" | "kib" => Some(1 << 10),
        "m" | "mib" => Some(1 << 20),
        "g" | "gib" => Some(1 << 30),
        _ => None,
    };
    let bytes = unit
        .zip(digits.trim().parse::<f64>().ok())
        .map(|(unit, n)| n * unit as f64);
    let bytes = bytes.filter(|bytes| (1.0..usize::MAX as f64).contains(bytes));
    bytes
        .map(|bytes| bytes as usize)
        .ok_or("expected a size such as 256MiB, 1.5GiB or 500MB")
}

#[cfg(test)]
mod tests {
    use super::byte_size;

    #[test]
    fn sizes_take_binary_and_decimal_units() {
        for (text, bytes) in [
            ("77", 77),
            ("2kB", 2000),
            ("256MiB", 256 << 20),
            ("1.5 g", 3 << 29),
        ] {
            assert_eq!(byte_size(text), Ok(bytes));
        }
        for text in [
            "",
            "0",
            "-1MiB",
            "MiB",
            "12 parsecs",
            "nan",
            "1e30GiB",
            "5é",
        ] {
            assert!(byte_size(text).is_err(), "{text}");
        }
    }
}
