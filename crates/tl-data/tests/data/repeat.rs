//! Later data is read as the training data was.

use std::path::Path;

use tl_data::{DataSource, Images, LabelColumn, LoadOptions, Preparation, Result, Split};

use crate::files::*;

/// The preparation of the training data at `path`, after a trip through its text form.
pub fn saved_from(path: &Path, options: &LoadOptions) -> Preparation {
    let mut source = DataSource::open_with(path, options).unwrap();
    let set = source.load(Split::Train).unwrap();
    let preparation = source.preparation(&set);
    let text = preparation.to_string();
    assert_eq!(
        (text.lines().count(), &text.parse::<Preparation>().unwrap()),
        (1, &preparation)
    );
    preparation
}

fn saved(file: impl Into<Vec<u8>>, options: &LoadOptions) -> Preparation {
    saved_from(&folder(&[("a", file.into())]).path().join("a"), options)
}

fn images(file: impl Into<Vec<u8>>, options: &LoadOptions) -> Result<Images> {
    let dir = folder(&[("later", file.into())]);
    DataSource::open_with(dir.path().join("later"), options)?.load_images()
}

#[track_caller]
fn first(file: impl Into<Vec<u8>>, options: &LoadOptions) -> Vec<u8> {
    images(file, options).unwrap().image(0).unwrap().into()
}

fn npz(descr: &str, shape: &[usize], body: &[u8]) -> Vec<u8> {
    zip(
        &[
            ("x.npy", npy(descr, shape, body)),
            ("y.npy", npy("|u1", &[1], &[0])),
        ],
        false,
    )
}

const HEADER: &str = "label,p0,p1,p2,p3\n";

#[test]
fn a_given_range_is_repeated_unless_the_values_belie_it() {
    let new = LoadOptions::new;
    let preparation = saved(format!("{HEADER}1,0,4,8,16"), &new().pixel_range(0.0, 16.0));
    let text = "resize 1x2x2 range=0,16 label-name=label columns=p0,p1,p2,p3";
    assert_eq!(preparation, text.parse().unwrap());
    let options = preparation.load_options();
    assert_eq!(first("0,0,4,16", &options), [0, 0, 64, 255]);
    assert_eq!(first("0,0,1,1", &options), [0, 0, 16, 16]);
    assert_eq!(
        first(npz("|u1", &[1, 2, 2], &[0, 0, 4, 16]), &options),
        [0, 0, 64, 255]
    );
    for (row, high) in [("0,0,51,255", 255.0), ("0,0,0.2,1", 1.0)] {
        assert_mentions(
            images(row, &options).unwrap_err(),
            &["training data", "pixel_range"],
        );
        assert_eq!(
            first(row, &options.clone().pixel_range(0.0, high)),
            [0, 0, 51, 255]
        );
    }
    let deep = saved(
        format!("{HEADER}1,0,0,9,60000"),
        &new().pixel_range(0.0, 65535.0),
    );
    assert_eq!(first("0,0,257,514", &deep.load_options()), [0, 0, 1, 2]);
    assert_mentions(
        images("0,0,51,255", &deep.load_options()).unwrap_err(),
        &["0 to 255"],
    );
}

#[test]
fn an_inferred_range_is_repeated_where_a_file_could_differ() {
    let trained_on =
        |rows: &str| saved(format!("{HEADER}{rows}"), &LoadOptions::new()).load_options();
    for ordinary in [trained_on("1,0,0,99,255"), trained_on("1,0,0,0.5,1")] {
        for row in ["0,0,0.2,1", "0,0,51,255"] {
            assert_eq!(first(row, &ordinary), [0, 0, 51, 255]);
        }
        assert_eq!(first("0,0,1,1", &ordinary), [0, 0, 255, 255]);
    }
    let (dim, with_dark) = (
        trained_on("1,0,4,8,16"),
        trained_on("1,0,0,99,255\n0,0,1,0,1"),
    );
    for options in [&dim, &with_dark] {
        assert_eq!(first("0,0,1,1", options), [0, 0, 1, 1]);
        assert_eq!(
            first(npz("|u1", &[1, 4], &[0, 0, 1, 1]), options),
            [0, 0, 1, 1]
        );
    }
    assert_mentions(images("0,0,51,255", &dim).unwrap_err(), &["train again"]);

    let shifted = saved(
        npz("|i1", &[1, 2, 2], &[128, 128, 128, 5]),
        &LoadOptions::new(),
    );
    let bright = npz("|i1", &[1, 2, 2], &[0, 1, 2, 127]);
    assert_eq!(first(bright, &shifted.load_options()), [128, 129, 130, 255]);
}

#[test]
fn a_test_split_is_read_as_its_training_split() {
    let dir = folder(&[
        ("train.csv", b"a,b,c,d,y\n0,4,8,16,1".into()),
        ("test.csv", b"y,d,c,b,a\n1,1,1,0,0".into()),
    ]);
    let mut source =
        DataSource::open_with(&dir, &LoadOptions::new().image_shape([1, 2, 2])).unwrap();
    source.load(Split::Train).unwrap();
    assert_eq!(pixels(&source.load(Split::Test).unwrap()), [0, 0, 1, 1]);
}

#[test]
fn columns_are_matched_by_name() {
    let table = "âge,\"net, 5%\",level,q1,kind\n50,60,70,80,cat";
    let options = LoadOptions::new()
        .image_shape([1, 2, 2])
        .label_column("kind".parse().unwrap());
    let options = saved(table, &options).load_options();
    for later in [
        table,
        "q1,level,\"net, 5%\",âge\n80,70,60,50",
        "id,kind,q1,more,âge,level,\"net, 5%\"\n1,cat,80,9,50,70,60",
        "50,60,70,80",
    ] {
        assert_eq!(first(later, &options), [50, 60, 70, 80], "{later}");
    }
    for (later, fault) in [
        ("âge,net,level,q1\n50,60,70,80", "named \"net, 5%\""),
        ("âge,\"net, 5%\",level,q1,q1\n50,60,70,80,90", "two columns"),
    ] {
        assert_mentions(images(later, &options).unwrap_err(), &[fault]);
    }

    let set = digits(2);
    let options = saved(kaggle_csv(&set), &LoadOptions::new()).load_options();
    let rows = lines(&set, |_, _, pixels| pixels);
    let open_ml = format!("{}\n{rows}", names("pixel", 1));
    assert_eq!(images(open_ml, &options).unwrap(), set.into());
    let gap = format!(
        "{}\n{rows}",
        names("pixel", 0).replace("pixel5,", "pixel999,")
    );
    assert_mentions(images(gap, &options).unwrap_err(), &["\"pixel5\""]);
}

#[test]
fn shape_transposition_channels_and_the_labels_side_are_repeated() {
    let row = "40,50,60,70,80,90,100,110,120,130,140,150,160,170,180,190,200,210,45";
    let options = LoadOptions::new()
        .image_shape([3, 2, 3])
        .label_column(LabelColumn::Last);
    let options = options.channels_last(true).transpose(true);
    let repeated = saved(row, &options).load_options();
    assert_eq!(
        images(row, &repeated).unwrap(),
        images(row, &options).unwrap()
    );
    assert_eq!(first(row, &repeated)[..3], [40, 130, 70]);
    assert_eq!(
        first(row, &repeated.transpose(false).channels_last(false))[..3],
        [40, 50, 60]
    );

    let body = Vec::from_iter(100..112);
    let repeated = saved(npz("|u1", &[1, 2, 2, 3], &body), &LoadOptions::new()).load_options();
    assert_eq!(
        first(npz("|u1", &[1, 12], &body), &repeated)[..2],
        [100, 103]
    );
    let other = images(kaggle_csv(&digits(1)), &repeated).unwrap();
    assert_eq!(other.image_shape(), [1, 28, 28]);
}

#[test]
fn overruling_is_noted_and_changes_nothing_else() {
    let ink = "ink 1x2x2 box=2 stroke=1.0 centre=box channels=last range=0,16";
    let preparation: Preparation = ink.parse().unwrap();
    let options = preparation
        .load_options()
        .pixel_range(0.0, 255.0)
        .channels_last(false);
    let (_, notes) = load_file(format!("{HEADER}1,0,0,9,99"), &options).unwrap();
    assert_mentions(notes, &["training data's 0 to 16", "order of channels"]);
    assert_eq!(
        preparation.without_redrawing().transpose(true).to_string(),
        "resize 1x2x2 transposed pictures=transposed channels=last range=0,16"
    );
}
