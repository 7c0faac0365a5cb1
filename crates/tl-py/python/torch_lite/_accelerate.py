"""`accelerate`: a twin of a model whose forward pass is traced when it is first called."""

import os
import sys
import threading
from types import MethodType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import Module

from ._errors import Declined
from ._fallback import (
    AUTOCAST,
    LAST_CALL,
    PyTorchOnly,
    has_node_hooks,
    is_autocasting,
    is_fatal,
    never_compiled,
    obstacle,
    refusal,
    replaced_op,
)
from ._modules import HOOKS, LAYERS, has_code_to_trace, has_foreign_forward
from ._sequences import SEQUENCE_LAYERS
from ._tracer import modes
from ._tracing import TRACED, Plan, Signature, make_plan
from ._twin import twin

M = TypeVar("M", bound=Module)

GLOBAL_HOOKS = [getattr(torch.nn.modules.module, f"_global{name}") for name in HOOKS]

KEPT_PLANS = 8
"""Enough for training and evaluation, with and without gradients or a hook."""

FREE_TRACES, CALLS_PER_TRACE = 32, 1000
"""A model whose settings keep changing would spend its time being traced, so it has to earn more."""

TRACING = threading.RLock()
"""Threads that need the same plan wait for one trace. So does `fork`, to leave none half done."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=TRACING.acquire, after_in_parent=TRACING.release, after_in_child=TRACING.release
    )


def accelerate(model: M) -> M:
    """Returns a model of the same class that shares the parameters and buffers of `model`.

    Each stretch of supported layers and functions runs as one native call forward and one backward,
    and the rest in PyTorch. Where a `forward` can't be traced, its parts are accelerated one by one.
    `explain` says which is which. `model` itself stays as it is.
    """
    if not isinstance(model, Module):
        raise TypeError(f"accelerate: expected a torch.nn.Module, got {type(model).__name__}")
    result = twin(model)
    for module in result.modules():
        if isinstance(module, torch.jit.ScriptModule) or has_foreign_forward(module):
            continue
        forward = type(module).forward
        if forward in LAYERS or forward in SEQUENCE_LAYERS or has_code_to_trace(module):
            install(module)
    return result


def install(module: Module) -> "Forward":
    """Users' pickles name this function, so it can't move."""
    forward = Forward(module)
    vars(module).update(forward=forward, __getstate__=forward.module_state)
    return forward


class Forward:
    """Takes the place of one module's `forward`, and keeps a plan for each state that it is in.

    Users' pickles name this class, so it can't move.
    """

    is_accelerated = True

    def __init__(self, module: Module) -> None:
        self.module = module
        # TorchScript finds a method's overloads, such as those of `LSTM`, under this name.
        self.__module__ = type(module).forward.__module__
        self.plans: list[tuple[object, Plan]] = []
        self.calls = self.traces = 0
        self.signature: Signature | None = None
        """That of the last call that could use a plan."""
        self.declined: str | None = None
        """Why the last call couldn't."""

    @never_compiled
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        module = self.module
        forward = type(module).forward
        if torch.compiler.is_dynamo_compiling():
            return forward(module, *args, **kwargs)
        # Autocast is for speed, so a layer takes the shortest way to PyTorch's op.
        declined = AUTOCAST if is_autocasting() else replaced_op()
        if forward in LAYERS and not declined:
            LAST_CALL.declined = "its class or a hook needs PyTorch's op"
            result = LAYERS[forward](module, *args, **kwargs)
            self.declined = LAST_CALL.declined
            return result
        declined = declined or obstacle()
        if not declined and has_node_hooks(module):
            self.declined = "it has a hook from register_backward_hook"
            with PyTorchOnly():
                return forward(module, *args, **kwargs)
        if declined:
            self.declined = declined
            return forward(module, *args, **kwargs)
        if forward in SEQUENCE_LAYERS:
            self.declined = None
            try:
                return SEQUENCE_LAYERS[forward](module, *args, **kwargs)
            except Exception as error:
                if is_fatal(error):
                    raise
                self.declined = str(error)
            return forward(module, *args, **kwargs)
        values = (*args, *kwargs.values()) if kwargs else args
        try:
            self.signature = signature = tuple(kwargs), tuple(map(specialised, values))
            run, self.declined = self.plan(signature).run, None
        except Declined as reason:
            run, self.declined = None, str(reason)
        return run(*values) if run else forward(module, *args, **kwargs)

    def plan(self, signature: Signature) -> Plan:
        if any(GLOBAL_HOOKS):
            raise Declined("there are hooks for all modules")
        self.calls += 1
        key = signature, modes()
        plan = self.kept_plan(key)
        if plan is None:
            with TRACING:
                plan = self.kept_plan(key) or self.new_plan(key, signature)
        return plan

    def kept_plan(self, key: object) -> Plan | None:
        for planned_key, plan in self.plans:
            if planned_key == key and plan.holds():
                return plan
        return None

    def new_plan(self, key: object, signature: Signature) -> Plan:
        if self.traces >= FREE_TRACES + self.calls // CALLS_PER_TRACE:
            raise Declined("its settings or arguments change too often to be traced each time")
        if sys.getprofile() is not None:
            raise Declined("it can't be traced under a Python profiler; call it once before")
        self.traces += 1
        plan = make_plan(self.module, signature)
        if not plan.snapshot.holds():
            raise Declined("another thread changed it while it was traced")
        self.plans = [(key, plan), *self.plans[: KEPT_PLANS - 1]]
        return plan

    def __reduce__(self) -> tuple[Any, tuple[Module]]:
        return install, (self.module,)

    def module_state(self) -> Any:
        """The module's `__getstate__`. A shallow copy mustn't get a `forward` that runs the original,
        so this goes under another name, and installs itself when it is unpickled or deeply copied.
        """
        state = type(self.module).__getstate__(self.module)
        if isinstance(state, dict):
            state = {name: value for name, value in state.items() if name != "__getstate__"}
            if state.get("forward") is self:
                state["_accelerated"] = state.pop("forward")
        return state

    # To `inspect`, and so to TorchScript and the exporters, this is the class's own method.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return MethodType

    @property
    def __wrapped__(self) -> Any:
        return MethodType(type(self.module).forward, self.module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)


def specialised(argument: Any) -> Any:
    """What a trace gets for an argument: flags and strings as they are, and `TRACED` for the rest."""
    if argument is None or type(argument) in (bool, str):
        return argument
    if isinstance(argument, Tensor):
        if reason := refusal(argument):
            raise Declined(reason)
    elif type(argument) not in (int, float):
        kind = type(argument).__name__
        raise Declined(f"an argument is of type {kind}, not a tensor, number, string or None")
    return TRACED
