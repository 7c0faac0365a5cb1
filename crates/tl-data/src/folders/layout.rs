//! Which folders are splits, and which are classes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::tree::Tree;
use crate::notes::Notes;
use crate::{LoadOptions, Split};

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
    pub(super) fn of(tree: Tree, options: &LoadOptions, notes: &mut Notes) -> Option<Self> {
        if !tree.has_pictures() {
            return None;
        }
        let mut tree = unwrapped(tree);
        let is_regrouped = !options.legacy_splits && has_splits_in_classes(&tree);
        if is_regrouped {
            tree = splits_first(tree);
        }
        let any_rank = if options.legacy_splits {
            rank
        } else {
            rank_by_words
        };
        let full = || tree.folders.iter().filter(|folder| folder.has_pictures());
        // Among cars and boats, a folder of pictures named "train" is a class.
        let has_splits = full().any(|folder| is_split(folder) && has_classes(folder))
            || (has_classes(&tree) && full().all(is_split))
            || [Split::Train, Split::Test].into_iter().all(|split| {
                full().any(|folder| has_classes(folder) && any_rank(folder, split).is_some())
            });
        if !has_splits {
            return Some(Self::Whole(Part::of(tree, notes)));
        }
        let mut folders = tree.folders;
        folders.retain(Tree::has_pictures);
        let [train, test] = [Split::Train, Split::Test].map(|split| {
            let order = |folder: &Tree| {
                let is_exact = rank(folder, split).is_some();
                Some((!has_classes(folder), !is_exact, any_rank(folder, split)?))
            };
            let ranked = (0..folders.len()).filter_map(|at| Some((order(&folders[at])?, at)));
            let (_, best) = ranked.min()?;
            let folder = folders.remove(best);
            Some(Part::of(
                if is_regrouped {
                    folder
                } else {
                    unwrapped(folder)
                },
                notes,
            ))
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

/// Whether the layout is `cat/test/1.png`, with more pictures elsewhere in the classes.
fn has_splits_in_classes(tree: &Tree) -> bool {
    let is_test = |folder: &Tree| rank(folder, Split::Test).is_some() && folder.has_pictures();
    let has_test = |class: &Tree| class.folders.iter().any(is_test);
    let has_rest = |class: &Tree| {
        let is_rest = |folder: &Tree| folder.has_pictures() && !is_test(folder);
        !class.pictures.is_empty() || class.folders.iter().any(is_rest)
    };
    let classes = || tree.folders.iter().filter(|folder| folder.has_pictures());
    // A class may be called "train", and a split may have a class called "test".
    let has_test_folders = match classes().any(is_split) {
        true => classes().all(has_test) && !classes().all(is_split),
        false => classes().any(has_test),
    };
    has_test_folders && classes().any(has_rest)
}

/// Rearranges `cat/test` as `*/test/cat`. Whatever else a class holds goes to `*/train/cat`.
fn splits_first(mut tree: Tree) -> Tree {
    let new = |path| Tree {
        path,
        ..Tree::default()
    };
    let mut splits = ["train", "test", "val"].map(|name| new(tree.path.join("*").join(name)));
    for mut class in tree.folders {
        let [mut test, mut validation] = [(); 2].map(|()| new(class.path.clone()));
        for folder in class
            .folders
            .extract_if(.., |folder| rank(folder, Split::Test).is_some())
        {
            match folder.name().to_lowercase().starts_with("test") {
                true => test.folders.push(folder),
                false => validation.folders.push(folder),
            }
        }
        for (split, class) in splits.iter_mut().zip([class, test, validation]) {
            split.folders.extend(class.has_pictures().then_some(class));
        }
    }
    tree.folders = splits.into();
    tree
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

/// Like [`rank`], for names such as `training_set` and `seg_test`.
fn rank_by_words(folder: &Tree, split: Split) -> Option<usize> {
    let own = folder.name().to_lowercase();
    let has = |name| own.split(['_', '-', ' ']).any(|word| word == name);
    // `train_val` holds the training pictures too, so it is no test split.
    let overlaps = split == Split::Test && has("train");
    names(split).iter().position(|&name| has(name) && !overlaps)
}

fn is_split(folder: &Tree) -> bool {
    (rank(folder, Split::Train).or(rank(folder, Split::Test))).is_some()
}

/// Notes that `paths` are left out, and why.
fn note_skipped(notes: &mut Notes, paths: &[impl AsRef<Path>], reason: &str) {
    if let [first, rest @ ..] = paths {
        let first = first.as_ref().display();
        notes.add(match rest.len() {
            0 => format!("Skipping {first}: {reason}"),
            more => format!("Skipping {first} and {more} more: {reason}"),
        });
    }
}
