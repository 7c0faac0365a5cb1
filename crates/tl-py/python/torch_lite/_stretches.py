"""Finding the stretches of a traced graph that can run as one native call.

A stretch is a run of consecutive nodes, so no op changes its place. Only its last result has a use
outside, so whatever a user can hook or differentiate is still in PyTorch's graph.
"""

import dataclasses
from collections.abc import Container, Iterator, Sequence
from typing import Any

from torch import Tensor, fx

from ._calls import as_call
from ._codegen import compiled
from ._errors import Declined
from ._fallback import PLAIN, is_fatal, refusal
from ._run import run
from ._steps import NORMS, RESHAPES, SIZES, WEIGHTED, Call, Step, numbered

VIEWS = {*RESHAPES, "identity", "permute", "transpose", "contiguous", "split", "chunk", "getitem"}
JOINS = {"add", "sub", "mul", "div", "cat"}
HEAVY = {*WEIGHTED, "attention"}
"""A stretch needs one of these to repay the cost of a call."""
OPENING = {*HEAVY, *NORMS, "max_pool2d", "avg_pool2d", "adaptive_avg_pool2d"}
OPENING |= {"reflect", "replicate", "circular"}
"""Anything else is no quicker at the start of a stretch, and may make it copy its input."""

Calls = dict[fx.Node, Call]


class NativeCall:
    """What takes the place of a stretch's nodes. It takes the inputs, and then the buffers to update."""

    def __init__(
        self, steps: tuple[Step, ...], inputs: int, momenta: list[float | None], graph: fx.Graph
    ) -> None:
        self.steps, self.inputs, self.momenta = steps, inputs, momenta
        self.in_pytorch = compiled(graph)
        self.declined: str | None = None
        """Why PyTorch ran the last call."""

    def __call__(self, *args: Any) -> Any:
        self.declined = None
        inputs, buffers = args[: self.inputs], args[self.inputs :]
        statistics: list[Tensor] = []
        try:
            if buffers:
                check_buffers(buffers, inputs)
            result = run(self.steps, inputs, statistics)
        except Exception as error:
            if is_fatal(error):
                raise
            self.declined = str(error)
        else:
            # Only now, so that a call that fails midway leaves them to PyTorch as they were.
            if buffers:
                update(buffers, self.momenta, iter(statistics))
            return result
        return self.in_pytorch(*args)


def check_buffers(buffers: Sequence[Any], inputs: Sequence[Any]) -> None:
    given = [buffer for buffer in buffers if buffer is not None]
    if reason := next(filter(None, map(refusal, given)), None):
        raise Declined(reason)
    addresses = {x.data_ptr() for x in inputs if type(x) in PLAIN}
    if not addresses.isdisjoint(map(Tensor.data_ptr, given)):
        raise Declined("it reads running statistics that it also updates")


def update(
    buffers: Sequence[Any], momenta: Sequence[float | None], statistics: Iterator[Tensor]
) -> None:
    for buffer, momentum in zip(buffers, momenta, strict=True):
        if momentum is None:
            buffer.add_(1)
            continue
        statistic = next(statistics)
        if buffer is not None:
            # As in PyTorch, this doesn't count as a write, so a graph that has saved it stays valid.
            buffer.data.lerp_(statistic, momentum)


def supported(graph: fx.Graph) -> Calls:
    calls: Calls = {}
    for node in graph.nodes:
        call = as_call(node)
        if call and (not call.writes or writes_unseen(node, call.operands[0], calls)):
            calls[node] = call
    return calls


def writes_unseen(node: fx.Node, target: Any, earlier: Calls) -> bool:
    """Whether an in-place op could as well make a new tensor: a known op made its target, and only
    known ops before it use that or its views.
    """
    while target in earlier and earlier[target].name in VIEWS:
        target = earlier[target].operands[0]
    if target not in earlier:
        return False
    aliases = [target]
    for alias in aliases:
        users = [user for user in alias.users if user is not node]
        if not all(user in earlier for user in users):
            return False
        aliases += [user for user in users if earlier[user].name in VIEWS]
    return True


def can_end(call: Call, calls: Calls) -> bool:
    """Whether its result is a new tensor, and it does more than scale or shift the one before."""
    if call.name in JOINS:
        return sum(operand in calls for operand in call.operands) > 1
    # The layout of attention's result depends on which kernel PyTorch chooses.
    return call.name not in {*VIEWS, *SIZES, "count", "attention"}


def serves_only(node: fx.Node, call: Call, stretch: Container[fx.Node]) -> bool:
    if not node.users:
        # The inputs of a dead branch mustn't join the graph of the stretch's result.
        return call.name in {*SIZES, "count", "getitem"}
    return all(user in stretch for user in node.users)


def trimmed(nodes: list[fx.Node], calls: Calls) -> list[fx.Node]:
    """From the first op that opens a stretch on, with the reshapes just before it."""
    names = [calls[node].name for node in nodes]
    if HEAVY.isdisjoint(names):
        return []
    start = next(position for position, name in enumerate(names) if name in OPENING)
    while start > 0 and names[start - 1] in RESHAPES:
        start -= 1
    return nodes[start:]


def stretches(graph: fx.Graph, calls: Calls) -> list[list[fx.Node]]:
    """Last first. Each grows backwards for as long as a node has no use outside it."""
    groups: list[dict[fx.Node, None]] = [{}]
    for node in reversed(graph.nodes):
        if node.op == "get_attr":
            continue
        if node in calls and groups[-1] and serves_only(node, calls[node], groups[-1]):
            groups[-1][node] = None
        else:
            groups.append({node: None} if node in calls and can_end(calls[node], calls) else {})
    found = [nodes for group in groups if (nodes := trimmed([*reversed(group)], calls))]
    # An item's container is made in the same stretch, since it may be of any kind.
    strays = {
        node
        for nodes in found
        for node in nodes
        if calls[node].name == "getitem" and calls[node].operands[0] not in nodes
    }
    if strays:
        return stretches(graph, {node: call for node, call in calls.items() if node not in strays})
    return found


def extracted(nodes: Sequence[fx.Node], args: Sequence[Any]) -> fx.Graph:
    """A graph of `nodes` alone, in PyTorch's own ops."""
    graph, copies = fx.Graph(), {}
    for arg in args:
        copies[arg] = graph.placeholder("input")
    for node in nodes:
        copies[node] = copy = graph.node_copy(node, copies.__getitem__)
        copy.target = getattr(node.target, "_pytorchs", node.target)
    graph.output(copies[nodes[-1]])
    return graph


def merge(graph: fx.Graph, stretch: Calls) -> None:
    results: dict[fx.Node, Any] = {}
    updates: list[tuple[Any, float | None]] = []
    nodes, calls = list(stretch), []
    for node, call in stretch.items():
        operands = tuple(results.get(operand, operand) for operand in call.operands)
        updates += call.updates
        if call.name == "identity":
            results[node] = operands[0]
        elif call.name != "count":
            results[node] = dataclasses.replace(call, operands=operands)
            calls.append(results[node])
    steps, inputs = numbered(calls)
    args = *inputs, *(buffer for buffer, _ in updates)
    momenta = [momentum for _, momentum in updates]
    native = NativeCall(steps, len(inputs), momenta, extracted(nodes, args))
    with graph.inserting_after(nodes[-1]):
        merged = graph.create_node("call_function", native, args, name="native")
    nodes[-1].replace_all_uses_with(merged)
    for node in reversed(nodes):
        graph.erase_node(node)


def merge_stretches(graph: fx.Graph) -> None:
    calls = supported(graph)
    # Last first, while the nodes that a stretch reads are still there.
    for nodes in stretches(graph, calls):
        merge(graph, {node: calls[node] for node in nodes})
