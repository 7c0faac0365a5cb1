//! Memory for a computation that allocates the same blocks each time it runs.
//!
//! A rehearsal records the order in which blocks are taken and given back, and each then gets a fixed
//! offset. Later runs only step along that record, with no lock. A run that departs from it gets the
//! rest of its blocks from the current pool, so two live blocks never overlap.

use std::cell::{Cell, RefCell};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::allocation::Allocation;
use crate::shared::Kind;
use crate::{ALIGN, AllocError};

thread_local! {
    /// The arena of the innermost scope, which borrows it exclusively.
    static ACTIVE: Cell<Option<NonNull<Inner>>> = const { Cell::new(None) };
}

/// Fixed places for the blocks of one computation.
pub struct Arena(NonNull<Inner>);

// SAFETY: other threads touch only `strays`. The rest is reached through `&mut Arena`.
unsafe impl Send for Arena {}
// SAFETY: a shared reference gives access to nothing.
unsafe impl Sync for Arena {}

struct Inner {
    record: RefCell<Record>,
    /// The blocks that were given back outside a scope.
    strays: AtomicUsize,
}

#[derive(Default)]
struct Record {
    events: Vec<Event>,
    places: Vec<Place>,
    /// The event that should come next. Past the end once a run has departed from the record.
    next: usize,
    /// The blocks that were handed out, less those given back inside a scope.
    lent: usize,
    is_rehearsing: bool,
    /// What stands behind each block of the rehearsal, until that is given back.
    borrowed: Vec<Option<Allocation>>,
    /// Indexed by `Kind`.
    memory: Vec<Allocation>,
}

/// Each holds an index into the places.
#[derive(Clone, Copy, PartialEq)]
enum Event {
    Take(usize),
    GiveBack(usize),
}

struct Place {
    bytes: usize,
    kind: Kind,
    offset: usize,
}

/// A block's way back to its arena.
#[derive(Clone, Copy)]
pub(crate) struct Loan {
    arena: NonNull<Inner>,
    place: usize,
}

impl Arena {
    /// Runs `computation` once, and reserves from the current pool what it needs to run again.
    ///
    /// It should drop all that it allocates: while a block is kept, the arena is out of use.
    pub fn rehearse<E: From<AllocError>>(
        computation: impl FnOnce() -> Result<(), E>,
    ) -> Result<Self, E> {
        let record = Record {
            is_rehearsing: true,
            ..Record::default()
        };
        let inner = Box::new(Inner {
            record: RefCell::new(record),
            strays: AtomicUsize::new(0),
        });
        let mut arena = Self(NonNull::from(Box::leak(inner)));
        arena.scope(computation)?;
        let _outside = Scope::enter(None);
        let mut record = arena.inner().record.borrow_mut();
        record.is_rehearsing = false;
        for kind in [Kind::Data, Kind::Objects] {
            let bytes = record.assign_offsets(kind);
            record.memory.push(Allocation::array::<u8>(bytes, kind)?);
        }
        drop(record);
        Ok(arena)
    }

    /// Runs `computation` with this thread's blocks taken from the arena.
    #[inline]
    pub fn scope<R>(&mut self, computation: impl FnOnce() -> R) -> R {
        let next = if self.is_idle() { 0 } else { usize::MAX };
        self.inner().record.borrow_mut().next = next;
        let _scope = Scope::enter(Some(self.0));
        computation()
    }

    /// The memory that it holds.
    pub fn bytes(&mut self) -> usize {
        self.inner()
            .record
            .borrow()
            .memory
            .iter()
            .map(Allocation::bytes)
            .sum()
    }

    #[inline]
    fn is_idle(&mut self) -> bool {
        let inner = self.inner();
        inner.record.borrow().lent == inner.strays.load(Ordering::Acquire)
    }

    #[inline]
    fn inner(&mut self) -> &Inner {
        // SAFETY: it is freed only when this handle is dropped.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        // A block that is still out needs the memory, which is then leaked.
        if self.is_idle() {
            // SAFETY: it came from a `Box`, and no block refers to it any more.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

/// Restores the outer scope's arena when it is dropped.
struct Scope(Option<NonNull<Inner>>);

impl Scope {
    #[inline]
    fn enter(arena: Option<NonNull<Inner>>) -> Self {
        Self(ACTIVE.replace(arena))
    }
}

impl Drop for Scope {
    #[inline]
    fn drop(&mut self) {
        ACTIVE.set(self.0);
    }
}

/// A block from the active arena, if there is one and it has a place for this request.
#[inline]
pub(crate) fn take(bytes: usize, kind: Kind) -> Result<Option<(NonNull<u8>, Loan)>, AllocError> {
    let Some(arena) = ACTIVE.get() else {
        return Ok(None);
    };
    // SAFETY: the scope keeps the arena alive, and to this thread.
    let mut record = unsafe { arena.as_ref() }.record.borrow_mut();
    let block = match record.is_rehearsing {
        true => Some(record.note_block(bytes, kind)?),
        false => record.next_block(bytes, kind),
    };
    record.lent += usize::from(block.is_some());
    Ok(block.map(|(start, place)| (start, Loan { arena, place })))
}

impl Loan {
    /// # Safety
    /// It is given back once, and its block is not used again.
    #[inline]
    pub unsafe fn give_back(self) {
        if ACTIVE.get() != Some(self.arena) {
            // SAFETY: an arena isn't freed until this count shows that all its blocks are back.
            unsafe { &(*self.arena.as_ptr()).strays }.fetch_add(1, Ordering::Release);
            return;
        }
        // SAFETY: the scope keeps the arena alive, and to this thread.
        let mut record = unsafe { self.arena.as_ref() }.record.borrow_mut();
        record.lent -= 1;
        let event = Event::GiveBack(self.place);
        if record.is_rehearsing {
            record.events.push(event);
            record.borrowed[self.place] = None;
        } else if record.events.get(record.next) == Some(&event) {
            record.next += 1;
        } else {
            record.next = usize::MAX;
        }
    }
}

impl Record {
    #[cold]
    fn note_block(&mut self, bytes: usize, kind: Kind) -> Result<(NonNull<u8>, usize), AllocError> {
        let block = Allocation::from_pool(bytes, kind)?;
        let (start, place) = (block.start(), self.places.len());
        self.borrowed.push(Some(block));
        self.places.push(Place {
            bytes,
            kind,
            offset: 0,
        });
        self.events.push(Event::Take(place));
        Ok((start, place))
    }

    #[inline]
    fn next_block(&mut self, bytes: usize, kind: Kind) -> Option<(NonNull<u8>, usize)> {
        if let Some(&Event::Take(index)) = self.events.get(self.next)
            && let place = &self.places[index]
            && (place.bytes, place.kind) == (bytes, kind)
        {
            self.next += 1;
            // SAFETY: the memory of this kind was sized to hold every place.
            return Some((
                unsafe { self.memory[kind as usize].start::<u8>().add(place.offset) },
                index,
            ));
        }
        self.next = usize::MAX;
        None
    }

    /// Puts each block of `kind` in the lowest gap among those that are live with it, which is the
    /// likeliest to be in cache. Returns the bytes that they span.
    fn assign_offsets(&mut self, kind: Kind) -> usize {
        let (mut live, mut span) = (Vec::<(usize, usize)>::new(), 0);
        for &event in &self.events {
            let (Event::Take(index) | Event::GiveBack(index)) = event;
            let place = &mut self.places[index];
            if place.kind != kind {
                continue;
            }
            if event == Event::GiveBack(index) {
                live.remove(live.partition_point(|&(start, _)| start < place.offset));
                continue;
            }
            let (bytes, mut position) = (place.bytes.next_multiple_of(ALIGN), 0);
            while let Some(&(start, end)) = live.get(position)
                && start - place.offset < bytes
            {
                (place.offset, position) = (end, position + 1);
            }
            live.insert(position, (place.offset, place.offset + bytes));
            span = span.max(place.offset + bytes);
        }
        span
    }
}
