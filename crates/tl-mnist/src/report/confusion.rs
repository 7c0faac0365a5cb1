//! Which classes are taken for which.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::Result;

use super::Outcome;
use super::html::{BLUE, ORANGE, Text, grouped, image, tint};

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

    pub fn write_matrix(&self, page: &mut String) -> Result<()> {
        page.push_str(
            "<section><h2>Confusion matrix</h2>\
             <p>Each row is a true class, and each column a predicted one.</p>",
        );
        if self.classes.len() <= MAX_TABULATED {
            self.write_table(page)?;
        } else {
            self.write_picture(page)?;
        }
        Ok(writeln!(page, "</section>")?)
    }

    fn write_table(&self, page: &mut String) -> Result<()> {
        let numbered = self.classes.len() <= MAX_NUMBERED;
        let name = |class: usize| Text(&self.names[class]);
        let longest = self
            .classes
            .iter()
            .map(|&class| self.names[class].chars().count())
            .max();
        let dense = if numbered { "" } else { " dense" };
        let turned = if longest > Some(if numbered { 3 } else { 2 }) {
            " turned"
        } else {
            ""
        };
        write!(
            page,
            r#"<div class="scroll"><table class="matrix{dense}{turned}"><thead><tr><td></td>"#
        )?;
        for &guess in &self.classes {
            write!(
                page,
                r#"<th title="{0}"><span>{0}</span></th>"#,
                name(guess)
            )?;
        }
        page.push_str("</tr></thead><tbody>");
        for &label in &self.classes {
            write!(
                page,
                r#"<tr><th title="{0}"><span>{0}</span></th>"#,
                name(label)
            )?;
            for &guess in &self.classes {
                let count = self.count(label, guess);
                let number = if numbered {
                    count.to_string()
                } else {
                    String::new()
                };
                if count == 0 {
                    write!(page, "<td>{number}</td>")?;
                    continue;
                }
                let share = self.share(label, guess);
                let [r, g, b] = shade(label == guess, share);
                let ink = if label == guess && share > 0.6 {
                    "#fff"
                } else {
                    "#111"
                };
                write!(
                    page,
                    r#"<td style="background:#{r:02x}{g:02x}{b:02x};color:{ink}" title="{} read as {}: {count}">{number}</td>"#,
                    name(label),
                    name(guess)
                )?;
            }
            page.push_str("</tr>\n");
        }
        Ok(write!(page, "</tbody></table></div>")?)
    }

    fn write_picture(&self, page: &mut String) -> Result<()> {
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
        let picture = image([side; 2], side, "The confusion matrix", |y, x| match cells
            [y * side + x]
        {
            (0.0, _) => [255; 3],
            (share, correct) => shade(correct, share),
        })?;
        let [first, last] =
            [0, self.classes.len() - 1].map(|at| Text(&self.names[self.classes[at]]));
        Ok(write!(
            page,
            r#"<figure class="heat">{picture}<figcaption>{} classes, from <bdi>{first}</bdi> at the top left
to <bdi>{last}</bdi>. Blue is right, and orange is wrong.</figcaption></figure>"#,
            grouped(self.classes.len())
        )?)
    }

    /// The weakest classes and the commonest mix-ups, which a large matrix doesn't show at a glance.
    pub fn write_lists(&self, page: &mut String) -> Result<()> {
        let name = |class: usize| Text(&self.names[class]);
        let mut classes = self.classes.clone();
        classes.retain(|&class| self.totals[class] > 0);
        classes.sort_by(|&a, &b| self.share(a, a).total_cmp(&self.share(b, b)));
        page.push_str(
            r#"<div class="pair"><section><h2>Weakest classes</h2><table class="list">
<tr><th>Class</th><th>Right</th><th>Accuracy</th></tr>"#,
        );
        for &class in classes.iter().take(LISTED) {
            let [right, total] = [self.count(class, class), self.totals[class]].map(grouped);
            let percent = 100.0 * self.share(class, class);
            writeln!(
                page,
                "<tr><td>{}</td><td>{right} of {total}</td><td>{percent:.1}%</td></tr>",
                name(class)
            )?;
        }
        page.push_str(
            r#"</table></section><section><h2>Commonest mix-ups</h2><table class="list">
<tr><th>Class</th><th>Read as</th><th>Images</th></tr>"#,
        );
        let mut pairs: Vec<_> = self
            .counts
            .iter()
            .filter(|((label, guess), _)| label != guess)
            .collect();
        pairs.sort_by_key(|&(_, &count)| Reverse(count));
        for &(&(label, guess), &count) in pairs.iter().take(LISTED) {
            let count = grouped(count);
            writeln!(
                page,
                "<tr><td>{}</td><td>{}</td><td>{count}</td></tr>",
                name(label),
                name(guess)
            )?;
        }
        Ok(writeln!(page, "</table></section></div>")?)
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
