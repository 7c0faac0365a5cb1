"""The nodes of a traced graph that the kernels can compute.

Each function that returns a `Call` has the signature of PyTorch's, and raises for settings that
are left to PyTorch.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.nn import functional as F

from . import _steps, functional
from ._steps import Call, Size, flag


def check_rank(x: Tensor, ranks: tuple[int, ...]) -> None:
    """Stands in a graph for batch norm's check of its input."""
    if x.dim() not in ranks:
        expected = " or ".join(f"{rank}D" for rank in ranks)
        raise ValueError(f"expected {expected} input (got {x.dim()}D input)")


def require(condition: object) -> None:
    if not condition:
        raise TypeError("there is no kernel for these settings")


def number(value: float) -> float:
    require(isinstance(value, (int, float)))
    return float(value)


def integers(values: Size) -> tuple[int, ...]:
    return tuple(map(operator.index, values if isinstance(values, Sequence) else (values,)))


def spread(args: tuple[Any, ...]) -> Sequence[Any]:
    """The items of a list that may also be given as several arguments."""
    return args[0] if len(args) == 1 and isinstance(args[0], (tuple, list)) else args


def activation(name: str, *settings: float, writes: bool = False) -> Callable[..., Call]:
    return lambda input, inplace=writes: Call(name, (input,), settings, flag("inplace", inplace))


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Call:
    return activation("leaky_relu", number(negative_slope))(input, inplace)


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Call:
    return activation("elu", number(alpha))(input, inplace)


def hardtanh(input: Any, min_val: float = -1, max_val: float = 1, inplace: bool = False) -> Call:
    require(number(min_val) <= number(max_val))
    return activation("hardtanh", number(min_val), number(max_val))(input, inplace)


def gelu(input: Any, approximate: str = "none") -> Call:
    return Call({"none": "gelu", "tanh": "gelu_tanh"}[approximate], (input,))


def along(name: str) -> Callable[..., Call]:
    def call(input: Any, dim: int, _stacklevel: int = 3, dtype: None = None) -> Call:
        require(dtype is None and isinstance(_stacklevel, int))
        return Call(name, (input,), (operator.index(dim),))

    return call


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Call:
    # In training PyTorch draws the mask, so that its seed decides.
    require(training is False and 0 <= number(p) <= 1)
    return Call("identity", (input,))


def pad(input: Any, pad: Any, mode: str = "constant", value: None = None) -> Call:
    require(mode in ("reflect", "replicate", "circular") and len(pad) == 4 and value is None)
    return Call(mode, (input,), (tuple(_steps.natural("pad", width) for width in pad),))


def max_pool2d(*args: Any, **kwargs: Any) -> Call:
    call = _steps.max_pool2d(*args, **kwargs)
    require(call.name == "max_pool2d")
    return call


def adaptive_avg_pool2d(input: Any, output_size: Size) -> Call:
    return Call("adaptive_avg_pool2d", (input,), (_steps.pair("output_size", output_size),))


def mean(input: Any, dim: Size, keepdim: bool = False) -> Call:
    require(integers(dim))
    return Call("mean", (input,), (integers(dim), flag("keepdim", keepdim)))


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Call:
    running, settings = (running_mean, running_var), (number(eps),)
    if not flag("training", training):
        require(None not in running)
        return Call("batch_norm", (input, weight, bias, *running), settings)
    require(eps > 0 and (running == (None, None) or all(x.op == "get_attr" for x in running)))
    updates = tuple((buffer, number(momentum)) for buffer in running)
    return Call("batch_norm", (input, weight, bias, None, None), settings, updates=updates)


def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Call:
    return Call("group_norm", (input, weight, bias), (operator.index(num_groups), number(eps)))


def layer_norm(
    input: Any, normalized_shape: Size, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Call:
    return Call("layer_norm", (input, weight, bias), (integers(normalized_shape), number(eps)))


def rms_norm(input: Any, normalized_shape: Size, weight: Any = None, eps: Any = None) -> Call:
    settings = integers(normalized_shape), None if eps is None else number(eps)
    return Call("rms_norm", (input, weight), settings)


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Call:
    require(number(dropout_p) == 0 and not (flag("is_causal", is_causal) and attn_mask is not None))
    settings = bool(is_causal), scale and number(scale), flag("enable_gqa", enable_gqa)
    return Call("attention", (query, key, value, attn_mask), settings)


def arithmetic(name: str, writes: bool) -> Callable[..., Call]:
    return lambda input, other: Call(name, (input, other), (writes,), writes)


def cat(tensors: Any, dim: int = 0) -> Call:
    require(isinstance(tensors, (tuple, list)) and tensors)
    return Call("cat", tuple(tensors), (operator.index(dim),))


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Call:
    require(end_dim == -1)
    return Call("flatten", (input,), (operator.index(start_dim),))


def size(input: Any, dim: int | None = None) -> Call:
    return Call("size", (input,), (None if dim is None else operator.index(dim),))


def attribute(input: Any, name: str) -> Call:
    require(name == "shape")
    return size(input)


def item(input: Any, index: int) -> Call:
    require(type(index) is int)
    return Call("getitem", (input,), (index,))


def parts(name: str) -> Callable[..., Call]:
    return lambda input, count, dim=0: Call(
        name, (input,), (_steps.natural(name, count), operator.index(dim))
    )


def spellings(name: str) -> list[Any]:
    """A function of `torch`, and the method."""
    return [getattr(torch, name), name]


# By a node's target: a function, or the name of a method.
CALLS: dict[Any, Callable[..., Call]] = {
    **dict.fromkeys([F.linear, functional.linear], _steps.linear),
    **dict.fromkeys([F.conv2d, functional.conv2d], _steps.conv2d),
    **dict.fromkeys([F.max_pool2d, torch.max_pool2d, functional.max_pool2d], max_pool2d),
    **dict.fromkeys([F.avg_pool2d, functional.avg_pool2d], _steps.avg_pool2d),
    F.pad: pad,
    F.adaptive_avg_pool2d: adaptive_avg_pool2d,
    **dict.fromkeys(spellings("mean"), mean),
    **dict.fromkeys([F.relu, *spellings("relu")], activation("relu")),
    **dict.fromkeys(spellings("relu_"), activation("relu", writes=True)),
    **dict.fromkeys(spellings("tanh"), activation("tanh")),
    **dict.fromkeys(spellings("sigmoid"), activation("sigmoid")),
    F.leaky_relu: leaky_relu,
    F.elu: elu,
    F.gelu: gelu,
    F.silu: activation("silu"),
    F.hardtanh: hardtanh,
    F.relu6: activation("hardtanh", 0.0, 6.0),
    F.hardsigmoid: activation("hardsigmoid"),
    F.hardswish: activation("hardswish"),
    **dict.fromkeys([F.softmax, *spellings("softmax")], along("softmax")),
    **dict.fromkeys([F.log_softmax, *spellings("log_softmax")], along("log_softmax")),
    F.dropout: dropout,
    check_rank: lambda x, ranks: Call("check_rank", (x,), (ranks,)),
    F.batch_norm: batch_norm,
    F.group_norm: group_norm,
    F.layer_norm: layer_norm,
    F.rms_norm: rms_norm,
    F.scaled_dot_product_attention: attention,
    **dict.fromkeys([operator.matmul, *spellings("matmul")], lambda a, b: Call("matmul", (a, b))),
    **dict.fromkeys([torch.cat, torch.concat], cat),
    **dict.fromkeys(spellings("flatten"), flatten),
    **dict.fromkeys(
        ["view", *spellings("reshape")], lambda x, *shape: Call("reshape", (x, *spread(shape)))
    ),
    **dict.fromkeys(
        spellings("permute"), lambda x, *dims: Call("permute", (x,), (integers(spread(dims)),))
    ),
    **dict.fromkeys(
        spellings("transpose"), lambda x, a, b: Call("transpose", (x,), integers((a, b)))
    ),
    "contiguous": lambda x: Call("contiguous", (x,)),
    **dict.fromkeys(spellings("split"), parts("split")),
    **dict.fromkeys(spellings("chunk"), parts("chunk")),
    operator.getitem: item,
    "size": size,
    getattr: attribute,
    operator.floordiv: lambda a, b: Call("floordiv", (a, b)),
}
for step, symbol in {"add": "add", "sub": "sub", "mul": "mul", "div": "truediv"}.items():
    CALLS |= dict.fromkeys([getattr(operator, symbol), *spellings(step)], arithmetic(step, False))
    CALLS |= dict.fromkeys([getattr(operator, f"i{symbol}"), f"{step}_"], arithmetic(step, True))


def is_count(node: fx.Node) -> bool:
    """Whether it is batch norm's `num_batches_tracked.add_(1)`."""
    if node.target != "add_" or node.args[1:] != (1,) or node.kwargs or node.users:
        return False
    counter: Any = node.args[0]
    return counter.meta.get("name") == "num_batches_tracked"


def as_call(node: fx.Node) -> Call | None:
    """A call whose operands are nodes and constants."""
    if node.op not in ("call_function", "call_method") or node.target not in CALLS:
        return None
    if is_count(node):
        return Call("count", (), updates=((node.args[0], None),))
    try:
        call = CALLS[node.target](*node.args, **node.kwargs)
    except (TypeError, LookupError, RuntimeError, AttributeError):
        # Settings that are computed, unsupported or wrong are PyTorch's to deal with.
        return None
    plain = fx.Node, int, float, type(None)
    return call if all(type(operand) in plain for operand in call.operands) else None
