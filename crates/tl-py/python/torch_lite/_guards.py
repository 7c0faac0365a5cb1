"""Noticing when something changes that a trace took as constant."""

import copy
import enum
import inspect
import math
import numbers
import operator
from collections.abc import Callable, Sequence
from itertools import repeat
from types import BuiltinFunctionType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from ._errors import Untraceable
from ._modules import HOOKS, INTERNAL

MISSING: Any = object()

TORCH_VALUES = torch.dtype, torch.device, torch.memory_format, torch.layout
VALUES = numbers.Number, str, bytes, type(None), range, slice, enum.Enum, *TORCH_VALUES


def is_constant(value: Any, modules: Callable[[Any], bool] = lambda _: False) -> bool:
    """Whether `value` can't change, or is code, whose reads are followed when it is called."""
    if isinstance(value, (tuple, frozenset)):
        return all(is_constant(item, modules) for item in value)
    if isinstance(value, (MethodType, BuiltinFunctionType)):
        owner = value.__self__
        return isinstance(owner, ModuleType) or is_constant(owner, modules)
    is_code = isinstance(value, (FunctionType, type)) or type(value).__name__ == "ufunc"
    return is_code or isinstance(value, VALUES) or modules(value)


def is_flat(value: Any, modules: Callable[[Any], bool] = lambda _: False) -> bool:
    """Whether it is a container whose every change shows against a shallow copy."""
    if not isinstance(value, (list, set, dict)):
        return False
    items = value.values() if isinstance(value, dict) else value
    return all(is_constant(item, modules) for item in items)


class Guards:
    """Attributes that a trace has read, and what they were."""

    def __init__(self) -> None:
        self.owners: list[Any] = []
        self.names: list[str] = []
        self.values: list[Any] = []
        self.known: set[tuple[int, str]] = set()

    def add(self, owner: Any, name: str) -> Any:
        """Returns the attribute, or `MISSING`."""
        value = getattr(owner, name, MISSING)
        if (id(owner), name) not in self.known:
            self.known.add((id(owner), name))
            self.owners.append(owner)
            self.names.append(name)
            self.values.append(copy.copy(value) if is_flat(value) else value)
        return value

    def add_stored(self, owner: Any, name: str, label: str) -> Any:
        """Like `add`, but refuses what a property or `__getattr__` computes."""
        if not isinstance(owner, type):
            found = inspect.getattr_static(type(owner), name, MISSING)
            is_own = name in getattr(owner, "__dict__", ()) and not isinstance(found, property)
            is_computed = hasattr(found, "__get__") and type(found) is not MemberDescriptorType
            is_dynamic = found is MISSING and hasattr(type(owner), "__getattr__")
            if not is_own and (is_computed or is_dynamic):
                raise Untraceable(f"uses {label}, which is no stored value")
        return self.add(owner, name)

    def hold(self) -> bool:
        now = list(map(getattr, self.owners, self.names, repeat(MISSING)))
        return all(map(operator.is_, now, self.values)) or all(map(is_same, now, self.values))


def is_same(now: Any, then: Any) -> bool:
    """Stricter than `==`, for which 0, 0.0, -0.0 and a tensor that holds 0 are all the same."""
    if now is then:
        return True
    if type(now) is not type(then):
        return False
    if isinstance(now, dict):
        return is_same([*now, *now.values()], [*then, *then.values()])
    if isinstance(now, (tuple, list, set, frozenset)):
        if len(now) != len(then):
            return False
        return all(map(operator.is_, now, then)) or all(map(is_same, now, then))
    if isinstance(now, float) and math.copysign(1, now) != math.copysign(1, then):
        return False
    return is_constant(now) and bool(now == then)


class AnyTensor:
    """Equals every tensor. A plan looks tensors up on each call, so they may be replaced."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor)


class Identical:
    """Equals one object, whatever that object's `==` does."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return other is self.value


class Snapshot:
    """The modules' classes, modes, settings, submodules and hooks, and which tensors they have."""

    def __init__(self, modules: Sequence[nn.Module]) -> None:
        self.modules, self.classes = modules, list(map(type, modules))
        self.live = [vars(module) for module in modules]
        self.then = [
            {name: self.frozen(name, value) for name, value in state.items()} for state in self.live
        ]
        self.homes = [home for m in modules for home in (m._parameters, m._buffers)]
        self.unset = self.unset_tensors()
        # Dicts are equal in any order, but a `forward` may loop over them.
        dicts = [value for state in self.live for value in state.values() if type(value) is dict]
        self.dicts = [value for value in dicts if len(value) > 1 and is_flat(value, self.is_module)]
        self.orders = list(map(list, self.dicts))

    def frozen(self, name: str, value: Any) -> Any:
        if name in INTERNAL:
            return copy.copy(value) if name in HOOKS or name == "_modules" else value
        if isinstance(value, Tensor):
            return AnyTensor()
        if is_flat(value, self.is_module):
            return copy.copy(value)
        return value if is_constant(value, self.is_module) or callable(value) else Identical(value)

    @staticmethod
    def is_module(value: Any) -> bool:
        return isinstance(value, nn.Module)

    def unset_tensors(self) -> list[bool]:
        return [tensor is None for home in self.homes for tensor in home.values()]

    def holds(self) -> bool:
        try:
            return (
                self.then == self.live
                and self.unset == self.unset_tensors()
                and self.orders == list(map(list, self.dicts))
                and self.classes == list(map(type, self.modules))
            )
        except (RuntimeError, ValueError, TypeError):
            # An array has taken the place of a number, and has no single truth value.
            return False
