"""`accelerate`: a twin of a model whose forward pass is traced when it is first called."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.nn import Module

from . import nn
from ._modules import HOOKS, Snapshot, twin
from ._run import is_ordinary
from ._tracer import TRANSPARENT, Untraceable, is_leaf, modes
from ._tracing import trace

M = TypeVar("M", bound=Module)

SWAPS: dict[type[Module], type[Module]] = {
    torch.nn.Linear: nn.Linear,
    torch.nn.Conv2d: nn.Conv2d,
    torch.nn.MaxPool2d: nn.MaxPool2d,
}

GLOBAL_HOOKS = [getattr(torch.nn.modules.module, f"_global{name}") for name in HOOKS]

KEPT_PLANS = 8
"""Enough for training and evaluation, with and without gradients or a hook."""

MAX_TRACES = 32
"""A model whose settings keep changing would spend its time being traced."""


def accelerate(model: M) -> M:
    """Returns a model of the same class that shares the parameters and buffers of `model`.

    Each stretch of supported layers and functions runs as one native call forward and one backward,
    and the rest in PyTorch. Where a `forward` can't be traced, its parts are accelerated one by one.
    `model` itself stays as it is.
    """
    if not isinstance(model, Module):
        raise TypeError(f"accelerate: expected a torch.nn.Module, got {type(model).__name__}")
    result = twin(model, share_buffers=True)
    for module in result.modules():
        if isinstance(module, torch.jit.ScriptModule):
            continue
        if isinstance(vars(module).get("forward"), Forward):
            del module.forward
        if type(module) in SWAPS:
            module.__class__ = SWAPS[type(module)]
            vars(module)["_falls_back"] = True
        elif has_code_of_its_own(module):
            module.forward = Forward(module)
    return result


def has_code_of_its_own(module: Module) -> bool:
    is_layer = type(module) in TRANSPARENT or type(module) in SWAPS.values()
    return type(module) is torch.nn.Sequential or not (is_layer or is_leaf(module, hooks=False))


class Forward:
    """Takes the place of one module's `forward`, and keeps a plan for each state that it is in.

    Users' pickles name this class, so it can't move.
    """

    is_transparent = True
    """Tells the tracer that this does what the class's own `forward` does."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.plans: list[tuple[object, Snapshot, Callable[..., Any] | None]] = []
        self.traces = 0

    def __reduce__(self) -> tuple[type["Forward"], tuple[Module]]:
        return Forward, (self.module,)

    @property
    def __wrapped__(self) -> Callable[..., Any]:
        """Gives `inspect.signature` the real arguments."""
        return type(self.module).forward.__get__(self.module)

    @property
    def __code__(self) -> Any:
        """`torch.export` asks for this."""
        return type(self.module).forward.__code__

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and not kwargs and all(map(is_ordinary, args)) and not any(GLOBAL_HOOKS):
            plan = self.plan(len(args))
            if plan is not None:
                return plan(args)
        return type(self.module).forward(self.module, *args, **kwargs)

    def plan(self, inputs: int) -> Callable[..., Any] | None:
        call = inputs, modes()
        for planned_call, snapshot, plan in self.plans:
            if planned_call == call and snapshot.still_holds():
                return plan
        if self.traces == MAX_TRACES:
            self.plans = []
            return None
        self.traces += 1
        try:
            plan = trace(self.module, inputs)
        except Untraceable:
            plan = None
        self.plans = [(call, Snapshot(self.module), plan), *self.plans[: KEPT_PLANS - 1]]
        return plan
