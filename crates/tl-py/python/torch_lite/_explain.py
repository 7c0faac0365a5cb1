"""`explain`: what an accelerated model runs natively, and why PyTorch runs the rest."""

import inspect
import operator
import textwrap
from collections.abc import Iterator

import torch
from torch import fx
from torch.nn import Module
from torch.nn import functional as F

from . import functional, nn
from ._accelerate import Forward, accelerate
from ._calls import CALLS, as_call, check_rank, is_count
from ._errors import Declined
from ._fallback import has_node_hooks, obstacle, refusal
from ._modules import DRAWS_A_MASK, FUNCTIONS, is_accelerated, is_layer, why_called
from ._sequences import SEQUENCE_LAYERS
from ._steps import NORMS, SIZES, WEIGHTED
from ._stretches import NativeCall
from ._tracing import TRACED, Signature

BOOKKEEPING = {getattr, operator.getitem, operator.floordiv, "size", "dim", check_rank}


def explain(model: Module) -> str:
    """Says, as text to print, what `model` runs natively, and why PyTorch runs the rest.

    It describes the model in its present state, and its last call. The model isn't run. For one that
    isn't accelerated, it says what `accelerate` would do.
    """
    if not isinstance(model, Module):
        raise TypeError(f"explain: expected a torch.nn.Module, got {type(model).__name__}")
    if reason := obstacle():
        return f"PyTorch runs everything here, because {reason}."
    lines = []
    if type(model).__module__ != nn.__name__ and not any(map(accelerated, model.modules())):
        lines.append("This model isn't accelerated. The result of accelerate(model) would run so:")
        model = accelerate(model)
    return "\n".join([*lines, *describe(model, "")])


def accelerated(module: Module) -> Forward | None:
    return vars(module)["forward"] if is_accelerated(module) else None


def describe(module: Module, path: str) -> Iterator[str]:
    title = f"{path} ({type(module).__name__})" if path else type(module).__name__
    forward, reason = accelerated(module), why_called(module)
    if reason in ("it is TorchScript", "it is compiled"):
        yield f"PyTorch  {title}: {reason}"
    elif (forward and type(module).forward in SEQUENCE_LAYERS) or (
        is_layer(module) and (forward or type(module).forward.__module__ == nn.__name__)
    ):
        yield describe_layer(module, title)
    elif forward:
        yield from describe_forward(forward, title, path)
    elif type(module).forward is Module.forward:
        for name, child in module.named_children():
            yield from describe(child, joined(path, name))
    else:
        if type(module).forward in FUNCTIONS:
            reason = reason or "it is native only as part of a traced stretch"
        yield f"PyTorch  {title}: {reason or 'it was added after accelerate'}"
        yield from describe_children(module, path)


def describe_children(module: Module, path: str) -> Iterator[str]:
    # It uses the weights of its `out_proj` without calling it.
    if not isinstance(module, torch.nn.MultiheadAttention):
        for name, child in module.named_children():
            yield from indented(describe(child, joined(path, name)))


def describe_layer(layer: Module, title: str) -> str:
    forward = accelerated(layer)
    reasons = [refusal(p) for p in layer.parameters() if not torch.nn.parameter.is_lazy(p)]
    if has_node_hooks(layer):
        reasons.append("it has a hook from register_backward_hook")
    if forward and forward.declined:
        reasons.append(f"in the last call, {forward.declined}")
    if reason := next(filter(None, reasons), None):
        return f"PyTorch  {title}: {reason}"
    alone = is_layer(layer) and why_called(layer)
    return f"native   {title}" + (f": on its own, because {alone}" if alone else "")


def describe_forward(forward: Forward, title: str, path: str) -> Iterator[str]:
    graph, reason = None, forward.declined and f"in the last call, {forward.declined}"
    if not reason:
        try:
            plan = forward.plan(forward.signature or required_arguments(forward))
            graph, reason = plan.graph, plan.reason
        except Declined as declined:
            reason = str(declined)
    if graph is None:
        yield f"Python   {title}: runs as written, because {reason}"
        yield from describe_children(forward.module, path)
    else:
        yield f"traced   {title}"
        for node in graph.nodes:
            yield from indented(describe_node(node, path))


def required_arguments(forward: Forward) -> Signature:
    """A call with a tensor for each argument that has no default, and at least one."""
    parameters = inspect.signature(forward).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [p for p in named if p.default is p.empty]
    keywords = tuple(p.name for p in required if p.kind is p.KEYWORD_ONLY)
    return keywords, (TRACED,) * max(len(required), 1)


def describe_node(node: fx.Node, path: str) -> Iterator[str]:
    target = node.target
    if node.op == "call_module":
        yield from describe(node.meta["module"], joined(path, str(target)))
    elif isinstance(target, NativeCall):
        steps = ", ".join(step_names(node, target, path))
        reason = target.declined and f"in the last call, {target.declined}"
        line = f"PyTorch  {steps}: {reason}" if reason else f"native   {steps}"
        yield from textwrap.wrap(line, 120, subsequent_indent=" " * 9, break_on_hyphens=False)
    elif node.op.startswith("call_") and target not in BOOKKEEPING and not is_count(node):
        name = getattr(target, "__name__", target)
        if getattr(target, "__module__", None) == functional.__name__:
            yield f"native   {name}"
        else:
            yield f"PyTorch  {name}: {why_not_native(node)}"


def step_names(node: fx.Node, call: NativeCall, path: str) -> Iterator[str]:
    """Each step, with the layer whose weight it uses."""
    for name, operands, *_ in call.steps:
        if name in WEIGHTED | NORMS and operands[1] < call.inputs:
            source = node.args[operands[1]]
            if isinstance(source, fx.Node) and source.op == "get_attr":
                name += f" ({joined(path, str(source.target)).removesuffix('.weight')})"
        if name not in SIZES and name != "getitem":
            yield name


def why_not_native(node: fx.Node) -> str:
    if node.target not in CALLS:
        return "there is no kernel for it"
    if call := as_call(node):
        if call.writes:
            return "it writes to a tensor that has other uses, or isn't inside a stretch"
        return "it isn't inside a stretch with a linear layer or convolution"
    if node.target is F.dropout:
        return DRAWS_A_MASK
    return "its settings are computed, or there is no kernel for them"


def joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
