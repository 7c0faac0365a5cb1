"""The steps in PyTorch's own ops, for whatever the kernels can't do."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from ._fallback import PLAIN
from ._steps import RECURRENT, Step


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


def batch_norm(x: Tensor, weight: Any, bias: Any, mean: Any, variance: Any, eps: float) -> Tensor:
    return torch.batch_norm(x, weight, bias, mean, variance, mean is None, 0.0, eps, False)


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Any, *settings: Any) -> Tensor:
    """Spelled out, since PyTorch's fused kernel has no second derivative."""
    is_causal, scale, is_grouped = settings
    if mask is not None and mask.dtype is torch.bool:
        mask = q.new_zeros(mask.shape).masked_fill(~mask, -torch.inf)
    options = {"is_causal": is_causal, "scale": scale, "enable_gqa": is_grouped}
    return torch._scaled_dot_product_attention_math(q, k, v, mask, **options)[0]


def recurrent(name: str, x: Tensor, hidden: Any, cell: Any, *rest: Any) -> Any:
    *parameters, bidirectional = rest
    units = len(parameters) // 4
    if hidden is None:
        hidden = cell = x.new_zeros(units, x.shape[1], parameters[1].shape[1])
    state, given = (hidden, cell) if name == "lstm" else hidden, [*filter(torch.is_tensor, rest)]
    has_biases, layers = parameters[2] is not None, units // (1 + bidirectional)
    return getattr(torch, name)(
        x, state, given, has_biases, layers, 0.0, True, bidirectional, False
    )


def index_add(x: Tensor, index: Tensor, source: Tensor, factor: Any, dim: int) -> Tensor:
    return x.index_add(dim, index.long(), source if factor is None else source * factor)


def reshape(x: Tensor, *sizes: Any) -> Tensor:
    return x.reshape(*sizes or [()])


def padding(mode: str) -> Callable[..., Tensor]:
    return lambda x, widths: FUNCTIONS["pad"](x, widths, mode)


def arithmetic(op: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda a, b, _writes: op(a, b)


# Read now, since a program may later replace PyTorch's functions with ours.
FUNCTIONS = dict(vars(F))

# Each takes a step's operands, and then its settings.
OPS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    "linear": linear,
    "conv2d": lambda x, w, b, stride, zeros, *rest: conv2d(x, w, b, stride, zeros or "same", *rest),
    **{mode: padding(mode) for mode in ("reflect", "replicate", "circular")},
    "gelu_tanh": functools.partial(F.gelu, approximate="tanh"),
    "batch_norm": batch_norm,
    "group_norm": lambda x, w, b, groups, eps: torch.group_norm(x, groups, w, b, eps),
    "layer_norm": lambda x, w, b, shape, eps: torch.layer_norm(x, shape, w, b, eps),
    "rms_norm": lambda x, w, shape, eps: torch.rms_norm(x, shape, w, eps),
    **{name: arithmetic(getattr(operator, name)) for name in ("add", "sub", "mul")},
    "div": arithmetic(operator.truediv),
    "cat": lambda *args: torch.cat(args[:-1], args[-1]),
    "attention": attention,
    **{name: functools.partial(recurrent, name) for name in RECURRENT},
    "cross_entropy": lambda x, target, w, ignored, *rest: FUNCTIONS["cross_entropy"](
        x, target, w, None, ignored, None, *rest
    ),
    "index_select": lambda x, index, dim: x.index_select(dim, index.long()),
    "gather": lambda x, index, dim: x.gather(dim, index.long()),
    "index_add": index_add,
    "scatter_add": lambda x, index, source, dim: x.scatter_add(dim, index.long(), source),
    **{name: getattr(Tensor, name) for name in ("mean", "matmul", "split", "chunk")},
    **{name: getattr(Tensor, name) for name in ("flatten", "permute", "transpose", "contiguous")},
    "reshape": reshape,
    "getitem": operator.getitem,
    "size": lambda x, dim: x.shape if dim is None else x.shape[dim],
    "floordiv": operator.floordiv,
    "check_rank": lambda x, ranks: None,
}


def evaluate(steps: Sequence[Step], inputs: Sequence[Any]) -> Any:
    values = list(inputs)
    for name, operands, *settings in steps:
        values.append(OPS[name](*(values[number] for number in operands), *settings))
    return values[-1]


@torch._disable_dynamo
def gradients(
    steps: Sequence[Step], inputs: Sequence[Any], needed: Sequence[bool], grads: Sequence[Any]
) -> list[Tensor | None]:
    """Repeats the forward pass for gradients that PyTorch can watch, batch or differentiate."""
    create_graph = torch.is_grad_enabled()
    with torch.enable_grad(), torch.autocast("cpu", enabled=False):
        # The gradients stop at these views, even if one tensor was computed from another.
        views = [x.view_as(x) if need else x for x, need in zip(inputs, needed, strict=True)]
        result = evaluate(steps, views)
        outputs = result if isinstance(result, tuple) else (result,)
        used = [y for y, grad in zip(outputs, grads, strict=True) if grad is not None]
        seeds = [g if g.layout is torch.strided else g.to_dense() for g in grads if g is not None]
        leaves = [view for view, need in zip(views, needed, strict=True) if need]
        found = iter(
            torch.autograd.grad(used, leaves, seeds, create_graph=create_graph, allow_unused=True)
        )
    return [next(found) if need else None for need in needed]
