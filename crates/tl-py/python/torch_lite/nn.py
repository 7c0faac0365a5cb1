"""Subclasses of PyTorch's layers that change only who computes them."""

from typing import Any

import torch
from torch import Tensor, fx

from . import _steps, functional
from ._run import is_ordinary, run

__all__ = ["Conv2d", "Linear", "MaxPool2d"]


def _is_for_pytorch(layer: torch.nn.Module, input: Tensor) -> bool:
    """A layer that `accelerate` swapped in leaves to PyTorch what it would otherwise refuse."""
    return "_falls_back" in vars(layer) and not (is_ordinary(input) or isinstance(input, fx.Proxy))


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on the CPU. Float types may be mixed: the result has the input's."""

    def forward(self, input: Tensor) -> Tensor:
        if _is_for_pytorch(self, input):
            return super().forward(input)
        return functional.linear(input, self.weight, self.bias)


class Conv2d(torch.nn.Conv2d):
    """`torch.nn.Conv2d` on the CPU. Float types may be mixed: the result has the input's."""

    def forward(self, input: Tensor) -> Tensor:
        if _is_for_pytorch(self, input):
            return super().forward(input)
        zeros = self.padding_mode == "zeros"
        geometry = self.stride, self.padding if zeros else 0, self.dilation, self.groups
        steps, tensors = _steps.conv2d(input, self.weight, self.bias, *geometry)
        if not zeros:
            steps = ((self.padding_mode, tuple(self._reversed_padding_repeated_twice)), *steps)
        return run(steps, tensors)


class MaxPool2d(torch.nn.MaxPool2d):
    """`torch.nn.MaxPool2d` on the CPU."""

    def forward(self, input: Tensor) -> Any:
        if _is_for_pytorch(self, input):
            return super().forward(input)
        geometry = self.kernel_size, self.stride, self.padding, self.dilation
        return functional.max_pool2d(input, *geometry, self.ceil_mode, self.return_indices)
