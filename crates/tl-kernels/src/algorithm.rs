//! The ways to compute an op, among which a planner chooses.

/// A named way to compute a matrix product or one pass of a convolution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Algorithm {
    /// The register-tiled micro-kernel, on cache blocks. A convolution reads its patches in place.
    Tiles,
    /// `Tiles` on `rhsᵀ × lhsᵀ`, which puts the rows in the lanes, and gives the same bits.
    TransposedTiles,
    /// Dot products of rows, for outputs too thin to repay packing.
    Dots,
    /// Parts of a long depth in parallel, for outputs too small to divide.
    SplitDepth,
    /// The two halves of a very long depth in turn, which keeps the rounding error small.
    HalveDepth,
    /// Visits only the nonzeros of the lhs. Chosen by the data.
    SkipZeros,
    /// `Tiles`, but rows of the lhs that are nearly all zeros are summed apart. Chosen by the data.
    SkipIdleRows,
    /// A channel in each lane, for depthwise convolutions.
    Depthwise,
    /// `Tiles` with several output pixels in a vector, for a convolution with few output channels.
    MergedPixels,
    /// Pixels in the lanes, for a convolution with few output channels in each group.
    Planes,
    /// `Tiles` on only those taps that fall inside the image, for a convolution whose patches are much padding.
    SkipPadding,
    /// A convolution's gradients as products with written-out patches, where those are smaller than the weights.
    Im2col,
    /// Winograd's F(4×4, 3×3): a quarter of the multiplications, and four times the weights.
    Winograd4,
    /// Winograd's F(2×2, 3×3), for small images, where reading those weights would take longer.
    Winograd2,
    /// An input's gradient as a convolution of the output's with the flipped kernel. For stride 1.
    FlippedKernel,
    /// An input's gradient as one such convolution for each phase of the stride.
    Polyphase,
    /// An input's gradient by adding each output pixel's share to its patch: col2im, without the columns.
    Scatter,
    /// A convolution's gradients from the pixels that max pooling chose, and no others.
    ArgmaxOnly,
}
