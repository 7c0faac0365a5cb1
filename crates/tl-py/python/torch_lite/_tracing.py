"""Tracing a `forward` with torch.fx, and noticing what a trace would get wrong."""

import contextlib
import copy
import functools
import gc
import operator
import pickle
import random
import sys
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, TypeVar

import torch
from torch import Tensor, fx, nn

from ._stretches import merge_stretches

M = TypeVar("M", bound=nn.Module)

HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
SHARED = ("_parameters", "_buffers", "_non_persistent_buffers_set")
INTERNAL = frozenset(vars(nn.Module()))

# PyTorch's modules that are traced through, since each is a call to one supported function.
TRANSPARENT = {
    nn.Sequential,
    nn.Identity,
    nn.Flatten,
    nn.Dropout,
    nn.ReLU,
    nn.LeakyReLU,
    nn.ELU,
    nn.GELU,
    nn.SiLU,
    nn.Sigmoid,
    nn.Tanh,
    nn.Softmax,
    nn.LogSoftmax,
    nn.AvgPool2d,
    nn.AdaptiveAvgPool2d,
}

TRACING = threading.RLock()
"""A trace patches `nn.Module` for the whole process, so there can be only one."""


class Untraceable(Exception):
    """A trace wouldn't do what the `forward` does."""


def twin(module: M, shared: tuple[str, ...] = SHARED) -> M:
    """A copy of the tree of modules that shares their tensors, and the attributes in `shared`."""
    twins: dict[int, Any] = {}

    def visit(module: Any) -> Any:
        if isinstance(module, torch.jit.ScriptModule):
            return module
        if module is not None and id(module) not in twins:
            new = twins[id(module)] = object.__new__(type(module))
            for name, value in vars(module).items():
                own = name not in shared and isinstance(value, (dict, list, set))
                vars(new)[name] = copy.copy(value) if own else value
            new._modules = {name: visit(child) for name, child in module._modules.items()}
        return twins.get(id(module))

    return visit(module)


def is_leaf(module: nn.Module, hooks: bool = True) -> bool:
    """Whether a trace has to call `module`, and not look inside."""
    state, kind = vars(module), type(module)
    if "forward" in state and not hasattr(state["forward"], "is_transparent"):
        return True
    if hooks and any(state[name] for name in HOOKS):
        return True
    return kind not in TRANSPARENT and kind.__module__.startswith("torch.")


class Snapshot:
    """All that a trace may have taken as constant: modes, settings, submodules and hooks."""

    def __init__(self, root: nn.Module) -> None:
        looked_into = (m for m in root.modules() if m._modules or not is_leaf(m))
        self.live = [vars(module) for module in looked_into]
        self.then = [
            {name: self.frozen(name, value) for name, value in state.items()} for state in self.live
        ]

    @staticmethod
    def frozen(name: str, value: Any) -> Any:
        watched = name not in INTERNAL or name in HOOKS or name == "_modules"
        return copy.copy(value) if watched and isinstance(value, (dict, list, set)) else value

    def still_holds(self) -> bool:
        try:
            return self.live == self.then
        except (RuntimeError, ValueError, TypeError):
            # Another array has taken the place of one, and they have no single truth value.
            return False


def trace(module: nn.Module, inputs: int) -> Callable[[tuple[Tensor, ...]], Any]:
    """A function of a tuple of `inputs` tensors that does what `module.forward` does now."""
    # Tracing runs the user's code, whose side effects must stay on a copy.
    scratch = twin(module, shared=())
    for part in scratch.modules():
        state = vars(part)
        if hasattr(state.get("forward"), "is_transparent"):
            del state["forward"]
        # As buffers, plain tensors are looked up on each call, and writes to them are recorded.
        for name in [name for name, value in state.items() if isinstance(value, Tensor)]:
            part._buffers[name] = state.pop(name)
    entry, tracer = Entry(scratch, inputs), Tracer()
    before = Snapshot(entry)
    try:
        with TRACING, warnings.catch_warnings(), no_random_draws():
            warnings.simplefilter("ignore")
            graph = tracer.trace(entry)
    except Exception as error:
        raise Untraceable(error) from error
    if not before.still_holds() or tracer.leaks():
        raise Untraceable("the forward pass has effects, or values, that a graph doesn't hold")
    merge_stretches(graph)
    return compiled(graph, module)


def compiled(graph: fx.Graph, module: nn.Module) -> Callable[[tuple[Tensor, ...]], Any]:
    """The graph's code, which reads tensors from their dicts: `Module.__getattr__` is slow."""
    objects: dict[str, Any] = {}
    for node in [node for node in graph.nodes if node.op in ("get_attr", "call_module")]:
        _, *path, name = node.target.split(".")
        owner, key = module.get_submodule(".".join(path)), f"object{len(objects)}"
        homes = owner._parameters, owner._buffers, owner._modules, vars(owner)
        objects[key] = next(home for home in homes if name in home)
        if node.op == "call_module":
            objects[key], node.target = objects[key][name], key
        else:
            with graph.inserting_before(node):
                node.args = graph.get_attr(key), name
            node.op, node.target = "call_function", operator.getitem
    forward = type(fx.GraphModule(objects, graph)).forward
    return functools.partial(forward, SimpleNamespace(**objects))


@contextlib.contextmanager
def no_random_draws() -> Iterator[None]:
    """Undoes and refuses draws from the global generators, which a graph would hold as constants."""
    generators: list[tuple[Any, Any]] = [(random.getstate, random.setstate)]
    generators.append((lambda: bytes(torch.get_rng_state().tolist()), set_torch_state))
    if numpy := sys.modules.get("numpy.random"):
        generators.append((numpy.get_state, numpy.set_state))
    states, drew = [get() for get, _ in generators], False
    try:
        yield
    finally:
        for (get, restore), state in zip(generators, states, strict=True):
            if pickle.dumps(get()) != pickle.dumps(state):
                restore(state)
                drew = True
    if drew:
        raise Untraceable("the forward pass draws random numbers")


def set_torch_state(state: bytes) -> None:
    torch.set_rng_state(torch.tensor(list(state), dtype=torch.uint8))


def modes() -> tuple[bool, bool]:
    return torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")


class Entry(nn.Module):
    """Calls a `forward` with so many inputs, which leaves its other arguments at their defaults."""

    def __init__(self, model: nn.Module, inputs: int) -> None:
        super().__init__()
        self.model, self.inputs = model, inputs

    def forward(self, tensors: tuple[Tensor, ...]) -> Any:
        return self.model.forward(*[tensors[i] for i in range(self.inputs)])


def _in_place(op: Callable[[Any, Any], Any]) -> Callable[[fx.Proxy, Any], fx.Proxy]:
    return lambda self, other: self.tracer.create_proxy("call_function", op, (self, other), {})


class Proxy(fx.Proxy):
    """Records `+=` and its kin as the writes that they are."""

    __iadd__ = _in_place(operator.iadd)
    __isub__ = _in_place(operator.isub)
    __imul__ = _in_place(operator.imul)
    __itruediv__ = _in_place(operator.itruediv)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.tracer.create_proxy("call_function", operator.setitem, (self, index, value), {})


class Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def __init__(self) -> None:
        super().__init__()
        self.modes, self.thread = modes(), threading.get_ident()
        self.proxies: list[weakref.ref[Proxy]] = []

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return is_leaf(m)

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self.thread:
            return forward(*args, **kwargs)
        return super().call_module(m, forward, args, kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        if threading.get_ident() != self.thread:
            return attr_val
        return super().getattr(attr, attr_val, parameter_proxy_cache)

    def proxy(self, node: fx.Node) -> fx.Proxy:
        if modes() != self.modes:
            raise Untraceable("a graph doesn't hold no_grad or autocast")
        proxy = Proxy(node, self)
        self.proxies.append(weakref.ref(proxy))
        return proxy

    def leaks(self) -> bool:
        """Whether the traced code has kept one of its values, as it would on every call."""
        if any(proxy() is not None for proxy in self.proxies):
            gc.collect()
        return any(proxy() is not None for proxy in self.proxies)
