"""PyTorch's tracers, transforms and modes, each on every way of using the package."""

import copy
import io

import pytest
import torch
import torch_lite
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.jit._script import script
from torch.jit._serialization import save
from torch.jit._trace import trace
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from torch_lite import accelerate
from torch_lite import functional as L

pytestmark = pytest.mark.filterwarnings("ignore")


class Net(nn.Module):
    """With a skip connection, a graph that holds our result as a constant still has an input."""

    def __init__(self, layers=nn):
        super().__init__()
        self.conv = layers.Conv2d(2, 3, 3, padding=1, padding_mode="reflect")
        self.pool = layers.MaxPool2d(2)
        self.head = nn.Sequential(nn.Flatten(), layers.Linear(12, 32), nn.Tanh())

    def forward(self, x):
        return x.flatten(1) + self.head(self.pool(F.gelu(self.conv(x))))


class Functional(Net):
    def forward(self, x):
        y = L.conv2d(F.pad(x, (1, 1, 1, 1), "reflect"), self.conv.weight, self.conv.bias)
        y = L.max_pool2d(F.gelu(y), 2).flatten(1)
        return (
            x.flatten(1)
            + torch_lite.functional.linear(y, self.head[1].weight, self.head[1].bias).tanh()
        )


WAYS = {
    "accelerate": lambda: accelerate(Net()),
    "nn": lambda: Net(torch_lite.nn),
    "functional": Functional,
    "all": lambda: accelerate(Functional(torch_lite.nn)),
}
TOOLS = []


def tool(function):
    """Registers a function of a model and two inputs, whose result must be that for a plain model."""
    TOOLS.append(function)
    return function


def gradients(model, y, *inputs, **options):
    return torch.autograd.grad(y.square().sum(), [*inputs, *model.parameters()], **options)


@tool
def jit_trace(model, x, other):
    with torch.no_grad():
        traced = trace(model, x)
    save(traced, io.BytesIO())
    return traced(other)


@tool
def jit_script(model, x, other):
    scripted = script(model)
    save(scripted, io.BytesIO())
    return scripted(other), model(x)


def through_onnx(model, x, other, dynamo, path):
    pytest.importorskip("onnxscript")
    from onnx.reference import ReferenceEvaluator

    with torch.no_grad():
        torch.onnx.export(model.eval(), (x,), path, input_names=["x"], dynamo=dynamo)
    return torch.from_numpy(ReferenceEvaluator(path).run(None, {"x": other.numpy()})[0])


@tool
def export(model, x, other):
    with torch.no_grad():
        return torch.export.export(model, (x,), strict=False).module()(other)


@tool
def strict_export(model, x, other):
    return torch.export.export(model, (x,), strict=True).module()(other)


@tool
def symbolic_trace(model, x, other):
    traced = torch.fx.symbolic_trace(model)
    assert "torch_lite" not in traced.code
    return traced(other)


@tool
def symbolic_trace_with_a_constant_input(model, x, other):
    class Outer(nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, y):
            return self.model(x) + y.sum()

    with torch.no_grad():
        traced = torch.fx.symbolic_trace(Outer())
        model.conv.weight.mul_(2)
    return traced(other)


@tool
def make_fx_in_each_mode(model, x, other):
    def call(state, x):
        return torch.func.functional_call(model, state, x)

    state = model.state_dict()
    options = [{}, {"pre_dispatch": True}, {"tracing_mode": "symbolic"}]
    return [make_fx(call, **option)(state, x)(state, other) for option in options]


def compiled_whole(wrap, x, other):
    """The results, and how many graphs it took."""
    graphs = []
    torch.compiler.reset()
    call = wrap(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
    return call(x), call(other), len(graphs)


@tool
def compile_model(model, x, other):
    return compiled_whole(lambda **options: torch.compile(model, **options), x, other)


@tool
def compile_forward(model, x, other):
    return compiled_whole(lambda **options: torch.compile(model.forward, **options), x, other)


@tool
def compile_in_place(model, x, other):
    return compiled_whole(lambda **options: model.compile(**options) or model, x, other)


@tool
def compile_parts(model, x, other):
    return [
        compiled_whole(lambda **options: torch.compile(model.conv, **options), x, other),
        compiled_whole(
            lambda **options: torch.compile(model.head, **options), x[:, 0, 1:], x[:, 1, 1:]
        ),
    ]


@tool
def compile_with_graph_breaks(model, x, other):
    def step(x):
        y = model(x)
        return gradients(model, y if y.sum() > 0 else -y)

    torch.compiler.reset()
    model.pool.register_forward_hook(lambda *_: torch._dynamo.graph_break())
    return torch.compile(step, backend="aot_eager")(x)


@tool
def compiled_autograd(model, x, other):
    torch.compiler.reset()
    loss = model(x).square().sum()
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        loss.backward()
    return [parameter.grad for parameter in model.parameters()]


@tool
def fake_tensors(model, x, other):
    with FakeTensorMode(allow_non_fake_inputs=True) as mode:
        fake = mode.from_tensor(x)
        inside = model(x).shape
    return inside, model(fake).shape


@tool
def meta_device(model, x, other):
    return model.to("meta")(x.to("meta")).shape


@tool
def dispatch_mode(model, x, other):
    class Doubles(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            return result * 2 if func is torch.ops.aten.addmm.default else result

    with Doubles():
        return model(x)


@tool
def function_mode(model, x, other):
    class Doubles(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            return result * 2 if func is F.linear else result

    with Doubles():
        return model(x)


class Negates(torch.Tensor):
    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        return -result if func is F.linear else result


@tool
def subclass_as_input(model, x, other):
    return model(x.as_subclass(Negates)).as_subclass(torch.Tensor)


@tool
def subclass_as_weight(model, x, other):
    model.head[1].weight = nn.Parameter(model.head[1].weight.detach().as_subclass(Negates))
    return model(x).as_subclass(torch.Tensor)


@tool
def flop_counter(model, x, other):
    with FlopCounterMode(display=False) as counter:
        gradients(model, model(x))
    return counter.get_total_flops()


@tool
def per_sample_gradients(model, x, other):
    def loss(state, sample):
        return torch.func.functional_call(model, state, sample[None]).square().sum()

    return torch.vmap(torch.func.grad(loss), (None, 0))(model.state_dict(), x)


@tool
def func_transforms(model, x, other):
    return (
        torch.func.jvp(model, (x,), (other,)),
        torch.func.hessian(lambda x: model(x).sum())(x[:1]),
        torch.func.functionalize(model)(x),
    )


@tool
def forward_mode(model, x, other):
    with forward_ad.dual_level(), torch.no_grad():
        return tuple(forward_ad.unpack_dual(model(forward_ad.make_dual(x, other))))


@tool
def gradient_penalty(model, x, other):
    x = x.clone().requires_grad_()
    return gradients(model, gradients(model, model(x), x, create_graph=True)[0], x)


@tool
def second_derivatives_through_frozen_layers(model, x, other):
    return torch.autograd.functional.hvp(lambda x: model.requires_grad_(False)(x).sum(), x, other)


@tool
def batched_gradients(model, x, other):
    x = x.clone().requires_grad_()
    y = model(x)
    return (
        torch.autograd.functional.jacobian(model, x, vectorize=True),
        torch.vmap(lambda v: torch.autograd.grad(y, x, v, retain_graph=True))(torch.rand(2, 3, 32)),
    )


@tool
def sparse_gradient(model, x, other):
    y = model.head[1](x[:, 0, 1:].flatten(1)).gather(0, torch.tensor([[0, 2]]), sparse_grad=True)
    return torch.autograd.grad(y.sum(), model.head[1].weight)[0].to_dense()


@tool
def checkpointing(model, x, other):
    checkpoint(model, other.clone().requires_grad_(), use_reentrant=True).sum().backward()
    y = checkpoint(model, x, use_reentrant=False)
    # Only the second run of the forward pass is under the counter.
    with FlopCounterMode(display=False):
        return gradients(model, y), [parameter.grad for parameter in model.parameters()]


@tool
def saved_tensor_hooks(model, x, other):
    with torch.autograd.graph.saved_tensors_hooks(lambda t: t.round(), lambda t: t):
        y = model(x)
    return gradients(model, y)


@tool
def autocast(model, x, other):
    with torch.autocast("cpu", torch.bfloat16):
        y = model(x)
    return y, gradients(model, y)


@tool
def inference_mode(model, x, other):
    with torch.inference_mode():
        y = model(x.clone())
    return y, gradients(model, model(other))


@tool
def anomaly_mode(model, x, other):
    with torch.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="TanhBackward"):
        gradients(model, model(x * torch.nan).nan_to_num())


def pair(way):
    plain, ours = Net(), WAYS[way]()
    ours.load_state_dict(plain.state_dict())
    return plain, ours, torch.randn(3, 2, 4, 4), torch.randn(3, 2, 4, 4)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("use", TOOLS)
def test_a_tool_gives_what_it_does_for_a_plain_model(use, way, native_calls):
    if use is strict_export and way == "accelerate" and torch.__version__ < "2.10":
        pytest.skip("this version can't export a module whose forward is an instance attribute")
    plain, ours, x, other = pair(way)
    assert_close(ours(x), plain(x))
    assert native_calls
    outcomes = []
    for model in (ours, plain):
        torch.manual_seed(1)
        outcomes.append(use(model, x, other))
    assert_close(*outcomes, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_export(dynamo, way, tmp_path):
    plain, ours, x, other = pair(way)
    assert_close(through_onnx(ours, x, other, dynamo, str(tmp_path / "net.onnx")), plain(other))


@pytest.mark.parametrize("way", WAYS)
def test_autocast_and_half_types_make_no_native_call(way, native_calls):
    _, ours, x, _ = pair(way)
    with torch.autocast("cpu", torch.bfloat16):
        assert ours.head(x[:, 0, 1:]).dtype == torch.bfloat16
        ours(x)
    assert not native_calls
    ours.bfloat16()(x.bfloat16())
    assert all(call == ["max_pool2d"] for call in native_calls)


@pytest.mark.parametrize(
    ("way", "part"), [("accelerate", "head"), ("accelerate", "conv"), ("nn", "conv")]
)
def test_an_old_backward_hook_gets_the_gradients_of_pytorchs_last_op(way, part):
    *models, x, _ = pair(way)
    seen = []
    for model in models:
        model.get_submodule(part).register_backward_hook(lambda _, grads, __: seen.append(grads))
        gradients(model, model(x))
    assert_close(*seen)


def all_functions(x: torch.Tensor, index: torch.Tensor):
    cells = index.expand(x.size(0), -1)
    return (
        L.avg_pool2d(x[None], (3, 2)),
        L.max_pool2d(x[None], 2, return_indices=True)[1],
        L.cross_entropy(x.t(), index, label_smoothing=0.1),
        L.index_select(x, 1, index),
        L.index_add(x, 1, index, x, alpha=2),
        L.gather(x, 1, cells),
        L.scatter_add(x, 1, cells, x),
    )


@pytest.mark.parametrize(
    "capture",
    [
        lambda args: trace(all_functions, args),
        lambda args: script(all_functions),
        lambda args: torch.fx.symbolic_trace(all_functions),
        lambda args: make_fx(all_functions)(*args),
        lambda args: torch.compile(all_functions, fullgraph=True, backend="eager"),
    ],
)
def test_the_other_functions_are_captured_too(capture, native_calls):
    first, second = [(torch.randn(3, 4), torch.randint(3, (4,))) for _ in range(2)]
    captured, expected = capture(first), all_functions(*second)
    native_calls.clear()
    assert_close(captured(*second), expected)
    assert not native_calls


def test_models_of_many_classes_compile_whole():
    torch.compiler.reset()
    for depth in range(1, 12):
        source = {"nn": nn}
        body = f"def forward(self, x): return super().forward(x) * {depth}"
        exec(f"class Deep(nn.Linear):\n {body}", source)  # noqa: S102
        model, x = source["Deep"](3, 3), torch.randn(2, 3)
        assert_close(torch.compile(accelerate(model), fullgraph=True, backend="eager")(x), model(x))


def compile_itself(model):
    model.compile(backend="eager")
    return model


def compile_its_forward(model):
    model.forward = torch.compile(model.forward, backend="eager")
    return model


@pytest.mark.parametrize("as_child", [False, True])
@pytest.mark.parametrize(
    "prepare",
    [
        compile_itself,
        compile_its_forward,
        lambda model: torch.compile(model, backend="eager"),
        script,
        torch.fx.symbolic_trace,
        lambda model: trace(model.eval(), torch.ones(1, 8)),
    ],
)
def test_a_captured_model_can_be_accelerated(prepare, as_child):
    torch.compiler.reset()
    plain = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 8))
    model, x = prepare(copy.deepcopy(plain)), torch.randn(5, 8)
    if as_child:
        model = nn.Sequential(model, nn.Tanh())
        plain = nn.Sequential(plain, nn.Tanh())
    fast = accelerate(model).eval()
    model.train()
    for _ in range(2):
        assert_close(fast(x), plain.eval()(x))
    assert all(a is b for a, b in zip(fast.parameters(), model.parameters(), strict=True))
    assert not any(module.training for module in fast.modules())
