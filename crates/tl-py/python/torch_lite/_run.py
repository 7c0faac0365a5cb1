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


class TorchLite(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, steps: tuple[Step, ...], *tensors: Tensor) -> Tensor:
        output, ctx.graph = _native.record(steps, tensors, ctx.needs_input_grad[1:])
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
    # In forward mode, going through the node gets an error in place of a lost tangent.
    if (needs_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0:
        return TorchLite.apply(steps, *tensors)
    return _native.evaluate(steps, tensors)
