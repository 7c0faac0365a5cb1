"""torch-lite's CPU kernels as drop-in PyTorch modules and functions."""

from . import functional, nn
from ._accelerate import accelerate
from ._explain import explain

__all__ = ["accelerate", "explain", "functional", "nn"]
