//! Working space for the threads of a parallel loop.

use std::marker::PhantomData;
use std::{fmt, mem};

use bytemuck::Pod;

use crate::{ALIGN, AllocError, Block};

/// One slice of working space for each thread of a parallel loop.
///
/// The calling thread reserves it beforehand, so the tasks neither allocate nor fail.
///
/// ```
/// let mut scratch = tl_mem::Scratch::<f32>::new(2, 100)?;
/// std::thread::scope(|threads| {
///     for part in scratch.parts() {
///         threads.spawn(|| part.fill(1.0));
///     }
/// });
/// assert!(scratch.parts().all(|part| part == [1.0; 100]));
/// # Ok::<(), tl_mem::AllocError>(())
/// ```
pub struct Scratch<T> {
    bytes: Block<u8>,
    threads: usize,
    len: usize,
    elements: PhantomData<T>,
}

impl<T: Pod> Scratch<T> {
    /// `threads` slices of `len` elements from the current pool, with unspecified values.
    ///
    /// # Errors
    /// If the size overflows, or the pool's limit or the system leaves no room for it.
    pub fn new(threads: usize, len: usize) -> Result<Self, AllocError> {
        const { assert!(size_of::<T>() > 0 && align_of::<T>() <= ALIGN) };
        let bytes = Block::new(Self::stride(len).saturating_mul(threads))?;
        Ok(Self {
            bytes,
            threads,
            len,
            elements: PhantomData,
        })
    }

    /// The slices. Each starts on its own 64-byte cache line.
    pub fn parts(&mut self) -> impl ExactSizeIterator<Item = &mut [T]> {
        let len = self.len;
        let mut rest = &mut self.bytes[..];
        (0..self.threads).map(move |_| {
            let part;
            (part, rest) = mem::take(&mut rest).split_at_mut(Self::stride(len));
            bytemuck::cast_slice_mut(&mut part[..len * size_of::<T>()])
        })
    }

    fn stride(len: usize) -> usize {
        len.saturating_mul(size_of::<T>())
            .div_ceil(ALIGN)
            .saturating_mul(ALIGN)
    }
}

impl<T> fmt::Debug for Scratch<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scratch")
            .field("threads", &self.threads)
            .field("len", &self.len)
            .finish()
    }
}
