use tl_data::{DType, ErrorKind, ImageDataset, Images, Rng};

use crate::files::{assert_mentions, pixels};

/// Images of one pixel, which is their row.
fn numbered(count: u8) -> ImageDataset {
    let labels = (0..count).map(|row| u32::from(row) + 1).collect();
    ImageDataset::new((0..count).collect(), [1, 1, 1], labels).unwrap()
}

fn strings(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

#[test]
fn classes_run_up_to_the_largest_label_unless_named() {
    assert_eq!(numbered(2).class_names(), ["0", "1", "2"]);
    let named = numbered(2)
        .with_class_names(strings(&["a", "b", "c", "d"]))
        .unwrap();
    assert_eq!(
        named.subset(&[0]).unwrap().class_names(),
        ["a", "b", "c", "d"]
    );
    assert_ne!(named, numbered(2));
    assert_eq!(numbered(5).subset(&[0, 1]).unwrap(), numbered(2));
    for (names, fault) in [
        (&["a", "b"][..], "label 2"),
        (&["a", "b", "a"], "two classes"),
    ] {
        assert_mentions(
            numbered(2).with_class_names(strings(names)).unwrap_err(),
            &[fault],
        );
    }
    let huge = ImageDataset::new(vec![0], [1, 1, 1], vec![u32::MAX]).unwrap();
    assert!(huge.class_names().is_empty());
}

#[test]
fn holding_out_parts_the_rows_by_the_seed() {
    let part = |share, seed| numbered(100).hold_out(share, &mut Rng::new(seed));
    let (rest, held) = part(0.2, 1).unwrap();
    assert_eq!((rest.len(), held.len()), (80, 20));
    let mut rows = [pixels(&rest), pixels(&held)].concat();
    let labels = rest.labels().iter().chain(held.labels());
    assert!(
        rows.iter()
            .map(|&row| u32::from(row) + 1)
            .eq(labels.copied())
    );
    rows.sort();
    assert_eq!(rows, Vec::from_iter(0..100));
    assert_eq!(held.class_names().len(), 101);
    assert_eq!(part(0.2, 1).unwrap().1, held);
    assert_ne!(part(0.2, 2).unwrap().1, held);
    assert_eq!(
        [1e-9, 0.9999].map(|share| part(share, 0).unwrap().1.len()),
        [1, 99]
    );
    for share in [0.0, 1.0, f64::NAN] {
        assert_eq!(
            part(share, 0).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
    }
    assert!(numbered(1).hold_out(0.5, &mut Rng::new(0)).is_err());
}

#[test]
fn images_are_batched_without_labels() {
    let images = Images::new(vec![0, 51, 255, 102], [1, 1, 2]).unwrap();
    let batch = images.batch(&[1, 0], DType::F32).unwrap();
    assert_eq!(batch.shape(), [2, 1, 1, 2]);
    assert_eq!(batch.to_vec::<f32>().unwrap(), [1.0, 0.4, 0.0, 0.2]);
    for (len, shape) in [(3, [1, 1, 2]), (0, [1, 0, 2]), (4, [usize::MAX, 2, 2])] {
        assert_eq!(
            Images::new(vec![0; len], shape).unwrap_err().kind(),
            ErrorKind::Shape
        );
    }
}
