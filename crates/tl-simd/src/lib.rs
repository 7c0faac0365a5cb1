//! Vector arithmetic on slices, dispatched at run time to this CPU.
