"""PyTorch's attention and recurrent layers, each as one native call.

These take the place of a layer's `forward`, and raise for a call that is left to PyTorch.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ._errors import Declined
from ._fallback import refusal
from ._run import run, run_call
from ._steps import Call, numbered

Shapes: TypeAlias = dict[tuple[int, ...], tuple[int, ...]]

ATTENTION_FUNCTIONS = F.multi_head_attention_forward, F.scaled_dot_product_attention


def check(layer: nn.Module, *sequences: Any) -> None:
    for x in sequences:
        if reason := refusal(x):
            raise Declined(reason)
        if x.dim() != 3:
            raise Declined("its input or state isn't a batch")
    # A parametrization may have effects, so it matters how often a weight is read.
    if any("parametrizations" in part._modules for part in (layer, *layer.children())):
        raise Declined("it is parametrized")


def recurrent(layer: Any, input: Any, hx: Any = None) -> tuple[Tensor, Any]:
    is_lstm = layer.mode == "LSTM"
    state = () if hx is None else (hx[0], hx[1]) if is_lstm else (hx,)
    check(layer, input, *state)
    if layer.proj_size:
        raise Declined("it has a projection")
    if layer.training and layer.dropout and layer.num_layers > 1:
        raise Declined("PyTorch's generator draws its dropout")
    layer._update_flat_weights()
    parameters = layer._flat_weights
    if not layer.bias:
        pairs = zip(parameters[::2], parameters[1::2], strict=True)
        parameters = [value for pair in pairs for value in (*pair, None, None)]
    x = input.transpose(0, 1) if layer.batch_first else input
    operands = x, *(*state, None, None)[:2], *parameters
    output, *finals = run_call(Call(layer.mode.lower(), operands, (bool(layer.bidirectional),)))
    output = output.transpose(0, 1) if layer.batch_first else output
    return output, tuple(finals) if is_lstm else finals[0]


def attention(
    layer: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
) -> tuple[Tensor, None]:
    check(layer, query, key, value)
    if need_weights:
        raise Declined("need_weights is true")
    if layer.training and layer.dropout:
        raise Declined("PyTorch's generator draws its dropout")
    if layer.bias_k is not None or layer.add_zero_attn:
        raise Declined("it adds a key of its own")
    if (F.multi_head_attention_forward, F.scaled_dot_product_attention) != ATTENTION_FUNCTIONS:
        raise Declined("a function of torch.nn.functional has been replaced")
    inputs = [query] if query is key is value and layer._qkv_same_embed_dim else [query, key, value]
    if layer.batch_first:
        inputs = [x.transpose(0, 1) for x in inputs]
    (queries, batch, _), keys = inputs[0].shape, inputs[-1].shape[0]
    if any(x.shape[1] != batch for x in inputs) or (is_causal and attn_mask is None):
        raise Declined("its arguments don't fit each other")
    # As in PyTorch, `is_causal` is a hint that stands for the mask.
    is_causal = bool(is_causal) and key_padding_mask is None
    scores = batch, layer.num_heads, queries, keys
    mask = None if is_causal else merged(attn_mask, key_padding_mask, scores, query.dtype)

    calls: list[Call] = []

    def step(name: str, *operands: Any, settings: tuple[Any, ...] = ()) -> Call:
        calls.append(Call(name, operands, settings))
        return calls[-1]

    parts = [step("linear", *each) for each in zip(inputs, *projections(layer, len(inputs)))]
    if len(parts) == 1:
        thirds = step("chunk", parts[0], settings=(3, -1))
        parts = [step("getitem", thirds, settings=(index,)) for index in range(3)]
    parts = [step("reshape", x, (-1, batch, layer.num_heads, layer.head_dim)) for x in parts]
    parts = [step("permute", x, settings=((1, 2, 0, 3),)) for x in parts]
    mixed = step("attention", *parts, mask, settings=(is_causal, None, False))
    mixed = step("reshape", step("permute", mixed, settings=((2, 0, 1, 3),)), (queries, batch, -1))
    step("linear", mixed, layer.out_proj.weight, layer.out_proj.bias)
    output = run(*numbered(calls), [])
    return output.transpose(0, 1) if layer.batch_first else output, None


def projections(layer: Any, count: int) -> tuple[Any, Any]:
    """The weights and the biases for one input, or for three."""
    weight, bias = layer.in_proj_weight, layer.in_proj_bias
    if count == 1:
        return [weight], [bias]
    apart = layer.q_proj_weight, layer.k_proj_weight, layer.v_proj_weight
    weights = weight.chunk(3) if layer._qkv_same_embed_dim else apart
    return weights, [None] * 3 if bias is None else bias.chunk(3)


def merged(
    mask: Tensor | None, padding: Tensor | None, scores: tuple[int, ...], dtype: torch.dtype
) -> Tensor | None:
    """One mask to add to scores of shape `[batch, heads, queries, keys]`."""
    batch, heads, queries, keys = scores
    # Each shape that a mask may have, and the one in which it broadcasts.
    mask_shapes: Shapes = {(queries, keys): (queries, keys), (batch * heads, queries, keys): scores}
    padding_shapes: Shapes = {(batch, keys): (batch, 1, 1, keys)}
    total = None
    for part, shapes in (mask, mask_shapes), (padding, padding_shapes):
        if part is None:
            continue
        if part.shape not in shapes or part.dtype not in (torch.bool, dtype):
            raise Declined("a mask has an unusual shape or dtype")
        if part.dtype is torch.bool:
            part = torch.zeros_like(part, dtype=dtype).masked_fill_(part, -torch.inf)
        part = part.reshape(shapes[part.shape])
        total = part if total is None else total + part
    return total


SEQUENCE_LAYERS: dict[Callable[..., Any], Callable[..., Any]] = {
    nn.LSTM.forward: recurrent,
    nn.GRU.forward: recurrent,
    nn.RNN.forward: recurrent,
    nn.MultiheadAttention.forward: attention,
}
