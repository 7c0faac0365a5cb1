//! Image data sets for torch-lite: reading, batching and downloading.
