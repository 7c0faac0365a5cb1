"""A torch.fx tracer that objects to whatever a graph would get wrong."""

import builtins
import contextlib
import gc
import operator
import pickle
import random
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import torch
from torch import fx, nn

from ._modules import HOOKS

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


class Untraceable(Exception):
    """A trace wouldn't do what the `forward` does."""


def is_leaf(module: nn.Module, hooks: bool = True) -> bool:
    """Whether a trace has to call `module`, and not look inside."""
    state, kind = vars(module), type(module)
    if "forward" in state and not hasattr(state["forward"], "is_transparent"):
        return True
    if hooks and any(state[name] for name in HOOKS):
        return True
    return kind not in TRANSPARENT and kind.__module__.startswith("torch.")


def modes() -> tuple[bool, bool]:
    return torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")


class Proxy(fx.Proxy):
    """Records `+=` and its kin as the writes that they are, and has no value to give."""

    tracer: "Tracer"

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("node", "tracer"):
            self.tracer.refuse()
        object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        return Attribute(self, name)

    def _no_value(self) -> NoReturn:
        self.tracer.refuse()

    __len__ = __int__ = __float__ = _no_value


class Attribute(fx.proxy.Attribute, Proxy):
    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("root", "attr", "tracer", "_node"):
            self.tracer.refuse()
        object.__setattr__(self, name, value)


def recorded(op: Callable[..., Any]) -> Callable[..., fx.Proxy]:
    return lambda self, *args: self.tracer.create_proxy("call_function", op, (self, *args), {})


for write in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor"):
    setattr(Proxy, f"__i{write}__", recorded(getattr(operator, f"i{write}")))
for write in ("ilshift", "irshift", "setitem"):
    setattr(Proxy, f"__{write}__", recorded(getattr(operator, write)))


class Tracer(fx.Tracer):
    proxy_buffer_attributes = True

    def __init__(self) -> None:
        super().__init__()
        self.modes, self.thread = modes(), threading.get_ident()
        self.proxies: list[weakref.ref[Proxy]] = []
        self.refused = False

    def refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Fails the trace, even if the traced code catches the exception."""
        self.refused = True
        raise Untraceable

    to_bool = refuse

    def iter(self, obj: fx.Proxy) -> NoReturn:
        self.refuse()

    def opaque(self) -> object:
        """A stand-in for an object that the traced code must not use."""
        uses = "getattr", "setattr", "getitem", "bool", "eq", "len", "iter", "call", "contains"
        return type("Opaque", (), {f"__{use}__": self.refuse for use in uses})()

    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        return is_leaf(m)

    # Tracing patches `nn.Module` for all threads, whose own calls have to pass.

    def call_module(self, m: nn.Module, forward: Any, args: Any, kwargs: Any) -> Any:
        if threading.get_ident() != self.thread:
            return forward(*args, **kwargs)
        return super().call_module(m, forward, args, kwargs)

    def getattr(self, attr: str, attr_val: Any, parameter_proxy_cache: Any) -> Any:
        if threading.get_ident() != self.thread:
            return attr_val
        return super().getattr(attr, attr_val, parameter_proxy_cache)

    def create_arg(self, a: Any) -> Any:
        # It would come out as a plain one.
        if isinstance(a, (dict, list)) and type(a).__module__.split(".")[0] not in (
            "builtins",
            "torch",
        ):
            self.refuse()
        return super().create_arg(a)

    def proxy(self, node: fx.Node) -> fx.Proxy:
        # A graph doesn't hold `no_grad` or `autocast`.
        if modes() != self.modes:
            self.refuse()
        proxy = Proxy(node, self)
        self.proxies.append(weakref.ref(proxy))
        return proxy

    def leaks(self) -> bool:
        """Whether the traced code has kept one of its values, as it would on every call."""
        for generation in range(3):
            gc.collect(generation)
            if all(proxy() is None for proxy in self.proxies):
                return False
        return True

    @contextlib.contextmanager
    def no_type_tests(self) -> Iterator[None]:
        """Refuses questions about what a traced value is, which it would answer wrongly."""
        tests: dict[str, Any] = {"isinstance": builtins.isinstance, "hasattr": builtins.hasattr}

        def guarded(test: Callable[[Any, Any], bool]) -> Callable[[Any, Any], bool]:
            def ask(value: Any, question: Any) -> bool:
                if type(value) in (Proxy, Attribute):
                    caller = sys._getframe(1)
                    package = caller.f_globals.get("__name__", "").split(".")[0]
                    is_library = package in ("torch", "torch_lite", *sys.stdlib_module_names)
                    if not is_library or caller.f_code is torch.is_tensor.__code__:
                        self.refuse()
                return test(value, question)

            return ask

        vars(builtins).update({name: guarded(test) for name, test in tests.items()})
        try:
            yield
        finally:
            vars(builtins).update(tests)

    @contextlib.contextmanager
    def no_random_draws(self) -> Iterator[None]:
        """Undoes and refuses draws from the global generators, which would become constants."""
        generators: list[tuple[Any, Any]] = [
            (random.getstate, random.setstate),
            (
                lambda: torch.get_rng_state().tolist(),
                lambda state: torch.set_rng_state(torch.tensor(state, dtype=torch.uint8)),
            ),
        ]
        if numpy := sys.modules.get("numpy.random"):
            generators.append((numpy.get_state, numpy.set_state))
        states = [get() for get, _ in generators]
        try:
            yield
        finally:
            for (get, restore), state in zip(generators, states, strict=True):
                if pickle.dumps(get()) != pickle.dumps(state):
                    restore(state)
                    self.refused = True
