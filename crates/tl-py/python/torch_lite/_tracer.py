"""A torch.fx tracer that patches nothing, and objects to whatever a graph would get wrong."""

from collections import OrderedDict
from typing import Any, NoReturn

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from ._errors import Untraceable
from ._guards import VALUES
from ._modules import is_stochastic_depth, may_change_others
from ._proxy import Proxy


def modes() -> tuple[bool, bool]:
    return torch.is_grad_enabled(), torch.is_inference_mode_enabled()


class Tracer(fx.proxy.GraphAppendingTracer):
    """A node that reads a tensor has its dict as `meta["home"]`, and one that calls a module has it
    as `meta["module"]`.
    """

    def __init__(self) -> None:
        super().__init__(fx.Graph())
        self.modes = modes()
        self.may_hide_none = False
        """Whether a proxy may stand for `None`, which an `is None` would miss."""

    def to_bool(self, obj: fx.Proxy) -> NoReturn:
        raise Untraceable("branches on a tensor's value or size, or on a number argument")

    def iter(self, obj: fx.Proxy) -> NoReturn:
        raise Untraceable("loops over a tensor")

    def create_arg(self, a: Any) -> Any:
        if isinstance(a, Proxy):
            return a.node
        if isinstance(a, (*VALUES, torch.Size, type(...))) and not isinstance(a, slice):
            return a
        # A subclass of dict or list would come out as a plain one.
        if type(a) in (tuple, list, dict, slice) or (isinstance(a, tuple) and hasattr(a, "_make")):
            return super().create_arg(a)
        raise Untraceable(f"passes on or returns a {type(a).__name__} that isn't traced")

    def proxy(self, node: fx.Node) -> fx.Proxy:
        if modes() != self.modes:
            raise Untraceable("changes the gradient mode")
        return Proxy(node, self)

    def read(self, path: str, home: dict[str, Any], name: str) -> fx.Proxy:
        node = self.graph.create_node("get_attr", path + name, name="tensor")
        node.meta.update(home=home, name=name)
        return self.proxy(node)

    def call(self, path: str, module: nn.Module, /, *args: Any, **kwargs: Any) -> fx.Proxy:
        if may_change_others(module):
            raise Untraceable(f"calls '{path}', whose hook or wrapper could change other modules")
        if any(isinstance(arg, (list, dict)) for arg in (*args, *kwargs.values())):
            raise Untraceable(f"lends a list or dict to '{path}'")
        is_plain = type(module).__module__.startswith("torch.nn.") or is_stochastic_depth(module)
        self.may_hide_none |= not is_plain or isinstance(module, nn.MultiheadAttention)
        result = self.create_proxy("call_module", path, args, kwargs, name="module")
        result.node.meta["module"] = module
        return result


class TracedTensors(OrderedDict[str, Any]):
    """A module's parameters or buffers, each read of which is recorded."""

    def __init__(self, tracer: Tracer, path: str, *homes: dict[str, Any]) -> None:
        super().__init__()
        self.tracer, self.path, self.homes = tracer, path, {}
        for home in homes:
            for name, value in home.items():
                if isinstance(value, Tensor) or (value is None and home is homes[0]):
                    self[name], self.homes[name] = value, home

    def __getitem__(self, name: str) -> Any:
        is_set = super().__getitem__(name) is not None
        return self.tracer.read(self.path, self.homes[name], name) if is_set else None


class OnlyProxies(TorchFunctionMode):
    """Refuses, before it runs, an op that the graph wouldn't hold, such as a random draw."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_traced = any(isinstance(leaf, Proxy) for leaf in tree_leaves((args, kwargs)))
        if not is_traced and func not in (torch._C._set_grad_enabled, torch.device):
            name = getattr(func, "__name__", "").strip("_")
            raise Untraceable(f"calls {name} on something other than an input or attribute")
        return func(*args, **(kwargs or {}))
