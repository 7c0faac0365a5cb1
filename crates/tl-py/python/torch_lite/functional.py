"""Functions with the signatures, results and gradients of PyTorch's, and native kernels for the CPU."""

import functools
import operator
from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast, overload

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.overrides import handle_torch_function, has_torch_function

from . import _reference, _steps
from ._errors import Declined
from ._fallback import LAST_CALL, obstacle, retry
from ._proxy import Proxy
from ._run import MAX_RANK, run_call
from ._steps import Call, Size

__all__ = [
    "avg_pool2d",
    "conv2d",
    "cross_entropy",
    "gather",
    "index_add",
    "index_select",
    "linear",
    "max_pool2d",
    "scatter_add",
]

C = TypeVar("C", bound=Callable[..., Any])


def _instead_of(pytorchs: Callable[..., Any]) -> Callable[[C], C]:
    """Has a function call `pytorchs` wherever the kernels mustn't run, or can't."""

    def decorate(native: C) -> C:
        def choose(*args: Any, **kwargs: Any) -> Any:
            values = (*args, *kwargs.values()) if kwargs else args
            if torch.compiler.is_dynamo_compiling():
                return pytorchs(*args, **kwargs)
            reason = "an argument overrides PyTorch's ops" if has_torch_function(values) else None
            LAST_CALL.declined = reason = obstacle() or reason
            if reason:
                if any(isinstance(value, Proxy) for value in values):
                    return handle_torch_function(choose, values, *args, **kwargs)
                return pytorchs(*args, **kwargs)
            try:
                return native(*args, **kwargs)
            except Exception as error:  # noqa: BLE001
                LAST_CALL.declined = str(error)
                return retry(error, pytorchs, *args, **kwargs)

        # `torch.compile` limits how often it compiles one code object.
        choose.__code__ = choose.__code__.replace(co_name=native.__name__)
        vars(choose)["_pytorchs"] = pytorchs
        return cast(C, functools.update_wrapper(choose, native))

    return decorate


@_instead_of(_reference.linear)
def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`torch.nn.functional.linear`. Float types may be mixed: the result has the input's."""
    return run_call(_steps.linear(input, weight, bias))


@_instead_of(_reference.conv2d)
def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Tensor:
    """`torch.nn.functional.conv2d`. Float types may be mixed: the result has the input's."""
    return run_call(_steps.conv2d(input, weight, bias, stride, padding, dilation, groups))


@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: Literal[False] = False,
) -> Tensor: ...
@overload
def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any: ...
@_instead_of(F.max_pool2d)
def max_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    dilation: Size = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """`torch.nn.functional.max_pool2d`."""
    settings = kernel_size, stride, padding, dilation, ceil_mode
    values = run_call(_steps.max_pool2d(input, *settings))
    if return_indices:
        return values, run_call(_steps.max_pool2d(input.detach(), *settings, True))
    return values


@_instead_of(F.avg_pool2d)
def avg_pool2d(
    input: Tensor,
    kernel_size: Size,
    stride: Size | None = None,
    padding: Size = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """`torch.nn.functional.avg_pool2d`."""
    settings = ceil_mode, count_include_pad, divisor_override
    return run_call(_steps.avg_pool2d(input, kernel_size, stride, padding, *settings))


@_instead_of(F.cross_entropy)
def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: bool | None = None,
    ignore_index: int = -100,
    reduce: bool | None = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """`torch.nn.functional.cross_entropy`."""
    if size_average is not None or reduce is not None:
        combined = "mean" if size_average is None or size_average else "sum"
        reduction = combined if reduce is None or reduce else "none"
    settings = ignore_index, reduction, float(label_smoothing)
    shape = None
    if isinstance(input, Tensor) and input.dim() > MAX_RANK:
        shape = input.shape[:1] + input.shape[2:]
        input, target = input.flatten(2), target.flatten(2 - input.dim())
    loss = run_call(Call("cross_entropy", (input, target, weight), settings))
    return loss if shape is None or reduction != "none" else loss.view(shape)


@_instead_of(torch.index_select)
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """`torch.index_select`."""
    return _into(out, _along("index_select", dim, input, index))


@_instead_of(torch.index_add)
def index_add(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    *,
    alpha: float = 1,
    out: Tensor | None = None,
) -> Tensor:
    """`torch.index_add`."""
    factor = None if alpha == 1 else source.new_full((), alpha)
    return _into(out, _along("index_add", dim, input, index, source, factor))


@_instead_of(torch.gather)
def gather(
    input: Tensor,
    dim: int,
    index: Tensor,
    *,
    sparse_grad: bool = False,
    out: Tensor | None = None,
) -> Tensor:
    """`torch.gather`."""
    if sparse_grad:
        raise Declined("the gradient is sparse")
    return _into(out, _along("gather", dim, input, index))


@_instead_of(torch.scatter_add)
def scatter_add(
    input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None
) -> Tensor:
    """`torch.scatter_add`."""
    return _into(out, _along("scatter_add", dim, input, index, src))


def _along(name: str, dim: int, *operands: Tensor | None) -> Tensor:
    return run_call(Call(name, operands, (operator.index(dim),)))


def _into(out: Tensor | None, result: Tensor) -> Tensor:
    if out is None:
        return result
    if result.requires_grad:
        raise RuntimeError("out= has no derivative, but an argument requires a gradient")
    if out.dtype != result.dtype:
        raise RuntimeError(f"out must be {result.dtype}, got {out.dtype}")
    return (out if out.shape == result.shape else out.resize_(result.shape)).copy_(result)


# TorchScript compiles source, so it is told which of its own ops each function stands for.
for _op in (linear, conv2d, avg_pool2d, index_select, index_add, gather, scatter_add):
    torch.jit._builtins._register_builtin(_op, f"aten::{_op.__name__}")
_dispatched = torch._jit_internal.boolean_dispatched
_dispatched[max_pool2d] = _dispatched[F.max_pool2d]
vars(cross_entropy)["__prepare_scriptable__"] = lambda: F.cross_entropy
