"""Every function against PyTorch's, on generated shapes, layouts and options."""

import inspect

import pytest
import torch
from torch.nn import functional as F
from torch_lite import functional as L

CASES = 400


def sizes(rng, rank, low=1, high=5):
    return [rng.randint(low, high) for _ in range(rank)]


def laid_out(rng, x):
    """The same values in a random layout, or with one slice of them repeated."""
    if x.dim() == 0:
        return x
    kind, dim = (
        rng.choice(["plain", "plain", "permuted", "gaps", "repeated"]),
        rng.randrange(x.dim()),
    )
    if kind == "permuted":
        order = rng.sample(range(x.dim()), x.dim())
        return x.permute(order).contiguous().permute([order.index(i) for i in range(x.dim())])
    if kind == "gaps":
        return torch.stack([x, x], dim + 1).select(dim + 1, 1)
    return x.narrow(dim, 0, 1).expand(x.shape) if kind == "repeated" and x.numel() else x


def reals(rng, shape, dtype):
    return laid_out(rng, torch.randn(shape, dtype=dtype)).requires_grad_(rng.random() < 0.9)


def indices(rng, shape, below):
    return laid_out(rng, torch.randint(max(below, 1), shape))


def size2(rng, low, high):
    a, b = sizes(rng, 2, low, high)
    return rng.choice([a, (a,), (a, b), [a, b]])


def images(rng, channels, dtype):
    batch = rng.choice([[], [0], [1], [2], [3]])
    return reals(rng, [*batch, channels, *sizes(rng, 2, 1, 12)], dtype)


def linear(rng, dtype):
    inputs, outputs = sizes(rng, 2, 0, 20)
    x = reals(
        rng, [*sizes(rng, rng.choice([0, 1, 1, 2, 3, 7]), rng.choice([0, 1, 1]), 3), inputs], dtype
    )
    if rng.random() < 0.1:
        return (x, reals(rng, [inputs], dtype)), {}
    bias = rng.choice([None, [outputs], [outputs], [outputs], [], [1]])
    return (
        x,
        reals(rng, [outputs, inputs], dtype),
        bias if bias is None else reals(rng, bias, dtype),
    ), {}


def conv2d(rng, dtype):
    groups = rng.choice([1, 1, 2, 3])
    inputs, outputs = sizes(rng, 2, 1, 9)
    weight = reals(rng, [outputs * groups, inputs, *sizes(rng, 2, 1, 4)], dtype)
    bias = rng.choice([None, reals(rng, [outputs * groups], dtype)])
    return (images(rng, inputs * groups, dtype), weight, bias), {
        "stride": rng.choice([1, size2(rng, 1, 3)]),
        "padding": rng.choice(["same", "valid", size2(rng, 0, 3)]),
        "dilation": size2(rng, 1, 2),
        "groups": groups,
    }


def pooling(rng, dtype):
    return (images(rng, rng.randint(1, 10), dtype), size2(rng, 1, 4)), {
        "stride": rng.choice([None, size2(rng, 1, 3)]) or [],
        "padding": size2(rng, 0, 1),
        "ceil_mode": rng.random() < 0.5,
    }


def max_pool2d(rng, dtype):
    (x, kernel), options = pooling(rng, dtype)
    # PyTorch writes out of bounds in the gradient of a window that dilation leaves without a cell.
    dilation = size2(rng, 1, 2) if min(x.shape[-2:]) > 1 else 1
    return (x, kernel), options | {"dilation": dilation, "return_indices": rng.random() < 0.5}


def avg_pool2d(rng, dtype):
    args, options = pooling(rng, dtype)
    divisor = rng.choice([None, None, None, 3, -2, 0])
    return args, options | {"count_include_pad": rng.random() < 0.5, "divisor_override": divisor}


def cross_entropy(rng, dtype):
    classes = rng.randint(1, 9)
    outside = rng.choice([[], [0], [1], [5], [2, 3], [3, 2, 4], [2, 1, 2, 2, 3]])
    logits = reals(rng, [*outside[:1], classes, *outside[1:]], dtype)
    options = {
        "label_smoothing": rng.choice([0.0, 0.2]),
        "reduction": rng.choice(["mean", "sum", "none"]),
    }
    if rng.random() < 0.4:
        options["weight"] = torch.rand(classes, dtype=dtype) + 0.1
    if rng.random() < 0.1:
        options |= {"size_average": rng.choice([None, True, False]), "reduce": rng.random() < 0.7}
    if rng.random() < 0.3:
        return (logits, torch.rand_like(logits).requires_grad_()), options
    return (logits, indices(rng, outside, classes)), options | {
        "ignore_index": rng.choice([-100, 1])
    }


def along(rng, dtype):
    rank = rng.randint(0, 4)
    x = reals(rng, sizes(rng, rank, rng.choice([0, 1, 1, 1])), dtype)
    dim = rng.randrange(-max(rank, 1), max(rank, 1))
    return x, dim, x.shape[dim] if rank else 1


def index_select(rng, dtype):
    x, dim, size = along(rng, dtype)
    index = indices(rng, rng.choice([[], [0], [1], [7]]), size)
    return (x, dim, index.to(rng.choice([torch.int32, torch.int64]))), {}


def index_add(rng, dtype):
    (x, dim, index), _ = index_select(rng, dtype)
    shape = list(x.shape)
    if shape:
        shape[dim] = index.numel()
    return (x, dim, index, reals(rng, shape, dtype)), {"alpha": rng.choice([1, 2, -0.5])}


def gather(rng, dtype):
    x, dim, size = along(rng, dtype)
    shape = [rng.randint(min(size, 1), size) for size in x.shape]
    if shape:
        shape[dim] = rng.randint(0, 6)
    return (x, dim, indices(rng, shape, size)), {}


def scatter_add(rng, dtype):
    (x, dim, index), _ = gather(rng, dtype)
    return (x, dim, index, reals(rng, index.shape, dtype)), {}


GENERATORS = [globals()[name] for name in L.__all__]


def theirs(name):
    return getattr(F, name, None) or getattr(torch, name)


def outcome(function, args, options):
    """The results, and the gradients for a seeded upstream one."""
    result = function(*args, **options)
    results = list(result) if isinstance(result, tuple) else [result]
    leaves = [arg for arg in args if torch.is_tensor(arg) and arg.requires_grad]
    if not leaves:
        return results
    upstream = torch.rand(results[0].shape, generator=torch.Generator().manual_seed(1))
    return results + list(torch.autograd.grad(results[0], leaves, upstream.to(results[0].dtype)))


def describe(args, options):
    return [(list(a.shape), a.stride()) if torch.is_tensor(a) else a for a in args], options


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("generate", GENERATORS)
def test_values_gradients_and_refusals_are_pytorchs(generate, dtype, rng, no_retry):
    ours, compared = getattr(L, generate.__name__), 0
    tolerance = 1e-4 if dtype == torch.float32 else 1e-10
    for _ in range(CASES):
        args, options = generate(rng, dtype)
        case = describe(args, options)
        try:
            expected = outcome(theirs(generate.__name__), args, options)
        except (RuntimeError, IndexError):
            # PyTorch's checks are erratic for empty tensors, and for a bias that broadcasts.
            if generate is not linear and all(a.numel() for a in args if torch.is_tensor(a)):
                with pytest.raises((RuntimeError, IndexError)):
                    print(case, ours(*args, **options))
            continue
        print(case)
        found = outcome(ours, args, options)
        torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance, equal_nan=True)
        compared += 1
    assert compared > CASES / 3


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("generate", GENERATORS)
def test_gradcheck(generate, rng, no_retry):
    checked = 0
    while checked < 8:
        args, options = generate(rng, torch.float64)
        # Values of their own, since repeated ones tie in max pooling.
        args = [
            torch.rand(a.shape, dtype=a.dtype).requires_grad_()
            if torch.is_tensor(a) and a.is_floating_point()
            else a
            for a in args
        ]
        try:
            expected = outcome(theirs(generate.__name__), args, options)[0]
        except (RuntimeError, IndexError):
            continue
        if 0 < args[0].numel() < 300 and 0 < expected.numel() < 300 and expected.isfinite().all():
            ours = getattr(L, generate.__name__)
            assert torch.autograd.gradcheck(lambda *a, f=ours, o=options: f(*a, **o), args)
            checked += 1


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("generate", GENERATORS)
def test_second_derivatives_are_pytorchs(generate, rng):
    def second_derivatives(function, args, options):
        result = function(*args, **options)
        result = result[0] if isinstance(result, tuple) else result
        leaves = [arg for arg in args if torch.is_tensor(arg) and arg.requires_grad]
        first = torch.autograd.grad(result.sin().sum(), leaves, create_graph=True)
        penalty = sum(grad.square().sum() for grad in first)
        return first, torch.autograd.grad(penalty, leaves, materialize_grads=True)

    compared = 0
    while compared < 40:
        args, options = generate(rng, torch.float64)
        try:
            expected = second_derivatives(theirs(generate.__name__), args, options)
        except (RuntimeError, IndexError, ValueError):
            continue
        found = second_derivatives(getattr(L, generate.__name__), args, options)
        torch.testing.assert_close(found, expected, equal_nan=True)
        compared += 1


def test_signatures_are_pytorchs():
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    assert parameters(L.cross_entropy) == parameters(F.cross_entropy)
    assert parameters(L.max_pool2d) == parameters(F.max_pool2d_with_indices)


@pytest.mark.parametrize(
    "dtype", [torch.bool, torch.uint8, torch.int32, torch.int64, torch.float16, torch.bfloat16]
)
def test_index_ops_take_other_dtypes(dtype, no_retry):
    x, source = (torch.randint(3, shape).to(dtype) for shape in [(4, 3), (2, 3)])
    rows, cells = torch.tensor([3, 3]), torch.randint(4, (2, 3))
    for name, args in [
        ("index_select", (rows,)),
        ("gather", (cells,)),
        ("index_add", (rows, source)),
        ("scatter_add", (cells, source)),
    ]:
        out = torch.empty(0, dtype=dtype)
        assert getattr(L, name)(x, 0, *args, out=out) is out
        torch.testing.assert_close(out, theirs(name)(x, 0, *args))


def test_gather_gives_a_sparse_gradient_if_asked():
    x = torch.zeros(3, requires_grad=True)
    L.gather(x, 0, torch.tensor([1, 1]), sparse_grad=True).sum().backward()
    assert x.grad.is_sparse and x.grad.to_dense().tolist() == [0, 2, 0]


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_images_keep_their_memory_format(layout):
    x = torch.rand(2, 3, 6, 6).contiguous(memory_format=layout)
    for name, arg in [("conv2d", torch.rand(4, 3, 2, 2)), ("max_pool2d", 2), ("avg_pool2d", 2)]:
        assert getattr(L, name)(x, arg).stride() == theirs(name)(x, arg).stride()


NOTHING = torch.zeros(0, dtype=torch.int64)
NUMBERS = torch.arange(-20, 16).reshape(1, 6, 6)


@pytest.mark.parametrize(
    ("name", "args", "options"),
    [
        ("cross_entropy", (torch.ones(2, 1).half(), torch.ones(2, 1)), {}),
        ("cross_entropy", (torch.ones(2, 3), torch.ones(2, 3), torch.ones(3).double()), {}),
        pytest.param(
            "cross_entropy",
            (torch.arange(3.0), torch.tensor([1])),
            {"reduction": "none"},
            marks=pytest.mark.skipif(
                torch.__version__ < "2.16", reason="older versions may refuse it"
            ),
        ),
        ("cross_entropy", (torch.ones(0, 0), NOTHING), {"reduction": "sum"}),
        ("cross_entropy", (torch.ones([2] * 7), torch.ones([2] * 6).long()), {"reduction": "none"}),
        ("gather", (torch.ones(3, 2), 0, NOTHING), {}),
        ("scatter_add", (torch.ones(3, 2), 1, NOTHING, torch.ones(5)), {}),
        ("index_add", (NUMBERS > 0, 0, torch.tensor([0]), NUMBERS < 0), {"alpha": False}),
        ("index_add", (NUMBERS.char(), 0, torch.tensor([0]), NUMBERS.char()), {"alpha": 9}),
        ("max_pool2d", (NUMBERS.byte(), 2), {"return_indices": True}),
        ("max_pool2d", (NUMBERS.short(), 3), {}),
        ("avg_pool2d", (NUMBERS, 2), {}),
        ("max_pool2d", (NUMBERS + 2**60, 2), {}),
    ],
)
def test_unusual_calls(name, args, options, no_retry):
    torch.testing.assert_close(getattr(L, name)(*args, **options), theirs(name)(*args, **options))
