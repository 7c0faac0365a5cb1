"""Attention and recurrent layers, against PyTorch's."""

import copy
import pickle

import pytest
import torch
from torch import nn
from torch.jit._script import script
from torch.nn.utils.rnn import pack_sequence
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from torch_lite import accelerate, explain


def reals(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def outcome(model, *args, used=slice(None), order=1, **kwargs):
    torch.manual_seed(1)
    result = model(*args, **kwargs)
    outputs = [y for y in tree_leaves(result) if y is not None and y.requires_grad]
    leaves = [x for x in (*tree_leaves(args), *model.parameters()) if x.requires_grad]
    loss = sum(y.sin().sum() for y in outputs[used])
    if order == 2:
        loss = torch.autograd.grad(loss, leaves[0], create_graph=True)[0].square().sum()
    grads = torch.autograd.grad(loss, leaves, materialize_grads=True)
    return result, [y.stride() for y in outputs], grads


def compare(model, *args, **kwargs):
    fast = accelerate(model.double())
    assert_close(outcome(fast, *args, **kwargs), outcome(model, *args, **kwargs))
    return fast


@pytest.mark.parametrize(
    "options",
    [{}, {"num_layers": 2, "bidirectional": True}, {"bias": False, "batch_first": True}],
)
@pytest.mark.parametrize(
    "kind", [nn.LSTM, nn.GRU, nn.RNN, lambda *a, **k: nn.RNN(*a, nonlinearity="relu", **k)]
)
def test_a_recurrent_layer_is_one_native_call(kind, options, native_calls, no_retry):
    model, x = kind(3, 5, **options), reals(2, 2, 3)
    hidden, cell = (reals(model.num_layers * (1 + model.bidirectional), 2, 5) for _ in range(2))
    compare(model, x)
    compare(model, x, (hidden, cell) if kind is nn.LSTM else hidden)
    compare(model, x, used=slice(1, 2))
    assert len(native_calls) == 3


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_a_recurrent_layer_has_second_derivatives(kind):
    compare(kind(3, 5, 2, bidirectional=True), reals(4, 2, 3), order=2)
    compare(kind(3, 5, bias=False), reals(4, 2, 3), order=2, used=slice(1))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("options", "words"), [({"proj_size": 2}, "projection"), ({"dropout": 0.5}, "dropout")]
)
def test_other_recurrent_layers_are_left_to_pytorch(options, words):
    assert words in explain(compare(nn.LSTM(3, 5, 2, **options), reals(4, 2, 3)))


def test_other_sequences_are_left_to_pytorch(native_calls):
    model, packed = nn.GRU(3, 5).double(), pack_sequence([reals(4, 3), reals(2, 3)])
    assert_close(accelerate(model)(packed)[1], model(packed)[1])
    compare(model, reals(4, 3))
    with pytest.raises(RuntimeError):
        accelerate(model)(reals(4, 2, 3), reals(2, 2, 5))
    assert not native_calls


class Both(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.attention = nn.LSTM(6, 6), nn.MultiheadAttention(6, 2)

    def forward(self, x):
        y, _ = self.lstm(x)
        return self.attention(y, y, y, need_weights=False)[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("clone", "calls"),
    [(copy.deepcopy, 2), (lambda m: pickle.loads(pickle.dumps(m)), 2), (script, 0)],
)
def test_the_layers_can_be_copied_and_scripted(clone, calls, native_calls):
    model, x = Both(), torch.randn(4, 2, 6)
    assert_close(clone(accelerate(model))(x), model(x))
    assert len(native_calls) == calls


def test_a_recurrent_layer_follows_its_parameters():
    model, x = nn.GRU(3, 5), torch.randn(4, 2, 3)
    fast, weights = accelerate(model), {"weight_hh_l0": torch.randn(15, 5)}
    assert_close(*(torch.func.functional_call(m, weights, x) for m in (fast, model)))
    assert_close(fast.double()(x.double()), model(x.double()))


def test_a_batch_first_input_may_change_before_backward():
    found, x = [], reals(2, 4, 6)
    layers = nn.ModuleList(
        [nn.MultiheadAttention(6, 2, batch_first=True), nn.GRU(6, 6, batch_first=True)]
    )
    for attention, gru in accelerate(layers.double()), layers:
        y = x * 1
        y += attention(y, y, y, need_weights=False)[0]
        found.append(torch.autograd.grad(gru(y)[0].sum(), x))
    assert_close(*found)


CAUSAL = torch.ones(4, 4, dtype=torch.bool).triu(1)
PADDING = torch.tensor([[False] * 4, [False, False, True, True]] * 2)


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(
    "masks",
    [
        {},
        {"attn_mask": CAUSAL, "is_causal": True},
        {"attn_mask": CAUSAL, "is_causal": True, "key_padding_mask": PADDING},
        {"attn_mask": torch.randn(8, 4, 4, dtype=torch.float64)},
    ],
)
def test_attention_is_one_native_call(masks, batch_first, native_calls, no_retry):
    x, y, narrow = reals(4, 4, 6), reals(4, 4, 6), reals(4, 4, 3)
    options = {"batch_first": batch_first}
    model = nn.MultiheadAttention(6, 2, **options)
    nn.init.normal_(model.in_proj_bias)
    compare(model, x, x, x, need_weights=False, **masks)
    compare(model, x, y, y, need_weights=False, **masks)
    other = nn.MultiheadAttention(6, 2, bias=False, kdim=3, **options)
    compare(other, x, narrow, y, need_weights=False, **masks)
    assert len(native_calls) == 3


@pytest.mark.parametrize(
    ("options", "need_weights", "words"),
    [
        ({}, True, "need_weights"),
        ({"dropout": 0.5}, False, "dropout"),
        ({"add_bias_kv": True}, False, "key of its own"),
    ],
)
def test_other_attention_is_left_to_pytorch(options, need_weights, words):
    x, model = reals(4, 2, 6), nn.MultiheadAttention(6, 2, **options)
    assert words in explain(compare(model, x, x, x, need_weights=need_weights))


def test_a_transformer_uses_native_attention(native_calls):
    compare(nn.TransformerDecoderLayer(6, 2, 8, dropout=0.0), reals(4, 2, 6), reals(3, 2, 6))
    assert sum("attention" in call for call in native_calls) == 2
