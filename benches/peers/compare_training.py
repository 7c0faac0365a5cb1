"""Checks that `tl-mnist train --rng torch` reproduces train_torch.py, and that weights cross over.

Every combination of the listed models, dtypes, seeds and batch sizes is one case. Exits with 1 if
any of them differs.
"""

import argparse
import contextlib
import io
import itertools
import json
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

HERE = Path(__file__).resolve().parent
LOSS_TOLERANCE = {"f32": 1e-4, "f64": 1e-9}

Events = list[dict[str, Any]]


def parse(lines: str) -> Events:
    return [json.loads(line) for line in lines.splitlines()]


def field(events: Events, event: str, name: str) -> list[float]:
    return [line[name] for line in events if line["event"] == event]


def run_ours(binary: Path, *arguments: object) -> Events:
    command = [str(binary), *map(str, arguments), "--json"]
    return parse(subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout)


def run_torch(*arguments: object) -> Events:
    """Runs the script in this process, because importing PyTorch takes longer than a case."""
    sys.argv[1:] = map(str, arguments)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(HERE / "train_torch.py"), run_name="__main__")
    return parse(output.getvalue())


def same_bits(first: Path, second: Path) -> bool:
    def content(path: Path) -> dict[str, tuple[torch.dtype, torch.Size, bytes]]:
        return {k: (t.dtype, t.shape, t.numpy().tobytes()) for k, t in load_file(path).items()}

    return content(first) == content(second)


def compare(
    args: argparse.Namespace, folder: Path, model: str, dtype: str, seed: int, batch_size: int
) -> bool:
    """Prints the outcome of one case, and returns whether it agrees."""
    our_file, torch_file = folder / "ours.safetensors", folder / "torch.safetensors"
    setup = ["--data", args.data, "--model", model, "--dtype", dtype]

    def train(*length: object) -> tuple[Events, Events]:
        options = [*setup, "--seed", seed, "--batch-size", batch_size, *length]
        return (
            run_ours(args.binary, "train", *options, "--rng", "torch", "--save", our_file),
            run_torch(*options, "--save", torch_file),
        )

    problems = []
    train("--epochs", 0)
    if not same_bits(our_file, torch_file):
        problems.append("the initial weights differ")

    ours, theirs = train("--epochs", args.steps, "--max-steps", args.steps)
    losses = zip(field(ours, "step", "loss"), field(theirs, "step", "loss"), strict=True)
    gaps = [abs(a - b) for a, b in losses]
    late = [step for step, gap in enumerate(gaps, 1) if not gap <= LOSS_TOLERANCE[dtype]]
    if late:
        problems.append(f"the losses part at step {late[0]}")

    torch_on_ours = run_torch(*setup, "--epochs", 0, "--load", our_file)
    ours_on_torch = run_ours(args.binary, "eval", *setup, "--load", torch_file)
    for writer, trained, loaded in [("our", ours, torch_on_ours), ("its", theirs, ours_on_torch)]:
        before = field(trained, "epoch", "test_accuracy")[-1]
        (after,) = field(loaded, "eval", "test_accuracy")
        if abs(before - after) > 1e-12:
            problems.append(f"{writer} weights score {before} at home and {after} across")

    case = f"{model:5} {dtype} seed {seed} batch {batch_size:3}"
    print(f"{case}: losses within {max(gaps):.1e}; {'; '.join(problems) or 'ok'}", flush=True)
    return not problems


def main() -> int:
    root = HERE.parent.parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, default=root / "target/debug/tl-mnist")
    parser.add_argument("--data", type=Path, default=root / "crates/tl-data/sample")
    parser.add_argument("--models", nargs="+", default=["mlp", "wide", "lenet", "cnn"])
    parser.add_argument("--dtypes", nargs="+", default=list(LOSS_TOLERANCE))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--batch-sizes", nargs="+", type=int, default=[64])
    parser.add_argument("--steps", type=int, default=20)
    args = parser.parse_args()
    cases = itertools.product(args.models, args.dtypes, args.seeds, args.batch_sizes)
    with tempfile.TemporaryDirectory() as folder:
        agreed = [compare(args, Path(folder), *case) for case in cases]
    return 0 if all(agreed) else 1


if __name__ == "__main__":
    sys.exit(main())
