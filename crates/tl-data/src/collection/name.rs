//! What the name of an array or a table says about it.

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
}

impl Name {
    /// Where words disagree the later one counts, so a file overrules its folder.
    pub(super) fn of(path: &str) -> Self {
        let mut name = Self {
            set: Vec::new(),
            part: Part::Whole,
            role: None,
            identity: Vec::new(),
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
        name
    }

    pub(super) fn mentions_idx(&self) -> bool {
        self.identity
            .iter()
            .any(|word| word.starts_with("idx") && is_idx_word(word))
    }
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
