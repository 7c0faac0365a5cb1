//! What the name of an array or a table says about it.

use crate::classes::is_whole_number;

/// The part of a data set that a file belongs to.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Train,
    Test,
    Validation,
    /// The name mentions no split.
    Whole,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    Images,
    Labels,
    /// The names of the classes.
    Mapping,
}

/// Words that tell only how a file is packed or where it was unpacked.
const PACKING: [&str; 12] = [
    "gz", "gzip", "zip", "raw", "csv", "tsv", "tab", "txt", "npy", "npz", "dat", "bin",
];
const IDX_TYPES: [&str; 7] = ["ubyte", "byte", "sbyte", "short", "int", "float", "double"];

#[derive(Clone)]
pub(super) struct Name {
    /// The words that tell one data set from another, such as `emnist` and `letters`.
    pub set: Vec<String>,
    pub part: Part,
    pub role: Option<Role>,
    /// Every word but those about packing, so that copies of a file have the same.
    pub identity: Vec<String>,
    /// The number of a batch of CIFAR-10, which is 0 for the test batch.
    pub batch: Option<usize>,
    /// Whether it is CIFAR-10's list of classes.
    pub lists_classes: bool,
}

impl Name {
    pub(super) fn of(path: &str) -> Self {
        let (folder, file) = path.rsplit_once(['/', '\\']).unwrap_or(("", path));
        let file = file.strip_suffix(".gz").unwrap_or(file);
        let number = file
            .strip_prefix("data_batch_")
            .and_then(|rest| rest.strip_suffix(".bin"));
        let (batch, meaning) = match (file, number.map(str::parse)) {
            (_, Some(Ok(number))) => (Some(number), "train"),
            ("test_batch.bin", _) => (Some(0), "test"),
            ("batches.meta.txt", _) => (None, "mapping"),
            _ => return Self::by_words(path),
        };
        Self {
            batch,
            lists_classes: batch.is_none(),
            ..Self::by_words(&format!("{folder}/{meaning}"))
        }
    }

    /// Where words disagree the later one counts, so a file overrules its folder.
    fn by_words(path: &str) -> Self {
        let mut name = Self {
            set: Vec::new(),
            part: Part::Whole,
            role: None,
            identity: Vec::new(),
            batch: None,
            lists_classes: false,
        };
        let mut after_arr = false;
        for word in words(path)
            .into_iter()
            .filter(|word| !PACKING.contains(&word.as_str()))
        {
            // `numpy.savez` calls arrays without a name `arr_0`, `arr_1` and so on.
            let is_filler = after_arr || word == "arr" || is_idx_word(&word);
            after_arr = word == "arr";
            let (part, role) = meaning(&word);
            if part.is_none() && role.is_none() && !is_filler && !name.set.contains(&word) {
                name.set.push(word.clone());
            }
            (name.part, name.role) = (part.unwrap_or(name.part), role.or(name.role));
            if !name.identity.contains(&word) {
                name.identity.push(word);
            }
        }
        if name.role.is_some() {
            name.set.retain(|word| !is_table_size(word));
        }
        name
    }

    pub(super) fn mentions_idx(&self) -> bool {
        self.identity
            .iter()
            .any(|word| word.starts_with("idx") && is_idx_word(word))
    }
}

/// Rows by columns, such as `300x1024`, which differs between the files of one set. `28x28` is
/// the size of the images, and may tell two sets apart.
fn is_table_size(word: &str) -> bool {
    let sizes = word.split_once('x');
    sizes.is_some_and(|(rows, columns)| {
        rows != columns && is_whole_number(rows) && is_whole_number(columns)
    })
}

fn is_idx_word(word: &str) -> bool {
    let is_rank = |rank: &str| rank.bytes().all(|byte| byte.is_ascii_digit());
    IDX_TYPES.contains(&word) || word.strip_prefix("idx").is_some_and(is_rank)
}

/// In lower case. Punctuation ends a word, and so does a capital after a small letter.
pub(super) fn words(text: &str) -> Vec<String> {
    let (mut spaced, mut after_small) = (String::new(), false);
    for letter in text.chars() {
        if !letter.is_alphanumeric() || (after_small && letter.is_uppercase()) {
            spaced.push(' ');
        }
        spaced.extend(
            letter
                .to_lowercase()
                .filter(|letter| letter.is_alphanumeric()),
        );
        after_small = letter.is_lowercase();
    }
    spaced.split_whitespace().map(String::from).collect()
}

/// One word may give both, as `xtrain` and `testlabels` do.
fn meaning(word: &str) -> (Option<Part>, Option<Role>) {
    let both = |part_word, role_word| Some((Some(part(part_word)?), Some(role(role_word)?)));
    let halves = (1..word.len().min(16)).filter_map(|at| word.split_at_checked(at));
    let mut joined = halves.filter_map(|(head, tail)| both(head, tail).or(both(tail, head)));
    joined.next().unwrap_or((part(word), role(word)))
}

fn part(word: &str) -> Option<Part> {
    match word {
        "train" | "training" => Some(Part::Train),
        "test" | "testing" | "t10k" => Some(Part::Test),
        "val" | "valid" | "validation" => Some(Part::Validation),
        _ => None,
    }
}

fn role(word: &str) -> Option<Role> {
    match word {
        "images" | "image" | "imgs" | "img" | "x" | "data" | "features" | "pixels" | "inputs" => {
            Some(Role::Images)
        }
        "labels" | "label" | "lbls" | "y" | "targets" | "target" => Some(Role::Labels),
        "mapping" | "classmap" => Some(Role::Mapping),
        _ => None,
    }
}
