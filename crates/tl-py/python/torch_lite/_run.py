"""Running steps natively, as one node of PyTorch's graph."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import handle_torch_function, has_torch_function

from . import _native
from ._steps import Step

MAX_RANK = 6

ELEMENTWISE = {"relu", "tanh", "sigmoid", "silu", "gelu", "gelu_tanh", "leaky_relu", "elu"}


INDEXING = {"index_select", "gather", "index_add", "scatter_add"}


def is_ordinary(x: object) -> bool:
    """Whether `x` is a plain, dense tensor of real numbers on the CPU."""
    if type(x) is not Tensor and type(x) is not torch.nn.Parameter:
        return False
    return x.is_cpu and x.layout is torch.strided and not (x.is_complex() or x.is_nested)


def free_to_change(
    steps: tuple[Step, ...], tensors: tuple[Tensor, ...], needed: tuple[bool, ...]
) -> tuple[Tensor, ...]:
    """Stand-ins for the tensors that PyTorch's own ops would let a user write to before backward."""
    first = next((step[0] for step in steps if step[0] not in ("flatten", "reshape")), None)
    if first in INDEXING:
        # The gradients depend on the indices alone, and `data` doesn't count writes.
        return tuple(x if position == 1 else x.data for position, x in enumerate(tensors))
    if first == "linear" and not needed[1]:
        return tensors[0].clone(), *tensors[1:]
    return tensors


class TorchLite(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, steps: tuple[Step, ...], *tensors: Tensor) -> Tensor:
        needed = ctx.needs_input_grad[1:]
        tensors = free_to_change(steps, tensors, needed)
        output, ctx.graph = _native.record(steps, tensors, needed)
        # The graph reads them in place. This keeps them alive, and has PyTorch notice any write.
        ctx.save_for_backward(*tensors)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise RuntimeError("torch_lite has no second derivatives: create_graph must be False")
        return None, *ctx.graph.backward(ctx.saved_tensors, grads[0])


def run(steps: tuple[Step, ...], tensors: tuple[Tensor, ...]) -> Tensor:
    """Applies `steps` to the first tensor. They take their operands from the others, in order."""
    if has_torch_function(tensors):
        return handle_torch_function(run, tensors, steps, tensors)
    needs_grad = False
    for tensor in tensors:
        if not isinstance(tensor, Tensor):
            raise TypeError(f"{steps[0][0]}: expected a tensor, got {type(tensor).__name__}")
        needs_grad = needs_grad or tensor.requires_grad
    x = tensors[0]
    if x.dim() > MAX_RANK and all(step[0] == "linear" or step[0] in ELEMENTWISE for step in steps):
        return run(steps, (x.flatten(0, -2), *tensors[1:])).unflatten(0, x.shape[:-1])
    if x.dtype in (torch.int8, torch.int16):
        # The Rust crates have no such dtypes, and sums wrap around to the same values.
        output = run(steps, tuple(t.int() if t.dtype == x.dtype else t for t in tensors))
        return output.to(x.dtype) if output.dtype == torch.int32 else output
    # In forward mode, going through the node gets an error in place of a lost tangent.
    if (needs_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
        return TorchLite.apply(steps, *tensors)
    return _native.evaluate(steps, tensors)
