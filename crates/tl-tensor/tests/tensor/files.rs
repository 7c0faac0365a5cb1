//! Saving and loading safetensors.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use tl_tensor::{DType, ErrorKind, Pool, Result, StateDict, Tensor};

use crate::support::*;

const VERSION_1: &[u8] = include_bytes!("../fixtures/version-1.safetensors");

/// A path in a folder that is removed on drop.
fn scratch() -> (tempfile::TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("w.safetensors");
    (folder, path)
}

fn load(bytes: &[u8]) -> Result<StateDict> {
    let (_folder, path) = scratch();
    fs::write(&path, bytes).unwrap();
    StateDict::load(&path).inspect_err(|error| {
        assert!(
            error
                .to_string()
                .starts_with(&format!("can't load {}: ", path.display()))
        )
    })
}

fn file(header: &str, data: &[u8]) -> Vec<u8> {
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        data,
    ]
    .concat()
}

fn entry(name: &str, dtype: &str, shape: &str, offsets: &str) -> String {
    format!(r#""{name}":{{"dtype":"{dtype}","shape":[{shape}],"data_offsets":[{offsets}]}}"#)
}

fn one_tensor(dtype: &str, shape: &str, offsets: &str, data: &[u8]) -> Vec<u8> {
    file(&format!("{{{}}}", entry("w", dtype, shape, offsets)), data)
}

fn file_names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// What the version 1 fixture holds: a strided view in every dtype, a scalar and an empty tensor.
fn sample() -> StateDict {
    let view = |dtype| {
        counting(&[3, 3])
            .to_dtype(dtype)
            .unwrap()
            .narrow(0, 1, 2)
            .unwrap()
            .transpose(0, 1)
            .unwrap()
    };
    let mut state: StateDict = DTYPES
        .into_iter()
        .map(|dtype| (dtype.to_string(), view(dtype)))
        .collect();
    state.insert("scalar \"é\"", tensor(&[0.5], &[]));
    state.insert("empty", counting(&[0, 2]));
    for key in ["model", "epoch", "note\n"] {
        state.set_metadata(key, key.to_uppercase());
    }
    state
}

#[test]
fn a_version_1_file_loads_in_logical_order() -> Result<()> {
    let (loaded, expected) = (load(VERSION_1)?, sample());
    assert_eq!(loaded.len(), expected.len());
    for (name, tensor) in expected.iter() {
        let got = loaded.get(name).unwrap();
        assert_eq!(
            (got.dtype(), got.shape(), values(got)),
            (tensor.dtype(), tensor.shape(), values(tensor))
        );
    }
    assert_eq!(
        loaded.get("u8").unwrap().as_slice::<u8>()?,
        [3, 6, 4, 7, 5, 8]
    );
    assert_eq!(
        (loaded.metadata("note\n"), loaded.metadata("absent")),
        (Some("NOTE\n"), None)
    );
    Ok(())
}

#[test]
fn equal_contents_give_equal_bytes() -> Result<()> {
    let (folder, path) = scratch();
    for _ in 0..3 {
        sample().save(&path)?;
        assert_eq!(fs::read(&path).unwrap(), VERSION_1);
    }
    assert_eq!(file_names(folder.path()), ["w.safetensors"]);
    Ok(())
}

#[test]
fn names_keep_their_order() -> Result<()> {
    let (_folder, path) = scratch();
    let mut state: StateDict = ["z", "gone", "a", "m"]
        .into_iter()
        .map(|name| (name, leaf(&[1.0], &[])))
        .collect();
    assert!(state.remove("gone").is_some() && state.remove("gone").is_none());
    assert!(!state.insert("a", counting(&[2])).unwrap().tracks_grad());
    state.save(&path)?;
    StateDict::load(&path)?.save(&path)?;
    let loaded = StateDict::load(&path)?;
    assert_eq!(loaded.names().collect::<Vec<_>>(), ["z", "a", "m"]);
    assert_eq!(values(loaded.get("a").unwrap()), [0.0, 1.0]);
    StateDict::new().save(&path)?;
    assert!(StateDict::load(&path)?.is_empty());
    Ok(())
}

#[test]
fn a_file_written_by_pytorch_loads() -> Result<()> {
    let state = load(include_bytes!("../fixtures/pytorch.safetensors"))?;
    let get = |name| {
        state
            .get(name)
            .map(|tensor| (tensor.dtype(), tensor.shape(), values(tensor)))
            .unwrap()
    };
    assert_eq!(
        get("weight"),
        (DType::F16, &[2, 2][..], vec![1.5, -2.0, 0.25, 3.0])
    );
    assert_eq!(get("bias"), (DType::BF16, &[2][..], vec![0.5, -8.0]));
    assert_eq!(get("num_batches_tracked"), (DType::I64, &[][..], vec![7.0]));
    assert_eq!(get("mask"), (DType::Bool, &[3][..], vec![1.0, 0.0, 1.0]));
    assert_eq!(get("empty"), (DType::F32, &[0, 3][..], vec![]));
    Ok(())
}

#[test]
fn unaligned_data_loads_after_a_header_of_any_length() -> Result<()> {
    let header = format!(
        "{{{},{}}}",
        entry("byte", "U8", "", "0,1"),
        entry("wide", "F64", "", "1,9")
    );
    // The last three lengths begin with the bytes of a pickle, a gzip file and a web page.
    for len in (200..208).chain([0x0280, 0x8b1f, 0x013c]) {
        let state = load(&file(
            &format!("{header:len$}"),
            &[&[9], &2.5f64.to_le_bytes()[..]].concat(),
        ))?;
        assert_eq!(state.get("wide").unwrap().item::<f64>()?, 2.5);
    }
    Ok(())
}

#[test]
fn bytes_are_the_content_of_the_file() -> Result<()> {
    let (_folder, path) = scratch();
    let matrix = Tensor::arange(0, 6, 1, DType::F64)?.reshape([2, 3])?;
    let mut state =
        StateDict::from_iter([("mask", matrix.gt(2)?), ("view", matrix.transpose(0, 1)?)]);
    state.set_metadata("epoch", "3");
    state.save(&path)?;
    let bytes = state.to_bytes()?;
    assert_eq!(bytes, fs::read(&path).unwrap());
    assert_eq!(StateDict::from_bytes(&bytes)?.to_bytes()?, bytes);
    for len in 0..bytes.len() {
        let error = StateDict::from_bytes(&bytes[..len]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Format, "{error}");
    }
    Ok(())
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    let versioned = |version: &str, rest: &str| {
        file(
            &format!(r#"{{"__metadata__":{{"torch_lite.format_version":"{version}"}}{rest}}}"#),
            &[],
        )
    };
    let huge = u64::MAX / 16;
    let cases = [
        ("empty", vec![]),
        ("tiny", vec![1, 2, 3]),
        ("zeros", vec![0; 64]),
        ("text", b"hello, this is no tensor".to_vec()),
        (
            "LFS pointer",
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n".to_vec(),
        ),
        (
            "torch.save",
            b"PK\x03\x04\x00\x00\x08\x08\x00\x00\x00\x00".to_vec(),
        ),
        (
            "other zip",
            b"PK\x03\x04\x00\x00\x00\x00\x00\x00\x00\x00".to_vec(),
        ),
        (
            "pickle",
            b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20".to_vec(),
        ),
        ("gzip", b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03".to_vec()),
        ("npy", b"\x93NUMPY\x01\x00v\x00".to_vec()),
        ("web page", b"\n<!DOCTYPE html>".to_vec()),
        ("cut header", VERSION_1[..100].to_vec()),
        ("cut data", VERSION_1[..VERSION_1.len() - 1].to_vec()),
        ("extra data", [VERSION_1, &[0]].concat()),
        (
            "long header",
            file(&format!("{{{}}}", " ".repeat(16 << 20)), &[]),
        ),
        ("not JSON", file("{oops", &[])),
        (
            "deep JSON",
            file(&format!(r#"{{"w":{}"#, "[".repeat(100_000)), &[]),
        ),
        (
            "claims exabytes",
            one_tensor("U8", &huge.to_string(), &format!("0,{huge}"), &[0]),
        ),
        (
            "shape overflows",
            one_tensor("F32", &format!("{huge},{huge}"), "0,4", &[0; 4]),
        ),
        (
            "empty shape overflows",
            one_tensor("F32", &format!("0,{huge},{huge}"), "0,0", &[]),
        ),
        ("shape against size", one_tensor("F32", "3", "0,4", &[0; 4])),
        ("negative size", one_tensor("F32", "-1", "0,4", &[0; 4])),
        ("gap", one_tensor("U8", "1", "1,2", &[0; 2])),
        ("rank 7", one_tensor("U8", "1,1,1,1,1,1,1", "0,1", &[0])),
        ("other dtype", one_tensor("C64", "1", "0,8", &[0; 8])),
        ("u64 too large", one_tensor("U64", "1", "0,8", &[255; 8])),
        ("bad bool", one_tensor("BOOL", "1", "0,1", &[2])),
        ("newer", versioned("2", "")),
        ("newer and unlike this one", versioned("3", r#","w":"?""#)),
        ("bad version", versioned("one", "")),
    ];
    let describe = |(case, bytes): (&str, Vec<u8>)| {
        let error = load(&bytes).unwrap_err();
        format!(
            "{case}: {:?}: {}",
            error.kind(),
            error.to_string().split_once(".safetensors: ").unwrap().1
        )
    };
    insta::assert_snapshot!(cases.map(describe).join("\n"));
}

#[test]
fn paths_that_are_not_files_are_refused() {
    let (folder, missing) = scratch();
    let refusals = |path: &Path, cause: &str| {
        for error in [
            StateDict::load(path).unwrap_err(),
            sample().save(path).unwrap_err(),
        ] {
            let message = error.to_string();
            assert!(
                message.contains(path.to_str().unwrap()) && message.contains(cause),
                "{message}"
            );
            assert_eq!(error.kind(), ErrorKind::Io);
        }
    };
    refusals(folder.path(), "directory");
    refusals(&missing.join("below"), "os error");
    #[cfg(unix)]
    {
        assert!(
            std::process::Command::new("mkfifo")
                .arg(&missing)
                .status()
                .unwrap()
                .success()
        );
        refusals(&missing, "pipe");
    }
}

#[test]
fn a_failed_save_leaves_the_old_file_and_nothing_else() -> Result<()> {
    let (folder, path) = scratch();
    fs::write(&path, "old").unwrap();
    // The strided views can't be copied, which shows only after the header is written.
    let (state, mut bad_name, mut bad_key) = (sample(), sample(), sample());
    assert_eq!(
        kind(Pool::with_limit(0).scope(|| state.save(&path))),
        ErrorKind::OutOfMemory
    );
    bad_name.insert("__metadata__", Tensor::ones([1], DType::U8)?);
    bad_key.set_metadata("torch_lite.format_version", "9");
    assert_eq!(
        [bad_name, bad_key].map(|state| kind(state.save(&path))),
        [ErrorKind::InvalidArgument; 2]
    );
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(file_names(folder.path()), ["w.safetensors"]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_and_permissions() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (folder, path) = scratch();
    let link = folder.path().join("latest");
    symlink("w.safetensors", &link).unwrap();
    StateDict::new().save(&link)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    sample().save(&link)?;
    assert!(link.is_symlink());
    assert_eq!(
        fs::metadata(&path).unwrap().permissions().mode() & 0o777,
        0o640
    );
    fs::set_permissions(&path, fs::Permissions::from_mode(0o440)).unwrap();
    assert_eq!(kind(StateDict::new().save(&link)), ErrorKind::Io);
    assert_eq!(fs::read(&path).unwrap(), VERSION_1);
    Ok(())
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn damage_gives_an_error_or_readable_tensors(
        edits in prop::collection::vec((any::<Index>(), prop_oneof![any::<u8>(), b'0'..=b'9']), 1..4),
        cut in prop::option::weighted(0.2, any::<Index>()),
    ) {
        let mut bytes = VERSION_1.to_vec();
        edits.into_iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = byte);
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        match load(&bytes) {
            Ok(state) => {
                prop_assert!(cut.is_none());
                prop_assert!(state.iter().all(|(_, tensor)| values(tensor).len() == tensor.numel()));
            }
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Format),
        }
    }
}

#[test]
fn dtypes_that_tensors_lack_are_widened() -> Result<()> {
    let (nan, infinity) = (f64::NAN, f64::INFINITY);
    let cases: [(&str, &[u8], DType, &[f64]); 6] = [
        (
            "I8",
            &[0x80, 0xff, 0x7f],
            DType::I32,
            &[-128.0, -1.0, 127.0],
        ),
        ("I16", &[0, 0x80, 2, 1], DType::I32, &[-32768.0, 258.0]),
        ("U16", &[0xff, 0xff, 2, 1], DType::I32, &[65535.0, 258.0]),
        (
            "U64",
            &[0, 0, 0, 0, 1, 0, 0, 0],
            DType::I64,
            &[4294967296.0],
        ),
        (
            "F8_E4M3",
            &[0x01, 0x38, 0xfe, 0x7f],
            DType::F16,
            &[1.0 / 512.0, 1.0, -448.0, nan],
        ),
        (
            "F8_E5M2",
            &[0x01, 0xbc, 0x7c],
            DType::F16,
            &[1.0 / 65536.0, -1.0, infinity],
        ),
    ];
    for (stored, bytes, dtype, expected) in cases {
        let (shape, offsets) = (expected.len().to_string(), format!("0,{}", bytes.len()));
        let state = load(&one_tensor(stored, &shape, &offsets, bytes))?;
        let tensor = state.get("w").unwrap();
        let values = tensor.to_dtype(DType::F64)?.to_vec::<f64>()?;
        assert_eq!(
            (tensor.dtype(), format!("{values:?}")),
            (dtype, format!("{expected:?}"))
        );
    }
    Ok(())
}
