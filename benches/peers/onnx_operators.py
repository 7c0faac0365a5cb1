"""Writes one-node models with random settings, and ONNX Runtime's outputs for them.

    python benches/peers/onnx_operators.py FOLDER [COUNT]
    ONNX_MODELS=FOLDER cargo test -p tl-onnx --test onnx recorded_models -- --ignored

ONNX's own tests try each attribute once. These try them together.
"""

import random
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

# The operator, its inputs, of which absent ones are None, and its attributes.
Case = tuple[str, list[Any], dict[str, Any]]
OUTPUTS = {"LSTM": 3, "GRU": 2, "RNN": 2}


def floats(*shape: int) -> Any:
    return np.random.randn(*shape).astype("f")


def ints(count: int, least: int, most: int) -> list[int]:
    return [random.randint(least, most) for _ in range(count)]


def window(rank: int, dilates: bool) -> dict[str, Any]:
    kernel = ints(rank, 1, 4)
    settings: dict[str, Any] = {"kernel_shape": kernel, "strides": ints(rank, 1, 3)}
    if random.random() < 0.3:
        # ONNX Runtime gets automatic padding wrong where it would be negative, or with dilation.
        settings["strides"] = [random.randint(1, size) for size in kernel]
        return settings | {"auto_pad": random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    before, after = ([random.randrange(size) for size in kernel] for _ in range(2))
    settings["pads"] = before + random.choice([before, after])
    return settings | ({"dilations": ints(rank, 1, 2)} if dilates else {})


def conv() -> Case:
    rank, groups = random.randint(1, 3), random.randint(1, 2)
    settings: dict[str, Any] = window(rank, True) | {"group": groups}
    x, weight = floats(2, 2 * groups, *ints(rank, 7, 9)), floats(6, 2, *settings["kernel_shape"])
    return "Conv", [x, weight, floats(6)], settings


def conv_transpose() -> Case:
    rank, groups = random.randint(1, 2), random.randint(1, 2)
    settings: dict[str, Any] = window(rank, True) | {"group": groups}
    if "pads" in settings:
        settings["output_padding"] = [random.randrange(stride) for stride in settings["strides"]]
    x, weight = floats(2, 4, *ints(rank, 5, 7)), floats(4, 3, *settings["kernel_shape"])
    return "ConvTranspose", [x, weight, floats(3 * groups)], settings


def pool() -> Case:
    rank, op = random.randint(1, 3), random.choice(["MaxPool", "AveragePool"])
    settings = window(rank, random.random() < 0.3)
    if "pads" in settings:
        settings["ceil_mode"] = random.randint(0, 1)
    if op == "AveragePool":
        settings["count_include_pad"] = random.randint(0, 1)
    return op, [floats(2, 3, *ints(rank, 7, 10))], settings


def resize() -> Case:
    modes = ["half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"]
    settings = {
        "mode": random.choice(["nearest", "linear", "cubic"]),
        "coordinate_transformation_mode": (coordinates := random.choice(modes)),
        "nearest_mode": random.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
    }
    x = floats(2, 3, *ints(2, 4, 9))
    if coordinates == "align_corners" or random.random() < 0.5:
        return "Resize", [x, None, None, np.array([2, 3, *ints(2, 2, 20)])], settings
    scales = np.array([1, 1, *random.choices([0.5, 0.75, 1.5, 2, 2, 3], k=2)], "f")
    return "Resize", [x, None, scales], settings


def slices() -> Case:
    bounds = [*range(-7, 8), 2**62, -(2**63)]
    lists = [random.choices(values, k=2) for values in (bounds, bounds, [1, 1, 2, 9, -1, -2, -9])]
    starts, ends, steps = map(np.array, lists)
    return "Slice", [floats(5, 4, 6), starts, ends, np.array([-1, 0]), steps], {}


def pad() -> Case:
    mode = random.choice(["constant", "reflect", "edge", "wrap"])
    pads = np.array(ints(6, -1 if mode == "constant" else 0, 2))
    return "Pad", [floats(5, 4, 6), pads, floats(1)[0]], {"mode": mode}


def recurrent() -> Case:
    op, gates = random.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4)])
    direction = random.choice(["forward", "reverse", "bidirectional"])
    count, settings = 1 + (direction == "bidirectional"), {"hidden_size": 5, "direction": direction}
    lengths = random.choice([None, np.array(ints(2, 1, 4), "i")])
    if op == "GRU":
        settings["linear_before_reset"] = 1 if lengths is not None else random.randint(0, 1)
    weights = [floats(count, gates * 5, size) / 2 for size in (3, 5)]
    states = [random.choice([None, floats(count, 2, 5)]) for _ in range(OUTPUTS[op] - 1)]
    bias = random.choice([None, floats(count, gates * 10)])
    return op, [floats(4, 2, 3), *weights, bias, lengths, *states], settings


def einsum() -> Case:
    sizes = dict(zip("abcde", ints(5, 1, 4), strict=True))
    terms = ["".join(random.sample("abcde", count)) for count in ints(random.randint(1, 3), 1, 4)]
    used = sorted(set("".join(terms)))
    result = "".join(random.sample(used, random.randint(0, len(used))))
    inputs = [floats(*(sizes[label] for label in term)) for term in terms]
    return "Einsum", inputs, {"equation": f"{','.join(terms)}->{result}"}


def write(case: Case, folder: Path) -> None:
    op, values, settings = case
    names = ["" if value is None else f"x{i}" for i, value in enumerate(values)]
    feed = {name: np.asarray(value) for name, value in zip(names, values, strict=True) if name}
    results = [f"y{i}" for i in range(OUTPUTS.get(op, 1))]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **settings)],
        op,
        [helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, None)],
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in results],
        [numpy_helper.from_array(value, name) for name, value in feed.items() if name != "x0"],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    data = folder / "test_data_set_0"
    data.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    onnx.save_tensor(numpy_helper.from_array(feed["x0"]), data / "input_0.pb")
    for i, value in enumerate(session.run(None, {"x0": feed["x0"]})):
        onnx.save_tensor(numpy_helper.from_array(value), data / f"output_{i}.pb")


def main() -> None:
    folder, count = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 100
    random.seed(0)
    np.random.seed(0)
    makers: list[Callable[[], Case]] = [conv, conv_transpose, pool, resize, slices, pad]
    for make in [*makers, recurrent, einsum]:
        for number in range(count):
            write(make(), folder / f"{make.__name__}_{number}")


if __name__ == "__main__":
    main()
