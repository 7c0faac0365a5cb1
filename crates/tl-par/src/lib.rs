//! Low-latency parallel loops whose results don't depend on the thread count.
