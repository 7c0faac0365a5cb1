//! Sorting arrays and tables into data sets, and choosing one.

use super::name::{Part, Role, words};
use super::survey::{Format, Piece};
use crate::source::{Notes, listed};

/// Files of one format whose names differ only in split and role.
pub(super) struct Set {
    pub words: Vec<String>,
    pub format: Format,
    pub pieces: Vec<Piece>,
}

impl Set {
    pub(super) fn find(&self, part: Part, role: Role) -> impl Iterator<Item = &Piece> {
        (self.pieces.iter()).filter(move |piece| (piece.name.part, piece.role) == (part, role))
    }

    /// Whether it surely has images, and may have labels for them.
    pub(super) fn is_complete(&self) -> bool {
        let has_labels =
            |part| self.format == Format::Table || self.find(part, Role::Labels).count() > 0;
        (self.pieces.iter())
            .any(|piece| piece.role == Role::Images && piece.is_sure && has_labels(piece.name.part))
    }

    fn has_images(&self) -> bool {
        self.pieces.iter().any(|piece| piece.role == Role::Images)
    }

    fn is_all(&self, part: Part) -> bool {
        self.pieces.iter().all(|piece| piece.name.part == part)
    }

    /// Whether it lies in an archive that people would unpack, which `.npz` isn't.
    fn is_packed(&self) -> bool {
        self.format != Format::Npy && self.pieces.iter().all(|piece| piece.input.is_member())
    }

    fn format_word(&self) -> &'static str {
        match self.format {
            Format::Idx => "idx",
            Format::Npy => "npz",
            Format::Table => "csv",
        }
    }

    /// What to choose it by, among `all`.
    fn title(&self, all: &[Self]) -> String {
        let twins = all.iter().filter(|set| set.words == self.words).count();
        let format = (twins > 1 || self.words.is_empty()).then(|| self.format_word());
        let words: Vec<_> = self
            .words
            .iter()
            .map(String::as_str)
            .chain(format)
            .collect();
        words.join("-")
    }

    /// Whether `other` is the missing half of this set, under a name that differs.
    fn goes_with(&self, other: &Self) -> bool {
        let [own, theirs] = [self, other].map(|set| &set.pieces[0]);
        if self.format != Format::Table {
            // Such as `digits.npy` and `answers.npy`.
            let are_lone = self.pieces.len() == 1 && other.pieces.len() == 1;
            let are_whole = self.is_all(Part::Whole) && other.is_all(Part::Whole);
            return self.format == other.format && are_lone && are_whole && own.role != theirs.role;
        }
        // Such as `mnist_train_small.csv` and `mnist_test_10.csv`.
        let is_within = |a: &Self, b: &Self| {
            (a.words.iter()).all(|word| b.words.contains(word) || word.parse::<u64>().is_ok())
        };
        let are_halves = self.is_all(Part::Train) && other.is_all(Part::Test);
        other.format == Format::Table
            && are_halves
            && (is_within(self, other) || is_within(other, self))
    }
}

/// The sets that are worth choosing from: the complete ones if there are any.
pub(super) fn gather(mut pieces: Vec<Piece>) -> Vec<Set> {
    find_one_hot(&mut pieces);
    // Plain files come first, as they are quicker to read.
    pieces.sort_by_key(|piece| (!piece.is_sure, piece.input.is_member()));
    let any_is_sure = pieces.first().is_some_and(|piece| piece.is_sure);
    let mut sets: Vec<Set> = Vec::new();
    for piece in pieces {
        let is_home = |set: &&mut Set| set.format == piece.format && set.words == piece.name.set;
        match sets.iter_mut().find(is_home) {
            // A damaged file still takes its place, so that its split isn't passed over.
            Some(set) if piece.is_sure || set.find(piece.name.part, piece.role).count() == 0 => {
                set.pieces.push(piece);
            }
            None if piece.is_sure || !any_is_sure => sets.push(Set {
                words: piece.name.set.clone(),
                format: piece.format,
                pieces: vec![piece],
            }),
            _ => {}
        }
    }
    if let [a, b] = &mut sets[..]
        && (a.goes_with(b) || b.goes_with(a))
    {
        a.pieces.append(&mut b.pieces);
        sets.pop();
    }
    for is_better in [Set::has_images, Set::is_complete] {
        if sets.iter().any(is_better) {
            sets.retain(is_better);
        }
    }
    sets
}

/// Of two arrays that could both be images, unnamed rows that are the shorter are one-hot labels.
fn find_one_hot(pieces: &mut [Piece]) {
    let [a, b] = pieces else { return };
    let len = |piece: &Piece| piece.row_len.unwrap_or(usize::MAX);
    let (short, long) = if len(a) < len(b) { (a, b) } else { (b, a) };
    let are_alike =
        (short.format, short.name.part, short.role) == (long.format, long.name.part, long.role);
    if are_alike && short.name.role.is_none() && len(short) < len(long) {
        short.role = Role::Labels;
    }
}

/// The set that `wanted` names, else the one that `is_usual`, else the only one. The error is a
/// clause about the choice.
pub(super) fn choose(
    mut sets: Vec<Set>,
    wanted: Option<&str>,
    is_usual: impl Fn(&Set) -> bool,
    place: &str,
    notes: &mut Notes,
) -> Result<Set, String> {
    let titles: Vec<_> = sets.iter().map(|set| set.title(&sets)).collect();
    let only = |is_match: &dyn Fn(usize, &Set) -> bool| {
        let mut matches = (0..sets.len()).filter(|&at| is_match(at, &sets[at]));
        matches.next().filter(|_| matches.next().is_none())
    };
    let choices = listed(&titles);
    if let Some(wanted) = wanted {
        let asked = words(wanted);
        let has = |set: &Set, word: &String| set.words.contains(word) || word == set.format_word();
        let chosen = only(&|at, _| titles[at].replace('-', "") == asked.concat())
            .or_else(|| only(&|_, set| asked.iter().all(|word| has(set, word))));
        return chosen.map(|at| sets.swap_remove(at)).ok_or_else(|| {
            format!("{wanted:?} doesn't single out one of its data sets; set `LoadOptions::subset` to one of {choices}")
        });
    }
    let chosen = only(&|_, set| is_usual(set))
        .or_else(|| only(&|_, set| !set.is_packed()))
        .or_else(|| only(&|_, set| set.words.is_empty() && !set.is_all(Part::Whole)))
        .or_else(|| only(&|_, _| true))
        .ok_or_else(|| {
            format!("it holds several data sets; set `LoadOptions::subset` to one of {choices}")
        })?;
    if sets.len() > 1 {
        let title = &titles[chosen];
        notes.add(format_args!(
            "{place}: reading the data set {title}; `LoadOptions::subset` chooses among {choices}"
        ));
    }
    Ok(sets.swap_remove(chosen))
}
