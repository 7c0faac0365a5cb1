//! Markdown tables and the numbers in them.

/// Prints a table whose first column is text and whose others are numbers.
pub fn print(header: &[&str], rows: &[Vec<String>]) {
    println!(
        "\n| {} |\n| --- |{}",
        header.join(" | "),
        " ---: |".repeat(header.len() - 1)
    );
    for row in rows {
        println!("| {} |", row.join(" | "));
    }
}

pub fn heading(title: &str, explanation: &str) {
    println!("\n### {title}\n\n{explanation}");
}

pub fn count(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// One decimal below 100, and thousands separators above.
pub fn amount(value: f64) -> String {
    if value < 99.95 {
        return format!("{value:.1}");
    }
    let mut digits = format!("{value:.0}");
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

pub fn times(ratio: f64) -> String {
    format!("{ratio:.2}×")
}

pub fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

/// Sets a figure in bold if it is on the wrong side of its bound.
pub fn judged(figure: String, met: bool) -> String {
    if met { figure } else { format!("**{figure}**") }
}

pub fn at_least(ratio: f64, target: f64) -> String {
    judged(times(ratio), ratio >= target)
}

pub fn at_most(ratio: f64, target: f64) -> String {
    judged(times(ratio), ratio <= target)
}

pub fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well_and_those_beyond_a_bound_stand_out() {
        let amounts = [5.54, 99.96, 999.6, 24_791.0, 1_101_627.0].map(amount);
        assert_eq!(amounts, ["5.5", "100", "1,000", "24,791", "1,101,627"]);
        assert_eq!(
            [at_least(2.0, 2.0), at_most(1.3, 1.25)],
            ["2.00×", "**1.30×**"]
        );
        assert_eq!(at_least(f64::NAN, 1.0), "**NaN×**");
    }
}
