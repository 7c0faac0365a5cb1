"""Times single ops on random shapes, in turn here and in `tl-probe shapes`.

Prints a JSON line for each: our time relative to PyTorch's, forward and with the backward pass.
"""

import argparse
import json
import subprocess
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import torch
import torch.nn.functional as F
from op_torch import median_micros
from shape_cases import Case, cases
from torch import Tensor

# A ratio above this is measured again, for longer.
SUSPECT = 1.1


def recurrent(function: Any, states: int, x: Tensor, ih: Tensor, hh: Tensor) -> Any:
    state = x.new_zeros(1, x.shape[1], hh.shape[1])
    start = (state, state) if states == 2 else state
    return function(x, start, (ih, hh), False, 1, 0.0, x.requires_grad, False, False)[0]


# Each takes the tensors and then the numbers.
OPS: dict[str, Callable[..., Any]] = {
    "conv_transpose2d": lambda x, w, *numbers: F.conv_transpose2d(x, w, None, *numbers),
    "batch_norm": lambda x, w, b: F.batch_norm(x, None, None, w, b, training=True),
    "group_norm": lambda x, w, b, groups: F.group_norm(x, groups, w, b),
    "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b),
    "nearest": lambda x, scale: F.interpolate(x, scale_factor=scale),
    "bilinear": lambda x, scale: F.interpolate(x, scale_factor=scale, mode="bilinear"),
    "attention": lambda q, k, v, causal: F.scaled_dot_product_attention(
        q, k, v, is_causal=causal == 1
    ),
    "lstm": lambda *x: recurrent(torch.lstm, 2, *x),
    "gru": lambda *x: recurrent(torch.gru, 1, *x),
    "embedding": lambda table, indices, _: F.embedding(indices, table),
    "cross_entropy": lambda x, labels, _: F.cross_entropy(x, labels),
    "sort": lambda x, dim: x.sort(dim)[0],
    "cat": lambda x, y, dim: torch.cat([x, y], dim),
    "permute": lambda x, *order: x.permute(order).contiguous(),
    "transpose_bytes": lambda x: x.T.contiguous(),
    "sin": lambda x, _: x.sin(),
}


def make_input(case: Case, index: int, shape: list[int]) -> Tensor:
    if case.op in ("embedding", "cross_entropy") and index == 1:
        return torch.randint(case.numbers[0], shape)
    if case.op == "transpose_bytes":
        return torch.randint(256, shape, dtype=torch.uint8)
    x = torch.randn(shape) + (case.numbers[0] if case.op == "sin" else 0)
    return x.to(memory_format=torch.channels_last) if case.channels_last and x.ndim == 4 else x


def torch_times(case: Case, seconds: float) -> list[float]:
    run = OPS.get(case.op) or getattr(F, case.op, None) or getattr(torch, case.op)
    plain = [make_input(case, index, shape) for index, shape in enumerate(case.shapes)]
    times = [median_micros(lambda: run(*plain, *case.numbers), seconds)]
    tracked = [x.detach().requires_grad_(x.is_floating_point()) for x in plain]
    output = run(*tracked, *case.numbers)
    if output.requires_grad:
        leaves, upstream = [x for x in tracked if x.requires_grad], output.detach().sin()

        def both() -> object:
            return torch.autograd.grad(run(*tracked, *case.numbers), leaves, upstream)

        times.append(median_micros(both, seconds))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("probe", help="the program tl-probe")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--each", type=int, default=5, help="random shapes for each op")
    parser.add_argument("--op", action="append", help="time only these")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    torch.set_flush_denormal(True)
    pipe = subprocess.PIPE
    probe = subprocess.Popen([args.probe, "shapes"], stdin=pipe, stdout=pipe, text=True)
    assert probe.stdin and probe.stdout

    for case in cases(args.seed, args.each):
        if args.op and case.op not in args.op:
            continue
        ours: list[list[float]] = []
        theirs: list[list[float]] = []
        for seconds in 0.01, 0.03, 0.06:
            request = asdict(case) | {"threads": args.threads, "seconds": seconds}
            print(json.dumps(request), file=probe.stdin, flush=True)
            ours.append(json.loads(probe.stdout.readline()))
            theirs.append(torch_times(case, seconds))
            best = [[min(times) for times in zip(*side, strict=True)] for side in (ours, theirs)]
            ratios = [a / b for a, b in zip(*best, strict=True)]
            if max(ratios) <= SUSPECT:
                break
        print(json.dumps({"case": str(case), "ratios": ratios, "micros": best[0]}), flush=True)


if __name__ == "__main__":
    main()
