"""PyTorch's arguments as steps for the native module, which reads them in `steps.rs`.

A step is a plain tuple, so that it can be pickled and traced. Each function here has the signature
of PyTorch's of that name, and returns the steps and their tensors, of which the input is the first.
"""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

from torch import Tensor

Step: TypeAlias = tuple[Any, ...]
Call: TypeAlias = tuple[tuple[Step, ...], tuple[Tensor, ...]]
Size: TypeAlias = int | Sequence[int]

BATCH_SIZE = -2
"""In the shape of a "reshape" step, the first size of its input."""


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


def window(kernel_size: Size, stride: Size | None, padding: Size) -> Step:
    kernel = pair("kernel_size", kernel_size)
    omitted = stride is None or (isinstance(stride, (tuple, list)) and not stride)
    steps = kernel if stride is None or omitted else pair("stride", stride)
    return kernel, steps, pair("padding", padding)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Call:
    if bias is None:
        return (("linear", False),), (input, weight)
    return (("linear", True),), (input, weight, bias)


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
    tensors = (input, weight) if bias is None else (input, weight, bias)
    return (("conv2d", bias is not None, *geometry),), tensors


def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Call:
    """With `return_indices`, the steps give the indices alone."""
    name = "max_pool2d_indices" if return_indices else "max_pool2d"
    settings = pair("dilation", dilation), flag("ceil_mode", ceil_mode)
    return ((name, *window(kernel_size, stride, padding), *settings),), (input,)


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
    step = ("avg_pool2d", *window(kernel_size, stride, padding), *flags, divisor and abs(divisor))
    return ((step, ("neg",)) if divisor and divisor < 0 else (step,)), (input,)
