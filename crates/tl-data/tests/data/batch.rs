use tl_data::{DType, ErrorKind, ImageDataset, Split};

/// Three images of shape [2, 3, 5] whose pixels count up from 0.
fn counting() -> ImageDataset {
    ImageDataset::new((0..90).collect(), [2, 3, 5], vec![7, 300, 9]).unwrap()
}

#[test]
fn every_byte_is_divided_by_255_exactly() {
    let set = ImageDataset::new((0..=255).collect(), [1, 16, 16], vec![0]).unwrap();
    let pixels = |dtype| set.batch(&[0], dtype).unwrap().0;
    let singles: Vec<f32> = (0..=255u8).map(|byte| f32::from(byte) / 255.0).collect();
    let doubles: Vec<f64> = (0..=255u8).map(|byte| f64::from(byte) / 255.0).collect();
    assert_eq!(pixels(DType::F32).to_vec::<f32>().unwrap(), singles);
    assert_eq!(pixels(DType::F64).to_vec::<f64>().unwrap(), doubles);
}

#[test]
fn rows_come_in_the_order_asked() {
    let (images, labels) = counting().batch(&[2, 1, 2], DType::F64).unwrap();
    let bytes = (60..90).chain(30..60).chain(60..90);
    let expected: Vec<f64> = bytes.map(|byte| f64::from(byte) / 255.0).collect();
    assert_eq!(images.shape(), [3, 2, 3, 5]);
    assert_eq!(images.to_vec::<f64>().unwrap(), expected);
    assert_eq!(labels.to_vec::<i64>().unwrap(), [9, 300, 9]);
    assert_eq!(
        counting().batch(&[], DType::F32).unwrap().0.shape(),
        [0, 2, 3, 5]
    );
}

#[test]
fn a_subset_keeps_images_with_their_labels() {
    let (set, subset) = (counting(), counting().subset(&[2, 0]).unwrap());
    assert_eq!(subset.labels(), [9, 7]);
    assert_eq!(
        [subset.image(0), subset.image(1)],
        [set.image(2), set.image(0)]
    );
    assert_eq!([subset.image(2), subset.image(usize::MAX)], [None, None]);
}

#[test]
fn bad_arguments_are_errors() {
    let error = counting().batch(&[0, 3], DType::F32).unwrap_err();
    assert_eq!(
        error.to_string(),
        "batch: row 3 is out of range for a set of 3 images"
    );
    assert_eq!(
        counting().subset(&[3]).unwrap_err().kind(),
        ErrorKind::InvalidArgument
    );
    assert_eq!(
        counting().batch(&[0], DType::I64).unwrap_err().kind(),
        ErrorKind::DType
    );
    for (len, shape) in [(5, [1, 2, 2]), (0, [1, 0, 2]), (4, [usize::MAX, 2, 2])] {
        let error = ImageDataset::new(vec![0; len], shape, vec![0]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Shape);
    }
}

#[test]
fn the_sample_holds_every_digit() {
    for (split, len) in [(Split::Train, 4000), (Split::Test, 1000)] {
        let set = ImageDataset::mnist_sample(split);
        assert_eq!((set.len(), set.image_shape()), (len, [1, 28, 28]));
        for digit in 0..10 {
            assert!(set.labels().iter().filter(|&&label| label == digit).count() > len / 12);
        }
    }
}
