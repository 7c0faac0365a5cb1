//! A list of bounded length on the stack.

use std::mem::MaybeUninit;

/// Up to `N` values, of which the first `len` are initialised.
pub(crate) struct Stack<T, const N: usize> {
    slots: [MaybeUninit<T>; N],
    len: usize,
}

impl<T, const N: usize> Stack<T, N> {
    pub fn new() -> Self {
        Self {
            slots: [const { MaybeUninit::uninit() }; N],
            len: 0,
        }
    }

    /// Appends as many of `values` as fit, and returns the new length.
    pub fn fill(&mut self, values: impl Iterator<Item = T>) -> usize {
        // The slots come first, so that no value is taken once they run out.
        for (slot, value) in self.slots[self.len..].iter_mut().zip(values) {
            slot.write(value);
            self.len += 1;
        }
        self.len
    }

    /// Empties the list without dropping the values, which stay where they are.
    pub fn forget(&mut self) {
        self.len = 0;
    }

    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.slots.as_mut_ptr().cast()
    }
}

impl<T, const N: usize> Drop for Stack<T, N> {
    fn drop(&mut self) {
        // SAFETY: the first `len` slots are initialised, and nothing uses them after this.
        unsafe { std::ptr::slice_from_raw_parts_mut(self.as_mut_ptr(), self.len).drop_in_place() }
    }
}
