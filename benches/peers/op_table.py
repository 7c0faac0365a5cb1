"""Every op, in PyTorch. `crates/tl-nn/tests/pytorch/table.rs` has the same lines in torch-lite.

After a change, run `op_fixtures.py`. `op_cases.py` explains how inputs are written; a kind alone
stands for the sizes `a b c`. `skip` names the sets of sizes on which the two differ by design, as
`docs/pytorch.md` lists, or on which PyTorch's answer is unspecified or its checks are erratic.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


@dataclass(frozen=True)
class Op:
    name: str
    inputs: list[str]
    run: Callable[..., torch.Tensor]
    skip: list[str]

    def skips(self, sizes: str) -> bool:
        return any(word == "all" or sizes.startswith(word) for word in self.skip)


OPS: list[Op] = []


def op(name: str, inputs: str, run: Callable[..., torch.Tensor], skip: str = "") -> None:
    specs = [spec + " a b c" if len(spec) == 1 else spec for spec in inputs.split("; ")]
    OPS.append(Op(name, specs, run, skip.split(", ") if skip else []))


def causal_attention(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    return F.scaled_dot_product_attention(query, key, value, is_causal=True)


def assigned(
    x: torch.Tensor, index: tuple[slice | int, ...], value: torch.Tensor | float
) -> torch.Tensor:
    x[index] = value
    return x


def recurrent(
    run: Callable[..., tuple[torch.Tensor, ...]],
    x: torch.Tensor,
    params: list[torch.Tensor],
    state: list[torch.Tensor] | None = None,
    lengths: torch.Tensor | None = None,
    reverse: bool = False,
) -> torch.Tensor:
    """One direction of the function behind a recurrent layer, with its last states as more steps."""
    units, directions = params[1].shape[-1], 1 + reverse
    params = [p.flatten(0, 1) / 16 for p in params[:2]] + [p.flatten() for p in params[2:]]
    state = state or [x.new_zeros(x.shape[1], units)] * (2 if run is torch.lstm else 1)
    state = [torch.stack([part] * directions) for part in state]
    settings = (params * directions, len(params) > 2, 1, 0.0, True, reverse)
    if lengths is None:
        output, *last = run(x, state if run is torch.lstm else state[0], *settings, False)
    else:
        packed = pack_padded_sequence(x, lengths, enforce_sorted=False)
        state = [part[:, packed.sorted_indices] for part in state]
        data, *last = run(*packed[:2], state if run is torch.lstm else state[0], *settings)
        output, _ = pad_packed_sequence(packed._replace(data=data), total_length=len(x))
        last = [part[:, packed.unsorted_indices] for part in last]
    return torch.cat([output[..., -units:], *(part[-1:] for part in last)])


# fmt: off

# Creation and conversion
op("zeros_like", "X", lambda x: torch.zeros_like(x))
op("ones_like", "X", lambda x: torch.ones_like(x))
op("full_like", "X", lambda x: torch.full_like(x, 2.5))
op("arange", "X", lambda x: torch.arange(-1.5, x.numel() / 4, 0.25, dtype=x.dtype))
op("arange integers", "X", lambda x: torch.arange(x.numel(), -3, -2))
op("linspace", "X", lambda x: torch.linspace(-1, 2.3, x.numel(), dtype=x.dtype))
op("eye", "X c", lambda x: torch.eye(len(x) * 4, dtype=x.dtype))
op("one_hot", "<c a b; X c", lambda x, y: F.one_hot(x, len(y) + 1))
op("to f64", "x", lambda x: x.double() * 1)
op("to f16", "X", lambda x: x.half())
op("to bf16", "X", lambda x: x.bfloat16())
op("via f16", "X", lambda x: x.half().to(x.dtype))
op("to i32", "X", lambda x: x.int(), skip="special")
op("to i64", "X", lambda x: x.long(), skip="special")
op("to u8", "P", lambda x: x.byte())
op("to bool", "X", lambda x: x.bool())
op("from i64", "n; X 1", lambda x, y: x.to(y.dtype))
op("from bool", "m; X 1", lambda x, y: x.to(y.dtype))
op("map", "X", lambda x: x * 2 + 1)

# Views and copies
op("reshape", "x", lambda x: x.reshape(x.shape[2], x.shape[0] * x.shape[1]))
op("flatten", "x", lambda x: x.flatten(1))
op("reshape tuple", "x", lambda x: x.reshape(x.size(-1), -1))
op("unflatten", "x a 6 c", lambda x: x.unflatten(1, [2, -1]))
op("transpose", "x", lambda x: x.transpose(0, -1))
op("permute", "x", lambda x: x.permute(1, 2, 0))
op("contiguous", "x", lambda x: x.permute(2, 0, 1).contiguous())
op("squeeze", "x a 1 c", lambda x: x.squeeze(1).unsqueeze(-1))
op("expand", "x a 1 c", lambda x: x.expand(2, -1, 7, -1))
op("narrow", "x", lambda x: x.narrow(2, 1, 3))
op("slice", "x", lambda x: x[1:, :-1, 1::2])
op("slice positions", "x", lambda x: x[-1, 1:100, 0])
op("select", "x", lambda x: x[..., -2])
op("split", "x", lambda x: x.split(2, -1)[-1])
op("split_with_sizes", "x a 5 c", lambda x: x.split_with_sizes([2, 0, 3], 1)[-1])
op("chunk and cat", "x", lambda x: torch.cat(x.chunk(4, 1), 1))
op("chunks as array", "x a 6 c", lambda x: x.chunk(3, 1)[1])
op("cat first", "x; x k b c", lambda x, y: torch.cat([x, y, x]))
op("cat last", "x; x a b k", lambda x, y: torch.cat([x, y], -1))
op("cat narrow", "x a b c 2; x a b c 1", lambda x, y: torch.cat([x, y], -1))
op("cat integers", "n; n", lambda x, y: torch.cat([x, y], 1))
op("stack", "x; x", lambda x, y: torch.stack([x, y], 1))
op("stack last", "x; x", lambda x, y: torch.stack([x, y], -1))
op("pad", "x", lambda x: F.pad(x, [1, 2, 0, 3]))
op("pad and crop", "x", lambda x: F.pad(x, [-1, 2, 1, -1], value=1.5))
op("pad reflect", "x", lambda x: F.pad(x, [2, 1, 0, 2], "reflect"), skip="empty")
op("pad replicate", "x", lambda x: F.pad(x, [4, 1, 2, 0], "replicate"), skip="empty")
op("pad circular", "x", lambda x: F.pad(x, [1, 3], "circular"), skip="empty")
op("flip last", "x", lambda x: x.flip(-1))
op("flip outer", "x", lambda x: x.flip(0, 1))
op("flip ends", "x", lambda x: x.flip(0, 2))
op("repeat", "x", lambda x: x.repeat(2, 1, 3, 2))
op("repeat_interleave", "x", lambda x: x.repeat_interleave(3, 1))
op("roll", "x", lambda x: x.roll(-7, 1).roll(2, -1))
op("tril", "x", lambda x: x.tril())
op("triu", "x", lambda x: x.triu(-1))
op("triu bools", "m", lambda x: x.triu(2))
op("slice_assign", "x; x b 1", lambda x, y: assigned(x * 1, (slice(1, None), slice(None), slice(0, None, 2)), y))
op("slice_assign number", "x", lambda x: assigned(x * 1, (slice(None), -1), 2.5))

# Indexing
op("index_select first", "x; <a k", lambda x, y: x.index_select(0, y))
op("index_select middle", "x; <b k", lambda x, y: x.index_select(1, y))
op("index_select last", "x; <c k", lambda x, y: x.index_select(2, y))
op("index_select i32", "x b c; <b c", lambda x, y: x.index_select(0, y.int()))
op("index by matrix", "x; <b k 2", lambda x, y: x[:, y - y % 2 * x.size(1)], skip="empty middle")
op("index_add first", "x; <a k; x k b c", lambda x, y, z: x.index_add(0, y, z))
op("index_add middle", "x; <b k; x a k c", lambda x, y, z: x.index_add(1, y, z))
op("index_add last", "x; <c k; x a b k", lambda x, y, z: x.index_add(2, y, z))
op("index_add integers", "n; <b k; n a k c", lambda x, y, z: x.index_add(1, y, z), skip="empty middle")
op("gather first", "x; <a k b c", lambda x, y: x.gather(0, y))
op("gather middle", "x; <b a k k", lambda x, y: x.gather(1, y))
op("gather last", "x; <c a b k", lambda x, y: x.gather(2, y))
op("scatter_add first", "x; <a k b c; x k b c", lambda x, y, z: x.scatter_add(0, y, z))
op("scatter_add middle", "x; <b a k k; x a k k", lambda x, y, z: x.scatter_add(1, y, z))
op("scatter_add last", "x; <c a b k; x a b k", lambda x, y, z: x.scatter_add(2, y, z))
op("scatter_add list", "x c; <c b; x b", lambda x, y, z: x.scatter_add(0, y, z))
op("scatter_add larger source", "x; <b a k 1; X a k 2", lambda x, y, z: x.scatter_add(1, y, z), skip="empty last")

# Arithmetic
op("add", "x; x", lambda x, y: x + y)
op("add row", "x; x c", lambda x, y: x + y)
op("add short row", "x a b c 3; x 3", lambda x, y: x + y)
op("sub outer", "x a 1 c; x b 1", lambda x, y: x - y)
op("mul column", "x; x a b 1", lambda x, y: x * y)
op("mul number", "x", lambda x: x * 0.1)
op("div", "x; x", lambda x, y: x / y)
op("number over", "x", lambda x: 2 / x)
op("remainder", "x; x c", lambda x, y: x.remainder(y), skip="special")
op("fmod", "x; x c", lambda x, y: x.fmod(y), skip="special")
op("remainder of specials", "X; X", lambda x, y: x.remainder(y))
op("add_", "x; x c", lambda x, y: (x * 1).add_(y))
op("sub_", "x; x", lambda x, y: (x * 1).sub_(y))
op("mul_", "x; x b 1", lambda x, y: (x * 1).mul_(y))
op("div_", "x", lambda x: (x * 1).div_(3))
op("mul_add", "x; x c; x b 1", lambda x, y, z: torch.addcmul(z, x, y))
op("maximum", "x; x", lambda x, y: x.maximum(y))
op("minimum", "x; x c", lambda x, y: x.minimum(y))
op("pow", "p; x", lambda x, y: x.pow(y))
op("pow of any sign", "x; X", lambda x, y: x.pow(y))
op("pow 0", "x", lambda x: x.pow(0))
op("pow 2", "x", lambda x: x.pow(2))
op("pow 3", "x", lambda x: x.pow(3))
op("pow -1", "x", lambda x: x.pow(-1))
op("pow -0.5", "p", lambda x: x.pow(-0.5))
op("pow 1.7", "p", lambda x: x.pow(1.7))
op("square", "x", lambda x: x.square())
op("neg", "x", lambda x: -x)
op("abs", "x", lambda x: x.abs())
op("sign", "x", lambda x: x.sign())
op("floor", "x", lambda x: x.floor())
op("ceil", "x", lambda x: x.ceil())
op("round", "x", lambda x: x.round())
op("trunc", "x", lambda x: x.trunc())
op("reciprocal", "x", lambda x: x.reciprocal())
op("rsqrt", "p", lambda x: x.rsqrt())
op("sqrt", "x", lambda x: x.sqrt())
op("exp", "x", lambda x: x.exp())
op("log", "x", lambda x: x.log())
op("expm1", "x", lambda x: x.expm1())
op("log1p", "p", lambda x: x.log1p())
op("erf", "x", lambda x: x.erf())
op("sin", "x", lambda x: x.sin())
op("cos", "x", lambda x: x.cos())
op("clamp", "x", lambda x: x.clamp(-1, 2.5))
op("clamp_min", "x", lambda x: x.clamp_min(0.5))
op("clamp_max", "x", lambda x: x.clamp_max(1))
op("integer add", "n; n c", lambda x, y: x + y)
op("integer mul", "n; n", lambda x, y: x * y - 2)
op("integer abs", "n", lambda x: x.abs())
op("integer sign", "n", lambda x: x.sign().floor())
op("integer remainder", "n; n c", lambda x, y: x.remainder(2 * y + 1))
op("integer fmod", "n", lambda x: x.fmod(-3))
op("integer clamp", "n", lambda x: x.clamp(-2, 3))
op("matmul", "x b c; x c k", lambda x, y: x @ y, skip="special")
op("matmul stacks", "x; x a c k", lambda x, y: x @ y, skip="special")
op("matmul small stacks", "x a b 4 8; x a b 8 4", lambda x, y: x @ y, skip="special")
op("matmul broadcast", "x a 1 b k; x 2 k c", lambda x, y: x @ y, skip="special")
op("matmul by matrix", "x; x c k", lambda x, y: x @ y, skip="special")
op("matmul by vector", "x; x c", lambda x, y: x @ y, skip="special")
op("matmul of vector", "x b; x", lambda x, y: x @ y, skip="special")

# Comparisons
op("eq", "X; X", lambda x, y: x == y)
op("ne", "X", lambda x: x != 1)
op("lt", "X; X c", lambda x, y: x < y)
op("le", "X; X b 1", lambda x, y: x <= y)
op("gt", "X", lambda x: x > 0)
op("ge", "n; n", lambda x, y: x >= y)
op("integer gt fraction", "n", lambda x: x > 0.5)
op("isnan", "X", lambda x: x.isnan())
op("isinf", "X", lambda x: x.isinf())
op("isfinite", "X", lambda x: x.isfinite())
op("logical_and", "m; m c", lambda x, y: x.logical_and(y))
op("logical_or", "m; m", lambda x, y: x.logical_or(y))
op("logical_not", "m", lambda x: x.logical_not())
op("where", "m; x; x c", lambda x, y, z: torch.where(x, y, z))
op("masked_fill", "x; m b c", lambda x, y: x.masked_fill(y, -2))

# Reductions
op("sum all", "x", lambda x: x.sum())
op("sum first", "x", lambda x: x.sum(0))
op("sum last", "x", lambda x: x.sum(-1))
op("sum ends", "x", lambda x: x.sum([0, 2], keepdim=True))
op("sum short rows", "x a b c 4", lambda x: x.sum(-1))
op("sum integers", "n", lambda x: x.sum(1))
op("sum bools", "m", lambda x: x.sum())
op("cumsum last", "x", lambda x: x.cumsum(-1))
op("cumsum first", "x", lambda x: x.cumsum(0))
op("cumsum bools", "m", lambda x: x.cumsum(1))
op("prod", "x a 7 c", lambda x: x.prod(1), skip="special")
op("prod keep", "x", lambda x: x.prod(0, keepdim=True), skip="special")
op("prod integers", "n a b 5", lambda x: x.prod(-1))
op("any", "m a b 2", lambda x: x.any(-1))
op("all", "X", lambda x: x.all([0, 1]))
op("norm", "x", lambda x: x.norm(dim=-1))
op("norm 1", "x", lambda x: x.norm(1))
op("norm 0", "X", lambda x: x.norm(0, 1))
op("norm 3", "x", lambda x: x.norm(3, [0, 2], True), skip="special")
op("norm infinity", "x", lambda x: x.norm(torch.inf, 1), skip="special")
op("normalize", "x", lambda x: F.normalize(x), skip="special")
op("normalize 1", "x", lambda x: F.normalize(x, 1, -1, 9.5), skip="special")
op("mean all", "x", lambda x: x.mean())
op("mean middle", "x", lambda x: x.mean(1))
op("var last", "x", lambda x: x.var(-1))
op("var outer", "x", lambda x: x.var([0, 1], correction=0))
op("std all", "x", lambda x: x.std())
op("std middle", "x", lambda x: x.std(1, keepdim=True))
op("logsumexp last", "x", lambda x: x.logsumexp(-1))
op("logsumexp outer", "x", lambda x: x.logsumexp([0, 1]))
op("amax all", "x", lambda x: x.amax())
op("amax first", "x", lambda x: x.amax(0))
op("amin last", "x", lambda x: x.amin(-1, keepdim=True))
op("amin outer", "x", lambda x: x.amin([0, 1]))
op("amax integers", "n", lambda x: x.amax(1))
op("max last", "x", lambda x: x.max(-1).values)
op("max first", "x", lambda x: x.max(0).values)
op("min middle", "x", lambda x: x.min(1, keepdim=True).values)
op("min indices", "X", lambda x: x.min(1).indices)
op("argmax all", "X", lambda x: x.argmax())
op("argmax last", "X", lambda x: x.argmax(-1))
op("argmax short rows", "X a b c 4", lambda x: x.argmax(-1))
op("argmin first", "n", lambda x: x.argmin(0))
op("topk", "x", lambda x: x.topk(3).values, skip="special")
op("topk of specials", "X", lambda x: x.topk(4).values)
op("topk indices", "X", lambda x: x.topk(len(x[0]), 1, largest=False).indices, skip="special, empty first")
op("sort", "x", lambda x: x.sort(stable=True).values)
op("argsort", "X", lambda x: x.argsort(dim=1, descending=True, stable=True))
op("argsort integers", "n", lambda x: x.argsort(dim=0, stable=True))

# Activations
op("relu", "x", lambda x: x.relu())
op("tanh", "x", lambda x: x.tanh())
op("leaky_relu", "x", lambda x: F.leaky_relu(x, 0.2))
op("prelu", "x a b h w; x b", lambda x, y: F.prelu(x, y))
op("prelu shared", "x; x 1", lambda x, y: F.prelu(x, y))
op("relu6", "x", lambda x: F.relu6(x * 2))
op("elu", "x", lambda x: F.elu(x, 0.7))
op("gelu", "x", lambda x: F.gelu(x))
op("gelu_tanh", "x", lambda x: F.gelu(x, approximate="tanh"))
op("silu", "x", lambda x: F.silu(x))
op("hardsigmoid", "x", lambda x: F.relu6(x + 3) / 6, skip="special")  # F.hardsigmoid has its slope in f32.
op("hardswish", "x", lambda x: F.hardswish(x))
op("sigmoid", "x", lambda x: x.sigmoid())
op("softplus", "x", lambda x: F.softplus(x))
op("softplus steep", "x", lambda x: F.softplus(x, 2, 5))
op("softmax last", "x", lambda x: x.softmax(-1))
op("softmax middle", "x", lambda x: x.softmax(1))
op("softmax short rows", "x a b k 4", lambda x: x.softmax(-1))
op("log_softmax last", "x", lambda x: x.log_softmax(-1))
op("log_softmax first", "x", lambda x: x.log_softmax(0))
op("log_softmax short rows", "x a b k 4", lambda x: x.log_softmax(-1))
op("dropout", "x", lambda x: F.dropout(x, 0.3))

# Layers
op("linear", "x; x k c; x k", lambda x, y, z: F.linear(x, y, z), skip="special")
op("conv1d", "x; x k b 3; x k", lambda x, y, z: F.conv1d(x, y, z, padding=1), skip="special, empty middle, empty last")
op("conv1d options", "x 6 c; x 4 3 2", lambda x, y: F.conv1d(x, y, None, 2, 3, 2, 2), skip="special, empty last")
op("conv2d", "x a b h w; x k b 3 2; x k", lambda x, y, z: F.conv2d(x, y, z, 2, 1), skip="special, empty middle, empty last")
op("conv_transpose1d", "x; x b k 3; x k", lambda x, y, z: F.conv_transpose1d(x, y, z, 2, 1, 1), skip="special, empty middle, empty last")
op("conv_transpose1d dilated", "x 6 c; x 6 2 2", lambda x, y: F.conv_transpose1d(x, y, None, 1, 2, 2, 2, 3), skip="special, empty last")
op("conv_transpose2d", "x a k h w; x k 3 4 3; x 3", lambda x, y, z: F.conv_transpose2d(x, y, z, 2, 1), skip="special, empty last")
op("conv_transpose2d depthwise", "x 4 h w; x 4 1 2 3", lambda x, y: F.conv_transpose2d(x, y, None, (3, 1), (0, 1), (2, 0), 4), skip="special, empty last")
op("interpolate nearest", "x a b h w", lambda x: F.interpolate(x, scale_factor=2))
op("interpolate nearest to a size", "x", lambda x: F.interpolate(x, 14))
op("interpolate nearest exact", "x a k h w", lambda x: F.interpolate(x, (4, 11), mode="nearest-exact"))
op("interpolate linear", "x", lambda x: F.interpolate(x, scale_factor=1.7, mode="linear"), skip="special")
op("interpolate bilinear", "x a b h w", lambda x: F.interpolate(x, scale_factor=(0.7, 2.5), mode="bilinear"), skip="special")
op("interpolate corners", "x a k h w", lambda x: F.interpolate(x, (8, 2), mode="bilinear", align_corners=True), skip="special")
op("max_pool1d", "x", lambda x: F.max_pool1d(x, 2))
op("max_pool1d options", "x b c", lambda x: F.max_pool1d(x, 3, 2, 1, 2, ceil_mode=True))
op("max_pool2d", "x a b h w", lambda x: F.max_pool2d(x, 3, 2, 1))
op("avg_pool1d", "x", lambda x: F.avg_pool1d(x, 2))
op("avg_pool1d options", "x b c", lambda x: F.avg_pool1d(x, 4, 3, 2, True, False))
op("avg_pool2d", "x a b h w", lambda x: F.avg_pool2d(x, 2))
op("avg_pool2d ceil", "x a b h w", lambda x: F.avg_pool2d(x, (3, 2), (2, 3), 1, True))
op("avg_pool2d inside", "x b h w", lambda x: F.avg_pool2d(x, 3, 1, 1, count_include_pad=False))
op("avg_pool2d divisor", "x a 1 b c", lambda x: F.avg_pool2d(x, 2, divisor_override=3))
op("adaptive_avg_pool1d", "x", lambda x: F.adaptive_avg_pool1d(x, 4))
op("adaptive_avg_pool2d", "x a b h w", lambda x: F.adaptive_avg_pool2d(x, (4, 3)), skip="empty middle")
op("global average", "x a b h w", lambda x: F.adaptive_avg_pool2d(x, 1), skip="empty middle, empty last")
op("batch_norm rows", "x b c; x c; x c", lambda x, y, z: F.batch_norm(x, None, None, y, z, True), skip="special, empty last")
op("batch_norm images", "x a b h w; x b; x b", lambda x, y, z: F.batch_norm(x, None, None, y, z, True), skip="special, empty middle")
op("batch_norm channels last", "x a h w b", lambda x: F.batch_norm(x.permute(0, 3, 1, 2), None, None, training=True), skip="special")
op("batch_norm running", "x; X b; P b; x b", lambda x, y, z, v: F.batch_norm(x, y, z, v, eps=0.1), skip="special, empty middle")
op("layer_norm", "x; x c; x c", lambda x, y, z: F.layer_norm(x, y.shape, y, z), skip="special")
op("layer_norm plain", "x", lambda x: F.layer_norm(x, x.shape[1:], eps=0.1), skip="special")
op("layer_norm short rows", "x a b k 8; x 8", lambda x, y: F.layer_norm(x, [8], y), skip="special")
op("rms_norm", "x; x c", lambda x, y: F.rms_norm(x, y.shape, y), skip="special")
op("rms_norm plain", "x", lambda x: F.rms_norm(x, x.shape[1:], eps=0.1), skip="special")
op("group_norm", "x a 6 h w; x 6; x 6", lambda x, y, z: F.group_norm(x, 2, y, z), skip="special, empty last")
op("group_norm channels last", "x a k c 12", lambda x: F.group_norm(x.permute(0, 3, 1, 2), 3, eps=0.1), skip="special, empty last")
op("group_norm and silu", "x a 4 c", lambda x: F.silu(F.group_norm(x, 2, eps=0.1)), skip="special, empty last")
op("instance_norm", "x; x b; x b", lambda x, y, z: F.instance_norm(x, weight=y, bias=z, eps=0.1), skip="special, empty")
op("embedding", "<b a k; x b c", lambda x, y: F.embedding(x, y), skip="empty middle")
op("embedding padding", "<5 a b; x 5 c", lambda x, y: F.embedding(x, y, 2))

# Attention
op("attention", "x a b h; x a c h; x a c k", lambda x, y, z: F.scaled_dot_product_attention(x, y, z), skip="special")
op("attention causal", "x 2 3 c h; x 2 3 b h; x 2 3 b w", lambda x, y, z: F.scaled_dot_product_attention(x, y, z, is_causal=True), skip="special")
op("attention bool mask", "x a 2 b h; x 2 c h; x c w; m a 1 b c", lambda x, y, z, v: F.scaled_dot_product_attention(x, y, z, v, scale=0.1), skip="special")
op("attention additive mask", "x 2 6 b h; x 2 2 c h; x 2 2 c w; x 6 1 c", lambda x, y, z, v: F.scaled_dot_product_attention(x, y, z, v, enable_gqa=True), skip="special, empty middle, empty last")
op("attention dropout", "x 2 2 b h; x 2 2 c h; x 2 2 c h", lambda x, y, z: F.scaled_dot_product_attention(x, y, z, dropout_p=0.3), skip="special")
op("attention packed", "x 2 c 6 h", lambda x: causal_attention(*x.transpose(1, 2).chunk(3, 1)), skip="special")

# Recurrent layers
op("lstm", "x h a b; x 4 k b; x 4 k k; x 4 k; x 4 k", lambda x, *params: recurrent(torch.lstm, x, [*params]), skip="special, empty middle, empty last")
op("lstm lengths", "x h a b; x 4 k b; x 4 k k; x a k; x a k; <h a", lambda x, y, z, h, c, n: recurrent(torch.lstm, x, [y, z], [h, c], n + 1, True), skip="special, empty")
op("gru", "x h a b; x 3 k b; x 3 k k; x 3 k; x 3 k; x a k", lambda x, y, z, a, b, h: recurrent(torch.gru, x, [y, z, a, b], [h]), skip="special, empty middle, empty last")
op("rnn", "x h a b; x 1 k b; x 1 k k; <h a", lambda x, y, z, n: recurrent(torch.rnn_tanh, x, [y, z], None, n + 1), skip="special, empty")
op("rnn relu", "x h a b; x 1 k b; x 1 k k; x a k", lambda x, y, z, h: recurrent(torch.rnn_relu, x, [y, z], [h], None, True), skip="special, empty middle, empty last")

# Losses
op("cross_entropy", "x b c; <c b", lambda x, y: F.cross_entropy(x, y), skip="empty last")
op("cross_entropy smooth", "x; <b a c", lambda x, y: F.cross_entropy(x, y, ignore_index=1, label_smoothing=0.1), skip="special, empty middle")
op("cross_entropy weights", "x b c; <c b; P c", lambda x, y, z: F.cross_entropy(x, y, z, ignore_index=2), skip="empty last")
op("cross_entropy all", "x; <b a c; P b", lambda x, y, z: F.cross_entropy(x, y, z, None, 0, None, "none", 0.2), skip="empty middle")
op("cross_entropy smooth weights", "x b c; <c b; P c", lambda x, y, z: F.cross_entropy(x, y, z, label_smoothing=0.3), skip="empty last")
op("cross_entropy soft", "x b c; u b c", lambda x, y: F.cross_entropy(x, y), skip="empty last")
op("cross_entropy soft all", "x; u; P b", lambda x, y, z: F.cross_entropy(x, y, z, reduction="sum", label_smoothing=0.2), skip="empty middle")
op("nll_loss", "x b c; <c b", lambda x, y: F.nll_loss(x, y), skip="empty last")
op("nll_loss weights", "x; <b a c; P b", lambda x, y, z: F.nll_loss(x, y, z, ignore_index=1), skip="empty middle")
op("nll_loss one sample", "x c; <c", lambda x, y: F.nll_loss(x, y, reduction="none"))
op("mse_loss", "x; x", lambda x, y: F.mse_loss(x, y))
op("l1_loss", "x; X", lambda x, y: F.l1_loss(x, y))
op("l1_loss each", "x; x", lambda x, y: F.l1_loss(x, y, reduction="none"))
op("huber_loss", "x; X", lambda x, y: F.huber_loss(x, y))
op("huber_loss sum", "x; x", lambda x, y: F.huber_loss(x, y, "sum", 2.5))
op("binary cross-entropy", "x; u", lambda x, y: F.binary_cross_entropy_with_logits(x, y), skip="special")
op("binary cross-entropy weights", "x; u; P b 1; P c", lambda x, y, z, v: F.binary_cross_entropy_with_logits(x, y, z, reduction="none", pos_weight=v), skip="special")

# Random draws, whose numbers have tests of their own
op("rand", "X", lambda x: torch.rand_like(x), skip="all")
op("randn", "X", lambda x: torch.randn_like(x), skip="all")
op("randint", "X", lambda x: torch.randint(-5, 1000, x.shape), skip="all")
op("multinomial", "P b c", lambda x: x.multinomial(1), skip="all")
op("multinomial replaced", "P b c", lambda x: x.multinomial(16, True), skip="all")
op("orthogonal", "X b c", lambda x: torch.nn.init.orthogonal_(torch.empty_like(x)), skip="all")
