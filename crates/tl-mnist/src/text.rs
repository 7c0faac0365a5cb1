//! How choices, shapes and classes are written.

use clap::ValueEnum;

/// How a choice is written on the command line.
pub fn spelling(choice: &impl ValueEnum) -> String {
    let value = choice.to_possible_value().expect("no choice is hidden");
    value.get_name().to_owned()
}

pub fn shape_text(shape: [usize; 3]) -> String {
    match shape {
        [1, height, width] => format!("{height}×{width}"),
        [channels, height, width] => format!("{channels}×{height}×{width}"),
    }
}

/// A share from 0 to 1, as a percentage with one decimal.
pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// The names of classes that have none.
pub fn numbered(classes: usize) -> Vec<String> {
    (0..classes).map(|class| class.to_string()).collect()
}

pub fn are_numbers(names: &[String]) -> bool {
    names == numbered(names.len())
}
