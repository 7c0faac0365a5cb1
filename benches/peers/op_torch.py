"""Times the ops of `op_table.py` in PyTorch, as `tl-probe ops` times ours. Prints one JSON line."""

import argparse
import json
import statistics
import time
import warnings
from collections.abc import Callable

import torch
from op_cases import TIMED, UPSTREAM, Sizes, make_input, reals
from op_table import OPS, Op


def median_micros(call: Callable[[], object], seconds: float) -> float:
    call()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def measure(op: Op, sizes: Sizes, seconds: float) -> dict[str, float]:
    inputs = [make_input(spec, n, sizes, torch.float32) for n, spec in enumerate(op.inputs)]
    plain = [x.detach() for x in inputs]
    times = {f"{op.name}/{sizes.name}/forward": median_micros(lambda: op.run(*plain), seconds)}
    output = op.run(*inputs)
    if output.requires_grad:
        leaves = [x for x in inputs if x.requires_grad]
        upstream = reals(UPSTREAM, list(output.shape), False).to(output.dtype)
        times[f"{op.name}/{sizes.name}/both"] = median_micros(
            lambda: torch.autograd.grad(op.run(*inputs), leaves, upstream), seconds
        )
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--op", action="append", required=True)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.02)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(args.threads)
    ops = {op.name: op for op in OPS}
    times: dict[str, float] = {}
    for name in args.op:
        for sizes in TIMED:
            times |= measure(ops[name], sizes, args.seconds)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
