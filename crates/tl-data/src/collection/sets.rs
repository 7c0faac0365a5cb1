//! Sorting arrays and tables into data sets, and choosing one.

use super::name::{Part, Role, words};
use super::survey::{Format, Piece};
use crate::notes::{Notes, listed};
use crate::sort::sort_by_key;
use crate::{LoadOptions, table};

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
        let has_labels = |part| {
            matches!(self.format, Format::Table | Format::Cifar)
                || self.find(part, Role::Labels).count() > 0
        };
        (self.pieces.iter())
            .any(|piece| piece.role == Role::Images && piece.is_sure && has_labels(piece.name.part))
    }

    /// Whether choosing it could lead to training.
    fn is_usable(&self, options: &LoadOptions) -> bool {
        let is_labelled = |piece: &Piece| match self.find(piece.name.part, Role::Labels).next() {
            Some(_) => table::has_images(&piece.input, options),
            None => matches!(table::has_labels(&piece.input, options), Ok(true)),
        };
        match self.format {
            Format::Table => self
                .pieces
                .iter()
                .any(|piece| piece.role == Role::Images && is_labelled(piece)),
            _ => self.is_complete() || self.pieces.is_empty(),
        }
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
            Format::Cifar => "bin",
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
    pair_tables(&mut pieces);
    // Plain files come first, as they are quicker to read.
    sort_by_key(&mut pieces, |piece| {
        (!piece.is_sure, piece.input.is_member())
    });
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

/// Makes each table that is named for labels the partner of a table of images. A narrow one without
/// a partner is dropped, as it lists pictures or classes.
fn pair_tables(pieces: &mut Vec<Piece>) {
    let is_labels =
        |piece: &Piece| piece.format == Format::Table && piece.name.role == Some(Role::Labels);
    let images = pieces
        .iter()
        .filter(|piece| piece.format == Format::Table && !is_labels(piece));
    let images = Vec::from_iter(images.map(|piece| piece.name.clone()));
    pieces.retain_mut(|piece| {
        if !is_labels(piece) {
            return true;
        }
        let own = &piece.name;
        let in_part = Vec::from_iter(images.iter().filter(|name| name.part == own.part));
        // Such as `labels.csv` beside `digits.csv`.
        let only = in_part
            .first()
            .filter(|_| in_part.len() == 1 && own.set.is_empty() && !piece.is_sure);
        let Some(partner) = in_part.iter().find(|name| name.set == own.set).or(only) else {
            return piece.is_sure;
        };
        (piece.role, piece.name.set) = (Role::Labels, partner.set.clone());
        true
    });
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

/// The set that the options name, else the one that `is_usual`, else the only one. The error is a
/// clause about the choice.
pub(super) fn choose(
    mut sets: Vec<Set>,
    options: &LoadOptions,
    is_usual: impl Fn(&Set) -> bool,
    place: &str,
    notes: &mut Notes,
) -> Result<Set, String> {
    let titles: Vec<_> = sets.iter().map(|set| set.title(&sets)).collect();
    let only = |is_match: &dyn Fn(usize, &Set) -> bool| {
        let mut matches = (0..sets.len()).filter(|&at| is_match(at, &sets[at]));
        matches.next().filter(|_| matches.next().is_none())
    };
    let usable = || {
        let usable = sets
            .iter()
            .zip(&titles)
            .filter(|(set, _)| set.is_usable(options));
        Vec::from_iter(usable.map(|(_, title)| title))
    };
    let advice = || match &usable()[..] {
        [] => format!(
            "none of {} has both images and labels, so give the path of one file",
            listed(&titles)
        ),
        choices => format!("set `LoadOptions::subset` to one of {}", listed(choices)),
    };
    if let Some(wanted) = &options.subset {
        let asked = words(wanted);
        let has = |set: &Set, word: &String| set.words.contains(word) || word == set.format_word();
        let chosen = only(&|at, _| titles[at].replace('-', "") == asked.concat())
            .or_else(|| only(&|_, set| asked.iter().all(|word| has(set, word))));
        return match chosen {
            Some(at) => Ok(sets.swap_remove(at)),
            None => Err(format!(
                "{wanted:?} doesn't single out one of its data sets; {}",
                advice()
            )),
        };
    }
    let chosen = only(&|_, set| is_usual(set))
        .or_else(|| only(&|_, set| !set.is_packed()))
        .or_else(|| only(&|_, set| set.words.is_empty() && !set.is_all(Part::Whole)))
        .or_else(|| only(&|_, _| true))
        .ok_or_else(|| format!("it holds several data sets; {}", advice()))?;
    let (title, choices) = (
        &titles[chosen],
        if sets.len() > 1 { usable() } else { Vec::new() },
    );
    if choices.iter().any(|&choice| choice != title) {
        let choices = listed(&choices);
        notes.add(format_args!(
            "{place}: reading the data set {title}; `LoadOptions::subset` chooses among {choices}"
        ));
    }
    Ok(sets.swap_remove(chosen))
}
