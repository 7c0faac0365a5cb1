"""When PyTorch's own ops have to run. The checks give a reason, or `None`, and run on every call."""

import threading
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import _C, Tensor
from torch._C._dynamo import eval_frame
from torch.autograd import forward_ad
from torch.nn import Module, Parameter
from torch.nn import functional as F
from torch.nn.modules import module as module_globals
from torch.overrides import TorchFunctionMode

from ._errors import Declined, FreedStorageError

C = TypeVar("C", bound=Callable[..., Any])

AUTOCAST = "autocast is on"

PLAIN = Tensor, Parameter
HALVES = frozenset({torch.float16, torch.bfloat16})
DTYPES = HALVES | {torch.float32, torch.float64, torch.bool, torch.uint8, torch.uint32}
DTYPES |= {torch.int8, torch.int16, torch.int32, torch.int64}
HAS_NAMES = getattr(Tensor, "has_names", None)
"""Only older versions of PyTorch have named tensors."""


class LastCall(threading.local):
    declined: str | None = None
    """Why PyTorch ran this thread's last function of `functional`, for `explain`."""


LAST_CALL = LastCall()


def never_compiled(function: C) -> C:
    """Keeps `torch.compile` from starting a graph in `function`. It still compiles the callees."""
    action = eval_frame._FrameAction
    strategy = eval_frame._FrameExecStrategy(action.SKIP, action.DEFAULT)
    eval_frame.set_code_exec_strategy(function.__code__, strategy)
    return function


@never_compiled
def is_autocasting() -> bool:
    # The first check is several times quicker.
    return _C._is_any_autocast_enabled() and torch.is_autocast_enabled("cpu")


@never_compiled
def obstacle() -> str | None:
    """What in this thread watches or changes PyTorch's ops, and so would miss a native call."""
    if torch.compiler.is_dynamo_compiling() or eval_frame.get_eval_frame_callback() is not None:
        return "torch.compile is running"
    if _C._is_tracing():
        return "torch.jit is tracing"
    if Module.__call__ is not Module._wrapped_call_impl:
        return "torch.fx or another tool has patched Module.__call__"
    if _C._is_torch_function_mode_enabled():
        return "a torch function mode is active, as in torch.export or after set_default_device"
    if _C._len_torch_dispatch_stack():
        return "a dispatch mode is active, as with fake tensors or a flop counter"
    if _C._are_functorch_transforms_active():
        return "a torch.func transform is running"
    if forward_ad._current_level >= 0:
        return "forward-mode differentiation is on"
    if is_autocasting():
        return AUTOCAST
    if torch.is_anomaly_enabled():
        return "anomaly detection is on"
    if _C._autograd._top_saved_tensors_default_hooks(False):
        return "saved tensors have hooks, as in activation checkpointing"
    return None


@never_compiled
def replaced_op() -> str | None:
    """PyTorch's layers look their function up on each call, and some libraries replace it."""
    if F.linear is _C._nn.linear and F.conv2d is torch.conv2d:
        return None
    return "a function of torch.nn.functional has been replaced"


def refusal(x: Any) -> str | None:
    """Why the kernels can't read `x`: they take plain, dense tensors of real numbers on the CPU."""
    if type(x) not in PLAIN:
        return f"a value is of type {type(x).__name__}"
    if not x.is_cpu:
        return f"a tensor is on {x.device}"
    if x.dtype not in DTYPES:
        return f"a tensor is {x.dtype}"
    if x.layout is not torch.strided:
        return f"a tensor is {x.layout}"
    if x.is_nested or (HAS_NAMES and HAS_NAMES(x)):
        return "a tensor is nested or named"
    return None


def is_fatal(error: Exception) -> bool:
    """Whether PyTorch mustn't try a call that failed natively."""
    # Older versions of PyTorch notice a freed storage themselves as they lend it.
    return isinstance(error, (FreedStorageError, MemoryError)) or "setStorage" in str(error)


def retry(error: Exception, pytorchs: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's result for a call that failed natively. If it has none either, `error` stands."""
    if isinstance(error, Declined):
        return pytorchs(*args, **kwargs)
    if is_fatal(error):
        raise error
    try:
        return pytorchs(*args, **kwargs)
    except Exception:  # noqa: BLE001
        raise error from None


def has_node_hooks(module: Module) -> bool:
    """Whether `register_backward_hook` was used. Its hooks get the gradients of the last op."""
    if module._backward_hooks and not module._is_full_backward_hook:
        return True
    hooks = module_globals._global_backward_hooks
    return bool(hooks) and not module_globals._global_is_full_backward_hook


class PyTorchOnly(TorchFunctionMode):
    """Changes nothing, but is an `obstacle` like any mode."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))
