"""The steps in PyTorch's own ops, for whatever the kernels can't do."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ._fallback import PLAIN
from ._steps import BATCH_SIZE, Step

# Read now, since a program may later replace PyTorch's functions with ours.
OPS = {**vars(F), "neg": torch.neg, "flatten": torch.flatten}


def with_mixed_floats(
    op: Callable[..., Tensor], x: Any, weight: Any, bias: Any, *args: Any, **kwargs: Any
) -> Tensor:
    """A linear layer or convolution that takes any mix of float types, as the kernels do."""
    other = weight if bias is None else bias
    if (
        type(x) in PLAIN
        and type(weight) in PLAIN
        and type(other) in PLAIN
        and not x.dtype == weight.dtype == other.dtype
        and not torch.is_autocast_enabled("cpu")
        and all(t.is_cpu and t.is_floating_point() for t in (x, weight, other))
    ):
        wide = torch.float64 if x.dtype == torch.float64 else torch.float32
        bias = None if bias is None else bias.to(wide)
        return op(x.to(wide), weight.to(wide), bias, *args, **kwargs).to(x.dtype)
    return op(x, weight, bias, *args, **kwargs)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return with_mixed_floats(torch._C._nn.linear, input, weight, bias)


def conv2d(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, *args: Any, **kwargs: Any
) -> Tensor:
    return with_mixed_floats(torch.conv2d, input, weight, bias, *args, **kwargs)


def apply(step: Step, x: Tensor, operands: Iterator[Tensor]) -> Tensor:
    name, *settings = step
    if name == "linear":
        return linear(x, next(operands), next(operands) if settings[0] else None)
    if name == "conv2d":
        has_bias, stride, padding, dilation, groups = settings
        weight, bias = next(operands), next(operands) if has_bias else None
        return conv2d(x, weight, bias, stride, padding or "same", dilation, groups)
    if name == "cross_entropy":
        has_weight, ignored, reduction, smoothing = settings
        target, weights = next(operands), next(operands) if has_weight else None
        return OPS[name](x, target, weights, None, ignored, None, reduction, smoothing)
    if name in ("index_select", "gather"):
        return getattr(x, name)(settings[0], next(operands).long())
    if name in ("index_add", "scatter_add"):
        index, source = next(operands).long(), next(operands)
        is_scaled = name == "index_add" and settings[1]
        return getattr(x, name)(
            settings[0], index, source * next(operands) if is_scaled else source
        )
    if name in ("reflect", "replicate", "circular"):
        return F.pad(x, settings[0], name)
    if name == "reshape":
        return x.reshape([x.shape[0] if size == BATCH_SIZE else size for size in settings[0]])
    if name == "gelu_tanh":
        return F.gelu(x, approximate="tanh")
    return OPS[name](x, *settings)


def evaluate(steps: Sequence[Step], tensors: Sequence[Tensor]) -> Tensor:
    operands = iter(tensors)
    x = next(operands)
    for step in steps:
        x = apply(step, x, operands)
    return x


@torch._disable_dynamo
def gradients(
    steps: Sequence[Step], tensors: Sequence[Tensor], needed: Sequence[bool], grad: Tensor
) -> list[Tensor | None]:
    """Repeats the forward pass for gradients that PyTorch can watch, batch or differentiate."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # The gradients stop at these views, even if one tensor was computed from another.
        views = [t.view_as(t) if need else t for t, need in zip(tensors, needed, strict=True)]
        output = evaluate(steps, views)
        inputs = [view for view, need in zip(views, needed, strict=True) if need]
        dense = grad if grad.layout is torch.strided else grad.to_dense()
        found = iter(torch.autograd.grad(output, inputs, dense, create_graph=create_graph))
    return [next(found) if need else None for need in needed]
