//! Which classes are taken for which.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use maud::{Markup, html};

use super::html::{BLUE, ORANGE, grouped, image, tint};
use crate::eval::Outcome;
use crate::text::percent;

/// With more classes than this, cells are too small for numbers.
const MAX_NUMBERED: usize = 30;
/// With more classes than this, the matrix is a picture.
const MAX_TABULATED: usize = 64;
const MAX_PICTURE_SIDE: usize = 512;
const LISTED: usize = 10;

pub struct Confusion<'a> {
    names: &'a [String],
    /// The classes that occur as a label or as a guess.
    classes: Vec<usize>,
    /// By label and guess. Sparse, since there may be thousands of classes.
    counts: BTreeMap<(usize, usize), usize>,
    /// By label.
    totals: Vec<usize>,
}

impl<'a> Confusion<'a> {
    pub fn new(outcomes: &[Outcome], names: &'a [String]) -> Self {
        let (mut counts, mut totals) = (BTreeMap::new(), vec![0; names.len()]);
        for outcome in outcomes {
            *counts.entry((outcome.label, outcome.guess)).or_default() += 1;
            totals[outcome.label] += 1;
        }
        let classes: BTreeSet<_> = counts
            .keys()
            .flat_map(|&(label, guess)| [label, guess])
            .collect();
        Self {
            names,
            classes: classes.into_iter().collect(),
            counts,
            totals,
        }
    }

    /// Whether the matrix needs the whole width of the page.
    pub fn is_wide(&self) -> bool {
        self.classes.len() > 12
    }

    fn count(&self, label: usize, guess: usize) -> usize {
        self.counts.get(&(label, guess)).copied().unwrap_or(0)
    }

    /// The part of a class's images that got this guess.
    fn share(&self, label: usize, guess: usize) -> f64 {
        self.count(label, guess) as f64 / self.totals[label].max(1) as f64
    }

    pub fn matrix(&self) -> Result<Markup> {
        Ok(html! {
            section {
                h2 { "Confusion matrix" }
                p { "Each row is a true class, and each column a predicted one." }
                @if self.classes.len() <= MAX_TABULATED { (self.table()) } @else { (self.picture()?) }
            }
        })
    }

    fn table(&self) -> Markup {
        let numbered = self.classes.len() <= MAX_NUMBERED;
        let lengths = self
            .classes
            .iter()
            .map(|&class| self.names[class].chars().count());
        let turned = lengths.max() > Some(if numbered { 3 } else { 2 });
        let heading =
            |class: usize| html! { th title=(self.names[class]) { span { (self.names[class]) } } };
        html! {
            div.scroll {
                table.matrix.dense[!numbered].turned[turned] {
                    thead { tr { td {} @for &guess in &self.classes { (heading(guess)) } } }
                    tbody {
                        @for &label in &self.classes {
                            tr {
                                (heading(label))
                                @for &guess in &self.classes { (self.cell(label, guess, numbered)) }
                            }
                        }
                    }
                }
            }
        }
    }

    fn cell(&self, label: usize, guess: usize, numbered: bool) -> Markup {
        let (count, share) = (self.count(label, guess), self.share(label, guess));
        let [r, g, b] = shade(label == guess, share);
        let ink = if label == guess && share > 0.6 {
            "#fff"
        } else {
            "#111"
        };
        let (label, guess) = (&self.names[label], &self.names[guess]);
        let style = (count > 0).then(|| format!("background:#{r:02x}{g:02x}{b:02x};color:{ink}"));
        let title = (count > 0).then(|| format!("{label} read as {guess}: {count}"));
        html! { td style=[style] title=[title] { @if numbered { (count) } } }
    }

    fn picture(&self) -> Result<Markup> {
        let per_cell = self.classes.len().div_ceil(MAX_PICTURE_SIDE);
        let side = self.classes.len().div_ceil(per_cell);
        let cell = |class| self.classes.partition_point(|&other| other < class) / per_cell;
        // A cell of several classes shows the largest share among them.
        let mut cells = vec![(0.0, false); side * side];
        for &(label, guess) in self.counts.keys() {
            let (slot, share) = (
                &mut cells[cell(label) * side + cell(guess)],
                self.share(label, guess),
            );
            if share > slot.0 {
                *slot = (share, label == guess);
            }
        }
        let colour = |y: usize, x: usize| match cells[y * side + x] {
            (0.0, _) => [255; 3],
            (share, correct) => shade(correct, share),
        };
        let [first, last] = [0, self.classes.len() - 1].map(|at| &self.names[self.classes[at]]);
        Ok(html! {
            figure.heat {
                (image([side; 2], side, "The confusion matrix", colour)?)
                figcaption {
                    (grouped(self.classes.len())) " classes, from " bdi { (first) }
                    " at the top left to " bdi { (last) } ". Blue is right, and orange is wrong."
                }
            }
        })
    }

    /// The weakest classes and the commonest mix-ups, which a large matrix doesn't show at a glance.
    pub fn lists(&self) -> Markup {
        let mut classes = self.classes.clone();
        classes.retain(|&class| self.totals[class] > 0);
        classes.sort_by(|&a, &b| self.share(a, a).total_cmp(&self.share(b, b)));
        let mut pairs = Vec::from_iter(&self.counts);
        pairs.retain(|((label, guess), _)| label != guess);
        pairs.sort_by_key(|&(_, &count)| Reverse(count));
        html! {
            div.pair {
                section {
                    h2 { "Weakest classes" }
                    table.list {
                        tr { th { "Class" } th { "Right" } th { "Accuracy" } }
                        @for &class in classes.iter().take(LISTED) {
                            tr {
                                td { (self.names[class]) }
                                td { (grouped(self.count(class, class))) " of " (grouped(self.totals[class])) }
                                td { (percent(self.share(class, class))) }
                            }
                        }
                    }
                }
                section {
                    h2 { "Commonest mix-ups" }
                    table.list {
                        tr { th { "Class" } th { "Read as" } th { "Times" } }
                        @for &(&(label, guess), &count) in pairs.iter().take(LISTED) {
                            tr { td { (self.names[label]) } td { (self.names[guess]) } td { (grouped(count)) } }
                        }
                    }
                }
            }
        }
    }
}

/// Mistakes are rare, so their colour rises faster.
fn shade(correct: bool, share: f64) -> [u8; 3] {
    if correct {
        tint(BLUE, 0.1 + 0.9 * share)
    } else {
        tint(ORANGE, 0.08 + 1.6 * share.sqrt())
    }
}
