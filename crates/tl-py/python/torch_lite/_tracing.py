"""Turning a `forward` into a function in which stretches are native calls."""

import functools
import operator
import threading
import warnings
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from torch import Tensor, fx, nn

from ._modules import INTERNAL, Snapshot, is_watchable, twin
from ._stretches import merge_stretches
from ._tracer import Tracer, Untraceable, is_leaf

TRACING = threading.RLock()
"""A trace patches `nn.Module` for the whole process, so there can be only one."""


def trace(module: nn.Module, inputs: int) -> Callable[[tuple[Tensor, ...]], Any]:
    """A function of a tuple of `inputs` tensors that does what `module.forward` does now."""
    tracer = Tracer()
    entry = Entry(stand_in(module, tracer), inputs)
    before = Snapshot(entry)
    try:
        with TRACING, warnings.catch_warnings(), tracer.no_random_draws(), tracer.no_type_tests():
            warnings.simplefilter("ignore")
            graph = tracer.trace(entry)
    except Exception as error:
        raise Untraceable from error
    if tracer.refused or not before.still_holds() or tracer.leaks():
        raise Untraceable
    merge_stretches(graph)
    return compiled(graph, module)


def stand_in(module: nn.Module, tracer: Tracer) -> nn.Module:
    """A copy that takes the side effects of tracing, and hides what could change unnoticed."""
    copy = twin(module, share_buffers=False)
    for part in copy.modules():
        state = vars(part)
        if hasattr(state.get("forward"), "is_transparent"):
            del state["forward"]
        if is_leaf(part):
            continue
        for name, value in list(state.items()):
            if isinstance(value, Tensor):
                # As a buffer it is looked up on each call, and writes to it are recorded.
                part._buffers[name] = state.pop(name)
            elif name not in INTERNAL and not is_watchable(value):
                state[name] = tracer.opaque()
        # These would hand out the real tensors.
        state["_named_members"] = state["state_dict"] = tracer.refuse
    return copy


class Entry(nn.Module):
    """Calls a `forward` with so many inputs, which leaves its other arguments at their defaults."""

    def __init__(self, model: nn.Module, inputs: int) -> None:
        super().__init__()
        self.model, self.inputs = model, inputs

    def forward(self, tensors: tuple[Tensor, ...]) -> Any:
        return self.model.forward(*[tensors[i] for i in range(self.inputs)])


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
