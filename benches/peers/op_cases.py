"""The inputs of the ops in `op_table.py`. `crates/tl-nn/tests/pytorch/inputs.rs` makes the same ones.

An input is written as a kind and its sizes, each a number or a letter that a set of sizes fills in.
The kinds are `x` (any sign), `p` (positive) and `u` (from 0 to 1), in capitals if they get no
gradient, then `m` (bools), `n` (small integers) and `<b` (indices below the size `b`).
"""

from dataclasses import dataclass

import torch

UPSTREAM = 9
"""The number of the input that serves as the output's gradient."""


@dataclass(frozen=True)
class Sizes:
    """One way to fill in the letters."""

    name: str
    letters: dict[str, int]
    coarse: bool = False
    """Whether the values are few enough that bf16 holds them exactly."""
    broadcast: bool = False
    """Whether the first input repeats along its first dimension, and the others along their last."""
    special: bool = False
    """Whether NaN, infinities, zeros and large numbers are mixed in."""


def letters(*sizes: int) -> dict[str, int]:
    return dict(zip("abckhw", sizes, strict=True))


TESTED = [
    Sizes("odd", letters(3, 3, 5, 2, 3, 5), coarse=True),
    Sizes("wide", letters(2, 19, 37, 7, 6, 9)),
    Sizes("large", letters(17, 67, 131, 35, 9, 14)),
    Sizes("ones", letters(1, 1, 1, 1, 1, 1)),
    Sizes("broadcast", letters(4, 6, 9, 3, 5, 4), broadcast=True),
    Sizes("special", letters(5, 4, 11, 3, 4, 5), special=True),
    Sizes("empty first", letters(0, 3, 5, 2, 3, 5)),
    Sizes("empty middle", letters(3, 0, 5, 2, 3, 5)),
    Sizes("empty last", letters(3, 3, 0, 0, 3, 0)),
]

TIMED = [
    Sizes("small", letters(4, 16, 32, 8, 6, 6)),
    Sizes("large", letters(32, 128, 256, 64, 16, 16)),
]

SPECIAL = [float("nan"), float("inf"), -float("inf"), 0.0, 0.0, 60.0, -60.0, 1.0, -1.0]


def draws(number: int, count: int, modulus: int) -> torch.Tensor:
    """Scattered whole numbers below a prime `modulus`, which repeat only after that many."""
    step = modulus * (382 + 47 * number) // 1000
    return (torch.arange(count) * step + 31 * number + 7) % modulus


def reals(number: int, shape: list[int], coarse: bool) -> torch.Tensor:
    """Values within ±4, none of them zero."""
    modulus, unit = (251, 64) if coarse else (65521, 16384)
    count = torch.Size(shape).numel()
    return ((2 * draws(number, count, modulus) - modulus).double() / unit).reshape(shape)


def make_input(spec: str, number: int, sizes: Sizes, dtype: torch.dtype) -> torch.Tensor:
    def size(word: str) -> int:
        return int(word) if word.isdigit() else sizes.letters[word]

    kind, *words = spec.split()
    shape = [size(word) for word in words]
    whole = draws(number, torch.Size(shape).numel(), 65521).reshape(shape)
    if kind == "m":
        values = whole % 3 == 0
    elif kind == "n":
        values = whole % 15 - 7
    elif kind[0] == "<":
        values = whole % max(size(kind[1:]), 1)
    else:
        values = reals(number, shape, sizes.coarse)
        if kind in "xX" and sizes.special:
            chosen = whole % 61
            specials = torch.tensor(SPECIAL, dtype=values.dtype)
            values = specials[chosen % len(SPECIAL)].where(chosen < len(SPECIAL), values)
        values = {"x": values, "p": values.abs(), "u": values.abs() / 4}[kind.lower()].to(dtype)
    if sizes.broadcast and shape:
        values = values.narrow(-1 if number else 0, 0, 1).expand(shape)
    return values.detach().requires_grad_(kind in ("x", "p", "u"))
