"""Copying a tree of modules, and noticing when one changes."""

import copy
import types
from collections import OrderedDict
from typing import Any, TypeVar

import torch
from torch import nn

M = TypeVar("M", bound=nn.Module)

HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
INTERNAL = frozenset(vars(nn.Module()))


def twin(root: M, share_buffers: bool) -> M:
    """A copy of the tree of modules that refers to its own modules, and to the same tensors.

    `Module.to` replaces buffers, so those stay shared only if their dicts do.
    """
    scripted = [m for m in root.modules() if isinstance(m, torch.jit.ScriptModule)]
    originals = [m for m in root.modules() if m not in scripted]
    copies: dict[int, Any] = {id(m): object.__new__(type(m)) for m in originals}

    def own(value: Any) -> Any:
        kind = type(value)
        new: Any
        if id(value) in copies:
            return copies[id(value)]
        if kind is types.MethodType:
            return types.MethodType(value.__func__, copies.get(id(value.__self__), value.__self__))
        if kind in (dict, OrderedDict):
            new = copies[id(value)] = kind()
            new.update((key, own(item)) for key, item in value.items())
        elif kind is list:
            new = copies[id(value)] = []
            new.extend(map(own, value))
        else:
            new = tuple(map(own, value)) if kind is tuple else set(value) if kind is set else value
        return new

    shared = ("_buffers", "_non_persistent_buffers_set") if share_buffers else ()
    for module in originals:
        state = {key: item if key in shared else own(item) for key, item in vars(module).items()}
        vars(copies[id(module)]).update(state)
    return copies.get(id(root), root)


def is_watchable(value: Any, nested: bool = False) -> bool:
    """Whether a `Snapshot` would see a change to an attribute with this value."""
    if isinstance(value, tuple):
        return all(is_watchable(item, nested=True) for item in value)
    if isinstance(value, (list, set, dict)):
        items = value.values() if isinstance(value, dict) else value
        return not nested and all(is_watchable(item, nested=True) for item in items)
    constant = (int, float, str, type(None), torch.dtype, torch.device, nn.Module)
    code = (types.FunctionType, types.BuiltinFunctionType, types.MethodType, type)
    return isinstance(value, constant + code)


class Snapshot:
    """All that a trace may have taken as constant: modes, settings, submodules and hooks."""

    def __init__(self, root: nn.Module) -> None:
        # A hook that runs before a layer, as pruning's does, may set its weight anew on each call.
        modules = [m for m in root.modules() if m._modules or not m._forward_pre_hooks]
        self.live = [vars(module) for module in modules]
        self.then = [
            {name: self.frozen(name, value) for name, value in state.items()} for state in self.live
        ]
        homes = [home for module in modules for home in (module._parameters, module._buffers)]
        self.unset = [(home, name) for home in homes for name in home if home[name] is None]

    @staticmethod
    def frozen(name: str, value: Any) -> Any:
        watched = name not in INTERNAL or name in HOOKS or name == "_modules"
        return copy.copy(value) if watched and isinstance(value, (dict, list, set)) else value

    def still_holds(self) -> bool:
        for home, name in self.unset:
            if home.get(name) is not None:
                return False
        try:
            return self.live == self.then
        except (RuntimeError, ValueError, TypeError):
            # Another array has taken the place of one, and they have no single truth value.
            return False
