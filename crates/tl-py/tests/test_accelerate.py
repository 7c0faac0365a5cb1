import copy
import importlib.util
import inspect
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import prune
from torch.testing import assert_close
from torch_lite import accelerate

spec = importlib.util.spec_from_file_location(
    "models", Path(__file__).parents[3] / "benches/peers/models.py"
)
reference = importlib.util.module_from_spec(spec)
spec.loader.exec_module(reference)


class Net(nn.Module):
    """Some parts, and any function of them as the forward pass."""

    def __init__(self, body=None):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2)
        self.a, self.b, self.unused = nn.Linear(32, 32), nn.Linear(32, 32), nn.Linear(1, 1)
        self.stack = nn.ModuleList([self.a, nn.Dropout(0.5), nn.GELU("tanh"), self.b])
        self.settings, self.layers = SimpleNamespace(gain=1), [nn.Flatten(), self.a, self.stack[1]]
        self.flatten = self.layers[0]
        self.register_buffer("shift", None)
        self.register_buffer("count", torch.zeros(()))
        self.body, self.scale, self.plain, self.calls, self.log = body, 2.0, torch.ones(()), 0, []

    def forward(self, x, mask=None):
        y = self.body(self, x) if self.body else self.b(self.a(x.flatten(1)).relu()) * self.scale
        y = y if self.shift is None else y + self.shift
        return y if mask is None else y * mask


def residual(m, x):
    y = F.relu(m.norm(m.conv(x)), inplace=True)
    z = m.conv(y)
    z += y
    return m.a(z.view(z.size(0), -1)), y


def views(m, x):
    y = F.avg_pool2d(F.elu(m.conv(x), 0.5), 1)
    y = m.a(y.view(y.shape[0], -1)).reshape(-1, 2, 4, 4)
    return F.log_softmax(F.adaptive_avg_pool2d(m.conv(y).sigmoid(), 2).flatten(1), dim=1)


def dropout(m, x):
    x = x.flatten(1)
    for layer in m.stack:
        x = layer(x)
    return F.dropout(x, 0.2, m.training)


def shared(m, x):
    y = m.a(x.flatten(1))
    return {"sum": m.b(y.tanh()) + y, "tied": F.linear(F.leaky_relu(y), m.a.weight.t())}


def writes_its_input(m, x):
    y = x * 2
    z = m.a(y.flatten(1).relu_()).relu()
    alias = z * 1
    other = alias
    alias *= 3
    alias[:, 0] = 0
    return other + y.sum()


def counts_in_tensors(m, x):
    m.count.add_(1)
    m.plain.mul_(2)
    return m.b(m.a(x.flatten(1))) * m.count * m.plain


def branches(m, x):
    y = m.a(x.flatten(1))
    return m.b(y) if y.mean() > 0 else m.b(-y)


def counts(m, x):
    m.calls += 1
    return m.b(m.a(x.flatten(1))) * m.calls


def logs(m, x):
    m.log.append(m.b(m.a(x.flatten(1))))
    return m.log[-1] * len(m.log)


def draws_noise(m, x):
    return m.b(m.a(x.flatten(1))) + torch.randn(32)


def draws_in_python(m, x):
    return m.b(m.a(x.flatten(1))) * random.random()


def stops_gradients(m, x):
    with torch.no_grad():
        y = m.a(x.flatten(1))
    return m.b(y) + x.sum()


def adds_to_its_input(m, x):
    h = m.a(x.flatten(1))
    h += m.b(F.relu(h))
    h += F.linear(h, m.b.weight.detach())
    return h


def sets_data(m, x):
    m.a.weight.data = m.a.weight.data * 0.9
    return m.b(m.a(x.flatten(1)))


def walks_parameters(m, x):
    for parameter in m.parameters():
        parameter.data.mul_(0.9)
    return m.b(m.a(x.flatten(1)))


def uses_an_object(m, x):
    m.settings.gain *= 2
    return m.b(m.a(x.flatten(1))) * m.settings.gain


def catches(m, x):
    try:
        gain = int(x.shape[0])
    except Exception:  # noqa: BLE001
        gain = 0
    return m.b(m.a(x.flatten(1))) * gain


def asks_types(m, x):
    return m.b(m.a(x.flatten(1))) * (2 if isinstance(x, torch.Tensor) else 0)


def asks_torch(m, x):
    return m.b(m.a(x.flatten(1))) * (2 if torch.is_tensor(x) else 0)


def uses_a_list(m, x):
    for layer in m.layers:
        x = layer(x)
    return x


def outcome(model, x, seed, *args, **kwargs):
    torch.manual_seed(seed)
    random.seed(seed)
    x = x.clone().requires_grad_()
    result = model(x, *args, **kwargs)
    parts = (
        [result]
        if torch.is_tensor(result)
        else result.values()
        if isinstance(result, dict)
        else result
    )
    loss = sum(part.sin().sum() for part in parts)
    grads = torch.autograd.grad(loss, [x, *model.parameters()], materialize_grads=True)
    return result, grads, model.state_dict()


@pytest.mark.parametrize("name", reference.MODELS)
def test_a_reference_model_is_one_native_call(name, native_calls, no_retry):
    model = reference.MODELS[name]().double()
    fast = accelerate(model)
    x = torch.rand((3, 8) if name == "tiny" else (3, 1, 28, 28), dtype=torch.float64)
    assert_close(outcome(fast, x, 0), outcome(model, x, 0))
    with torch.inference_mode():
        assert_close(fast(x), model(x))
    assert len(native_calls) == 2


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        (residual, 2),
        (views, 1),
        (dropout, 1),
        (shared, 3),
        (writes_its_input, 1),
        (counts_in_tensors, 1),
        (branches, 2),
        (counts, 2),
        (logs, 2),
        (draws_noise, 2),
        (draws_in_python, 2),
        (stops_gradients, 2),
        (adds_to_its_input, 2),
        (sets_data, 2),
        (walks_parameters, 2),
        (uses_an_object, 2),
        (catches, 2),
        (asks_types, 2),
        (asks_torch, 2),
        (uses_a_list, 1),
    ],
)
def test_any_forward_does_what_it_did(body, calls, native_calls):
    model = Net(body).double()
    fast = accelerate(copy.deepcopy(model))
    for seed, training in enumerate([True, True, False, True, False]):
        x = torch.randn(3, 2, 4, 4, dtype=torch.float64)
        native_calls.clear()
        assert_close(
            outcome(fast.train(training), x, seed), outcome(model.train(training), x, seed)
        )
    assert len(native_calls) == calls, native_calls


def test_the_twin_shares_parameters_names_and_class():
    model = Net()
    state = torch.get_rng_state()
    fast = accelerate(accelerate(model))
    fast(torch.ones(1, 32))
    assert torch.equal(state, torch.get_rng_state())
    assert type(fast) is Net and type(model.a) is nn.Linear and fast.stack[0] is fast.a
    assert list(fast.state_dict()) == list(model.state_dict())
    assert all(a is b for a, b in zip(fast.parameters(), model.parameters(), strict=True))
    assert list(inspect.signature(fast.forward).parameters) == ["x", "mask"]
    model.double()
    assert fast.count is model.count and fast(torch.ones(1, 32).double()).dtype == torch.float64


def test_changes_after_the_first_call_take_effect():
    model, x = Net(), torch.randn(3, 32)
    fast, head = accelerate(copy.deepcopy(model)), nn.Linear(32, 5)
    for change in [
        lambda m: None,
        lambda m: setattr(m, "scale", 3.0),
        lambda m: setattr(m, "shift", torch.ones(())),
        lambda m: setattr(m.a, "weight", nn.Parameter(torch.eye(32))),
        lambda m: m.a.register_forward_hook(lambda module, args, y: -y),
        lambda m: setattr(m, "b", copy.deepcopy(head)),
    ]:
        change(model), change(fast)
        assert_close(outcome(fast, x, 0), outcome(model, x, 0))
    mask = torch.rand(5)
    assert_close(outcome(fast, x, 0, mask), outcome(model, x, 0, mask))
    assert_close(outcome(fast, x, 0, mask=0.5), outcome(model, x, 0, mask=0.5))


def test_copies_are_independent_and_still_fast(native_calls):
    fast, x = accelerate(Net()), torch.randn(3, 32)
    expected = fast(x)
    copies = [copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))]
    nn.init.zeros_(fast.a.weight)
    for other in copies:
        assert_close(other(x), expected)
    assert len(native_calls) == 3


def test_a_graph_can_be_kept_and_its_result_written_to():
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh()).double()
    x = torch.randn(3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(accelerate(model), x)
    loss = accelerate(model)(x).mul_(2).sum()
    loss.backward(retain_graph=True)
    loss.backward()
    assert_close(x.grad, torch.autograd.grad(4 * model(x).sum(), x)[0])
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()


@pytest.mark.parametrize(
    "body",
    [views, shared, lambda m, x: m.a(F.silu(F.max_pool2d(m.conv(x), 1)).flatten(1)).softmax(1)],
)
def test_a_stretch_has_second_derivatives(body):
    def penalised(model, x):
        inputs = [x, *model.parameters()]
        y = model(x)
        y = sum(y.values()) if isinstance(y, dict) else y
        (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), inputs, materialize_grads=True)

    model, x = Net(body).double(), torch.randn(3, 2, 4, 4, dtype=torch.float64).requires_grad_()
    assert_close(penalised(accelerate(model), x), penalised(model, x))


def test_backward_reads_no_bias_and_no_first_weight(no_retry):
    model, x = reference.Lenet().double(), torch.randn(2, 1, 28, 28, dtype=torch.float64)
    expected = torch.autograd.grad(model(x).sum(), list(model.parameters()))
    loss = accelerate(model)(x).sum()
    for layer in model.children():
        nn.init.constant_(layer.bias, torch.nan)
    nn.init.constant_(model.conv1.weight, torch.nan)
    assert_close(torch.autograd.grad(loss, list(model.parameters())), expected)


def test_the_parts_of_an_untraceable_model_are_still_merged(native_calls):
    model = Net(branches)
    model.a = nn.Sequential(nn.Linear(32, 8), nn.ReLU(inplace=True), nn.Linear(8, 32))
    accelerate(model)(torch.randn(3, 32))
    assert native_calls == [["linear", "relu", "linear"], ["linear"]]


def test_pytorchs_own_composite_layers_work():
    model = nn.TransformerEncoderLayer(8, 2, 16, dropout=0.0, batch_first=True).double()
    nn.utils.parametrizations.weight_norm(model.linear2)
    x = torch.randn(2, 5, 8, dtype=torch.float64)
    assert_close(outcome(accelerate(model), x, 0), outcome(model, x, 0))


def test_threads_can_share_a_model_from_its_first_call():
    model, batches = Net(), torch.randn(64, 20, 32)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(accelerate(model), batches))
    assert_close(torch.stack(found), torch.stack([model(x) for x in batches]))


def test_pruning_the_twin_leaves_the_original_working():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 2)), torch.randn(3, 4)
    fast, expected = accelerate(model), model(x)
    fast(x)
    prune.l1_unstructured(fast[0], "weight", 1.0)
    assert_close(model(x), expected)
    assert_close(fast(x), model(torch.zeros(3, 4)))


def test_what_the_kernels_refuse_is_left_to_pytorch():
    model, x = nn.Sequential(nn.Linear(4, 2), nn.Tanh()), torch.randn(3, 4)
    fast = accelerate(model)
    assert_close(fast(x.to_sparse()), model(x))
    assert_close(torch.export.export(fast, (x,)).module()(x), model(x))
    assert fast.to("meta")(x.to("meta")).shape == (3, 2)
