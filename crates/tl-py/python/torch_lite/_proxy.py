"""The values that a `forward` gets in place of tensors while it is traced."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn

from torch import fx

from ._errors import Untraceable

COMPARED_BY_IDENTITY = {"grad", "grad_fn", "_base", "requires_grad"}
"""`x.grad is None` is false for any proxy, and gives it no chance to object."""


class Proxy(fx.Proxy):
    """Records `+=` and its kin as the writes that they are, and has no value to give."""

    def __getattr__(self, name: str) -> Any:
        if name in COMPARED_BY_IDENTITY:
            raise Untraceable(f"reads a tensor's {name}")
        return Attribute(self, name)

    def _no_value(self) -> NoReturn:
        raise Untraceable("needs the value or the size of a tensor in Python")

    __len__ = __int__ = __float__ = _no_value

    # These two are Python functions so that the `Watcher` sees `isinstance` and `in` call them.

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self)

    def __hash__(self) -> int:
        return id(self)


class Attribute(fx.proxy.Attribute, Proxy):
    pass


def recorded(op: Callable[..., Any]) -> Callable[..., fx.Proxy]:
    return lambda self, *args: self.tracer.create_proxy("call_function", op, (self, *args), {})


for write in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(Proxy, f"__i{write}__", recorded(getattr(operator, f"i{write}")))
for write in ("ilshift", "irshift", "setitem"):
    setattr(Proxy, f"__{write}__", recorded(getattr(operator, write)))
