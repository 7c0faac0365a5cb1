//! Finding the tiles' inner loops in a listing of aarch64 code, and what they keep on the stack.

use std::collections::BTreeSet;
use std::fmt;

/// No tile has fewer sums.
const MIN_SUMS: usize = 8;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tile {
    /// `4s` for f32, and `2d` for f64.
    pub lanes: String,
    /// Registers that multiply-adds write to.
    pub sums: usize,
    pub registers: usize,
    /// Instructions that move a vector to or from the stack.
    pub spills: usize,
}

struct Instruction<'a> {
    address: u64,
    name: &'a str,
    operands: &'a str,
}

/// The different innermost loops of multiply-adds in the functions of `gemm::tile`.
pub fn tiles(listing: &str) -> BTreeSet<Tile> {
    let is_tile = |function: &&str| {
        function
            .lines()
            .next()
            .is_some_and(|name| name.contains("4gemm4tile"))
    };
    let mut tiles = BTreeSet::new();
    for function in listing.split("\n\n").filter(is_tile) {
        let code: Vec<_> = function.lines().filter_map(Instruction::parse).collect();
        for (end, branch) in code.iter().enumerate() {
            let start = code[..end]
                .iter()
                .position(|at| Some(at.address) == branch.destination());
            let body = start.map_or(&[][..], |start| &code[start..end]);
            if body.iter().all(|inner| inner.destination().is_none()) {
                tiles.extend(Tile::of(body));
            }
        }
    }
    tiles
}

impl<'a> Instruction<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (address, text) = line.split_once(":\t")?;
        let (name, operands) = text.split_once('\t').unwrap_or((text, ""));
        let address = u64::from_str_radix(address.trim(), 16).ok()?;
        Some(Self {
            address,
            name,
            operands,
        })
    }

    /// Where a branch goes.
    fn destination(&self) -> Option<u64> {
        let (before, _) = self.operands.split_once(" <")?;
        u64::from_str_radix(before.rsplit(' ').next()?, 16).ok()
    }

    /// The numbers of its vector registers, under any of their names.
    fn vector_registers(&self) -> impl Iterator<Item = u8> {
        let words = self.operands.split(|c: char| !c.is_ascii_alphanumeric());
        words.filter_map(|word| word.strip_prefix(['v', 'q', 'd', 's'])?.parse().ok())
    }
}

impl Tile {
    fn of(body: &[Instruction]) -> Option<Self> {
        let products = || body.iter().filter(|instruction| instruction.name == "fmla");
        let lanes = products().next()?.operands.split(['.', ',']).nth(1)?;
        let sums: BTreeSet<_> = products()
            .filter_map(|sum| sum.vector_registers().next())
            .collect();
        let registers: BTreeSet<_> = body
            .iter()
            .flat_map(Instruction::vector_registers)
            .collect();
        let spills = body.iter().filter(|instruction| {
            ["[sp", "[x29"]
                .iter()
                .any(|stack| instruction.operands.contains(stack))
                && instruction.vector_registers().next().is_some()
        });
        (products().count() >= MIN_SUMS).then(|| Self {
            lanes: lanes.to_owned(),
            sums: sums.len(),
            registers: registers.len(),
            spills: spills.count(),
        })
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            lanes,
            sums,
            registers,
            spills,
        } = self;
        write!(
            f,
            "NEON tile of {sums:2} sums (.{lanes}): {registers:2} registers, {spills} spills"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_stack_traffic_of_the_inner_loop_counts() {
        let mut lines = vec!["str\tq31, [sp]".to_owned(), "ldr\tq30, [x1], #16".into()];
        lines.extend((0..8).map(|sum| format!("fmla\tv{sum}.4s, v30.4s, v29.s[0]")));
        lines.extend(
            [
                "ldr\tq28, [sp, #16]",
                "ldr\tx2, [sp]",
                "b.ne\t4 <f+0x4>",
                "cbnz\tx3, 0 <f>",
            ]
            .map(String::from),
        );
        let code = (0..)
            .step_by(4)
            .zip(lines)
            .map(|(at, line)| format!("  {at:x}:\t{line}\n"));
        let listing = format!("0 <_R4gemm4tile>:\n{}", code.collect::<String>());
        let expected = Tile {
            lanes: "4s".into(),
            sums: 8,
            registers: 11,
            spills: 1,
        };
        assert_eq!(tiles(&listing), BTreeSet::from([expected]));
    }
}
