//! The argument types of [`Tensor::slice`](crate::Tensor::slice).

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::shape::Dim;

/// What to take of one dimension: a position, which drops the dimension, a range or a [`Step`].
///
/// As in Python, a negative position or bound counts from the end, and a range is cut to fit.
/// This trait is sealed.
pub trait Selector: sealed::Selector {}

/// A [`Selector`] for the first dimension, or a tuple of them for the first few. This trait is sealed.
pub trait Selectors: sealed::Selectors {}

/// Every so many positions of a range: `Step(1.., 2)` is Python's `1::2`.
#[derive(Clone, Copy, Debug)]
pub struct Step<R>(pub R, pub usize);

/// Any [`Selector`].
#[derive(Clone, Copy)]
pub enum Selection {
    Position(i128),
    Range { start: i128, end: i128, step: usize },
}

pub(crate) mod sealed {
    use super::Selection;

    pub trait Bounds {
        fn start_and_end(&self) -> (i128, i128);
    }

    pub trait Selector {
        fn to_selection(&self) -> Selection;
    }

    pub trait Selectors {
        fn to_selections(&self) -> impl AsRef<[Selection]>;
    }
}

impl<D: Dim> Selector for D {}

impl<D: Dim> sealed::Selector for D {
    fn to_selection(&self) -> Selection {
        Selection::Position(self.signed())
    }
}

impl<R: sealed::Bounds> Selector for Step<R> {}

impl<R: sealed::Bounds> sealed::Selector for Step<R> {
    fn to_selection(&self) -> Selection {
        let (start, end) = self.0.start_and_end();
        Selection::Range {
            start,
            end,
            step: self.1,
        }
    }
}

/// The end of a range that includes `last`.
fn after(last: impl Dim) -> i128 {
    match last.signed() {
        -1 => i128::MAX,
        last => last + 1,
    }
}

macro_rules! ranges {
    ($([$($parameter:ident)?] $type:ty, |$range:ident| $bounds:expr;)+) => {$(
        impl$(<$parameter: Dim>)? sealed::Bounds for $type {
            fn start_and_end(&self) -> (i128, i128) {
                let $range = self;
                $bounds
            }
        }

        impl$(<$parameter: Dim>)? Selector for $type {}

        impl$(<$parameter: Dim>)? sealed::Selector for $type {
            fn to_selection(&self) -> Selection {
                Step(self.clone(), 1).to_selection()
            }
        }
    )+};
}

ranges! {
    [] RangeFull, |_all| (0, i128::MAX);
    [D] Range<D>, |range| (range.start.signed(), range.end.signed());
    [D] RangeFrom<D>, |range| (range.start.signed(), i128::MAX);
    [D] RangeTo<D>, |range| (0, range.end.signed());
    [D] RangeInclusive<D>, |range| (range.start().signed(), after(*range.end()));
    [D] RangeToInclusive<D>, |range| (0, after(range.end));
}

impl<S: Selector> Selectors for S {}

impl<S: Selector> sealed::Selectors for S {
    fn to_selections(&self) -> impl AsRef<[Selection]> {
        [self.to_selection()]
    }
}

macro_rules! tuples {
    ($(($($position:tt $type:ident),+))+) => {$(
        impl<$($type: Selector),+> Selectors for ($($type,)+) {}

        impl<$($type: Selector),+> sealed::Selectors for ($($type,)+) {
            fn to_selections(&self) -> impl AsRef<[Selection]> {
                [$(self.$position.to_selection()),+]
            }
        }
    )+};
}

tuples! {
    (0 A, 1 B)
    (0 A, 1 B, 2 C)
    (0 A, 1 B, 2 C, 3 D)
    (0 A, 1 B, 2 C, 3 D, 4 E)
    (0 A, 1 B, 2 C, 3 D, 4 E, 5 F)
}
