"""What crosses between PyTorch and Rust, and what happens to it meanwhile."""

import threading
import time
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch_lite import functional as L


def leaves(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def test_unusual_memory_is_read_correctly():
    weight = torch.randn(5, 4)
    misaligned = torch.frombuffer(bytearray(b"\0" + b"\x3f" * 16), dtype=torch.float32, offset=1)
    negated = torch.randn(4, dtype=torch.complex64).conj().imag
    for x in [torch.randn(9).unfold(0, 4, 1), misaligned, negated, torch.tensor(2.0).expand(3, 4)]:
        assert_close(L.linear(x, weight), F.linear(x.clone(), weight))


@pytest.mark.parametrize(
    ("x", "error", "words"),
    [
        (torch.ones(2, 4, dtype=torch.int32), RuntimeError, "floating-point"),
        (torch.ones(2, 4, dtype=torch.int8), RuntimeError, "floating-point"),
        (torch.ones(2, 3), RuntimeError, r"\[2, 3\].*to be 4"),
        (torch.tensor(1.0), RuntimeError, "last dimension"),
        (torch.ones(4).expand(2**40, 4), MemoryError, "bytes"),
        ([1.0] * 4, TypeError, "must be Tensor"),
    ],
)
def test_bad_input_is_named(x, error, words):
    with pytest.raises(error, match=words):
        L.linear(x, *leaves((2**20 if error is MemoryError else 5, 4)))


def test_an_index_out_of_range_is_either_of_pytorchs_errors():
    for error in (IndexError, RuntimeError):
        with pytest.raises(error, match="index 3 is out of range"):
            L.index_select(torch.ones(3), 0, torch.tensor([3]))


def test_a_write_before_backward_is_noticed():
    x, weight = leaves((3, 4), (5, 4))
    y = L.linear(x, weight)
    with torch.no_grad():
        weight.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_storage_that_moves_before_backward_is_followed():
    x, weight = leaves((3, 400), (500, 400))
    y = L.linear(x, weight)
    x.share_memory_()
    weight.data = weight.data.t().contiguous().t()
    litter = [torch.full_like(weight, torch.nan) for _ in range(4)]
    found = torch.autograd.grad(y.sum(), (x, weight))
    assert litter
    assert_close(
        found, torch.autograd.grad(F.linear(x, weight).sum(), (x, weight)), rtol=0, atol=1e-3
    )


def test_replacing_a_weights_data_before_backward_changes_no_gradient():
    x, weight = leaves((3, 400), (500, 400))
    found, expected = L.linear(x, weight), F.linear(x, weight)
    expected = torch.autograd.grad(expected.sum(), x)
    weight.data = torch.zeros_like(weight)
    litter = [torch.full_like(weight, torch.nan) for _ in range(4)]
    assert_close(torch.autograd.grad(found.sum(), x), expected, rtol=0, atol=1e-3)
    assert litter


@pytest.mark.parametrize("bytes_left", [0, 40000])
def test_freed_storage_is_refused(bytes_left):
    x = torch.ones(4000, 4)[2000:]
    x.untyped_storage().resize_(bytes_left)
    with pytest.raises(RuntimeError, match="freed or shrunk|out of bounds for storage"):
        L.linear(x, torch.ones(5, 4))


def test_results_and_gradients_have_memory_of_their_own():
    x, source = leaves(3, 0)
    y = L.index_add(x, 0, torch.zeros(0, dtype=torch.int64), source)
    upstream = torch.ones(3)
    (grad,) = torch.autograd.grad(y, x, upstream)
    assert y.data_ptr() != x.data_ptr() and grad.data_ptr() != upstream.data_ptr()


@pytest.mark.parametrize("reentrant", [False, True])
def test_activation_checkpointing(reentrant):
    x, weight = leaves((3, 4), (4, 4))
    checkpoint(lambda x: L.linear(x.sin(), weight), x, use_reentrant=reentrant).sum().backward()
    assert_close(
        (x.grad, weight.grad), torch.autograd.grad(F.linear(x.sin(), weight).sum(), (x, weight))
    )


def test_other_python_threads_run_during_a_kernel():
    ticks, done = [], threading.Event()

    def tick():
        while not done.wait(0.001):
            ticks.append(time.perf_counter())

    thread = threading.Thread(target=tick)
    thread.start()
    size, start, end = 64, 0, 0
    # Until a call is long enough to tell, however the module was built.
    while end - start < 0.2:
        size += size // 2
        x, start = torch.rand(size, size), time.perf_counter()
        L.linear(x, x)
        end = time.perf_counter()
    done.set()
    thread.join()
    margin = (end - start) / 4
    assert any(start + margin < tick < end - margin for tick in ticks)


def test_any_number_of_threads_gives_the_same_bits_on_pytorchs_own_workers():
    x, weight = leaves((8, 8, 16, 16), (16, 8, 3, 3))
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2, 3, 7):
            torch.set_num_threads(threads)
            y = L.conv2d(x, weight)
            results.append((y, *torch.autograd.grad(y, (x, weight), y)))
            assert_close(results[-1], results[0], rtol=0, atol=0)
        names = [name.read_text() for name in Path("/proc/self/task").glob("*/comm")]
        assert not any(name.startswith("tl-par") for name in names)
    finally:
        torch.set_num_threads(before)


def test_a_gradient_of_zeros_without_memory():
    x, weight = leaves((3, 4), (5, 4))
    L.linear(x, weight).sgn().sum().backward()
    assert_close(x.grad, torch.zeros(3, 4))


def test_an_index_op_lets_its_input_change_before_backward():
    (x,) = leaves(3)
    h = x * 1
    h += L.index_select(h, 0, torch.tensor([0, 0, 1]))
    assert torch.autograd.grad(h.sum(), x)[0].tolist() == [3, 2, 1]


def test_what_pytorch_doesnt_save_may_change_before_backward(native_calls):
    def gradients(ops):
        torch.manual_seed(0)
        x, labels = torch.randn(3, 4), torch.tensor([0, 1, 2])
        parameters = leaves((5, 4), 5)
        logits = ops.linear(x, *parameters)
        loss = ops.cross_entropy(logits, labels)
        with torch.no_grad():
            for tensor in (logits, *parameters):
                tensor.zero_()
        return torch.autograd.grad(loss, parameters)

    assert_close(gradients(L), gradients(F))
    assert len(native_calls) == 2


def test_a_repeated_forward_pass_refuses_a_changed_bias():
    x, weight, bias = leaves((3, 4), (5, 4), 5)
    loss = L.linear(x, weight, bias).sum()
    loss.backward(retain_graph=True)
    with torch.no_grad():
        bias.zero_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
