"""Running steps natively, as one node of PyTorch's graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from . import _native, _reference
from ._errors import Declined, FreedStorageError
from ._fallback import HALVES, PLAIN, obstacle, refusal
from ._saving import saving
from ._steps import ELEMENTWISE, INDEXING, WEIGHTED, Call, Step

MAX_RANK = 6

NO_TENSORS = frozenset({type(None), bool, int, float, tuple, torch.Size})


def run_call(call: Call) -> Any:
    step = call.name, tuple(range(len(call.operands))), *call.settings
    return run((step,), call.operands, [])


def run(steps: tuple[Step, ...], inputs: Sequence[Any], statistics: list[Tensor]) -> Any:
    """The result of the last step. The first input is a tensor.

    Each batch norm that computes its own mean and unbiased variance adds them to `statistics`.
    The caller has found no `obstacle`, and turns to PyTorch if this raises.
    """
    if reason := refusal(inputs[0]):
        raise Declined(reason)
    needed = []
    for value in inputs:
        # The native module refuses what else may be wrong with an operand, at no extra cost.
        if type(value) in PLAIN and value.layout is torch.strided:
            needed.append(value.requires_grad)
        elif type(value) in NO_TENSORS:
            needed.append(False)
        else:
            raise Declined(refusal(value))
    x, dtype = inputs[0], inputs[0].dtype
    if dtype in HALVES and any(step[0] in WEIGHTED for step in steps):
        raise Declined(f"the input is {dtype}, which the kernels would widen to f32")
    if dtype is torch.int64 and steps[0][0] not in INDEXING:
        raise Declined("the kernels compute in floating-point, which can't hold every int64")
    if x.dim() > MAX_RANK and all(step[0] == "linear" or step[0] in ELEMENTWISE for step in steps):
        return run(steps, (x.flatten(0, -2), *inputs[1:]), statistics).unflatten(0, x.shape[:-1])
    if dtype in (torch.int8, torch.int16):
        # The Rust crates have no such dtypes, and sums wrap around to the same values.
        wide = [v.int() if type(v) in PLAIN and v.dtype == dtype else v for v in inputs]
        output = run(steps, wide, statistics)
        return output.to(dtype) if output.dtype == torch.int32 else output
    if torch.is_grad_enabled() and (plan := saving(steps, tuple(needed))).has_gradient:
        inputs = list(inputs)
        for number, use in plan.at_risk:
            if type(inputs[number]) in PLAIN:
                inputs[number] = use.stand_in(inputs[number])
        outputs = TorchLite.apply((steps, plan.unread, statistics), *inputs)
    else:
        outputs, found = _native.evaluate(steps, inputs)
        statistics += found
    return outputs[0] if len(outputs) == 1 else outputs


class TorchLite(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: Any, *inputs: Any) -> tuple[Tensor, ...]:
        (steps, unread, statistics), needed = job, ctx.needs_input_grad[1:]
        saved = [value if type(value) in PLAIN else None for value in inputs]
        versions = [(n, inputs[n]._version) for n in unread if saved[n] is not None]
        for number in unread:
            saved[number] = None
        if steps[0][0] in INDEXING:
            # The gradients depend on the indices alone, and `data` doesn't count writes.
            pairs = zip(saved, needed, strict=True)
            saved = [x if x is None else x.data.requires_grad_(need) for x, need in pairs]
            saved[1] = inputs[1]
        ctx.steps, ctx.versions = steps, versions
        ctx.unsaved = [v if x is None else None for v, x in zip(inputs, saved, strict=True)]
        outputs, found, ctx.graph = _native.record(steps, inputs, needed)
        statistics += found
        # The graph reads them in place. This has PyTorch notice any write.
        ctx.save_for_backward(*saved)
        ctx.set_materialize_grads(len(outputs) == 1)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        needed, saved = ctx.needs_input_grad[1:], ctx.saved_tensors
        is_refused = any(grad is not None and refusal(grad) for grad in grads)
        if not (torch.is_grad_enabled() or obstacle() or is_refused):
            try:
                found = ctx.graph.backward(grads)
                if found is None:
                    *_, graph = _native.record(ctx.steps, all_inputs(ctx, saved), needed)
                    found = graph.backward(grads)
                return None, *found
            except FreedStorageError:
                raise
            except (RuntimeError, BufferError):
                # A gradient that looks plain may have no memory to read, as with `is_grads_batched`.
                pass
        return None, *_reference.gradients(ctx.steps, all_inputs(ctx, saved), needed, grads)


def all_inputs(ctx: Any, saved: Sequence[Tensor | None]) -> list[Any]:
    """Those of the forward pass, in order to repeat it."""
    if any(ctx.unsaved[number]._version != version for number, version in ctx.versions):
        raise RuntimeError(
            "a weight or bias has been modified by an inplace operation, "
            "and torch_lite needs its old value to repeat the forward pass"
        )
    return [value if x is None else x for value, x in zip(ctx.unsaved, saved, strict=True)]
