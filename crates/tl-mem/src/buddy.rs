//! Which parts of one chunk are free. A block of order `k` is `2^k` units long, and aligned to that.

use crate::error::Cause;

/// A binary tree over the chunk, in heap order from index 1. Each node holds one more than the order
/// of the largest free block below it, or 0 if there is none.
pub(crate) struct Buddies {
    tree: Vec<u8>,
    order: u8,
}

impl Buddies {
    /// One free block of the given order.
    pub fn new(order: u8) -> Result<Self, Cause> {
        let mut tree = Vec::new();
        tree.try_reserve_exact(2 << order)?;
        for depth in 0..=order {
            tree.resize(2 << depth, order - depth + 1);
        }
        Ok(Self { tree, order })
    }

    pub fn is_unused(&self) -> bool {
        self.tree[1] > self.order
    }

    /// Splits off the first free block of `order`, and gives its offset in units.
    pub fn take(&mut self, order: u8) -> Option<usize> {
        if self.tree[1] <= order {
            return None;
        }
        let mut node = 1;
        for _ in order..self.order {
            node *= 2;
            node += usize::from(self.tree[node] <= order);
        }
        self.set(node, order, 0);
        Some((node << order) - (1 << self.order))
    }

    /// Frees a block, merging it with its buddy for as long as that is free too.
    pub fn give_back(&mut self, offset: usize, order: u8) {
        self.set((offset + (1 << self.order)) >> order, order, order + 1);
    }

    fn set(&mut self, mut node: usize, order: u8, value: u8) {
        self.tree[node] = value;
        for whole in order + 1..=self.order {
            let (this, buddy) = (self.tree[node], self.tree[node ^ 1]);
            node /= 2;
            let both_free = this == whole && buddy == whole;
            self.tree[node] = if both_free {
                whole + 1
            } else {
                this.max(buddy)
            };
        }
    }
}
