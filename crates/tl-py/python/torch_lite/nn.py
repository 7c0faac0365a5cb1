"""Subclasses of PyTorch's layers that change only who computes them."""

from typing import Any

import torch
from torch import Tensor

from . import _steps, functional
from ._run import run

__all__ = ["Conv2d", "Linear", "MaxPool2d"]


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on the CPU. Float types may be mixed: the result has the input's."""

    def forward(self, input: Tensor) -> Tensor:
        return functional.linear(input, self.weight, self.bias)


class Conv2d(torch.nn.Conv2d):
    """`torch.nn.Conv2d` on the CPU. Float types may be mixed: the result has the input's."""

    def forward(self, input: Tensor) -> Tensor:
        zeros = self.padding_mode == "zeros"
        geometry = self.stride, self.padding if zeros else 0, self.dilation, self.groups
        steps, tensors = _steps.conv2d(input, self.weight, self.bias, *geometry)
        if not zeros:
            steps = ((self.padding_mode, tuple(self._reversed_padding_repeated_twice)), *steps)
        return run(steps, tensors)


class MaxPool2d(torch.nn.MaxPool2d):
    """`torch.nn.MaxPool2d` on the CPU."""

    def forward(self, input: Tensor) -> Any:
        geometry = self.kernel_size, self.stride, self.padding, self.dilation
        return functional.max_pool2d(input, *geometry, self.ceil_mode, self.return_indices)
