//! A hash table from ids to gradients, in pool memory, which the standard one can't use.

use tl_mem::internal::PoolVec;

use crate::error::Result;
use crate::tensor::Tensor;

/// Holds the gradients of a net of five layers without growing.
const MIN_SLOTS: usize = 16;

/// Open addressing with linear probing. The number of slots is zero or a power of two.
pub(super) struct Table {
    slots: PoolVec<Option<(u64, Tensor)>>,
    len: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self {
            slots: PoolVec::new(),
            len: 0,
        }
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn get(&self, id: u64) -> Option<&Tensor> {
        self.slots[self.position(id)?]
            .as_ref()
            .map(|(_, grad)| grad)
    }

    /// Adds or replaces. Can't fail within the room that [`reserve`](Self::reserve) made.
    pub fn insert(&mut self, id: u64, grad: Tensor) -> Result<()> {
        self.reserve(1)?;
        self.place(id, grad);
        Ok(())
    }

    pub fn remove(&mut self, id: u64) -> Option<Tensor> {
        let mut gap = self.position(id)?;
        let (_, grad) = self.slots[gap].take()?;
        self.len -= 1;
        // Entries that probed past the gap move back into it.
        let mask = self.slots.len() - 1;
        let mut at = (gap + 1) & mask;
        while let Some((other, _)) = &self.slots[at] {
            if at.wrapping_sub(self.home(*other)) & mask >= at.wrapping_sub(gap) & mask {
                self.slots.swap(gap, at);
                gap = at;
            }
            at = (at + 1) & mask;
        }
        Some(grad)
    }

    pub fn reserve(&mut self, additional: usize) -> Result<()> {
        // A quarter stays free, which keeps probes short and makes every one end.
        let needed = (self.len + additional) * 4;
        if needed <= self.slots.len() * 3 {
            return Ok(());
        }
        let count = needed.div_ceil(3).next_power_of_two().max(MIN_SLOTS);
        let mut slots = PoolVec::with_capacity(count)?;
        (0..count).try_for_each(|_| slots.push(None))?;
        let mut old = std::mem::replace(self, Self { slots, len: 0 });
        old.drain().for_each(|(id, grad)| self.place(id, grad));
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &(u64, Tensor)> {
        self.slots.iter().flatten()
    }

    /// Takes out every entry, in no particular order. Must be run to its end.
    pub fn drain(&mut self) -> impl Iterator<Item = (u64, Tensor)> {
        self.len = 0;
        self.slots.iter_mut().filter_map(Option::take)
    }

    fn place(&mut self, id: u64, grad: Tensor) {
        let at = self.probe(id);
        self.len += usize::from(self.slots[at].is_none());
        self.slots[at] = Some((id, grad));
    }

    /// Fibonacci hashing, which spreads evenly spaced ids.
    fn home(&self, id: u64) -> usize {
        (id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - self.slots.len().trailing_zeros()))
            as usize
    }

    fn position(&self, id: u64) -> Option<usize> {
        (self.len > 0).then(|| self.probe(id))
    }

    /// The slot that holds `id`, or else the free one where it belongs.
    fn probe(&self, id: u64) -> usize {
        let mut at = self.home(id);
        while self.slots[at]
            .as_ref()
            .is_some_and(|(other, _)| *other != id)
        {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }
}
