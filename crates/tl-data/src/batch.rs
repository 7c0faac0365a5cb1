//! Gathering rows of bytes into tensors.

use std::hint::black_box;

use tl_tensor::internal::{Real, data_mut, uninit};

use crate::{DType, Error, ErrorKind, ImageDataset, Images, Result, Tensor};

impl ImageDataset {
    /// The given rows as `(images, labels)`: a `[rows, channels, height, width]` tensor of `f32` or
    /// `f64` pixels divided by 255, and a `[rows]` tensor of `i64` classes.
    ///
    /// Both come from the current memory pool; nothing is allocated on the heap.
    pub fn batch(&self, rows: &[usize], dtype: DType) -> Result<(Tensor, Tensor)> {
        let images = self.images().batch(rows, dtype)?;
        let mut labels = uninit(&[rows.len()], DType::I64)?;
        for (label, &row) in data_mut::<i64>(&mut labels)?.iter_mut().zip(rows) {
            *label = self.labels()[row].into();
        }
        Ok((images, labels))
    }
}

impl Images {
    /// The given rows as a `[rows, channels, height, width]` tensor of `f32` or `f64` pixels
    /// divided by 255, from the current memory pool.
    pub fn batch(&self, rows: &[usize], dtype: DType) -> Result<Tensor> {
        self.check_rows("batch", rows)?;
        match dtype {
            DType::F32 => self.scaled_images(rows, dtype, unit_f32),
            DType::F64 => self.scaled_images(rows, dtype, unit_f64),
            _ => {
                let message = format_args!("batch: expected dtype f32 or f64, got {dtype}");
                Err(Error::new(ErrorKind::DType, message))
            }
        }
    }

    fn scaled_images<T: Real>(
        &self,
        rows: &[usize],
        dtype: DType,
        scale: impl Fn(u8) -> T,
    ) -> Result<Tensor> {
        let [channels, height, width] = self.image_shape();
        let mut batch = uninit(&[rows.len(), channels, height, width], dtype)?;
        // Shuffled images are out of cache. Touching each of their lines first lets the misses overlap.
        let images = || rows.iter().filter_map(|&row| self.image(row));
        let lines = images().flat_map(|image| image.iter().step_by(64).take(16));
        black_box(lines.fold(0, |all, byte| all | byte));
        let slots = data_mut::<T>(&mut batch)?.chunks_exact_mut(self.image_len());
        for (slot, image) in slots.zip(images()) {
            for (value, &pixel) in slot.iter_mut().zip(image) {
                *value = scale(pixel);
            }
        }
        Ok(batch)
    }
}

// Dividing is slow, and multiplying by a rounded 1/255 is off by one bit for some bytes. So 1/255 is
// split into a head short enough for its product to be exact, and the tail that remains.

fn unit_f32(pixel: u8) -> f32 {
    const HEAD: f32 = 257.0 / 65536.0;
    const TAIL: f32 = 1.0 / (255.0 * 65536.0);
    f32::from(pixel) * HEAD + f32::from(pixel) * TAIL
}

fn unit_f64(pixel: u8) -> f64 {
    const HEAD: f64 = 257.0 / 65536.0;
    const TAIL: f64 = 1.0 / (255.0 * 65536.0);
    f64::from(pixel) * HEAD + f64::from(pixel) * TAIL
}
