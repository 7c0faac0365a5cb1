"""Finding the stretches of a traced graph that can run as one native call."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import fx
from torch.nn import functional as F

from . import _reference, _steps, functional
from ._fallback import retry
from ._run import ELEMENTWISE, VIEWS, WEIGHTED, run
from ._steps import BATCH_SIZE, Call, Step

ACTIVATIONS = {*ELEMENTWISE, "softmax", "log_softmax"}


@dataclass
class Stretch:
    """Nodes that each take the result of the one before, and what they amount to."""

    steps: tuple[Step, ...]
    tensors: tuple[Any, ...]
    nodes: list[fx.Node] = field(default_factory=list)
    sizes: list[fx.Node] = field(default_factory=list)
    """Nodes that only read a batch size for a `view`."""

    def computes(self) -> bool:
        """Whether its result is no mere view of its input."""
        return any(step[0] not in VIEWS for step in self.steps)

    def pays(self) -> bool:
        return any(step[0] in WEIGHTED for step in self.steps)


class NativeCall:
    """What takes the place of a stretch's nodes."""

    def __init__(self, steps: tuple[Step, ...]) -> None:
        self.steps = steps
        self.declined: str | None = None
        """Why PyTorch ran the last call."""

    def __call__(self, *tensors: torch.Tensor) -> torch.Tensor:
        self.declined = None
        try:
            return run(self.steps, tensors)
        except Exception as error:  # noqa: BLE001
            self.declined = str(error)
            return retry(error, _reference.evaluate, self.steps, tensors)


def number(value: float) -> float:
    if not isinstance(value, (int, float)):
        raise TypeError(value)
    return float(value)


def plain(name: str) -> Callable[..., Call]:
    return lambda input, inplace=False: (((name,),), (input,))


def along(name: str) -> Callable[..., Call]:
    def call(input: Any, dim: int, _stacklevel: int = 3, dtype: None = None) -> Call:
        if dtype is not None or not isinstance(_stacklevel, int):
            raise TypeError(dtype)
        return ((name, operator.index(dim)),), (input,)

    return call


def leaky_relu(input: Any, negative_slope: float = 0.01, inplace: bool = False) -> Call:
    return (("leaky_relu", number(negative_slope)),), (input,)


def elu(input: Any, alpha: float = 1.0, inplace: bool = False) -> Call:
    return (("elu", number(alpha)),), (input,)


def gelu(input: Any, approximate: str = "none") -> Call:
    return (({"none": "gelu", "tanh": "gelu_tanh"}[approximate],),), (input,)


def dropout(input: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Call:
    if training is not False or not 0 <= number(p) <= 1:
        raise TypeError("PyTorch draws the mask, so that its seed decides")
    return (), (input,)


def flatten(input: Any, start_dim: int = 0, end_dim: int = -1) -> Call:
    if end_dim != -1:
        raise TypeError(end_dim)
    return (("flatten", operator.index(start_dim)),), (input,)


def reshape(input: Any, *shape: Any) -> Call:
    sizes = shape[0] if isinstance(shape[0], (tuple, list)) else shape
    sizes = [BATCH_SIZE if batch_size_nodes(size, input) else size for size in sizes]
    if len(sizes) > 4:
        raise TypeError(shape)
    return (("reshape", tuple(map(operator.index, sizes))),), (input,)


def pad(input: Any, pad: Any, mode: str = "constant", value: None = None) -> Call:
    if mode not in ("reflect", "replicate", "circular") or len(pad) != 4 or value is not None:
        raise TypeError(mode)
    return ((mode, tuple(_steps.natural("pad", width) for width in pad)),), (input,)


def max_pool2d(*args: Any, **kwargs: Any) -> Call:
    steps, tensors = _steps.max_pool2d(*args, **kwargs)
    if steps[0][0] != "max_pool2d":
        raise TypeError("a stretch has one result")
    return steps, tensors


def adaptive_avg_pool2d(input: Any, output_size: _steps.Size) -> Call:
    return (("adaptive_avg_pool2d", _steps.pair("output_size", output_size)),), (input,)


def batch_size_nodes(size: Any, x: fx.Node) -> list[fx.Node]:
    """The nodes of `x.size(0)`, `x.size()[0]` or `x.shape[0]`, if that is what `size` is."""
    if not isinstance(size, fx.Node) or len(size.users) != 1 or size.kwargs:
        return []
    if (size.target, size.args) == ("size", (x, 0)):
        return [size]
    if size.target is operator.getitem and size.args[1] == 0:
        shape = size.args[0]
        if isinstance(shape, fx.Node) and len(shape.users) == 1 and not shape.kwargs:
            reads = (shape.target, shape.args) in (("size", (x,)), (getattr, (x, "shape")))
            return [shape, size] if reads else []
    return []


# By a node's target: a function, or the name of a method.
CALLS: dict[Any, Callable[..., Call]] = {
    **dict.fromkeys([F.linear, functional.linear], _steps.linear),
    **dict.fromkeys([F.conv2d, functional.conv2d], _steps.conv2d),
    **dict.fromkeys([F.max_pool2d, torch.max_pool2d, functional.max_pool2d], max_pool2d),
    **dict.fromkeys([F.avg_pool2d, functional.avg_pool2d], _steps.avg_pool2d),
    F.pad: pad,
    F.adaptive_avg_pool2d: adaptive_avg_pool2d,
    F.leaky_relu: leaky_relu,
    F.elu: elu,
    F.gelu: gelu,
    F.silu: plain("silu"),
    F.dropout: dropout,
    **dict.fromkeys([F.relu, torch.relu, torch.relu_, "relu", "relu_"], plain("relu")),
    **dict.fromkeys([torch.tanh, "tanh"], plain("tanh")),
    **dict.fromkeys([torch.sigmoid, "sigmoid"], plain("sigmoid")),
    **dict.fromkeys([F.softmax, torch.softmax, "softmax"], along("softmax")),
    **dict.fromkeys([F.log_softmax, torch.log_softmax, "log_softmax"], along("log_softmax")),
    **dict.fromkeys([torch.flatten, "flatten"], flatten),
    **dict.fromkeys([torch.reshape, "reshape", "view"], reshape),
}


def as_stretch(node: fx.Node) -> Stretch | None:
    if node.op not in ("call_function", "call_method") or node.target not in CALLS:
        return None
    try:
        steps, tensors = CALLS[node.target](*node.args, **node.kwargs)
    except (TypeError, LookupError, RuntimeError):
        # Settings that are computed, unsupported or wrong are PyTorch's to deal with.
        return None
    found: list[fx.Node] = []
    fx.map_arg(steps, found.append)
    if found or not all(isinstance(tensor, fx.Node) for tensor in tensors):
        return None
    x: Any = tensors[0]
    sizes = [part for size in node.all_input_nodes for part in batch_size_nodes(size, x)]
    return Stretch(steps, tensors, [node], sizes)


def continues(stretch: Stretch, more: Stretch) -> bool:
    """Whether `more` alone uses the result of `stretch`, and nothing with effects comes between."""
    last, node = stretch.nodes[-1], more.nodes[0]
    if more.tensors[0] is not last or last in more.tensors[1:]:
        return False
    between = last.next
    while between.op == "get_attr" or between in more.sizes:
        between = between.next
    return between is node and set(last.users) <= {node, *more.sizes}


def merge_stretches(graph: fx.Graph) -> None:
    stretches: list[Stretch] = []
    for node in graph.nodes:
        more = as_stretch(node)
        if more is None:
            continue
        current = stretches[-1] if stretches and continues(stretches[-1], more) else None
        # An activation may write to its input, or let the user do so later, which only PyTorch's can.
        if any(step[0] in ACTIVATIONS for step in more.steps[:1]) and not (
            current and current.computes()
        ):
            continue
        if current is None:
            stretches.append(more)
        else:
            current.steps += more.steps
            current.tensors += more.tensors[1:]
            current.nodes += [*more.sizes, node]
    # Last first, while the nodes that a stretch reads are still there.
    for stretch in filter(Stretch.pays, reversed(stretches)):
        last = stretch.nodes[-1]
        with graph.inserting_after(last):
            call = NativeCall(stretch.steps)
            merged = graph.create_node("call_function", call, stretch.tensors, name="native")
        last.replace_all_uses_with(merged)
        for node in reversed(stretch.sizes + stretch.nodes):
            graph.erase_node(node)
