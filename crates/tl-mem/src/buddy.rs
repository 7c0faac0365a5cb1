//! Which parts of one chunk are free. A block of order `k` is `2^k` units long, and aligned to that.

/// A binary tree over the chunk, in heap order from index 1.
///
/// Each node holds by how many orders its largest free block falls short of the whole node. So a free
/// chunk's tree is all zeros, and the deep levels aren't touched unless small blocks are split off.
pub(crate) struct Buddies<'a>(pub &'a mut [u8]);

impl Buddies<'_> {
    /// The length of the tree for a chunk of the given order.
    pub fn tree_len(order: u8) -> usize {
        2 << order
    }

    pub fn is_unused(&self) -> bool {
        self.0[1] == 0
    }

    /// Splits off the first free block of `order`, and gives its offset in units.
    pub fn take(&mut self, order: u8) -> Option<usize> {
        let root = self.root_order();
        if self.room(1, root) <= order {
            return None;
        }
        let mut node = 1;
        for level in (order..root).rev() {
            node *= 2;
            node += usize::from(self.room(node, level) <= order);
        }
        self.set_room(node, order, 0);
        Some((node << order) - (1 << root))
    }

    /// Frees a block, merging it with its buddy for as long as that is free too.
    pub fn give_back(&mut self, offset: usize, order: u8) {
        let node = (offset + (1 << self.root_order())) >> order;
        self.set_room(node, order, order + 1);
    }

    fn root_order(&self) -> u8 {
        self.0.len().ilog2() as u8 - 1
    }

    /// One more than the order of the largest free block in a node of `order`, or 0 if it has none.
    fn room(&self, node: usize, order: u8) -> u8 {
        order + 1 - self.0[node]
    }

    fn set_room(&mut self, mut node: usize, order: u8, room: u8) {
        self.0[node] = order + 1 - room;
        for _ in order..self.root_order() {
            let (this, buddy) = (self.0[node], self.0[node ^ 1]);
            node /= 2;
            self.0[node] = match (this, buddy) {
                (0, 0) => 0,
                _ => this.min(buddy) + 1,
            };
        }
    }
}
