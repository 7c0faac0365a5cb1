//! Saving and loading `.npy`.

use std::fs;

use proptest::prelude::*;
use proptest::sample::Index;
use tl_tensor::{DType, ErrorKind, Pool, Result, Rng, Tensor};

use crate::support::*;

/// NumPy 2.4's file of `np.asfortranarray(np.arange(-3, 3, dtype=">i2").reshape(2, 3))`.
const NUMPY: &[u8] = include_bytes!("../fixtures/numpy.npy");

fn load(bytes: &[u8]) -> Result<Tensor> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    fs::write(&path, bytes).unwrap();
    Tensor::load_npy(&path)
}

fn saved(tensor: &Tensor) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.npy");
    tensor.save_npy(&path).map(|()| fs::read(&path).unwrap())
}

fn file(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let len = &(header.len() as u32).to_le_bytes()[..if version == 1 { 2 } else { 4 }];
    [
        &b"\x93NUMPY"[..],
        &[version, 0],
        len,
        header.as_bytes(),
        data,
    ]
    .concat()
}

fn array(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    file(
        1,
        &format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}\n"),
        data,
    )
}

#[test]
fn numpys_file_loads() -> Result<()> {
    let loaded = load(NUMPY)?;
    assert_eq!(loaded.shape(), [2, 3]);
    assert_eq!(loaded.as_slice::<i32>()?, [-3, -2, -1, 0, 1, 2]);
    Ok(())
}

#[test]
fn saving_gives_numpys_bytes() -> Result<()> {
    let header = "{'descr': '<f8', 'fortran_order': False, 'shape': (1,), }";
    let expected = file(1, &format!("{header:117}\n"), &2f64.to_le_bytes());
    assert_eq!(saved(&tensor(&[2.0], &[1]))?, expected);
    Ok(())
}

#[test]
fn any_view_comes_back() -> Result<()> {
    let rng = &mut Rng::new(0);
    for dtype in DTYPES.into_iter().filter(|&dtype| dtype != DType::BF16) {
        for shape in [
            &[][..],
            &[0],
            &[7],
            &[2, 0, 3],
            &[3, 5],
            &[2, 1, 3, 2, 2, 3],
        ] {
            let view = random_view(shape, dtype, rng);
            let loaded = load(&saved(&view)?)?;
            assert_eq!((loaded.dtype(), loaded.shape()), (dtype, shape));
            assert_eq!(values(&loaded), values(&view));
        }
    }
    let error = saved(&Tensor::zeros([1], DType::BF16)?).unwrap_err();
    assert!(error.to_string().contains("NumPy has no bf16; convert"));
    Ok(())
}

#[test]
fn other_types_and_spellings_load() -> Result<()> {
    let python_2 = r#"{"shape":(2L,),"fortran_order":True,"descr":"u1"}"#;
    for (bytes, dtype, expected) in [
        (
            array("|i1", "2,", &[0x80, 0x7f]),
            DType::I32,
            [-128.0, 127.0],
        ),
        (
            array("<i2", "2,", &[0, 0x80, 1, 0]),
            DType::I32,
            [-32768.0, 1.0],
        ),
        (
            array(">u2", "2,", &[0xff, 0xfe, 0, 1]),
            DType::I32,
            [65534.0, 1.0],
        ),
        (
            array("<u8", "2,", [7u64, 9].map(u64::to_le_bytes).as_flattened()),
            DType::I64,
            [7.0, 9.0],
        ),
        (
            array(
                ">f4",
                "2,",
                [1.5, -2.0].map(f32::to_be_bytes).as_flattened(),
            ),
            DType::F32,
            [1.5, -2.0],
        ),
        (array("|b1", "2,", &[0, 255]), DType::Bool, [0.0, 1.0]),
        (file(2, python_2, &[3, 4]), DType::U8, [3.0, 4.0]),
        (file(3, python_2, &[3, 4]), DType::U8, [3.0, 4.0]),
    ] {
        let loaded = load(&bytes)?;
        assert_eq!(
            (loaded.dtype(), values(&loaded)),
            (dtype, expected.to_vec())
        );
    }
    Ok(())
}

#[test]
fn bad_files_are_refused_with_their_cause() {
    let cases = [
        ("empty", vec![]),
        ("text", b"1,2,3\n4,5,6\n".to_vec()),
        ("npz", b"PK\x03\x04\x2d\0\0\0\0\0".to_vec()),
        ("pickle", b"\x80\x04\x95\x8f\0\0\0\0\0\0\0".to_vec()),
        (
            "LFS pointer",
            b"version https://git-lfs.github.com/spec/v1\n".to_vec(),
        ),
        (
            "safetensors",
            include_bytes!("../fixtures/version-1.safetensors").to_vec(),
        ),
        ("newer", file(4, "{}", &[])),
        ("cut length", NUMPY[..9].to_vec()),
        ("cut header", NUMPY[..50].to_vec()),
        ("cut data", NUMPY[..NUMPY.len() - 1].to_vec()),
        ("two arrays", NUMPY.repeat(2)),
        ("long header", file(2, &" ".repeat((1 << 20) + 1), &[])),
        ("claims gigabytes", array("<f8", "1000000000,", &[0; 8])),
        (
            "shape overflows",
            array("<f8", "0, 4000000000, 4000000000", &[]),
        ),
        ("negative size", array("<f8", "-1,", &[])),
        ("rank 7", array("|u1", "1, 1, 1, 1, 1, 1, 1", &[0])),
        (
            "missing key",
            file(1, "{'descr': '|u1', 'shape': ()}", &[0]),
        ),
        ("repeated key", file(1, "{'shape': (), 'shape': ()}", &[0])),
        ("objects", array("|O", "1,", b"\x80\x04")),
        ("complex", array("<c8", "", &[0; 8])),
        ("strings", array("<U1", "", &[0; 4])),
        ("structured", file(1, "{'descr': [('a', '<f4')]}", &[])),
        ("large uint64", array("<u8", "", &[0xff; 8])),
    ];
    let describe = |(name, bytes): (&str, Vec<u8>)| {
        // Under this limit, believing a header would run out of memory.
        let error = Pool::with_limit(16 << 20)
            .scope(|| load(&bytes))
            .unwrap_err();
        let message = error.to_string();
        let (start, cause) = message.split_once("x.npy: ").unwrap();
        assert!(start.starts_with("can't load "));
        format!("{name}: {:?}: {cause}", error.kind())
    };
    insta::assert_snapshot!(cases.map(describe).join("\n"));
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn damage_gives_an_error_or_a_readable_tensor(
        edits in prop::collection::vec(
            (0..80usize, prop_oneof![any::<u8>(), prop::sample::select(&b"0123489(),'<>|biuf L"[..])]),
            1..4,
        ),
        cut in prop::option::weighted(0.2, any::<Index>()),
    ) {
        let mut bytes = NUMPY.to_vec();
        edits.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        bytes.truncate(cut.map_or(bytes.len(), |cut| cut.index(bytes.len())));
        match load(&bytes) {
            Ok(tensor) => prop_assert_eq!(values(&tensor).len(), tensor.numel()),
            Err(error) => prop_assert_eq!(error.kind(), ErrorKind::Format),
        }
    }
}
