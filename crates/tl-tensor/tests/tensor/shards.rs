//! Loading safetensors that are split into shards.

use std::fs;

use tempfile::TempDir;
use tl_tensor::{Result, Rng, StateDict};

use crate::support::*;

const INDEX: &str =
    r#"{"metadata": {"total_size": 48}, "weight_map": {"a": "2.st", "b": "1.st", "c": "2.st"}}"#;

/// The shards of `INDEX` in the folder `model`, and a copy of the first outside it.
fn shards() -> Result<TempDir> {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir(root.path().join("model")).unwrap();
    let first = StateDict::from_iter([("b", counting(&[3]))]);
    first.save(root.path().join("1.st"))?;
    first.save(root.path().join("model/1.st"))?;
    let mut second = StateDict::from_iter([("a", counting(&[1])), ("c", counting(&[2]))]);
    second.set_metadata("format", "pt");
    second.save(root.path().join("model/2.st"))?;
    Ok(root)
}

fn load(root: &TempDir, index: impl AsRef<[u8]>) -> Result<StateDict> {
    let path = root.path().join("model/index.json");
    fs::write(&path, index).unwrap();
    StateDict::load_sharded(path)
}

#[test]
fn shards_are_joined() -> Result<()> {
    for index in [INDEX.into(), format!("\u{feff}{INDEX}\r\n")] {
        let state = load(&shards()?, index)?;
        let sizes = state.iter().map(|(name, tensor)| (name, tensor.numel()));
        assert!(sizes.eq([("b", 3), ("a", 1), ("c", 2)]));
        assert_eq!(values(state.get("b").unwrap()), values(&counting(&[3])));
        assert_eq!(state.metadata("format"), Some("pt"));
    }
    Ok(())
}

#[test]
fn a_bad_index_is_refused_with_its_cause() -> Result<()> {
    let root = shards()?;
    let outside = serde_json::json!(root.path().join("1.st")).to_string();
    let cases = [
        (INDEX.replace("1.st", "../1.st"), "own folder"),
        (INDEX.replace("1.st", r"..\\1.st"), "own folder"),
        (INDEX.replace(r#""1.st""#, &outside), "own folder"),
        (INDEX.replace(r#""1.st""#, "1"), "own folder"),
        (INDEX.replace("1.st", "3.st"), r#"shard "3.st": "#),
        (INDEX.replace("1.st", "index.json"), "looks like JSON"),
        (
            INDEX.replace(r#""b""#, r#""d""#),
            r#"shard "1.st": it lacks "d""#,
        ),
        (
            INDEX.replace(r#", "c": "2.st""#, ""),
            r#"shard "2.st": it holds "c""#,
        ),
        (
            INDEX.replace("weight_map", "layers"),
            r#"no object "weight_map""#,
        ),
        ("[".repeat(100_000), "isn't JSON"),
        (" ".repeat(17 << 20), "of up to 16777216"),
    ];
    for (index, cause) in cases {
        let error = load(&root, index).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    Ok(())
}

#[test]
fn a_damaged_index_gives_an_error_or_the_tensors_that_it_lists() -> Result<()> {
    let (root, rng) = (shards()?, &mut Rng::new(0));
    for _ in 0..300 {
        let mut index = INDEX.as_bytes().to_vec();
        index[rng.randint(INDEX.len())?] ^= 1 << rng.randint(8)?;
        if let Ok(state) = load(&root, &index) {
            let json: serde_json::Value = serde_json::from_slice(&index).unwrap();
            assert_eq!(state.len(), json["weight_map"].as_object().unwrap().len());
        }
    }
    Ok(())
}
