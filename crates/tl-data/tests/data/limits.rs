use tl_data::{ErrorKind, ImageDataset, LoadOptions, Split};

use crate::files::*;

/// Unpacks to `start` and then `mebibytes` of `unit` over and over.
fn bomb(start: &[u8], unit: &[u8], mebibytes: usize) -> Vec<u8> {
    let member = gzip(unit.repeat((1 << 20) / unit.len()), 1);
    gzip(
        [gzip(start.into(), 1), member.repeat(mebibytes)].concat(),
        1,
    )
}

#[test]
fn bombs_are_refused_early() {
    let row = format!("7{}\n", ",0.00000000000000000000".repeat(784));
    let archive = zip(&[("x.npy", Vec::new())], false);
    for (file, fault) in [
        (
            bomb(b"", row.as_bytes(), 4000),
            "limit of 250 times its size",
        ),
        (
            bomb(b"7,0,0,9,9\n", b"0,", 4000),
            "limit of 1048576 columns",
        ),
        (bomb(b"7,0,0,9,9\n", b"\n", 4000), "the limit"),
        (bomb(b"", b"title\n", 4000), "no rows of pixels"),
        (
            zip(&[("a.zip", zip(&[("b.zip", archive)], true))], true),
            "too many archives",
        ),
    ] {
        assert_mentions(load_file(file, &LoadOptions::new()).unwrap_err(), &[fault]);
    }
}

#[test]
fn an_array_that_lies_is_refused_by_its_header() {
    for (images, fault) in [
        (npy("|u1", &[2, 20_000, 20_000], &[0; 9]), "only 9 follow"),
        (npy("|u1", &[2, 2, 2], &[0; 9]), "but more follow"),
        (npy("|u1", &[2, usize::MAX, 2], &[]), "past the limit"),
        (
            bomb(&npy("<f8", &[2, 20_000, 20_000], &[]), &[0], 6000),
            "limit of 250 times",
        ),
        (
            bomb(&npy("|u1", &[2, 2, 2], &[]), &[0], 6000),
            "but more follow",
        ),
        (
            bomb(&npy("|u1", &[2, 6000, 6000], &[]), &[0], 60),
            "only 62914560 follow",
        ),
        (
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff".into(),
            "header takes 4294967295 bytes",
        ),
    ] {
        let archive = zip(
            &[("x.npy", images), ("y.npy", npy("|u1", &[2], &[0, 1]))],
            true,
        );
        let error = load_file(archive, &LoadOptions::new()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Format);
        assert_mentions(error, &["x.npy", fault]);
    }
}

/// Elsewhere, lengthening a file may really write it.
#[cfg(unix)]
#[test]
fn a_table_that_is_too_large_is_known_by_its_size() {
    let rows = lines(&digits(100), |_, label, pixels| format!("{label},{pixels}"));
    let dir = folder(&[("digits.csv", rows.repeat(60).into())]);
    let path = dir.path().join("digits.csv");
    for (gibibytes, fault) in [(5, "judging by its size"), (40, "past the limit of 32 GiB")] {
        std::fs::File::options()
            .write(true)
            .open(&path)
            .unwrap()
            .set_len(gibibytes << 30)
            .unwrap();
        assert_mentions(
            ImageDataset::load(&path, Split::Train).unwrap_err(),
            &[fault],
        );
    }
}
