from collections.abc import Sequence

from torch import Tensor

from ._steps import Step

class Graph:
    def backward(self, grad: Tensor) -> tuple[Tensor | None, ...] | None: ...

def evaluate(steps: Sequence[Step], tensors: Sequence[Tensor]) -> Tensor: ...
def record(
    steps: Sequence[Step], tensors: Sequence[Tensor], needed: Sequence[bool]
) -> tuple[Tensor, Graph]: ...
