//! One sort for all types. The standard ones are compiled again for each use, which is slow.

use std::cmp::Ordering;

/// Stable, like `slice::sort_by`.
pub(crate) fn sort_by<T>(items: &mut [T], compare: impl Fn(&T, &T) -> Ordering) {
    let swaps = swaps(items.len(), &|a, b| compare(&items[a], &items[b]));
    for (at, other) in swaps.into_iter().enumerate() {
        items.swap(at, other);
    }
}

/// Stable, and computes each key once.
pub(crate) fn sort_by_key<T, K: Ord>(items: &mut [T], key: impl Fn(&T) -> K) {
    let keys = Vec::from_iter(items.iter().map(key));
    let swaps = swaps(items.len(), &|a, b| keys[a].cmp(&keys[b]));
    for (at, other) in swaps.into_iter().enumerate() {
        items.swap(at, other);
    }
}

/// For each place in turn, the one to swap it with.
fn swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut places = Vec::from_iter(0..len);
    places.sort_unstable_by(|&a, &b| compare(a, b).then(a.cmp(&b)));
    for at in 0..len {
        // An item from an earlier place has been swapped away.
        while places[at] < at {
            places[at] = places[places[at]];
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn it_orders_as_the_standard_stable_sort_does(items: Vec<u8>) {
            let [mut expected, mut compared, mut keyed] = [(); 3].map(|()| items.clone());
            expected.sort_by_key(|item| item % 7);
            sort_by(&mut compared, |a, b| (a % 7).cmp(&(b % 7)));
            sort_by_key(&mut keyed, |item| item % 7);
            assert_eq!([&compared, &keyed], [&expected; 2]);
        }
    }
}
