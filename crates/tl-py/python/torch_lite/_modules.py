"""Telling apart the modules that a trace looks into, and those that it has to call."""

import sys
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from . import nn as native
from ._sequences import SEQUENCE_LAYERS

HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
INTERNAL = frozenset(vars(nn.Module()))

LAYERS: dict[Callable[..., Any], Callable[..., Any]] = {
    nn.Linear.forward: native.Linear.forward,
    nn.Conv2d.forward: native.Conv2d.forward,
    nn.MaxPool2d.forward: native.MaxPool2d.forward,
}
"""Our `forward` for each of PyTorch's."""

BATCH_NORM_RANKS: dict[Any, tuple[int, ...]] = {
    nn.BatchNorm1d._check_input_dim: (2, 3),
    nn.BatchNorm2d._check_input_dim: (4,),
    nn.BatchNorm3d._check_input_dim: (5,),
}
"""The numbers of dimensions that each check lets through."""

# Each is a call to one supported function.
FUNCTIONS = {
    kind.forward
    for kind in (
        *(nn.Identity, nn.Flatten, nn.Dropout, nn.AvgPool2d, nn.AdaptiveAvgPool2d),
        *(nn.ReLU, nn.LeakyReLU, nn.ELU, nn.GELU, nn.SiLU, nn.Sigmoid, nn.Tanh),
        *(nn.Hardtanh, nn.Hardsigmoid, nn.Hardswish, nn.Softmax, nn.LogSoftmax),
        *(nn.BatchNorm2d, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm),
    )
}

DRAWS_A_MASK = "in training, PyTorch's generator draws the mask"

GRAD_MODE_DECORATORS = "torch.utils._contextlib"


def home(variables: dict[str, Any]) -> str:
    """The name of the Python module that has these globals. Unlike `__module__`, `wraps` leaves it."""
    return variables.get("__name__") or ""


def is_library(module_name: str) -> bool:
    """Whether code is PyTorch's, Python's or ours. Anything else counts as the user's."""
    package = module_name.partition(".")[0]
    return package in ("torch", "torch_lite") or package in sys.stdlib_module_names


def is_accelerated(module: Any) -> bool:
    """Whether its `forward` is the one that `accelerate` gave it."""
    forward: Any = vars(module).get("forward")
    return hasattr(type(forward), "is_accelerated") and forward.module is module


def is_layer(module: nn.Module) -> bool:
    forward = type(module).forward
    return forward in LAYERS or forward in LAYERS.values()


def is_stochastic_depth(module: nn.Module) -> bool:
    """Whether it is torchvision's, whose code can't be traced, but has no effect on other modules."""
    return home(getattr(type(module).forward, "__globals__", {})) == (
        "torchvision.ops.stochastic_depth"
    )


def batch_norm_ranks(module: nn.Module) -> tuple[int, ...] | None:
    return BATCH_NORM_RANKS.get(getattr(type(module), "_check_input_dim", None))


def has_code_to_trace(module: nn.Module) -> bool:
    """Whether the class's `forward` is a `Sequential`'s or the user's."""
    if isinstance(module, (torch.jit.ScriptModule, torch.fx.GraphModule)):
        return False
    if is_stochastic_depth(module):
        return False
    forward = type(module).forward
    if forward is nn.Sequential.forward:
        return True
    if home(getattr(forward, "__globals__", {})) == GRAD_MODE_DECORATORS:
        forward = vars(forward)["__wrapped__"]
    return hasattr(forward, "__globals__") and not is_library(home(forward.__globals__))


def has_foreign_forward(module: nn.Module) -> bool:
    return "forward" in vars(module) and not is_accelerated(module)


def why_called(module: nn.Module) -> str | None:
    """Why a trace has to call `module`, and can't look inside."""
    if isinstance(module, torch.jit.ScriptModule):
        return "it is TorchScript"
    if module._compiled_call_impl is not None or "_orig_mod" in module._modules:
        return "it is compiled"
    if has_foreign_forward(module):
        return "its forward has been replaced"
    forward = type(module).forward
    if forward in SEQUENCE_LAYERS:
        return "it is a native call of its own"
    if is_stochastic_depth(module):
        if module.training and module.p != 0:
            return DRAWS_A_MASK
    elif forward is nn.BatchNorm2d.forward:
        if batch_norm_ranks(module) is None:
            return "it is lazy, or checks its input in its own way"
        if module.training and module.momentum is None:
            return "its momentum is None"
    elif not (is_layer(module) or forward in FUNCTIONS or has_code_to_trace(module)):
        return "its forward is PyTorch's own" if module._modules else "there is no kernel for it"
    if "parametrizations" in module._modules:
        return "it is parametrized"
    if any(vars(module)[name] for name in HOOKS):
        return "it has hooks"
    return None


def may_change_others(module: nn.Module) -> bool:
    """Whether calling it runs a user's hook or wrapper, which could change any other module."""
    if not is_library(type(module).__call__.__module__):
        return True
    for part in module.modules():
        hooks = *part._forward_pre_hooks.values(), *part._forward_hooks.values()
        if not all(str(getattr(hook, "__module__", "")).startswith("torch.") for hook in hooks):
            return True
        is_pytorchs = isinstance(part, torch.jit.ScriptModule) or "_orig_mod" in part._modules
        if has_foreign_forward(part) and not is_pytorchs:
            return True
    return False
