import random

import pytest
import torch


@pytest.fixture(autouse=True)
def rng():
    torch.manual_seed(0)
    return random.Random(0)


@pytest.fixture
def native_calls(monkeypatch):
    """The names of the steps of each native forward call."""
    from torch_lite import _native

    calls = []

    def noting(call):
        def noted(steps, *args):
            calls.append([step[0] for step in steps])
            return call(steps, *args)

        return noted

    for name in ("evaluate", "record"):
        monkeypatch.setattr(_native, name, noting(getattr(_native, name)))
    return calls
