"""A graph as a Python function.

Unlike fx's own code, it reads tensors straight from their dicts, since `Module.__getattr__` is slow,
and refers to constants by name, since not every `repr` can be pasted into an expression.
"""

from collections.abc import Callable
from typing import Any

from torch import fx


def compiled(graph: fx.Graph) -> Callable[..., Any]:
    constants: dict[str, Any] = {}

    def constant(value: Any) -> str:
        name = f"constant{len(constants)}"
        constants[name] = value
        return name

    def source(value: Any) -> str:
        if isinstance(value, fx.Node):
            return value.name
        if isinstance(value, slice):
            return f"slice({listed((value.start, value.stop, value.step))})"
        if isinstance(value, list):
            return f"[{listed(value)}]"
        if isinstance(value, dict):
            return f"dict([{listed(value.items())}])"
        if isinstance(value, tuple):
            make = getattr(value, "_make", type(value))
            return f"({listed(value)})" if make is tuple else f"{constant(make)}([{listed(value)}])"
        return constant(value)

    def listed(values: Any) -> str:
        return "".join(f"{source(value)}, " for value in values)

    def expression(node: fx.Node) -> str:
        if node.op == "get_attr":
            return f"{constant(node.meta['home'])}[{node.meta['name']!r}]"
        if node.op == "call_method":
            callee, args = f"{source(node.args[0])}.{node.target}", node.args[1:]
        else:
            callee, args = constant(node.meta.get("module", node.target)), node.args
        keywords = "".join(f"{name}={source(value)}, " for name, value in node.kwargs.items())
        return f"{callee}({listed(args)}{keywords})"

    nodes = list(graph.nodes)
    inputs = [node for node in nodes if node.op == "placeholder"]
    last_user = {used: node for node in nodes for used in (node, *node.all_input_nodes)}
    lines = [f"def forward({listed(inputs)}):"]
    for node in nodes[len(inputs) : -1]:
        lines.append(f"{node.name} = {expression(node)}")
        # Frees each value as early as the code that was traced could have.
        lines += [f"del {x.name}" for x in (node, *node.all_input_nodes) if last_user[x] is node]
    lines.append(f"return {source(nodes[-1].args[0])}")
    exec(compile("\n    ".join(lines), "<torch_lite plan>", "exec"), constants)  # noqa: S102
    return constants["forward"]
