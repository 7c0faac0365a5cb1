from collections.abc import Sequence
from typing import Any

from torch import Tensor

from ._steps import Step

class Graph:
    def backward(self, grads: Sequence[Tensor | None]) -> tuple[Tensor | None, ...] | None: ...

def evaluate(steps: Sequence[Step], inputs: Sequence[Any]) -> tuple[list[Tensor], list[Tensor]]: ...
def record(
    steps: Sequence[Step], inputs: Sequence[Any], needed: Sequence[bool]
) -> tuple[list[Tensor], list[Tensor], Graph]: ...
