//! Fast CPU neural networks: layers, losses and optimizers with PyTorch's numbers.
