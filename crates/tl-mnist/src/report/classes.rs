//! Precision and recall of each class, and the list of all mistakes.

use maud::{Markup, html};

use super::html::grouped;
use crate::data::Samples;
use crate::eval::{Outcome, Tally, mistakes, tallies};
use crate::text::percent;

const MAX_CLASSES: usize = 100;
const MAX_MISTAKES: usize = 1000;

pub fn precision_and_recall(outcomes: &[Outcome], names: &[String]) -> Markup {
    let mut tallies = tallies(outcomes, names.len());
    let is_cut = tallies.len() > MAX_CLASSES;
    if is_cut {
        let recall = |tally: &Tally| tally.recall().unwrap_or(1.0);
        tallies.sort_by(|a, b| recall(a).total_cmp(&recall(b)));
    }
    let share = |share: Option<f64>| share.map_or("–".into(), percent);
    html! {
        section {
            h2 { "Precision and recall" }
            p {
                "Precision is how often a class is right when it is predicted, and recall is how much of it is found."
                @if is_cut {
                    " These " (MAX_CLASSES) " have the lowest recall; " code { "eval --per-class" } " lists all."
                }
            }
            div.long {
                table.list {
                    tr { th { "Class" } th { "Precision" } th { "Recall" } th { "Right" } }
                    @for tally in tallies.iter().take(MAX_CLASSES) {
                        tr {
                            td { (names[tally.class]) }
                            td { (share(tally.precision())) }
                            td { (share(tally.recall())) }
                            td { (grouped(tally.right)) " of " (grouped(tally.samples)) }
                        }
                    }
                }
            }
        }
    }
}

pub fn mistake_list(outcomes: &[Outcome], test: &Samples, names: &[String]) -> Markup {
    let mistakes = mistakes(outcomes);
    html! {
        section {
            h2 { "All mistakes" }
            p {
                (grouped(mistakes.len())) " in all, the most confident first."
                @if mistakes.len() > MAX_MISTAKES {
                    " These are the first " (grouped(MAX_MISTAKES)) "; " code { "eval --mistakes" } " lists all."
                }
            }
            div.long {
                table.list {
                    tr { th { "Where" } th { "Class" } th { "Read as" } th { "Probability" } }
                    @for mistake in mistakes.iter().take(MAX_MISTAKES) {
                        tr {
                            td { (test.origin(mistake.row)) }
                            td { (names[mistake.label]) }
                            td { (names[mistake.guess]) }
                            td { (percent(mistake.probability)) }
                        }
                    }
                }
            }
        }
    }
}
