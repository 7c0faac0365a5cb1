"""The accelerated copy and its original, under the tools that edit, copy and store models."""

import copy
import functools
import io
import pickle
import weakref
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.ao import quantization
from torch.ao.quantization import quantize_fx
from torch.nn.utils import parametrizations, parametrize, prune
from torch.testing import assert_close
from torch_lite import accelerate

pytestmark = pytest.mark.filterwarnings("ignore")


def network():
    images = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*images, nn.Linear(16, 8), nn.Dropout(), nn.Linear(8, 3))


def initialise(model):
    return model.apply(lambda m: type(m) in (nn.Linear, nn.Conv2d) and nn.init.normal_(m.weight))


def quantize_dynamically(model):
    return quantization.quantize_dynamic(model, {nn.Linear})


def quantize_statically(model):
    model = quantization.QuantWrapper(quantization.fuse_modules(model.eval(), ["0", "1", "2"]))
    model.qconfig = quantization.default_qconfig
    model = quantization.prepare(model)
    model(torch.randn(9, 2, 6, 6))
    return quantization.convert(model)


def quantize_a_graph(model):
    x, settings = torch.randn(9, 2, 6, 6), quantization.get_default_qconfig_mapping()
    model = quantize_fx.prepare_fx(model.eval(), settings, (x,))
    model(x)
    return quantize_fx.convert_fx(model)


def prepare_for_quantized_training(model):
    model.qconfig = quantization.default_qat_qconfig
    return quantization.prepare_qat(model.train())


def on_two_layers(edit):
    def edit_model(model):
        edit(model[0]), edit(model[5])
        return model

    return edit_model


def hooks_of_every_sort(layer):
    layer.register_forward_pre_hook(
        lambda _, args, kwargs: ((args[0] * 2,), kwargs), with_kwargs=True
    )
    layer.register_forward_hook(lambda module, _, y: y + module.training)
    layer.register_full_backward_pre_hook(lambda _, grads: (grads[0] * 3,))
    layer.register_full_backward_hook(
        lambda _, grads, __: tuple(g if g is None else -g for g in grads)
    )
    layer.weight.register_hook(lambda grad: grad + 1)


def wrap_forward(layer):
    inner = layer.forward
    layer.forward = functools.wraps(inner)(lambda x: inner(x) + layer.training)


def outcome(model):
    torch.manual_seed(1)
    results = []
    for training in (False, True, False):
        y = model.train(training)(torch.randn(3, 2, 6, 6))
        trained = [parameter for parameter in model.parameters() if y.requires_grad]
        results += y, trained and torch.autograd.grad(y.sum(), trained, materialize_grads=True)
    return results


@pytest.mark.parametrize("edit_first", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        initialise,
        quantize_dynamically,
        quantize_statically,
        quantize_a_graph,
        prepare_for_quantized_training,
        on_two_layers(lambda layer: prune.l1_unstructured(layer, "weight", 0.5)),
        on_two_layers(lambda layer: parametrize.register_parametrization(layer, "bias", nn.Tanh())),
        on_two_layers(parametrizations.weight_norm),
        on_two_layers(parametrizations.spectral_norm),
        on_two_layers(nn.utils.weight_norm),
        on_two_layers(nn.utils.spectral_norm),
        on_two_layers(hooks_of_every_sort),
        on_two_layers(wrap_forward),
        on_two_layers(lambda layer: setattr(layer, "bias", None)),
    ],
)
def test_an_edit_works_before_and_after_accelerate(edit, edit_first):
    def edited(wrap):
        torch.manual_seed(0)
        model = network() if edit_first else wrap(network())
        model.eval()(torch.ones(1, 2, 6, 6))
        return wrap(edit(model)) if edit_first else edit(model)

    found, expected = edited(accelerate), edited(lambda model: model)
    assert [m._get_name() for m in found.modules()] == [m._get_name() for m in expected.modules()]
    assert_close(outcome(found), outcome(expected), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("add", "remove"),
    [
        (functools.partial(prune.random_unstructured, amount=0.5), prune.remove),
        (parametrizations.weight_norm, parametrize.remove_parametrizations),
    ],
)
def test_undoing_an_edit_on_one_copy_leaves_the_other_working(add, remove):
    model, x = nn.Sequential(nn.Linear(4, 4)), torch.randn(3, 4)
    add(model[0], "weight")
    fast, expected = accelerate(model), model(x)
    remove(fast[0], "weight")
    assert_close((fast(x), model(x)), (expected, expected))


def test_each_copy_has_a_pruning_mask_of_its_own():
    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    fast, expected = accelerate(model), model(x)
    prune.identity(fast, "weight")
    assert list(model.state_dict()) == ["weight", "bias"]
    prune.random_unstructured(model, "weight", 1.0)
    assert_close(fast(x), expected)


@pytest.mark.parametrize("first", [0, 1])
def test_lazy_modules_start_in_either_copy(first, native_calls):
    model = nn.Sequential(nn.LazyConv2d(2, 3), nn.LazyBatchNorm2d(), nn.Flatten(), nn.LazyLinear(3))
    copies, x = [model, accelerate(model)], torch.randn(3, 2, 4, 4)
    expected = copies[first](x)
    for either in copies * 3:
        native_calls.clear()
        assert_close(either(x), expected)
    assert native_calls == [["conv2d", "check_rank", "batch_norm", "flatten", "linear"]]
    assert type(copies[0][3]) is type(copies[1][3]) is nn.Linear


def test_a_lazy_module_loads_weights():
    plain, fast, x = nn.Linear(4, 3), accelerate(nn.LazyLinear(3)), torch.randn(2, 4)
    fast.load_state_dict(plain.state_dict())
    assert_close([fast(x), fast(x)], [plain(x)] * 2)


def test_a_handle_that_the_model_keeps_removes_that_copys_hook():
    model, x = nn.Linear(4, 4), torch.randn(3, 4)
    expected = model(x)
    model.handles = [model.register_forward_hook(lambda module, args, y: -y)]
    fast = accelerate(model)
    fast.handles[0].remove()
    assert_close((fast(x), model(x)), (expected, -expected))


def test_a_hook_is_given_its_own_module_and_fills_the_users_list():
    model, seen = nn.Linear(4, 4), []
    model.register_load_state_dict_pre_hook(lambda module, *_: seen.append(module))
    fast = accelerate(model)
    fast.load_state_dict(model.state_dict())
    assert seen == [fast]


class Helper:
    def __init__(self, layer):
        self.layer = layer

    def __call__(self, x):
        return self.layer(x)


class Indirect(nn.Module):
    def __init__(self, hold, use):
        super().__init__()
        self.inner = nn.Sequential(nn.Linear(8, 8), nn.Dropout())
        self.held, self.use = hold(self.inner), use

    def forward(self, x):
        return self.use(self.held)(x)


@pytest.mark.parametrize(
    ("hold", "use"),
    [
        (lambda m: lambda x: m(x), lambda held: held),
        (lambda m: lambda x, m=m: m(x), lambda held: held),
        (lambda m: functools.partial(nn.Module.__call__, m), lambda held: held),
        (lambda m: m.forward, lambda held: held),
        (lambda m: {"a": [(m,)]}, lambda held: held["a"][0][0]),
        (lambda m: SimpleNamespace(m=m), lambda held: held.m),
        (weakref.ref, lambda held: held()),
        (Helper, lambda held: held),
    ],
)
def test_whatever_leads_to_a_module_leads_to_the_copys(hold, use):
    model, x = Indirect(hold, use), torch.randn(5, 8)
    fast = accelerate(accelerate(model)).eval()
    assert_close(fast(x), model.inner[0](x))
    assert (model(x) == 0).any()


def test_a_configuration_stays_shared():
    model, config = nn.Module(), SimpleNamespace(sizes=[4], activation=nn.ReLU())
    model.config, model.sizes, model.activation = config, config.sizes, config.activation
    assert accelerate(model).config is config


@pytest.mark.parametrize("converted", [0, 1])
def test_to_on_either_copy_converts_both(converted):
    model, x = network().eval(), torch.randn(3, 2, 6, 6)
    copies = [model, accelerate(model)]
    copies[1](x)
    copies[converted].double()
    assert_close(copies[1](x.double()), model(x.double()))


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "clone", [copy.deepcopy, saved_and_loaded, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_a_copy_of_a_copy_is_independent_and_native(clone, native_calls):
    fast, x = accelerate(network()).eval(), torch.randn(3, 2, 6, 6)
    expected, calls = fast(x), list(native_calls)
    other = clone(clone(fast))
    initialise(fast).train()
    assert_close(other(x), expected)
    assert native_calls == calls * 2


class Switch(nn.Linear):
    def forward(self, x):
        return super().forward(x) * self.training


def test_a_shallow_copy_has_a_mode_of_its_own():
    fast, x = accelerate(Switch(4, 4)), torch.randn(3, 4)
    assert fast(x).all() and not copy.copy(fast).eval()(x).any()


def test_a_pickle_from_version_0_1_0_loads(native_calls):
    saved = torch.load(Path(__file__).parent / "fixtures/accelerated-0.1.0.pt", weights_only=False)
    for model in (saved["model"], copy.deepcopy(saved["model"]), accelerate(saved["model"])):
        assert_close(model(saved["input"]), saved["output"])
    assert native_calls == [["conv2d", "relu", "max_pool2d", "flatten", "linear"]] * 3
