//! Moving weights towards others.

use super::{flush, negligible, update};
use crate::Float;
use crate::vectors::Vectors;

dispatch! {
    /// `target = (1 - share) * target + share * source`. Panics if the lengths differ.
    pub fn blend(target: &mut [T], source: &[T], share: f64) = blend_on;
}

#[inline(always)]
fn blend_on<T: Float, V: Vectors<T>>(v: V, target: &mut [T], source: &[T], share: f64) {
    let (kept, share) = (v.constant(1.0 - share), v.constant(share));
    let tiny = v.constant(negligible::<T>());
    update(
        v,
        source,
        [target],
        #[inline(always)]
        |source, [target]| {
            let mixed = flush(v, v.mul_add(source, share, v.mul(target, kept)), tiny);
            // The rounded shares needn't add up to 1, which would make equal weights drift apart.
            [v.select(v.equal(source, target), target, mixed)]
        },
    );
}
