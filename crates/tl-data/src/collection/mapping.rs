//! The names of classes that come beside EMNIST, KMNIST and CIFAR-10.

use std::collections::HashSet;
use std::io;

use crate::error::refuse;
use crate::input::Input;
use crate::limits::MAX_CLASSES;
use crate::memory::read_up_to;

/// Kuzushiji-Kanji's 3,832 classes would take 60 kB.
const MAX_BYTES: usize = 1 << 20;

/// Reads lines of a class and a character's code: `10 65` in EMNIST, `0,U+304A,お` in KMNIST. A class
/// that is left out, as 0 is from EMNIST's letters, is named by its number. If `is_list`,
/// each line is only a name.
pub(super) fn read(input: &Input, is_list: bool, classes: usize) -> io::Result<Vec<String>> {
    let bytes = read_up_to(&mut input.open()?, MAX_BYTES)?;
    let mut names = Vec::new();
    for (at, line) in String::from_utf8_lossy(&bytes).lines().enumerate() {
        let is_header = at == 0 && line.contains("codepoint");
        if is_header || line.trim().is_empty() {
            continue;
        }
        if is_list {
            names.push(line.trim_start_matches('\u{feff}').trim().into());
            continue;
        }
        let Some((class, letter)) = parse(line) else {
            refuse!("line {} isn't a class and a character's code", at + 1);
        };
        names.extend((names.len()..=class).map(|class| class.to_string()));
        names[class] = letter.into();
    }
    if names.len() < classes || HashSet::<&String>::from_iter(&names).len() < names.len() {
        refuse!("it doesn't give each of the {classes} classes a name of its own");
    }
    Ok(names)
}

fn parse(line: &str) -> Option<(usize, char)> {
    let mut cells = line.split([' ', '\t', ',']).filter(|cell| !cell.is_empty());
    let class = cells
        .next()?
        .parse()
        .ok()
        .filter(|&class| class < MAX_CLASSES)?;
    let code = cells.next()?;
    let code = match code.strip_prefix("U+") {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => code.parse(),
    };
    Some((
        class,
        char::from_u32(code.ok()?).filter(|letter| !letter.is_control())?,
    ))
}
