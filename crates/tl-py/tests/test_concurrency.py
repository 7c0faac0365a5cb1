"""Many threads, and forked children."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader
from torch_lite import _accelerate, _tracer, accelerate

needs_fork = pytest.mark.skipif(
    "fork" not in multiprocessing.get_all_start_methods(), reason="there is no fork"
)


def network():
    return nn.Sequential(nn.Linear(64, 256), nn.Tanh(), nn.Linear(256, 8))


@pytest.fixture
def paused_trace(monkeypatch):
    """An event that is set in the midst of a trace, and one that lets the trace go on."""
    started, resume, read = threading.Event(), threading.Event(), _tracer.Tracer.read

    def pause():
        started.set()
        assert resume.wait(60)

    # As the package's own code, so that the trace doesn't take it for the model's.
    source = {"__name__": "torch_lite.test", "pause": pause, "read": read}
    monkeypatch.setattr(_tracer.Tracer, "read", eval("lambda *a: pause() or read(*a)", source))
    return started, resume


def test_threads_that_make_the_first_call_together_share_one_trace(monkeypatch, native_calls):
    traces, make_plan = [], _accelerate.make_plan
    monkeypatch.setattr(_accelerate, "make_plan", lambda *a: traces.append(a) or make_plan(*a))
    model, batches, barrier = network(), torch.randn(40, 3, 64), threading.Barrier(40)
    fast = accelerate(model)

    def call(x):
        barrier.wait()
        return fast(x)

    with ThreadPoolExecutor(40) as pool:
        assert_close(torch.stack(list(pool.map(call, batches))), model(batches))
    assert len(traces) == 1 and native_calls == [["linear", "tanh", "linear"]] * 40


def test_a_trace_leaves_other_threads_alone(paused_trace, native_calls):
    started, resume = paused_trace
    model, x = network(), torch.randn(3, 64)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(accelerate(model), x)
        assert started.wait(60)
        first = torch.rand(9)
        expected = torch.fx.symbolic_trace(model)(x)
        resume.set()
        assert_close(result.result(), expected)
    assert not torch.equal(torch.rand(9), first)
    assert native_calls == [["linear", "tanh", "linear"]]


def in_a_child(function, threads=1):
    def main():
        torch.set_num_threads(threads)
        function()

    child = multiprocessing.get_context("fork").Process(target=main)
    child.start()
    child.join(120)
    child.kill()
    return child.exitcode


@needs_fork
def test_a_fork_during_a_trace_leaves_a_child_that_can_trace(paused_trace):
    started, resume = paused_trace
    model, x = network(), torch.randn(3, 64)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(accelerate(model), x)
        assert started.wait(60)
        threading.Timer(0.2, resume.set).start()
        assert in_a_child(lambda: resume.set() or assert_close(accelerate(model)(x), model(x))) == 0


@needs_fork
def test_a_child_trains_without_the_parents_threads():
    model, x = network(), torch.randn(512, 64)
    fast, before = accelerate(model), torch.get_num_threads()

    def step():
        return [g.tolist() for g in torch.autograd.grad(fast(x), fast[0].bias, x[:, :8])]

    def child():
        assert step() == expected

    torch.set_num_threads(2)
    try:
        expected = step()
        assert in_a_child(child, threads=2) == 0
    finally:
        torch.set_num_threads(before)


@needs_fork
def test_data_loader_workers_run_a_model_that_the_parent_has_run():
    model, x = network().requires_grad_(False), torch.randn(512, 64)
    fast = accelerate(model)
    expected = fast(x)
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
    loader = DataLoader(x, 128, collate_fn=lambda rows: fast(torch.stack(rows)), **options)
    assert_close(torch.cat(list(loader)), expected)
