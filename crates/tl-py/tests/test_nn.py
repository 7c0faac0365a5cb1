import copy
import itertools
import pickle

import pytest
import torch
import torch_lite
from torch.testing import assert_close

LAYERS = [
    ("Linear", (6, 5), {}),
    ("Linear", (6, 5), {"bias": False, "dtype": torch.float64}),
    ("Conv2d", (4, 6, 3), {"stride": 2, "padding": 1, "groups": 2}),
    ("Conv2d", (4, 6, (2, 3)), {"padding": "same", "dilation": (1, 2), "bias": False}),
    ("Conv2d", (4, 6, (2, 3)), {"padding": "same", "padding_mode": "reflect"}),
    ("Conv2d", (4, 6, 3), {"padding": (1, 2), "padding_mode": "circular"}),
    ("Conv2d", (4, 6, 3), {"padding": 2, "padding_mode": "replicate"}),
    ("MaxPool2d", (3, 2, 1), {"ceil_mode": True}),
]
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(("name", "args", "options"), LAYERS)
def test_a_layer_starts_and_learns_as_pytorchs(name, args, options, native_calls):
    outcomes = []
    for package in (torch_lite, torch):
        torch.manual_seed(3)
        layer = getattr(package.nn, name)(*args, **options)
        layer = pickle.loads(pickle.dumps(copy.deepcopy(layer)))
        x = torch.randn(2, 4, 7, 6, dtype=options.get("dtype"), requires_grad=True)
        optimizer = torch.optim.SGD([x, *layer.parameters()], 0.1, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            layer(x).view(-1).sin().mean().backward()
            optimizer.step()
        outcomes.append((x, layer.state_dict(), torch.get_rng_state()))
    assert_close(*outcomes)
    assert len(native_calls) == 3


def test_mixed_floats_are_taken_when_pytorch_computes_too():
    layer, x = torch_lite.accelerate(torch.nn.Linear(4, 3)), torch.randn(2, 4, dtype=torch.float64)
    expected = layer(x)
    with torch.autograd.set_detect_anomaly(True):
        assert_close(layer(x), expected)


@pytest.mark.parametrize(("of_input", "of_layer"), list(itertools.product(FLOATS, FLOATS)))
def test_linear_takes_any_mix_of_floats(of_input, of_layer):
    layer = torch_lite.nn.Linear(30, 7, dtype=of_layer)
    x = torch.randn(30, 5, dtype=of_input, requires_grad=True)
    wide = torch.promote_types(of_input, torch.float32)
    expected = torch.nn.functional.linear(
        x.t().to(wide), layer.weight.to(wide), layer.bias.to(wide)
    )
    found, expected, leaves = layer(x.t()), expected.to(of_input), (x, *layer.parameters())
    assert_close(found, expected)
    loose = {"rtol": 1e-2, "atol": 1e-5}
    assert_close(*(torch.autograd.grad(y.sum(), leaves) for y in (found, expected)), **loose)
