"""Running steps natively, as one node of PyTorch's graph."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _native, _reference
from ._errors import Declined, FreedStorageError
from ._fallback import HALVES, PLAIN, obstacle, refusal
from ._steps import Step

MAX_RANK = 6

ELEMENTWISE = {"relu", "tanh", "sigmoid", "silu", "gelu", "gelu_tanh", "leaky_relu", "elu"}
INDEXING = {"index_select", "gather", "index_add", "scatter_add"}
WEIGHTED = {"linear", "conv2d"}
VIEWS = {"flatten", "reshape"}


def run(steps: tuple[Step, ...], tensors: tuple[Tensor, ...]) -> Tensor:
    """Applies `steps` to the first tensor. They take their operands from the others, in order.

    The caller has found no `obstacle`, and turns to PyTorch if this raises.
    """
    if reason := refusal(tensors[0]):
        raise Declined(reason)
    needs_grad = False
    for tensor in tensors:
        # The native module refuses what else may be wrong with an operand, at no extra cost.
        if type(tensor) not in PLAIN or tensor.layout is not torch.strided:
            raise Declined(refusal(tensor))
        needs_grad = needs_grad or tensor.requires_grad
    x, dtype = tensors[0], tensors[0].dtype
    if dtype in HALVES and any(step[0] in WEIGHTED for step in steps):
        raise Declined(f"the input is {dtype}, which the kernels would widen to f32")
    if dtype is torch.int64 and steps[0][0] not in INDEXING:
        raise Declined("the kernels compute in floating-point, which can't hold every int64")
    if x.dim() > MAX_RANK and all(step[0] == "linear" or step[0] in ELEMENTWISE for step in steps):
        return run(steps, (x.flatten(0, -2), *tensors[1:])).unflatten(0, x.shape[:-1])
    if dtype in (torch.int8, torch.int16):
        # The Rust crates have no such dtypes, and sums wrap around to the same values.
        output = run(steps, tuple(t.int() if t.dtype == dtype else t for t in tensors))
        return output.to(dtype) if output.dtype == torch.int32 else output
    if not (needs_grad and torch.is_grad_enabled()):
        return _native.evaluate(steps, tensors)
    if may_be_overwritten(steps, tensors):
        return TorchLite.apply(steps, x.clone(), *tensors[1:])
    return TorchLite.apply(steps, *tensors)


def may_be_overwritten(steps: tuple[Step, ...], tensors: tuple[Tensor, ...]) -> bool:
    """Whether we need the input in backward, but PyTorch's ops would let a user write to it."""
    x, first = tensors[0], steps[0][0]
    if first in ("cross_entropy", "circular"):
        return True
    if first in INDEXING:
        return False
    # `reshape` copies such an input.
    is_copied = (first in VIEWS or (first == "linear" and x.dim() > 2)) and not x.is_contiguous()
    return is_copied or (len(tensors) > 1 and not tensors[1].requires_grad)


@functools.lru_cache(maxsize=1024)
def unread_parameters(steps: tuple[Step, ...], needed: tuple[bool, ...]) -> tuple[int, ...]:
    """The positions of those that no gradient depends on. PyTorch lets a user write to them."""
    unread, weight = [], 1
    for _, has_bias, *_ in (step for step in steps if step[0] in WEIGHTED):
        if not any(needed[:weight]):
            unread.append(weight)
        if has_bias:
            unread.append(weight + 1)
        weight += 1 + has_bias
    return tuple(unread)


class TorchLite(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, steps: tuple[Step, ...], *tensors: Tensor) -> Tensor:
        needed = ctx.needs_input_grad[1:]
        saved: list[Tensor | None] = list(tensors)
        ctx.steps, ctx.unsaved = steps, []
        for position in unread_parameters(steps, needed):
            ctx.unsaved.append((position, tensors[position], tensors[position]._version))
            saved[position] = None
        if steps[0][0] in INDEXING:
            # The gradients depend on the indices alone, and `data` doesn't count writes.
            saved = [t.data.requires_grad_(need) for t, need in zip(tensors, needed, strict=True)]
            saved[1] = tensors[1]
        output, ctx.graph = _native.record(steps, tensors, needed)
        # The graph reads them in place. This has PyTorch notice any write.
        ctx.save_for_backward(*saved)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad, needed, saved = grads[0], ctx.needs_input_grad[1:], ctx.saved_tensors
        if not (torch.is_grad_enabled() or obstacle() or refusal(grad)):
            try:
                found = ctx.graph.backward(grad)
                if found is None:
                    _, graph = _native.record(ctx.steps, inputs(ctx, saved), needed)
                    found = graph.backward(grad)
                return None, *found
            except FreedStorageError:
                raise
            except (RuntimeError, BufferError):
                # A gradient that looks plain may have no memory to read, as with `is_grads_batched`.
                pass
        return None, *_reference.gradients(ctx.steps, inputs(ctx, saved), needed, grad)


def inputs(ctx: Any, saved: Sequence[Tensor]) -> list[Tensor]:
    """All tensors of the forward pass, in order to repeat it."""
    tensors = list(saved)
    for position, tensor, version in ctx.unsaved:
        if tensor._version != version:
            raise RuntimeError(
                "a weight or bias has been modified by an inplace operation, "
                "and torch_lite needs its old value to repeat the forward pass"
            )
        tensors[position] = tensor
    return tensors
