"""PyTorch's arguments as steps for the native module, which reads them in `steps.rs`.

Each function that returns a `Call` has the signature of PyTorch's of that name.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from torch import Tensor

Step: TypeAlias = tuple[Any, ...]
"""A name, the numbers of the operands, and the settings. The inputs are numbered first, and then
the result of each step."""

Size: TypeAlias = int | Sequence[int]

ELEMENTWISE = {"relu", "tanh", "sigmoid", "silu", "gelu", "gelu_tanh", "leaky_relu", "elu"}
ELEMENTWISE |= {"hardtanh", "hardsigmoid", "hardswish"}
INDEXING = {"index_select", "gather", "index_add", "scatter_add"}
WEIGHTED = {"linear", "conv2d"}
NORMS = {"batch_norm", "group_norm", "layer_norm", "rms_norm"}
RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
RESHAPES = {"flatten", "reshape"}
SIZES = {"size", "floordiv", "check_rank"}
"""These read no elements."""


@dataclass(eq=False, slots=True)
class Call:
    """A step with its operands themselves: tensors, numbers, `None`, or other calls."""

    name: str
    operands: tuple[Any, ...]
    settings: tuple[Any, ...] = ()
    writes: bool = False
    """Whether PyTorch would write the result to the first operand."""
    updates: tuple[tuple[Any, float | None], ...] = ()
    """Batch norm's running mean and variance with the momentum, or its counter with `None`."""


def numbered(calls: Sequence[Call]) -> tuple[tuple[Step, ...], tuple[Any, ...]]:
    """The steps of calls that are in order, and their inputs."""
    inputs = {id(x): x for call in calls for x in call.operands if not isinstance(x, Call)}
    numbers = {key: number for number, key in enumerate([*inputs, *map(id, calls)])}
    steps = [(c.name, tuple(numbers[id(x)] for x in c.operands), *c.settings) for c in calls]
    return tuple(steps), tuple(inputs.values())


def natural(name: str, value: int) -> int:
    value = operator.index(value)
    if value < 0:
        raise RuntimeError(f"{name} must not be negative, got {value}")
    return value


def pair(name: str, size: Size) -> tuple[int, int]:
    sizes = size if isinstance(size, (tuple, list)) else (size,)
    if len(sizes) not in (1, 2):
        raise RuntimeError(f"{name} must be one integer or two, got {size}")
    return natural(name, sizes[0]), natural(name, sizes[-1])


def flag(name: str, value: bool) -> bool:
    if not isinstance(value, int):
        raise TypeError(f"{name} must be a bool, got {type(value).__name__}")
    return bool(value)


def window(kernel_size: Size, stride: Size | None, padding: Size) -> tuple[tuple[int, int], ...]:
    kernel = pair("kernel_size", kernel_size)
    omitted = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    steps = kernel if stride is None or omitted else pair("stride", stride)
    return kernel, steps, pair("padding", padding)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Call:
    return Call("linear", (input, weight, bias))


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Call:
    if not isinstance(padding, str):
        zeros: tuple[int, int] | None = pair("padding", padding)
    elif padding in ("valid", "same"):
        zeros = (0, 0) if padding == "valid" else None
    else:
        raise RuntimeError(f"padding must be 'valid', 'same' or integers, got {padding!r}")
    geometry = pair("stride", stride), zeros, pair("dilation", dilation), natural("groups", groups)
    return Call("conv2d", (input, weight, bias), geometry)


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Call:
    """With `return_indices`, the step gives the indices alone."""
    name = "max_pool2d_indices" if return_indices else "max_pool2d"
    settings = pair("dilation", dilation), flag("ceil_mode", ceil_mode)
    return Call(name, (input,), (*window(kernel_size, stride, padding), *settings))


def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Call:
    divisor = None if divisor_override is None else operator.index(divisor_override)
    flags = flag("ceil_mode", ceil_mode), flag("count_include_pad", count_include_pad)
    return Call("avg_pool2d", (input,), (*window(kernel_size, stride, padding), *flags, divisor))
