"""Stretches with norms, branches and joins, against the same model in PyTorch."""

import copy
import operator

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch_lite import accelerate, explain


class Net(nn.Module):
    """Layers that keep the shape `[batch, 4, 4, 4]`, and any function of them."""

    def __init__(self, body, **norm_options):
        super().__init__()
        self.conv, self.point = nn.Conv2d(4, 4, 3, padding=1), nn.Conv2d(4, 4, 1)
        self.linear, self.gain = nn.Linear(4, 4), nn.Parameter(torch.randn(4, 1, 1))
        self.norm, self.other = nn.BatchNorm2d(4, **norm_options), nn.BatchNorm2d(4, momentum=0.5)
        self.group, self.layer, self.rms = nn.GroupNorm(2, 4), nn.LayerNorm(4), nn.RMSNorm(4)
        self.body = body
        for parameter in self.parameters():
            nn.init.normal_(parameter, std=0.5)

    def forward(self, x):
        return self.body(self, x)


def pair(body, **options):
    model = Net(body, **options).double()
    return accelerate(copy.deepcopy(model)), model


def images(batch=3):
    return torch.randn(batch, 4, 4, 4, dtype=torch.float64)


def outcome(model, x, order=1):
    torch.manual_seed(1)
    x = x.clone().requires_grad_()
    y, leaves = model(x), [x, *(p for p in model.parameters() if p.requires_grad)]
    loss = y.sin().sum()
    if order == 2:
        loss = torch.autograd.grad(loss, x, create_graph=True)[0].square().sum()
    strides = [stride for stride, size in zip(y.stride(), y.shape, strict=True) if size > 1]
    return y, strides, torch.autograd.grad(loss, leaves, allow_unused=True), model.state_dict()


def residual(m, x):
    y = F.relu(m.norm(m.conv(x)), inplace=True)
    y = m.other(m.point(y))
    y += x
    return y.relu_()


def squeeze_excite(m, x):
    y = F.hardswish(m.norm(m.conv(x)))
    return F.hardsigmoid(m.point(F.adaptive_avg_pool2d(y, 1))) * y


def shuffle(m, x):
    a, b = F.relu6(m.norm(m.conv(x))).chunk(2, dim=1)
    y = torch.cat((b, a.tanh()), 1)
    batch, channels, height, width = y.size()
    y = y.view(batch, 2, channels // 2, height, width).transpose(1, 2).contiguous()
    return m.point(y.view(batch, channels, height, width)).mean([2, 3])


def channels_last_norms(m, x):
    y = m.linear(m.rms(m.layer(m.conv(x).permute(0, 2, 3, 1))))
    return F.silu(m.group(m.gain * y.permute(0, 3, 1, 2) / 2 - x))


def attends(m, x):
    q, k, v = m.linear(x), m.conv(x), m.point(x)
    spelled_out = (q @ k.transpose(-2, -1) * (1 / q.shape[-1])).softmax(-1) @ v
    return m.linear(F.scaled_dot_product_attention(q, k, v, is_causal=True) + spelled_out)


def shares_a_norm(m, x):
    return m.norm(m.conv(x)) * m.norm(m.point(x))


BLOCKS = residual, shuffle, channels_last_norms, attends, shares_a_norm
"""Those that PyTorch can differentiate twice."""


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("body", [*BLOCKS, squeeze_excite])
def test_a_block_is_one_native_call(body, layout, native_calls, no_retry):
    fast, model = pair(body)
    for batch, training in [(3, True), (2, True), (3, False), (1, False)]:
        x = images(batch).contiguous(memory_format=layout)
        assert_close(outcome(fast.train(training), x), outcome(model.train(training), x))
    with torch.no_grad():
        assert_close((fast.train()(x), fast.state_dict()), (model.train()(x), model.state_dict()))
    assert len(native_calls) == 5, explain(fast)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("body", BLOCKS)
def test_second_derivatives_update_no_statistics_twice(body, training):
    (fast, model), x = pair(body), images()
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        expected = outcome(model.train(training), x, order=2)
    assert_close(outcome(fast.train(training), x, order=2), expected)


def test_a_second_backward_pass_updates_no_statistics():
    found, x = [], images()
    for model in pair(residual):
        loss = model(x).square().sum()
        loss.backward(retain_graph=True)
        loss.backward()
        found.append((model.conv.weight.grad, model.state_dict()))
    assert_close(*found)


@pytest.mark.parametrize(
    "options",
    [{"momentum": None}, {"momentum": 1.0}, {"affine": False}, {"track_running_stats": False}],
)
def test_batch_norms_options(options):
    fast, model = pair(residual, **options)
    for training in (True, True, False):
        x = images()
        assert_close(outcome(fast.train(training), x), outcome(model.train(training), x))


def test_a_frozen_part_keeps_its_statistics_and_gets_no_gradient(native_calls):
    models, x = pair(residual), images()
    for model in models:
        model.norm.eval().requires_grad_(False), model.conv.requires_grad_(False)
    assert_close(*(outcome(model, x) for model in models))
    assert len(native_calls) == 1


def reads_its_statistics(m, x):
    return m.point(m.norm(m.conv(x)) + m.norm.running_mean)


def fails_midway(m, x):
    return m.point(m.norm(m.conv(x)) * m.gain.float())


def writes_through_a_view(m, x):
    y = m.conv(x)
    y.flatten(1).relu_()
    return m.point(y)


def writes_under_a_view(m, x):
    y = m.conv(x)
    view, unknown = y.transpose(1, 2), y.detach()
    y += m.point(x)
    return m.conv(view) + unknown


def writes_to_a_branch_later(m, x):
    x = x * 1
    y = torch.cat([m.conv(x.roll(1)), x], 0).tanh()
    x.mul_(2)
    return y + x.sum()


def takes_items(m, x):
    a, b = x.sin().chunk(2, -1), x.max(1, keepdim=True)
    return m.point(m.conv(x) * b[0] + torch.cat([a[1], a[0]], -1))


def has_a_dead_branch(m, x):
    unused = x.exp().add_(1)
    y = m.conv(x)
    m.norm(m.point(y + unused))
    return y.tanh()


def reads_only_a_shape(m, x):
    unused = x.exp().add_(1)
    return m.point(m.conv(x).view(unused.shape))


def drops_out(m, x):
    return m.conv(F.dropout(m.gain * m.linear(m.conv(x).transpose(1, 3)).transpose(1, 3) + x))


@pytest.mark.parametrize(
    "body",
    [
        *(reads_its_statistics, fails_midway, takes_items, drops_out),
        *(has_a_dead_branch, reads_only_a_shape),
        *(writes_through_a_view, writes_under_a_view, writes_to_a_branch_later),
    ],
)
def test_what_needs_pytorchs_order_of_events(body):
    fast, model = pair(body)
    for _ in range(2):
        x = images()
        assert_close(outcome(fast, x), outcome(model, x))
    assert explain(fast).startswith("traced")


def test_a_returned_feature_is_in_pytorchs_graph():
    def body(m, x):
        feature = m.norm(m.conv(x))
        return feature, m.point(feature.relu()) + feature

    found, x = [], images()
    for model in pair(body):
        feature, y = model(x)
        found.append(torch.autograd.grad(y.square().sum(), feature))
    assert_close(*found)


def test_a_norms_bias_may_change_before_backward():
    found, x = [], images()
    for model in pair(lambda m, x: m.group(m.norm(m.conv(x)).relu()).relu()):
        loss = model(x).square().sum()
        nn.init.constant_(model.norm.bias, -9), nn.init.constant_(model.group.bias, -9)
        found.append(torch.autograd.grad(loss, model.conv.weight))
    assert_close(*found)


@pytest.mark.parametrize("x", [torch.ones(4, 4, 4), torch.ones(1, 4, 1, 1)])
def test_what_batch_norm_refuses_is_pytorchs_error(x):
    with pytest.raises(ValueError, match="expected 4D|more than 1 value"):
        pair(residual)[0](x.double())


OPS = [
    lambda m, a, b: m.conv(a),
    lambda m, a, b: m.point(a),
    lambda m, a, b: m.linear(a),
    lambda m, a, b: m.norm(a),
    lambda m, a, b: m.group(a),
    lambda m, a, b: m.layer(a),
    lambda m, a, b: m.rms(a),
    lambda m, a, b: F.max_pool2d(a, 3, 1, 1),
    lambda m, a, b: F.avg_pool2d(F.pad(a, (1, 1, 1, 1), "reflect"), 3, 1),
    lambda m, a, b: F.hardtanh(a, inplace=True),
    lambda m, a, b: a.relu_(),
    lambda m, a, b: a.sigmoid(),
    lambda m, a, b: a.softmax(1),
    lambda m, a, b: a + b,
    lambda m, a, b: operator.iadd(a, b),
    lambda m, a, b: a.mean((2, 3), keepdim=True) * b,
    lambda m, a, b: F.adaptive_avg_pool2d(a, 1) - b,
    lambda m, a, b: m.gain * a,
    lambda m, a, b: a @ b,
    lambda m, a, b: F.scaled_dot_product_attention(a, b, b),
    lambda m, a, b: torch.cat([a, b], 1).split(4, 1)[1],
    lambda m, a, b: a.permute(0, 2, 3, 1),
    lambda m, a, b: a.permute(0, 3, 1, 2),
    lambda m, a, b: a.reshape(-1, 2, 8, 2, 2).transpose(1, 2).reshape(a.shape),
    lambda m, a, b: a.contiguous(),
    lambda m, a, b: F.dropout(a, 0.2),
    lambda m, a, b: a.detach() + a.sin(),
]


def interpret(m, x):
    values = [x * 1]
    for op, a, b in m.program:
        values += [op(m, values[a], values[b])]
    return values[-1]


def test_random_graphs(rng, native_calls):
    compared = 0
    while compared < 150:
        fast, model = pair(interpret)
        firsts = [rng.choice([step] * 9 + [step // 2]) for step in range(8)]
        program = tuple((rng.choice(OPS), a, rng.randint(0, a)) for a in firsts)
        fast.program = model.program = program
        x = images().contiguous(
            memory_format=rng.choice([torch.contiguous_format, torch.channels_last])
        )
        try:
            expected = outcome(model, x)
        except RuntimeError:
            continue
        assert_close(outcome(fast, x), expected, msg=lambda text, m=fast: f"{text}\n{explain(m)}")
        assert "last call" not in explain(fast) and explain(fast).startswith("traced")
        compared += 1
    assert len(native_calls) > 50


@pytest.mark.parametrize("name", ["mobilenet_v3_small", "shufflenet_v2_x0_5", "efficientnet_b0"])
def test_torchvisions_nets_are_traced_whole(name):
    models = pytest.importorskip("torchvision.models")
    lines = explain(accelerate(models.get_model(name, num_classes=2))).splitlines()
    assert lines[0].startswith("traced") and not any("Python" in line for line in lines)
    assert not any("norm" in line.lower() for line in lines if "PyTorch" in line)


def test_stochastic_depth_draws_pytorchs_mask(native_calls):
    depth = pytest.importorskip("torchvision.ops").StochasticDepth(0.5, "row")
    fast, model = pair(lambda m, x: m.point(m.depth(m.conv(x)) + x))
    fast.depth, model.depth, x = copy.copy(depth), depth, images(8)
    for training, calls in [(True, 2), (False, 1)]:
        native_calls.clear()
        assert_close(outcome(fast.train(training), x), outcome(model.train(training), x))
        assert len(native_calls) == calls
