"""Python code whose meaning a trace could lose. Each model is called, changed and called again."""

import copy
import cProfile
import dataclasses
import enum
import math
import random
import sys
import time
from collections import namedtuple
from types import SimpleNamespace

import pytest
import torch
import torch_lite
from torch import nn
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_lite import accelerate, explain

GAIN, OPTIONS, LOG = 1.0, SimpleNamespace(gain=1.0), []
MERGED, APART = [["linear", "tanh", "linear"]], [["linear"], ["linear"]]
Pair = namedtuple("Pair", "first second")


class Kind(enum.Enum):
    PLAIN, NEGATED = 1, -1


@dataclasses.dataclass
class Config:
    gain: float = 1.0
    sizes: list = dataclasses.field(default_factory=lambda: [1, 2])
    inner: SimpleNamespace = dataclasses.field(
        default_factory=lambda: SimpleNamespace(kind=Kind.PLAIN)
    )

    @property
    def noise(self):
        return random.random()


class Net(nn.Module):
    class_gain = 1.0

    def __init__(self, body):
        super().__init__()
        self.a, self.b, self.body = nn.Linear(4, 4), nn.Linear(4, 4), body
        self.attention, self.config = nn.MultiheadAttention(4, 1), Config()
        self.gain, self.rng, self.seen = 2, random.Random(0), []

    def both(self, x):
        return self.b(self.a(x).tanh())

    def forward(self, x, *args, **kwargs):
        return self.body(self, x, *args, **kwargs)


def compare(body, change=lambda model: None, *args, **kwargs):
    """Returns the accelerated model."""
    model = Net(body)
    fast, x = accelerate(copy.deepcopy(model)), torch.randn(3, 4, requires_grad=True)
    for seed in range(3):
        outcomes = []
        for either in (model, fast):
            torch.manual_seed(seed), random.seed(seed)
            y = either(x, *args, **kwargs)
            outcomes.append((y, torch.autograd.grad(y[0].real.sum(), x)))
        assert type(outcomes[0][0]) is type(outcomes[1][0])
        assert_close(*outcomes)
        if seed == 0:
            change(model), change(fast)
    return fast


def with_closure():
    gain = 1.0

    def change(model):
        nonlocal gain
        gain = 3.0

    return lambda m, x: m.both(x) * gain, change


def setting(owner, name, value):
    return lambda m: setattr(owner(m), name, value)


@pytest.fixture(autouse=True)
def restored_globals(monkeypatch):
    for owner, name in [
        (sys.modules[__name__], "GAIN"),
        (OPTIONS, "gain"),
        (Net, "class_gain"),
        (Net, "both"),
    ]:
        monkeypatch.setattr(owner, name, getattr(owner, name))


@pytest.mark.parametrize(
    ("body", "change"),
    [
        (lambda m, x: m.both(x) * GAIN, lambda m: globals().update(GAIN=3.0)),
        (lambda m, x: m.both(x) * OPTIONS.gain, setting(lambda m: OPTIONS, "gain", 3.0)),
        with_closure(),
        (lambda m, x: m.both(x) * m.class_gain, setting(type, "class_gain", 3.0)),
        (lambda m, x: m.both(x), setting(type, "both", lambda m, x: m.a(m.b(x).tanh()))),
        (lambda m, x: m.both(x) * m.config.gain, setting(lambda m: m.config, "gain", 3.0)),
        (lambda m, x: m.both(x) * m.config.gain, setting(lambda m: m, "config", Config(3.0))),
        (
            lambda m, x: m.both(x) * getattr(m.config, "new", 1),
            setting(lambda m: m.config, "new", 3),
        ),
        (lambda m, x: m.both(x) * sum(m.config.sizes), lambda m: m.config.sizes.append(3)),
        (
            lambda m, x: (
                m.both(x) * (1 if m.config.inner.kind == Kind.PLAIN else m.config.inner.kind.value)
            ),
            setting(lambda m: m.config.inner, "kind", Kind.NEGATED),
        ),
        (lambda m, x: (m.both(x), x.long() * m.gain), setting(lambda m: m, "gain", 2.0)),
        (
            lambda m, x: Pair(m.both(x) / math.sqrt(m.gain), [(-2) ** x.long().abs(), None]),
            lambda m: None,
        ),
        (lambda m, x: m.b(nn.Tanh()(m.a(x))), lambda m: None),
    ],
)
def test_what_the_code_reads_is_guarded(body, change, native_calls):
    fast = compare(body, change)
    assert native_calls == MERGED * 3, explain(fast)


@pytest.mark.parametrize(
    ("old", "new"), [(2, 2.0), (0.0, -0.0), (2.0, torch.tensor(2.0, requires_grad=True))]
)
@pytest.mark.parametrize("holder", [lambda v: [v], lambda v: (v,), lambda v: {0: v}])
@pytest.mark.parametrize("owner", [lambda m: m, lambda m: m.config])
def test_an_equal_value_is_not_taken_for_the_same(old, new, holder, owner):
    model = Net(lambda m, x: (m.both(x.float()), x * m.held[0], x * m.config.held[0]))
    model.held, model.config.held = holder(old), holder(old)
    fast, x = accelerate(model), torch.ones(3, 4, dtype=torch.int64)
    fast(x)
    owner(fast).held = holder(new)
    expected = x * fast.held[0], x * fast.config.held[0]
    assert repr(fast(x)[1:]) == repr(expected)


class Mortal:
    def __del__(self):
        self.is_gone = True


def amplified(x):
    return x * GAIN


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_what_is_read_after_a_finalizer_is_not_baked_in():
    def body(m, x):
        Mortal()
        return amplified(m.both(x))

    compare(body, lambda m: globals().update(GAIN=3.0))


class Reversed(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x

    @staticmethod
    def backward(ctx, grad):
        return -grad


def recovers(m, x):
    try:
        x = x.view(5, -1)
    except RuntimeError:
        x = -x
    return m.both(x)


def autocasts(m, x):
    y = m.both(x)
    with torch.autocast("cpu", torch.bfloat16):
        return y @ y.t()


def checks_for_weights(m, x):
    y, weights = m.attention(x, x, x, need_weights=False)
    return m.both(y if weights is None else -y)


def grows_its_config(m, x):
    m.config.sizes.append(1)
    return m.both(x) * len(m.config.sizes)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda m, x: m.both(Reversed.apply(x)), "apply"),
        (lambda m, x: m.both(checkpoint(torch.sin, x, use_reentrant=False)), "calls torch."),
        (lambda m, x: m.both(x) * (1 if type(x) is torch.Tensor else 0), "type"),
        (lambda m, x: m.both(x) * (1 if x.dtype is torch.float32 else 0), "`is`"),
        (lambda m, x: m.both(x) * (1 if x.dtype in {torch.float32} else 0), "hashes"),
        (lambda m, x: m.both(x) * (1 if x.grad_fn is None else 0), "grad_fn"),
        (lambda m, x: m.both(x) * (0 if hasattr(x, "tensors") else 1), "attributes"),
        (lambda m, x: m.both(x) * len(f"{x.shape}"), "formats"),
        (lambda m, x: m.both(x) * isinstance(m.config, Config), "self.config"),
        (lambda m, x: m.both(x) * (2 if torch.rand(()) < 0.5 else 1), "rand"),
        (lambda m, x: m.both(x) * m.rng.random(), "self.rng.random"),
        (lambda m, x: m.both(x) * m.config.noise, "self.config.noise"),
        (lambda m, x: m.both(x) * (time.time() > 0), "time"),
        (lambda m, x: m.both(x) * len(m.seen + [m.seen.append(1)]), "changes an attribute"),
        (recovers, "`try`"),
        (autocasts, "`with`"),
        (checks_for_weights, "None"),
        (grows_its_config, "changes an attribute"),
    ],
)
def test_what_a_graph_cant_hold_runs_as_written(body, words, native_calls):
    fast = compare(body)
    assert native_calls == APART * 3
    assert words in explain(fast).splitlines()[0]


def test_effects_happen_once_per_call(capsys):
    LOG.clear()
    compare(lambda m, x: print("called") or m.both(x))
    compare(lambda m, x: LOG.append(1) or m.both(x))
    assert capsys.readouterr().out.count("called") == len(LOG) == 6


def test_a_hook_may_feed_the_forward_that_it_runs_in():
    model, x = Net(lambda m, x: m.both(x) + sum(m.seen)), torch.randn(3, 4)
    model.a.register_forward_hook(lambda module, args, y: model.seen.append(y))
    assert_close(accelerate(model)(x), model(x))


def test_layers_that_change_places_run_in_their_new_order():
    fast, x = accelerate(nn.Sequential(nn.Linear(4, 4), nn.Tanh())), torch.randn(3, 4)
    fast(x)
    fast.add_module("0", fast._modules.pop("0"))
    assert_close(fast(x), fast[1](x.tanh()))


@pytest.mark.parametrize("name", ["linear", "relu"])
def test_a_replaced_function_of_pytorchs_is_used(name, monkeypatch):
    model, x = nn.Sequential(nn.Linear(4, 4), nn.ReLU()), torch.randn(3, 4)
    fast, original = accelerate(model), getattr(F, name)
    fast(x)
    monkeypatch.setattr(F, name, lambda *args, **kwargs: original(*args, **kwargs) + 1)
    assert_close(fast(x), model(x))


def test_our_functions_can_replace_pytorchs(monkeypatch):
    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    expected = torch.autograd.functional.hessian(lambda x: model(x).sin().sum(), x)
    monkeypatch.setattr(F, "linear", torch_lite.functional.linear)
    assert_close(torch.autograd.functional.hessian(lambda x: model(x).sin().sum(), x), expected)


def test_a_tensor_hides_a_class_attribute():
    model, x = Net(lambda m, x: m.both(x) * m.class_gain), torch.randn(3, 4)
    model.class_gain = torch.tensor(5.0)
    assert_close(accelerate(model)(x), model(x))


def test_a_size_that_is_added_to_keeps_its_old_value_elsewhere():
    def body(m, x):
        rows = more = x.size(0)
        more += 1
        return m.both(x) * rows + more

    compare(body)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda m, x: F.linear(x * 1j, m.a.weight * 1j).tanh(), "complex64"),
        (lambda m, x: m.both(x.to_sparse()), "sparse"),
        (lambda m, x: F.linear(m.a(x), m.b.weight.to_sparse()), "sparse"),
        (lambda m, x: m.a(x.view(3, 1, 1, 1, 1, 1, 4)).softmax(0) * x.sum(), "dimensions"),
        (lambda m, x: x + F.linear(x.long(), (m.a.weight * 9).long()), "floating-point"),
    ],
)
def test_values_made_inside_forward_fall_back(body, words):
    assert words in explain(compare(body))


def scaled(m, x, mask=None, *, gain=1.0, negate=False):
    y = m.both(x) * gain
    y = y if mask is None else y * mask
    return -y if negate else y


@pytest.mark.parametrize(
    ("args", "kwargs"),
    [
        ((None,), {}),
        ((), {"mask": torch.arange(4.0)}),
        ((), {"negate": True, "gain": 3, "mask": torch.arange(4.0)}),
    ],
)
def test_keywords_and_flags_keep_the_stretch(args, kwargs, native_calls):
    compare(scaled, lambda m: None, *args, **kwargs)
    assert native_calls == MERGED * 3


def test_one_model_takes_calls_of_any_form(native_calls):
    model, x, mask = Net(scaled), torch.randn(3, 4), torch.randn(4)
    fast = accelerate(model)
    calls = [{"x": x, "mask": mask}, {"mask": x, "x": mask}, {"x": x, "negate": True}]
    calls += [{"x": x, "negate": False}, *({"x": x, "gain": gain / 7} for gain in range(50))]
    for kwargs in calls:
        assert_close(fast(**kwargs), model(**kwargs))
    assert native_calls == MERGED * len(calls)


def test_a_model_that_has_stopped_changing_is_traced_again(native_calls):
    fast, x = accelerate(Net(lambda m, x: m.both(x) * m.gain)), torch.randn(1, 4)
    with torch.no_grad():
        for fast.gain in range(40):
            fast(x)
        assert "change too often" in explain(fast)
        for _ in range(1000):
            fast(x)
    assert native_calls[-1:] == MERGED


def test_a_profiler_is_left_running():
    fast, x = accelerate(Net(scaled)), torch.randn(1, 4)
    with cProfile.Profile() as profile:
        fast(x), math.sqrt(2)
    assert any("sqrt" in str(entry.code) for entry in profile.getstats())


def test_explain_names_each_part(native_calls):
    images = nn.Conv2d(1, 2, 3), nn.ReLU(), nn.BatchNorm2d(2), nn.PReLU(), nn.ReLU()
    branching = Net(lambda m, x: m.both(x) if x.sum() > 0 else x)
    model = nn.Sequential(*images, nn.Flatten(), nn.Linear(2, 4), nn.Dropout())
    assert explain(accelerate(model)).splitlines() == [
        "traced   Sequential",
        "  native   conv2d (0), relu, batch_norm (2)",
        "  PyTorch  3 (PReLU): there is no kernel for it",
        "  PyTorch  relu: it isn't inside a stretch with a linear layer or convolution",
        "  native   flatten, linear (6)",
        "  PyTorch  dropout: in training, PyTorch's generator draws the mask",
    ]
    first, *parts = explain(accelerate(branching)).splitlines()
    assert first.startswith(
        "Python   Net: runs as written, because it branches on a tensor's value"
    )
    assert first.endswith(
        f"(in <lambda>, test_tracing.py:{branching.body.__code__.co_firstlineno})"
    )
    assert parts == [
        "  native   a (Linear)",
        "  native   b (Linear)",
        "  native   attention (MultiheadAttention)",
    ]
    assert "isn't accelerated" in explain(model)
    assert explain(torch_lite.nn.Linear(1, 1)) == "native   Linear"
    assert not native_calls


def test_explain_tells_of_the_last_call():
    fast, x = accelerate(Net(lambda m, x: m.both(x[0]))), torch.randn(3, 4)
    fast([x])
    assert "an argument is of type list" in explain(fast)
    with torch.autocast("cpu"):
        fast(x)
        assert explain(fast) == "PyTorch runs everything here, because autocast is on."
    assert "in the last call, autocast is on" in explain(fast)
    fast(x)
    assert explain(fast) == "traced   Net\n  native   linear (a), tanh, linear (b)"
