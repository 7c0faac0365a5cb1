//! Turning the names of classes into numbers.

use crate::limits::MAX_CLASSES;
use crate::sort::sort_by;

/// The numbering of the classes that go by some set of names.
pub(crate) struct Classes {
    names: Vec<String>,
    numbered: bool,
}

impl Classes {
    /// If all of `names` are whole numbers, each stands for that number. Otherwise they are
    /// numbered in sorted order, as torchvision does. The error is a clause about the cause.
    pub(crate) fn new<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let mut names = Vec::from_iter(names);
        sort_by(&mut names, Ord::cmp);
        names.dedup();
        let numbered = names.iter().all(|name| is_whole_number(name));
        let mut count = names.len();
        if numbered {
            count = 0;
            for name in &names {
                let class = name
                    .parse::<usize>()
                    .ok()
                    .filter(|&class| class < MAX_CLASSES);
                let past = || format!("the label {name} is past the limit of {}", MAX_CLASSES - 1);
                count = count.max(class.ok_or_else(past)? + 1);
            }
        } else if count > MAX_CLASSES {
            return Err(format!(
                "{count} classes are past the limit of {MAX_CLASSES}"
            ));
        }
        let names = match numbered {
            true => (0..count).map(|class| class.to_string()).collect(),
            false => names.into_iter().map(String::from).collect(),
        };
        Ok(Self { names, numbered })
    }

    /// The number of one of the names given to `new`.
    pub(crate) fn label(&self, name: &str) -> u32 {
        let label = match self.numbered {
            true => name.parse().ok(),
            false => self.names.binary_search_by(|own| (**own).cmp(name)).ok(),
        };
        label.expect("the name was given to `new`") as u32
    }

    /// One name for each number.
    pub(crate) fn names(&self) -> &[String] {
        &self.names
    }
}

pub(crate) fn is_whole_number(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit())
}
