"""The steps in PyTorch's own ops, for whatever the kernels can't do."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ._steps import BATCH_SIZE, Step


def with_mixed_floats(
    op: Callable[..., Tensor], x: Any, weight: Any, bias: Any, *args: Any, **kwargs: Any
) -> Tensor:
    """A linear layer or convolution that takes any mix of float types, as the kernels do."""
    tensors = [x, weight] if bias is None else [x, weight, bias]
    if (
        all(isinstance(t, Tensor) and t.dtype.is_floating_point for t in tensors)
        and any(t.dtype != x.dtype for t in tensors)
        and all(type(t) in (Tensor, torch.nn.Parameter) and t.is_cpu for t in tensors)
        and not torch.is_autocast_enabled("cpu")
    ):
        wide = torch.float64 if x.dtype == torch.float64 else torch.float32
        bias = None if bias is None else bias.to(wide)
        return op(x.to(wide), weight.to(wide), bias, *args, **kwargs).to(x.dtype)
    return op(x, weight, bias, *args, **kwargs)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return with_mixed_floats(F.linear, input, weight, bias)


def conv2d(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, *args: Any, **kwargs: Any
) -> Tensor:
    return with_mixed_floats(F.conv2d, input, weight, bias, *args, **kwargs)


def apply(step: Step, x: Tensor, operands: Iterator[Tensor]) -> Tensor:
    match step:
        case "linear", has_bias:
            return linear(x, next(operands), next(operands) if has_bias else None)
        case "conv2d", has_bias, stride, padding, dilation, groups:
            weight, bias = next(operands), next(operands) if has_bias else None
            return conv2d(x, weight, bias, stride, padding or "same", dilation, groups)
        case (("reflect" | "replicate" | "circular") as mode, widths):
            return F.pad(x, widths, mode)
        case (("relu" | "tanh" | "sigmoid" | "neg" | "flatten") as method, *settings):
            return getattr(x, method)(*settings)
        case ("gelu_tanh",):
            return F.gelu(x, approximate="tanh")
        case "reshape", shape:
            return x.reshape([x.shape[0] if size == BATCH_SIZE else size for size in shape])
        case "cross_entropy", has_weight, ignored, reduction, smoothing:
            target, weights = next(operands), next(operands) if has_weight else None
            return F.cross_entropy(x, target, weights, None, ignored, None, reduction, smoothing)
        case (("index_select" | "gather") as method, dim):
            return getattr(x, method)(dim, next(operands).long())
        case "index_add", dim, is_scaled:
            index, source = next(operands).long(), next(operands)
            return x.index_add(dim, index, source * next(operands) if is_scaled else source)
        case "scatter_add", dim:
            return x.scatter_add(dim, next(operands).long(), next(operands))
    return getattr(F, step[0])(x, *step[1:])


def evaluate(steps: Sequence[Step], tensors: Sequence[Tensor]) -> Tensor:
    operands = iter(tensors)
    x = next(operands)
    for step in steps:
        x = apply(step, x, operands)
    return x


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
