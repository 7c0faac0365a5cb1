//! Safetensors files that hold one model between them, and the JSON index that lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

use serde_json::Value;

use super::disk::{io_error, open};
use super::read::{describe_download, read_file};
use super::{MAX_HEADER_BYTES, StateDict};
use crate::error::{Result, bail, error};

/// Each shard's file name, with the names of its tensors.
type Shards = BTreeMap<String, BTreeSet<String>>;

pub(super) fn read_sharded(index: &Path) -> Result<StateDict> {
    let shards = read_index(index)?;
    let within = |shard: &str, error: crate::Error| error.within(format_args!("shard {shard:?}"));
    // A download that lacks its last shard is refused before the others are read.
    for shard in shards.keys() {
        open(&index.with_file_name(shard)).map_err(|error| within(shard, error))?;
    }
    let mut state = StateDict::new();
    for (shard, names) in &shards {
        let part = read_shard(&index.with_file_name(shard), names);
        let part = part.map_err(|error| within(shard, error))?;
        state.insert_prefixed("", &part);
        state.metadata.extend(part.metadata);
    }
    Ok(state)
}

fn read_shard(path: &Path, listed: &BTreeSet<String>) -> Result<StateDict> {
    let shard = read_file(path)?;
    if let Some(name) = listed.iter().find(|name| shard.get(name).is_none()) {
        bail!(Format, "it lacks {name:?}, which the index places there");
    }
    if let Some(name) = shard.names().find(|&name| !listed.contains(name)) {
        bail!(
            Format,
            "it holds {name:?}, which the index doesn't place there"
        );
    }
    Ok(shard)
}

fn read_index(path: &Path) -> Result<Shards> {
    const EXPECTED: &str = "expected an index such as model.safetensors.index.json";
    let (file, len) = open(path)?;
    if len > MAX_HEADER_BYTES {
        bail!(
            Format,
            "it takes {len} bytes; {EXPECTED}, of up to {MAX_HEADER_BYTES}"
        );
    }
    let mut text = Vec::new();
    file.take(len).read_to_end(&mut text).map_err(io_error)?;
    if let Some(cause) = describe_download(&text) {
        bail!(Format, "{cause}");
    }
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
    let json: Value = serde_json::from_slice(text)
        .map_err(|error| error!(Format, "it isn't JSON in UTF-8 ({error}); {EXPECTED}"))?;
    let Some(weight_map) = json["weight_map"].as_object() else {
        bail!(Format, "it has no object \"weight_map\"; {EXPECTED}");
    };
    let mut shards = Shards::new();
    for (name, shard) in weight_map {
        let Some(file_name) = shard.as_str().filter(|shard| is_file_name(shard)) else {
            bail!(
                Format,
                "it places {name:?} in {shard}; expected the name of a file in the index's own folder"
            );
        };
        shards
            .entry(file_name.into())
            .or_default()
            .insert(name.clone());
    }
    Ok(shards)
}

/// Whether `name` has no folder or drive in it, on any system.
fn is_file_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '\\', ':'])
}
