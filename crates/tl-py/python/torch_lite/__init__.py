"""torch-lite's CPU kernels as drop-in PyTorch modules and functions."""

from . import functional, nn
from ._accelerate import accelerate

__all__ = ["accelerate", "functional", "nn"]
