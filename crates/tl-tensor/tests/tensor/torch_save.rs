//! Reading the files of `torch.save`. `benches/peers/torch_save_fixtures.py` wrote the fixtures.

use std::fs;
use std::path::{Path, PathBuf};

use tl_tensor::{ErrorKind, Pool, Result, Rng, StateDict};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/torch-save")
        .join(name)
}

fn load_bytes(bytes: &[u8]) -> Result<StateDict> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    StateDict::load_torch(&file)
}

/// Equal only if names, dtypes, shapes and values are, in any order.
fn contents(state: &StateDict) -> Vec<u8> {
    let mut entries: Vec<_> = state
        .iter()
        .map(|(name, tensor)| (name, tensor.clone()))
        .collect();
    entries.sort_by_key(|entry| entry.0);
    StateDict::from_iter(entries).to_bytes().unwrap()
}

#[test]
fn tensors_are_pytorchs_and_nothing_is_executed() -> Result<()> {
    let all = StateDict::load(fixture("expected.safetensors"))?;
    let model = all.strip_prefix("model.");
    for (name, expected) in [
        ("plain.pt", &model),
        ("module.pt", &model),
        ("nested.pt", &all),
        ("legacy.pt", &all),
    ] {
        let state = StateDict::load_torch(fixture(name))?;
        assert!(state.names().is_sorted());
        assert!(contents(&state) == contents(expected), "{name}: {state:?}");
    }
    assert!(!Path::new("executed").exists());
    StateDict::load_torch(fixture("plain.pt"))?.tie("tokens.weight", "head.weight")
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    let read = |name| (name, fs::read(fixture(name)).unwrap());
    let cut = |name| (name, read(name).1.into_iter().rev().skip(9).rev().collect());
    let files = [
        read("expanded.pt"),
        read("inflating.pt"),
        read("sparse.pt"),
        read("script.pt"),
        read("expected.safetensors"),
        cut("plain.pt"),
        cut("legacy.pt"),
        ("empty", vec![]),
        ("pointer", b"version https://git-lfs".to_vec()),
        ("text", b"weights".to_vec()),
        ("no tensors", b"\x80\x02}.".to_vec()),
        (
            "long string",
            b"\x80\x04\x8d\xff\xff\xff\xff\xff\xff\xff\x7f".to_vec(),
        ),
        ("deep", [&b"\x80\x02N"[..], &[0x85; 100_000], b"."].concat()),
        (
            "doubling",
            [&b"\x80\x02N"[..], &b"2\x86".repeat(100), b"."].concat(),
        ),
    ];
    let errors = files.map(|(name, bytes)| {
        let error = load_bytes(&bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Format, "{name}");
        format!("{name}: {}", error.to_string().split_once(": ").unwrap().1)
    });
    insta::assert_snapshot!(errors.join("\n"));
}

#[test]
fn a_full_pool_is_an_error() {
    let outcome = Pool::with_limit(64).scope(|| StateDict::load_torch(fixture("plain.pt")));
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::OutOfMemory);
}

/// The older format has no checksums, so damage there reaches the pickle's parser.
#[test]
fn damage_gives_an_error_or_readable_tensors() -> Result<()> {
    let rng = &mut Rng::new(0);
    for name in ["plain.pt", "legacy.pt"] {
        let whole = fs::read(fixture(name)).unwrap();
        let expected = load_bytes(&whole)?;
        for _ in 0..400 {
            let (mut bytes, at) = (whole.clone(), rng.randint(whole.len() - 8)?);
            match rng.randint(4)? {
                0 => bytes.truncate(at),
                1 => bytes[at..at + 8].fill(0xff),
                2 => drop(bytes.remove(at)),
                _ => bytes[at] ^= 1 << rng.randint(8)?,
            }
            match load_bytes(&bytes) {
                Ok(state) if name == "plain.pt" => {
                    assert!(contents(&state) == contents(&expected), "at {at}")
                }
                Ok(state) => drop(contents(&state)),
                Err(error) => assert!(error.to_string().len() < 600, "{error}"),
            }
        }
    }
    Ok(())
}
