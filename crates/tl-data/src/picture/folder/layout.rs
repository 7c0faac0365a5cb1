//! Which folders are splits, and which are classes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::note_skipped;
use super::tree::Tree;
use crate::Split;
use crate::source::Notes;

/// What the folder of a split may be called, best first.
pub(super) fn names(split: Split) -> &'static [&'static str] {
    match split {
        Split::Train => &["train", "training"],
        Split::Test => &["test", "testing", "val", "valid", "validation"],
    }
}

pub(super) enum Layout {
    Whole(Part),
    /// At least one of them is there.
    Splits {
        train: Option<Part>,
        test: Option<Part>,
    },
}

/// The pictures of one split, of which there is at least one.
pub(super) struct Part {
    pub(super) path: PathBuf,
    /// By the name of their class, or in a single group without one.
    groups: Vec<(Option<String>, Vec<PathBuf>)>,
}

impl Layout {
    pub(super) fn of(tree: Tree, notes: &mut Notes) -> Option<Self> {
        if !tree.has_pictures() {
            return None;
        }
        let tree = unwrapped(tree);
        let full = || tree.folders.iter().filter(|folder| folder.has_pictures());
        // Among cars and boats, a folder of pictures named "train" is a class.
        let has_splits = full().any(|folder| is_split(folder) && has_classes(folder))
            || (has_classes(&tree) && full().all(is_split));
        if !has_splits {
            return Some(Self::Whole(Part::of(tree, notes)));
        }
        let mut folders = tree.folders;
        folders.retain(Tree::has_pictures);
        let [train, test] = [Split::Train, Split::Test].map(|split| {
            let rank = |folder: &Tree| Some((!has_classes(folder), rank(folder, split)?));
            let ranked = (0..folders.len()).filter_map(|at| Some((rank(&folders[at])?, at)));
            let (_, best) = ranked.min()?;
            Some(Part::of(unwrapped(folders.remove(best)), notes))
        });
        let unused: Vec<_> = folders.iter().map(|folder| &folder.path).collect();
        note_skipped(notes, &unused, "neither the training nor the test pictures");
        note_skipped(notes, &tree.pictures, "not in the folder of a class");
        if let Some(test) = &test {
            let folder = test.path.display();
            if !test.has_classes() {
                notes.add(format_args!("The pictures in {folder} have no labels"));
            } else if !test.path.ends_with("test") {
                notes.add(format_args!("Taking {folder} as the test split"));
            }
        }
        if let (Some(train), Some(test)) = (&train, &test) {
            let learnt: HashSet<_> = train.class_names().collect();
            if let Some(name) = test.class_names().find(|name| !learnt.contains(name)) {
                let [train, test] = [train, test].map(|part| part.path.display());
                notes.add(format_args!(
                    "The class {name:?} is in {test}, but not in {train}"
                ));
            }
        }
        Some(Self::Splits { train, test })
    }

    /// The training pictures come first.
    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        let parts = match self {
            Self::Whole(part) => [Some(part), None],
            Self::Splits { train, test } => [train.as_ref(), test.as_ref()],
        };
        parts.into_iter().flatten()
    }

    pub(super) fn part(&self, split: Split) -> Option<&Part> {
        match (self, split) {
            (Self::Whole(part), _) => Some(part),
            (Self::Splits { train, .. }, Split::Train) => train.as_ref(),
            (Self::Splits { test, .. }, Split::Test) => test.as_ref(),
        }
    }
}

impl Part {
    fn of(tree: Tree, notes: &mut Notes) -> Self {
        let (mut groups, mut others, mut empty) = (Vec::new(), Vec::new(), Vec::new());
        for folder in tree.folders.into_iter().map(Tree::flattened) {
            if folder.pictures.is_empty() {
                empty.push(folder.path);
            } else {
                groups.push((Some(folder.name()), folder.pictures));
                others.extend(folder.others);
            }
        }
        others.extend(tree.others);
        note_skipped(notes, &others, "not a picture");
        note_skipped(notes, &empty, "a folder without pictures");
        if groups.is_empty() {
            groups.push((None, tree.pictures));
        } else {
            note_skipped(notes, &tree.pictures, "not in the folder of a class");
        }
        Self {
            path: tree.path,
            groups,
        }
    }

    pub(super) fn class_names(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().filter_map(|(class, _)| class.as_deref())
    }

    pub(super) fn has_classes(&self) -> bool {
        self.class_names().next().is_some()
    }

    /// Each file, with the name of its class.
    pub(super) fn pictures(&self) -> impl Iterator<Item = (Option<&str>, &Path)> {
        let groups = self.groups.iter();
        groups.flat_map(|(class, paths)| paths.iter().map(|path| (class.as_deref(), &**path)))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.pictures().map(|(_, path)| path)
    }
}

/// Steps into the lone folder that unpacking an archive often puts around its content.
fn unwrapped(mut tree: Tree) -> Tree {
    loop {
        let mut full = (0..tree.folders.len()).filter(|&at| tree.folders[at].has_pictures());
        let (Some(only), None) = (full.next(), full.next()) else {
            return tree;
        };
        let inner = &tree.folders[only];
        let is_wrapper = has_classes(inner) && inner.pictures.is_empty() && !is_split(inner);
        if !(is_wrapper || inner.name() == tree.name()) || !tree.pictures.is_empty() {
            return tree;
        }
        tree = tree.folders.swap_remove(only);
    }
}

fn has_classes(folder: &Tree) -> bool {
    folder.folders.iter().any(Tree::has_pictures)
}

fn rank(folder: &Tree, split: Split) -> Option<usize> {
    let own = folder.name();
    (names(split).iter()).position(|name| own.eq_ignore_ascii_case(name))
}

fn is_split(folder: &Tree) -> bool {
    (rank(folder, Split::Train).or(rank(folder, Split::Test))).is_some()
}
