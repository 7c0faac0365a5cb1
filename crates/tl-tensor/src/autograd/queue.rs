//! The order in which nodes are visited.

use tl_mem::internal::{PoolArc, PoolVec};

use super::graph::Node;
use crate::error::Result;

/// A binary max-heap of nodes by id, which gives each node once however often it was pushed.
pub(super) struct Queue(PoolVec<PoolArc<Node>>);

impl Queue {
    pub fn new() -> Self {
        Self(PoolVec::new())
    }

    pub fn push(&mut self, node: PoolArc<Node>) -> Result<()> {
        let heap = &mut self.0;
        let mut at = heap.len();
        heap.push(node)?;
        while at > 0 && heap[(at - 1) / 2].id < heap[at].id {
            heap.swap(at, (at - 1) / 2);
            at = (at - 1) / 2;
        }
        Ok(())
    }

    pub fn pop(&mut self) -> Option<PoolArc<Node>> {
        let node = self.pop_one()?;
        while self.0.first().is_some_and(|next| next.id == node.id) {
            self.pop_one();
        }
        Some(node)
    }

    fn pop_one(&mut self) -> Option<PoolArc<Node>> {
        let heap = &mut self.0;
        let last = heap.len().checked_sub(1)?;
        heap.swap(0, last);
        let mut at = 0;
        while let Some(child) = (2 * at + 1..last)
            .take(2)
            .max_by_key(|&child| heap[child].id)
            && heap[child].id > heap[at].id
        {
            heap.swap(at, child);
            at = child;
        }
        heap.pop()
    }
}
