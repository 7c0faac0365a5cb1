"""Which inputs PyTorch's own ops would save for backward, and which a user may write to before then."""

import enum
import functools
from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from ._steps import INDEXING, NORMS, RECURRENT, RESHAPES, SIZES, WEIGHTED, Step


class Use(enum.IntEnum):
    """What the backward pass makes of an input. Of several uses, the highest counts."""

    SHAPE = enum.auto()
    """Only its shape matters, so it has no place in the graph."""
    UNREAD = enum.auto()
    """Neither ours nor PyTorch's reads it."""
    WRITABLE = enum.auto()
    """PyTorch's may do without it, so ours needs a copy."""
    SAVED_IF_CONTIGUOUS = enum.auto()
    SAVED_IF_MATRIX_OR_CONTIGUOUS = enum.auto()
    SAVED = enum.auto()

    def stand_in(self, x: Tensor) -> Tensor:
        """What the native call gets for an input that PyTorch may not save."""
        if self is Use.SHAPE:
            return x.data
        if self is Use.SAVED_IF_MATRIX_OR_CONTIGUOUS and x.dim() <= 2:
            return x
        return x.clone() if self is Use.WRITABLE or not x.is_contiguous() else x


class Saving(NamedTuple):
    has_gradient: bool
    """Whether the result has one."""
    unread: tuple[int, ...]
    at_risk: tuple[tuple[int, Use], ...]
    """The inputs that may need a stand-in."""


def use_of(name: str, position: int, needs: Sequence[bool]) -> Use:
    """How a step uses one of its operands, given which of them need a gradient."""
    if name in SIZES:
        return Use.SHAPE
    if name in RESHAPES:
        return Use.UNREAD
    if name in INDEXING:
        return Use.SAVED
    if name in WEIGHTED:
        if position > 0:
            return Use.SAVED if position == 1 and needs[0] else Use.UNREAD
        if needs[1]:
            return Use.SAVED if name == "conv2d" else Use.SAVED_IF_MATRIX_OR_CONTIGUOUS
    elif name in NORMS:
        if position > 0:
            return Use.SAVED if position != 2 and any(needs) else Use.UNREAD
        if any(needs):
            return Use.SAVED if name in ("batch_norm", "layer_norm") else Use.SAVED_IF_CONTIGUOUS
    elif name in RECURRENT:
        is_weight = position >= 3 and (position - 3) % 4 < 2
        return Use.SAVED if is_weight else Use.WRITABLE
    elif name == "cross_entropy":
        return Use.SAVED if position > 0 else Use.WRITABLE
    elif name == "mul":
        return Use.SAVED if needs[1 - position] else Use.WRITABLE
    elif name in ("max_pool2d", "avg_pool2d") and needs[0]:
        return Use.SAVED
    return Use.WRITABLE


@functools.lru_cache(maxsize=1024)
def saving(steps: tuple[Step, ...], needed: tuple[bool, ...]) -> Saving:
    needs, uses = list(needed), [Use.SHAPE] * len(needed)
    # The values that are an input, or one reshaped, with the number of that input.
    sources = {number: number for number in range(len(needed))}
    for name, operands, *_ in steps:
        own_needs = [needs[number] for number in operands]
        for position, number in enumerate(operands):
            if (source := sources.get(number)) is not None:
                use = use_of(name, position, own_needs)
                # `reshape` copies an input that isn't contiguous.
                use = use if source == number else min(use, Use.SAVED_IF_CONTIGUOUS)
                uses[source] = max(uses[source], use)
        if name in RESHAPES and operands[0] in sources:
            sources[len(needs)] = sources[operands[0]]
        needs.append(any(own_needs) and name not in SIZES)
    return Saving(
        has_gradient=needs[-1],
        unread=tuple(number for number, use in enumerate(uses) if use is Use.UNREAD),
        at_risk=tuple((n, use) for n, use in enumerate(uses) if use not in (Use.UNREAD, Use.SAVED)),
    )
