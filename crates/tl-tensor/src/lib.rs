//! Strided CPU tensors with autograd and PyTorch's numbers.
