//! Single elements, and a user's function of each.

use bytemuck::checked::{cast_slice_mut, from_bytes};

use super::slice::resolve_position;
use crate::autograd::without_derivative;
use crate::dtype::{Element, Stored, Value, with_element};
use crate::error::{Result, bail};
use crate::shape::{Dims, with_dims};
use crate::tensor::{Tensor, make_writable};
use tl_kernels::internal::{GRAIN, for_each_part};

impl Tensor {
    /// The element at `index`, which has a position for each dimension. `T` must be the dtype.
    ///
    /// ```
    /// # use tl_tensor::{DType, Tensor};
    /// let mut x = Tensor::zeros([2, 3], DType::F32)?;
    /// x.set([1, -1], 5.0)?;
    /// assert_eq!(x.get::<f32>([1, 2])?, 5.0);
    /// assert!(x.get::<f32>([2, 0]).is_err());
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn get<T: Element>(&self, index: impl Dims) -> Result<T> {
        self.expect_dtype("get", T::DTYPE)?;
        let at = with_dims("get", index, |index| self.offset_of("get", index))?;
        Ok(*from_bytes(
            &self.bytes()[at * size_of::<T>()..][..size_of::<T>()],
        ))
    }

    /// Sets the element at `index` to `value`, converted to the tensor's dtype.
    ///
    /// Shared storage and gradients are treated as by [`as_mut_slice`](Self::as_mut_slice).
    pub fn set(&mut self, index: impl Dims, value: impl Element) -> Result<()> {
        with_dims("set", index, |index| {
            self.set_value(index, value.into_value())
        })
    }

    /// `f` of each element, in the dtype that `f` returns. `T` must be this tensor's dtype.
    ///
    /// A large tensor is shared between threads. There is no derivative, so a backward pass that
    /// reaches the result is an error: [`detach`](Self::detach) first, or write a
    /// [`CustomOp`](crate::CustomOp).
    ///
    /// ```
    /// # use tl_tensor::Tensor;
    /// let pixels = Tensor::from_slice(&[0u8, 51, 255], [3])?;
    /// assert_eq!(pixels.map(|x: u8| f32::from(x) / 255.0)?.to_vec::<f32>()?, [0.0, 0.2, 1.0]);
    /// # Ok::<(), tl_tensor::Error>(())
    /// ```
    pub fn map<T: Element, U: Element>(&self, f: impl Fn(T) -> U + Sync) -> Result<Tensor> {
        self.expect_dtype("map", T::DTYPE)?;
        let input = self.dense()?;
        let mut output = input.uninit_like(U::DTYPE)?;
        let values: &[T] = bytemuck::checked::cast_slice(input.dense_bytes());
        for_each_part(
            cast_slice_mut(output.dense_bytes_mut()),
            GRAIN,
            4,
            |start, part: &mut [U]| {
                part.iter_mut()
                    .zip(&values[start..])
                    .for_each(|(slot, &x)| *slot = f(x));
            },
        );
        without_derivative("map", self, output)
    }

    fn set_value(&mut self, index: &[i128], value: Value) -> Result<()> {
        self.offset_of("set", index)?;
        value.check_fits("set", self.dtype())?;
        self.records_write("set", None)?;
        self.expect_unrecorded("set")?;
        make_writable(self)?;
        self.link.renew_leaf();
        let at = self.offset_of("set", index)?;
        with_element!(self.dtype(), T => {
            let slot = &mut self.dense_bytes_mut()[at * size_of::<T>()..][..size_of::<T>()];
            slot.copy_from_slice(bytemuck::bytes_of(&T::from_value(value)));
        });
        Ok(())
    }

    fn offset_of(&self, op: &str, index: &[i128]) -> Result<usize> {
        let shape = self.shape();
        if index.len() != shape.len() {
            bail!(
                Shape,
                "{op}: expected a position for each dimension of shape {shape:?}, got {index:?}"
            );
        }
        let step =
            |dim: usize| Ok(resolve_position(op, index[dim], dim, shape)? * self.strides()[dim]);
        (0..shape.len()).map(step).sum()
    }
}
