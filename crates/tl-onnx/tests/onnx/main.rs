//! The tests of `tl-onnx`, as one binary.

mod cases;
mod cli;
mod export;
mod files;
mod fusion;
mod mutations;
mod refusals;
mod running;
mod support;
mod training;
