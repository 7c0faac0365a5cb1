"""Copying a tree of modules, so that the copy refers to its own modules and to the same tensors."""

import contextlib
import copy
import functools
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from torch import nn
from torch.jit import ScriptModule
from torch.nn.modules.module import _WrappedHook
from torch.nn.utils.prune import BasePruningMethod
from torch.utils.hooks import RemovableHandle

from ._modules import is_accelerated, is_library

CONTAINERS = dict, OrderedDict, list, set
DEPTH = 6
"""How many wrappers and containers deep a reference to a module is looked for."""


class Twin:
    """The copies of a tree's modules, and of all that they hold that leads back to the tree."""

    def __init__(self, root: nn.Module, copy_script: Callable[[ScriptModule], Any]) -> None:
        self.copies: dict[int, Any] = {}
        self.unfilled: list[Any] = []
        self.pairs: list[tuple[nn.Module, nn.Module]] = []
        """Each original, except those of TorchScript, with its copy."""
        self.reserve_module(root, copy_script)
        attributes = [value for module, _ in self.pairs for value in state(module).values()]
        for value in filter(is_helper, attributes):
            # A configuration may name an activation, and has to stay shared.
            held = [item for item in vars(value).values() if not is_activation(item)]
            if id(value) not in self.copies and any(map(self.leads_back, held)):
                self.reserve(value, copy.copy(value))
        for value in attributes:
            self.reserve_containers(value)
        for original in self.unfilled:
            self.fill(original, self.copies[id(original)])
        self.root = self.copies[id(root)]

    # The copies start empty, so that they can refer to each other in any order.

    def reserve(self, original: Any, empty: Any) -> None:
        self.copies[id(original)] = empty
        self.unfilled.append(original)

    def reserve_module(self, module: nn.Module, copy_script: Callable[[ScriptModule], Any]) -> None:
        if id(module) in self.copies:
            return
        if isinstance(module, ScriptModule):
            self.copies[id(module)] = copy_script(module)
            return
        self.reserve(module, object.__new__(type(module)))
        self.pairs.append((module, self.copies[id(module)]))
        for child in module.children():
            self.reserve_module(child, copy_script)

    def reserve_containers(self, value: Any) -> None:
        if type(value) in CONTAINERS and id(value) not in self.copies:
            self.reserve(value, type(value)())
        elif type(value) is not tuple:
            return
        for item in parts(value):
            self.reserve_containers(item)

    def fill(self, original: Any, empty: Any) -> None:
        if isinstance(original, nn.Module) or not isinstance(original, CONTAINERS):
            vars(empty).update({name: self.own(item) for name, item in state(original).items()})
        elif isinstance(original, dict):
            empty.update({self.own(key): self.own(item) for key, item in original.items()})
        elif isinstance(original, list):
            empty[:] = map(self.own, original)
        else:
            empty.update(map(self.own, original))

    def leads_back(self, value: Any, depth: int = DEPTH) -> bool:
        if id(value) in self.copies:
            return True
        return depth > 0 and any(self.leads_back(part, depth - 1) for part in parts(value))

    def own(self, value: Any) -> Any:
        """What the copy holds where the original holds `value`."""
        if id(value) not in self.copies and self.leads_back(value):
            self.copies[id(value)] = self.rebuilt(value)
        return self.copies.get(id(value), value)

    def rebuilt(self, value: Any) -> Any:
        if isinstance(value, MethodType):
            return MethodType(self.own(value.__func__), self.own(value.__self__))
        if isinstance(value, FunctionType):
            return self.rebuilt_function(value)
        if isinstance(value, functools.partial):
            keywords = {name: self.own(item) for name, item in value.keywords.items()}
            return functools.partial(self.own(value.func), *map(self.own, value.args), **keywords)
        if isinstance(value, weakref.ref):
            return weakref.ref(self.own(value()))
        if isinstance(value, tuple):
            return getattr(value, "_make", type(value))(map(self.own, value))
        new = self.copies[id(value)] = copy.copy(value)
        if isinstance(new, CONTAINERS):
            new.clear()
        self.fill(value, new)
        return new

    def rebuilt_function(self, function: FunctionType) -> FunctionType:
        old = function.__closure__ or ()
        cells = tuple(CellType() if self.leads_back(cell) else cell for cell in old)
        new = FunctionType(function.__code__, function.__globals__, closure=cells)
        # Noted first, since a closure may hold its own function.
        self.copies[id(function)] = new
        for cell, was in zip(cells, old, strict=True):
            if cell is not was:
                cell.cell_contents = self.own(was.cell_contents)
        for name in (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__", "__dict__"):
            setattr(new, name, self.own(getattr(function, name)))
        return new


def state(value: Any) -> dict[str, Any]:
    """Its attributes, less those that run the original: ours, and that of `Module.compile`."""
    bound = {"__getstate__", "_accelerated", "_compiled_call_impl"}
    if is_accelerated(value):
        bound.add("forward")
    return {name: item for name, item in vars(value).items() if name not in bound}


def is_helper(value: Any) -> bool:
    """Whether it is a plain object of the user's, which may hold on to the model."""
    if isinstance(value, (nn.Module, type)) or not hasattr(value, "__dict__"):
        return False
    return type(value) is SimpleNamespace or not is_library(type(value).__module__)


def is_activation(value: Any) -> bool:
    return type(value).__module__ == nn.ReLU.__module__ and not hasattr(value, "dropout")


def parts(value: Any) -> Iterable[Any]:
    """What `value` refers to, if it is of a kind that can be rebuilt around other objects."""
    if isinstance(value, nn.Module):
        return ()
    if isinstance(value, dict):
        return *value, *value.values()
    if isinstance(value, (list, tuple, set)):
        return value
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if isinstance(value, FunctionType):
        return *(value.__closure__ or ()), value.__defaults__, value.__kwdefaults__
    if isinstance(value, CellType):
        with contextlib.suppress(ValueError):
            return (value.cell_contents,)
    if isinstance(value, functools.partial):
        return value.func, *value.args, *value.keywords.values()
    if isinstance(value, weakref.ref):
        return (value(),)
    if isinstance(value, (RemovableHandle, _WrappedHook)):
        return vars(value).values()
    return ()


def script_twin(module: ScriptModule) -> ScriptModule:
    new = copy.deepcopy(module)
    for ours, theirs in zip(new.modules(), module.modules(), strict=True):
        for name, tensor in (*theirs._parameters.items(), *theirs._buffers.items()):
            setattr(ours, name, tensor)
    return new


def twin(root: nn.Module) -> Any:
    """A copy with modes, hooks and settings of its own, and the original's tensors."""
    copied = Twin(root, script_twin)
    for original, new in copied.pairs:
        # `Module.to` replaces buffers, so they stay shared only if their dict does. But pruning
        # adds and deletes buffers, which mustn't reach the other copy.
        hooks = original._forward_pre_hooks.values()
        if original._buffers and not any(isinstance(hook, BasePruningMethod) for hook in hooks):
            for name in ("_buffers", "_non_persistent_buffers_set"):
                vars(new)[name] = vars(original)[name]
        if nn.utils.parametrize.is_parametrized(original):
            # Adding or removing a parametrization edits this class.
            kind = type(original)
            new.__class__ = type(kind.__name__, kind.__bases__, dict(vars(kind)))
    return copied.root
