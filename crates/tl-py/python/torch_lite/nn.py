"""Subclasses of PyTorch's layers that change only who computes them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from . import functional
from ._fallback import has_node_hooks

__all__ = ["Conv2d", "Linear", "MaxPool2d"]

# `accelerate` calls these methods on PyTorch's own layers too, so they can't use `super`.
# TorchScript skips a branch only if `is_scripting` is its whole condition.
# ruff: noqa: SIM102


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on the CPU. Float types may be mixed: the result has the input's."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if has_node_hooks(self):
                return torch.nn.Linear.forward(self, input)
        return functional.linear(input, self.weight, self.bias)


class Conv2d(torch.nn.Conv2d):
    """`torch.nn.Conv2d` on the CPU. Float types may be mixed: the result has the input's."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            if has_node_hooks(self) or type(self)._conv_forward is not _PYTORCHS_CONVOLUTION:
                return self._conv_forward(input, self.weight, self.bias)
        weight, bias, stride, dilation = self.weight, self.bias, self.stride, self.dilation
        if self.padding_mode != "zeros":
            input = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode)
            return functional.conv2d(input, weight, bias, stride, (0, 0), dilation, self.groups)
        return functional.conv2d(input, weight, bias, stride, self.padding, dilation, self.groups)


_PYTORCHS_CONVOLUTION = torch.nn.Conv2d._conv_forward


class MaxPool2d(torch.nn.MaxPool2d):
    """`torch.nn.MaxPool2d` on the CPU."""

    # TorchScript infers the result's type from `return_indices`.
    def forward(self, input: Tensor):  # type: ignore[no-untyped-def]
        if not torch.jit.is_scripting():
            if has_node_hooks(self):
                return torch.nn.MaxPool2d.forward(self, input)
        return functional.max_pool2d(
            input,
            self.kernel_size,
            self.stride,
            self.padding,
            self.dilation,
            ceil_mode=self.ceil_mode,
            return_indices=self.return_indices,
        )
