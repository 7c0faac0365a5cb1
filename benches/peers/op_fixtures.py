"""Writes PyTorch's answers for `op_table.py` to `crates/tl-nn/tests/pytorch/fixtures`.

`--check` compares them with the committed ones instead.
"""

import argparse
import contextlib
import json
import sys
import warnings
from dataclasses import asdict, replace
from pathlib import Path

import torch
from op_cases import TESTED, TIMED, UPSTREAM, Sizes, draws, make_input, reals
from op_table import OPS, Op
from safetensors.torch import load_file, save_file
from torch.nn.attention import SDPBackend, sdpa_kernel

FOLDER = Path(__file__).resolve().parents[2] / "crates/tl-nn/tests/pytorch/fixtures"
REFUSED = 255
WHOLE_UP_TO = 48
DIGESTS = 3
ORDERS = 3
DIRECTION = 10
"""The number of the input that serves as the direction for the first leaf."""
WRONG_FROM_THIRD_ORDER = ("layer_norm",)
"""PyTorch's third derivative of these disagrees with finite differences, which check ours."""


def digest(tensor: torch.Tensor, sizes: Sizes) -> torch.Tensor:
    """A few elements as they are, or else sums of all of them under different weights."""
    values = tensor.detach().double().flatten()
    if sizes.coarse and len(values) <= WHOLE_UP_TO:
        return values
    values = values.nan_to_num(nan=123.0, posinf=456.0, neginf=-789.0).clamp(-1e6, 1e6)
    weights = [1 + draws(n, len(values), 65521).double() / 65521 for n in range(DIGESTS)]
    return torch.stack([(values * weight).sum() for weight in weights])


def answer(op: Op, sizes: Sizes) -> tuple[list[int], list[torch.Tensor]]:
    """The output's rank and shape, and the digests of it and of each gradient."""
    inputs = [make_input(spec, n, sizes, torch.float64) for n, spec in enumerate(op.inputs)]
    torch.manual_seed(0)
    try:
        output = op.run(*inputs)
        results = [output]
        if output.requires_grad:
            leaves = [x for x in inputs if x.requires_grad]
            upstream = reals(UPSTREAM, list(output.shape), sizes.coarse)
            results += torch.autograd.grad(output, leaves, upstream)
    except (RuntimeError, IndexError, ValueError):
        return [REFUSED], []
    return [output.ndim, *output.shape, len(results)], [digest(x, sizes) for x in results]


def higher_answer(op: Op, sizes: Sizes) -> list[torch.Tensor]:
    """The number of orders that PyTorch has, and the digests of each leaf's gradient at those from 2 on.

    The first objective is a weighted sum of the output's squares. Each further one is the slope of the
    last along a fixed direction.
    """
    inputs = [make_input(spec, n, sizes, torch.float64) for n, spec in enumerate(op.inputs)]
    leaves = [x for x in inputs if x.requires_grad]
    torch.manual_seed(0)
    orders: list[list[torch.Tensor]] = []
    # PyTorch's fused attention has only a first derivative.
    with contextlib.suppress(RuntimeError, IndexError, ValueError), sdpa_kernel(SDPBackend.MATH):
        output = op.run(*inputs).double()
        objective = (output.square() * reals(UPSTREAM, list(output.shape), True)).sum()
        for _ in range(2 if op.name.startswith(WRONG_FROM_THIRD_ORDER) else ORDERS):
            grads = torch.autograd.grad(objective, leaves, create_graph=True)
            orders.append([digest(x, replace(sizes, coarse=False)) for x in grads])
            slopes = (x * reals(DIRECTION + n, list(x.shape), True) for n, x in enumerate(grads))
            zeros = (0 * x.square() for x in leaves)
            objective = torch.stack([x.sum() for x in (*slopes, *zeros)]).sum()
    count = torch.tensor([len(orders)], dtype=torch.float64)
    return [count, *(x for order in orders[1:] for x in order)]


def table() -> str:
    def lines(rows: list[dict[str, object]]) -> str:
        return "[\n" + ",\n".join(json.dumps(row) for row in rows) + "\n]"

    ops: list[dict[str, object]] = [
        {"name": op.name, "inputs": op.inputs} | ({"skip": op.skip} if op.skip else {})
        for op in OPS
    ]
    tested, timed = (lines([asdict(sizes) for sizes in sets]) for sets in (TESTED, TIMED))
    return f'{{"tested": {tested},\n"timed": {timed},\n"ops": {lines(ops)}}}\n'


def answers() -> dict[str, torch.Tensor]:
    """Under each op's name, its `answer` for each set of sizes in turn, and then its `higher_answer`."""
    by_name: dict[str, torch.Tensor] = {}
    for op in OPS:
        parts: list[torch.Tensor] = []
        for sizes in TESTED:
            if not op.skips(sizes.name):
                shape, digests = answer(op, sizes)
                parts += [torch.tensor(shape, dtype=torch.float64), *digests]
        if not op.skips(TESTED[0].name):
            parts += higher_answer(op, TESTED[0])
        if parts:
            by_name[op.name] = torch.cat(parts)
    return by_name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    check = parser.parse_args().check
    warnings.simplefilter("ignore")
    text, tensors = FOLDER / "table.json", FOLDER / "answers.safetensors"
    if not check:
        text.write_text(table())
        save_file(answers(), tensors, {"torch": str(torch.__version__)})
        return
    if text.read_text() != table():
        sys.exit(f"{text} is out of date")
    torch.testing.assert_close(load_file(tensors), answers(), rtol=1e-9, atol=1e-7, equal_nan=True)
    print(f"The fixtures of {len(OPS)} ops are PyTorch's answers.")


if __name__ == "__main__":
    main()
