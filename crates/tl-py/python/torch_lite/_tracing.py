"""Tracing a `forward` on a stand-in for its module, which takes any side effects."""

import copy
import functools
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import MethodType, SimpleNamespace
from typing import Any, NoReturn, TypeAlias

from torch import Tensor, fx, nn
from torch.jit import ScriptModule
from torch.nn import functional as F

from ._calls import check_rank
from ._codegen import compiled
from ._errors import Untraceable
from ._guards import MISSING, Guards, Snapshot, is_constant, is_flat
from ._modules import (
    INTERNAL,
    LAYERS,
    batch_norm_ranks,
    has_code_to_trace,
    home,
    is_library,
    is_stochastic_depth,
    why_called,
)
from ._stretches import merge_stretches
from ._tracer import OnlyProxies, TracedTensors, Tracer
from ._twin import Twin
from ._watcher import Watcher

TRACED = ...

Signature: TypeAlias = tuple[tuple[str, ...], tuple[Any, ...]]
"""A call's keywords, and for each argument its value or `TRACED`. The keywords' come last."""


@dataclass
class Plan:
    """How to run a `forward` for as long as `holds`: as a graph, or as written for a `reason`."""

    snapshot: Snapshot
    guards: Guards
    graph: fx.Graph | None = None
    run: Callable[..., Any] | None = None
    """Takes all arguments by position."""
    reason: str | None = None

    def holds(self) -> bool:
        return self.snapshot.holds() and self.guards.hold()


def make_plan(module: nn.Module, signature: Signature) -> Plan:
    modules = [part for part in module.modules() if not isinstance(part, ScriptModule)]
    plan = Plan(Snapshot(modules), Guards())
    try:
        graph = StandIn(module, plan.guards).trace(signature)
    except Untraceable as refusal:
        plan.reason = f"it {refusal}{location(refusal)}"
    except Exception as error:  # noqa: BLE001
        plan.reason = f"tracing it raised {error!r}{location(error)}"
    else:
        merge_stretches(graph)
        plan.graph, plan.run = graph, compiled(graph)
    return plan


def location(error: BaseException) -> str:
    """The last place in the user's code that `error` passed through."""
    places = [
        f" (in {frame.f_code.co_name}, {Path(frame.f_code.co_filename).name}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_library(home(frame.f_globals))
    ]
    return places[-1] if places else ""


class StandIn:
    """A copy of a module whose tensors are proxies, and whose other objects are guarded."""

    def __init__(self, module: nn.Module, guards: Guards) -> None:
        if not has_code_to_trace(module):
            raise Untraceable("is PyTorch's own code")
        self.tracer, self.guards = Tracer(), guards
        self.paths = {part: path for path, part in module.named_modules()}
        self.twin = Twin(module, lambda script: Opaque(self.recorded_call(script)))
        self.parts = {id(part) for _, part in self.twin.pairs}
        self.watcher = Watcher(guards, self.is_module)
        self.wrappers: dict[int, Any] = {}
        for original, part in self.twin.pairs:
            self.prepare(original, part)

    def is_module(self, value: Any) -> bool:
        return id(value) in self.parts

    def recorded_call(self, module: nn.Module) -> Callable[..., Any]:
        return functools.partial(self.tracer.call, self.paths[module], module)

    def prepare(self, original: nn.Module, part: nn.Module) -> None:
        state, path = vars(part), f"{self.paths[original]}.".lstrip(".")
        for name in state.keys() - INTERNAL:
            value = state[name]
            # `_buffers` takes it, unless a class attribute would then be found first.
            if isinstance(value, Tensor) and not hasattr(type(part), name):
                del state[name]
            elif is_constant(value, self.is_module) or is_flat(value, self.is_module):
                self.watcher.admit(value)
            else:
                state[name] = self.guarded(vars(original)[name], f"self.{path}{name}")
        state["_parameters"] = TracedTensors(self.tracer, path, original._parameters)
        state["_buffers"] = TracedTensors(self.tracer, path, original._buffers, vars(original))
        forward = type(part).forward
        if part is not self.twin.root and why_called(original):
            state["_compiled_call_impl"] = self.recorded_call(original)
        elif forward in LAYERS:
            state["forward"] = MethodType(LAYERS[forward], part)
        elif is_stochastic_depth(original):
            state["forward"] = MethodType(nn.Identity.forward, part)
        elif ranks := batch_norm_ranks(original):
            # PyTorch's check would branch on the input, so the graph holds one instead.
            state["_check_input_dim"] = lambda x: self.tracer.create_proxy(
                "call_function", check_rank, (x, ranks), {}
            )
        self.watcher.admit(type(part))

    def guarded(self, value: Any, label: str) -> Any:
        """What the traced code gets for a value that is reached through a configuration object."""
        if is_constant(value):
            self.watcher.admit(value)
            return value
        if id(value) not in self.wrappers:
            self.wrappers[id(value)] = Opaque(
                None, label, functools.partial(self.read, value, label)
            )
        return self.wrappers[id(value)]

    def read(self, owner: Any, label: str, name: str) -> Any:
        value = self.guards.add_stored(owner, name, f"{label}.{name}")
        if value is MISSING:
            raise AttributeError(name)
        if is_flat(value):
            # The code gets a copy, whose guard fails if it writes to it.
            self.watcher.admit(value)
            return self.guards.add(SimpleNamespace(copy=copy.copy(value)), "copy")
        return self.guarded(value, f"{label}.{name}")

    def trace(self, signature: Signature) -> fx.Graph:
        tracer, root, (keywords, values) = self.tracer, self.twin.root, signature
        inputs = [tracer.create_proxy("placeholder", "input", (), {}) for _ in values]
        args = [x if value is TRACED else value for x, value in zip(inputs, values, strict=True)]
        count = len(args) - len(keywords)
        kwargs = dict(zip(keywords, args[count:], strict=True))
        before = self.contents()
        with OnlyProxies(), self.watcher.watching():
            result = type(root).forward(root, *args[:count], **kwargs)
        tracer.graph.output(tracer.create_arg(result))
        if self.contents() != before or not self.guards.hold():
            raise Untraceable("changes an attribute")
        if tracer.may_hide_none and self.watcher.tests_for_none:
            raise Untraceable("tests for None, which a module that it calls may return")
        # PyTorch's own modules look these up on each call too.
        for node in tracer.graph.nodes:
            if getattr(F, name := getattr(node.target, "__name__", ""), None) is node.target:
                self.guards.add(F, name)
        # A snapshot compares with `==`, for which 2, 2.0 and a tensor that holds 2 are the same.
        for original, _ in self.twin.pairs:
            for name in self.watcher.names & vars(original).keys():
                value = vars(original)[name]
                if isinstance(value, (int, float, tuple)) or is_flat(value):
                    self.guards.add(original, name)
        return tracer.graph

    def contents(self) -> list[list[int]]:
        """The identity of all that the stand-in's modules and their containers hold."""
        states = [vars(part) for _, part in self.twin.pairs]
        held = [value for state in states for value in state.values()]
        dicts = [value for value in (*states, *held) if issubclass(type(value), dict)]
        others = [value for value in held if issubclass(type(value), (list, set))]
        return [list(map(id, items)) for items in (*map(dict.values, dicts), *others)]


class Opaque:
    """Takes the place of an object. The traced code may only call it or read its attributes."""

    def __init__(
        self,
        call: Callable[..., Any] | None,
        label: str = "a TorchScript module",
        read: Callable[[str], Any] | None = None,
    ) -> None:
        object.__setattr__(self, "uses", (call, label, read))

    def __getattribute__(self, name: str) -> Any:
        read = uses(self)[2]
        return read(name) if read and not name.startswith("__") else Opaque.refuse(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call = uses(self)[0]
        return call(*args, **kwargs) if call else Opaque.refuse(self)

    def refuse(self, *args: Any) -> NoReturn:
        raise Untraceable(f"uses {uses(self)[1]}, which could change unnoticed")

    __bool__ = __len__ = __iter__ = __getitem__ = __contains__ = __repr__ = __eq__ = refuse


def uses(opaque: Opaque) -> Any:
    return object.__getattribute__(opaque, "uses")
