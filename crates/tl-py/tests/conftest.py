import random

import pytest
import torch


@pytest.fixture(autouse=True)
def rng():
    torch.manual_seed(0)
    return random.Random(0)


@pytest.fixture
def native_calls(monkeypatch):
    """The names of the steps of each native forward call that succeeds."""
    from torch_lite import _native

    calls = []

    def noting(call):
        def noted(steps, *args):
            result = call(steps, *args)
            calls.append([step[0] for step in steps])
            return result

        return noted

    for name in ("evaluate", "record"):
        monkeypatch.setattr(_native, name, noting(getattr(_native, name)))
    return calls


@pytest.fixture
def no_retry(monkeypatch):
    """Keeps PyTorch's result from hiding a kernel that fails."""
    from torch_lite import _errors, _reference, functional

    def retry(error, pytorchs, *args, **kwargs):
        if not isinstance(error, _errors.Declined):
            raise error
        return pytorchs(*args, **kwargs)

    monkeypatch.setattr(functional, "retry", retry)
    monkeypatch.delattr(_reference, "gradients")
