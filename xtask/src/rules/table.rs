//! The table of crates in `docs/architecture.md`.

/// One crate's line.
pub struct Row {
    pub name: String,
    /// The names that its column "Uses" has in backticks.
    pub uses: Vec<String>,
    pub forbids_unsafe: bool,
}

pub fn parse(page: &str) -> Vec<Row> {
    let row = |line: &str| {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let ["", name, _, uses, unsafe_code, ""] = cells[..] else {
            return None;
        };
        Some(Row {
            name: quoted(name).pop()?,
            uses: quoted(uses),
            forbids_unsafe: unsafe_code == "forbidden",
        })
    };
    let table = page
        .lines()
        .skip_while(|line| !line.starts_with("| Crate |"));
    table
        .take_while(|line| line.starts_with('|'))
        .filter_map(row)
        .collect()
}

fn quoted(cell: &str) -> Vec<String> {
    cell.split('`')
        .skip(1)
        .step_by(2)
        .map(String::from)
        .collect()
}
