//! Padding that keeps an image's size, which for an even kernel extent has one more row or column at the end.

use std::borrow::Cow;

use tl_kernels::internal::ConvOptions;
use tl_tensor::{Error, ErrorKind, Result, Tensor};

/// The zeros below and to the right of the images that the kernels' symmetric padding leaves out.
#[derive(Clone, Copy)]
pub(super) struct Margin([usize; 2]);

impl Margin {
    /// Turns `options` into symmetric padding for `weight`, and a margin.
    #[inline]
    pub fn split_off(
        op: &str,
        options: ConvOptions,
        weight: &Tensor,
    ) -> Result<(ConvOptions, Self)> {
        let (None, &[_, _, height, width]) = (options.padding, weight.shape()) else {
            return Ok((options, Self([0; 2])));
        };
        check_same(op, &options)?;
        let reach = |size: usize, axis: usize| {
            size.saturating_sub(1)
                .saturating_mul(options.dilation[axis])
        };
        let total = [reach(height, 0), reach(width, 1)];
        Ok((
            ConvOptions {
                padding: Some(total.map(|zeros| zeros / 2)),
                ..options
            },
            Self(total.map(|zeros| zeros % 2)),
        ))
    }

    /// A batch of images with the margin. Any other shape is left for the caller to refuse.
    #[inline]
    pub fn add(self, images: &Tensor) -> Result<Cow<'_, Tensor>> {
        Ok(match self.0 {
            [below, right] if below + right > 0 && images.ndim() == 4 => {
                Cow::Owned(images.pad([0, right, 0, below])?)
            }
            _ => Cow::Borrowed(images),
        })
    }

    pub fn add_to_shape(self, [batch, channels, height, width]: [usize; 4]) -> [usize; 4] {
        [
            batch,
            channels,
            height.saturating_add(self.0[0]),
            width.saturating_add(self.0[1]),
        ]
    }
}

pub(super) fn check_same(op: &str, options: &ConvOptions) -> Result<()> {
    if options.padding.is_none() && options.stride != [1; 2] {
        let message = format_args!(
            "{op}: \"same\" padding needs a stride of 1, got {:?}",
            options.stride
        );
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(())
}
